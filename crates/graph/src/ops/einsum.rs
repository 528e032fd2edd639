//! Einstein's notation, as a chain of contractions of two operands each.

use crate::error::{Result, ensure};
use crate::{Access, Builder, Error, NodeId, Op, Reducer};
use std::collections::BTreeMap;
use tensmith_plan::Sym;

/// The most operands. Choosing their order takes time with the cube of their number.
const MAX_OPERANDS: usize = 32;
/// What a free extent is taken to be when the order is chosen.
const TYPICAL_EXTENT: f64 = 128.0;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Label {
    /// An axis under the ellipsis, by its place from the last, which is -1.
    Hidden(isize),
    Letter(char),
}

/// A tensor with a different label on each axis.
struct Term {
    node: NodeId,
    labels: Vec<Label>,
}

type Extents = BTreeMap<Label, Sym>;

impl Builder {
    /// NumPy's `einsum`. Of several operands, the two with the smallest product are taken first.
    pub fn einsum(&mut self, equation: &str, operands: &[NodeId]) -> Result<NodeId> {
        ensure!(
            operands.len() <= MAX_OPERANDS,
            "there are {} operands, but the limit is {MAX_OPERANDS}",
            operands.len()
        );
        let ranks: Vec<_> = operands.iter().map(|&x| self.rank(x)).collect();
        let (inputs, output) = parse(equation, &ranks)
            .map_err(|cause| Error(format!("the equation {equation:?} cannot be used: {cause}")))?;
        let mut extents = Extents::new();
        for (&x, labels) in operands.iter().zip(&inputs) {
            for (label, extent) in labels.iter().zip(self.shape(x)) {
                let known = extents.remove(label).unwrap_or(1.into());
                extents.insert(*label, self.common_shape(&[known], &[extent])?.remove(0));
            }
        }
        let mut terms: Vec<_> =
            operands.iter().zip(&inputs).map(|(&x, labels)| self.term(x, labels, &extents)).collect::<Result<_>>()?;
        while let Some((i, j)) = cheapest_pair(&terms, &output, &extents) {
            let kept = surviving(&terms, (i, j), &output);
            let (second, first) = (terms.remove(j), terms.remove(i));
            terms.insert(i, self.multiply(first, second, kept, &extents)?);
        }
        let Term { node, labels } = self.sum_out(terms.remove(0), |label| output.contains(label))?;
        self.place(node, shape_of(&output, &extents), places(&labels, &output))
    }

    /// Takes the diagonal where a label repeats, and drops axes of one.
    fn term(&mut self, x: NodeId, given: &[Label], extents: &Extents) -> Result<Term> {
        let (shape, mut labels) = (self.shape(x), Vec::new());
        for (label, extent) in given.iter().zip(&shape) {
            labels.extend((!extent.is(1) && !labels.contains(label)).then_some(*label));
        }
        let new = shape_of(&labels, extents);
        let vars = Sym::vars(&new);
        let position = |(label, extent): (&Label, &Sym)| match labels.iter().position(|known| known == label) {
            Some(axis) if !extent.is(1) => vars[axis].clone(),
            _ => Sym::default(),
        };
        let index = given.iter().zip(&shape).map(position).collect();
        Ok(Term { node: self.view(x, new, index)?, labels })
    }

    fn sum_out(&mut self, Term { node, mut labels }: Term, stays: impl Fn(&Label) -> bool) -> Result<Term> {
        let axes: Vec<_> = (0..labels.len()).filter(|&axis| !stays(&labels[axis])).collect();
        labels.retain(stays);
        Ok(Term { node: self.reduce(Reducer::Sum, node, &axes, false)?, labels })
    }

    fn multiply(&mut self, a: Term, b: Term, kept: Vec<Label>, extents: &Extents) -> Result<Term> {
        let summed: Vec<_> = a.labels.iter().filter(|l| b.labels.contains(l) && !kept.contains(l)).copied().collect();
        let all = [&kept[..], &summed].concat();
        let (a, b) = (self.sum_out(a, |label| all.contains(label))?, self.sum_out(b, |label| all.contains(label))?);
        let shape = shape_of(&kept, extents);
        let node = if summed.is_empty() {
            let [a, b] = [a, b].map(|term| self.place(term.node, shape.clone(), places(&term.labels, &kept)));
            self.map(Op::Mul, &[a?, b?])?
        } else {
            let vars = Sym::vars(&shape_of(&all, extents));
            let access = |term: &Term| Access::inside(places(&term.labels, &all).map(|i| vars[i].clone()).collect());
            self.contract([a.node, b.node], shape, shape_of(&summed, extents), [access(&a), access(&b)])?
        };
        Ok(Term { node, labels: kept })
    }
}

fn shape_of(labels: &[Label], extents: &Extents) -> Vec<Sym> {
    labels.iter().map(|label| extents[label].clone()).collect()
}

fn places<'a>(labels: &'a [Label], among: &'a [Label]) -> impl Iterator<Item = usize> + 'a {
    labels.iter().filter_map(|label| among.iter().position(|other| other == label))
}

/// The labels of a pair's product that the output or another term needs: the shared, the first's, then the second's.
fn surviving(terms: &[Term], (i, j): (usize, usize), output: &[Label]) -> Vec<Label> {
    let (a, b) = (&terms[i].labels, &terms[j].labels);
    let mut labels: Vec<_> = a.iter().chain(b.iter().filter(|label| !a.contains(label))).copied().collect();
    labels.sort_by_key(|label| !(a.contains(label) && b.contains(label)));
    let others = || (0..terms.len()).filter(|&k| k != i && k != j).flat_map(|k| &terms[k].labels);
    labels.retain(|label| output.contains(label) || others().any(|other| other == label));
    labels
}

fn cheapest_pair(terms: &[Term], output: &[Label], extents: &Extents) -> Option<(usize, usize)> {
    let extent = |label: &Label| extents[label].as_const().map_or(TYPICAL_EXTENT, |extent| extent as f64);
    let size = |pair| surviving(terms, pair, output).iter().map(extent).product::<f64>();
    let pairs = (0..terms.len()).flat_map(|j| (0..j).map(move |i| (i, j)));
    pairs.map(|pair| (size(pair), pair)).min_by(|a, b| a.0.total_cmp(&b.0)).map(|(_, pair)| pair)
}

/// The labels of each operand's axes, and of the result's.
fn parse(equation: &str, ranks: &[usize]) -> Result<(Vec<Vec<Label>>, Vec<Label>)> {
    let text = equation.replace(' ', "");
    let (left, right) = text.split_once("->").map_or((&text[..], None), |(left, right)| (left, Some(right)));
    let given = left.split(',').count();
    ensure!(given == ranks.len(), "it names {given} operands, but there are {}", ranks.len());
    let mut inputs = Vec::new();
    for (word, &rank) in left.split(',').zip(ranks) {
        let labels = labels(word, (rank + 3).saturating_sub(word.len()))?;
        ensure!(labels.len() == rank, "{word:?} names {} axes of an operand that has {rank}", labels.len());
        inputs.push(labels);
    }
    let mut counts = BTreeMap::<Label, usize>::new();
    inputs.iter().flatten().for_each(|&label| *counts.entry(label).or_default() += 1);
    let is_hidden = |label: &Label| matches!(label, Label::Hidden(_));
    let output = match right {
        Some(word) => labels(word, counts.keys().filter(|label| is_hidden(label)).count())?,
        None => {
            counts.iter().filter(|(label, count)| is_hidden(label) || **count == 1).map(|(label, _)| *label).collect()
        }
    };
    for label in &output {
        ensure!(counts.remove(label).is_some(), "its result has a letter twice, or one that no operand has");
    }
    Ok((inputs, output))
}

/// The labels in one word, where an ellipsis stands for `hidden` axes.
fn labels(word: &str, hidden: usize) -> Result<Vec<Label>> {
    let (before, hidden, after) = word.split_once("...").map_or((word, 0, ""), |(a, b)| (a, hidden as isize, b));
    let plain = before.chars().chain(after.chars()).all(|letter| letter.is_ascii_alphabetic());
    ensure!(plain, "{word:?} must be letters, with at most one ellipsis");
    let [before, after] = [before, after].map(|letters| letters.chars().map(Label::Letter));
    Ok(before.chain((-hidden..0).map(Label::Hidden)).chain(after).collect())
}
