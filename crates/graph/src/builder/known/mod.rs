//! Works out small tensors while the graph is built, in terms of the free dimensions.
//!
//! Exporters compute shapes with ordinary operators. Following those at the level of the kinds of node serves
//! every operator at once.

mod value;

pub use value::Known;

use super::{Builder, syms};
use crate::error::{Result, ensure};
use crate::limits::MAX_VALUE_PARTS;
use crate::points::{advance, count, fixed, has_dims, offset, wrapped};
use crate::{Kind, Node, NodeId};
use tensmith_plan::{DType, Scalar, Sym, Tensor};

/// The most elements that a node may visit to be followed. Paddings, the longest lists, have two for each axis.
const MAX_ELEMENTS: usize = 64;

impl Builder {
    /// The elements of a tensor of whole numbers, if they depend on nothing but constants and free dimensions.
    pub fn known_integers(&self, x: NodeId) -> Option<Vec<Sym>> {
        (0..self.known_len(x)?).map(|i| self.element(x, i)?.whole()).collect()
    }

    /// The elements of a tensor, if they depend on nothing but constants.
    pub fn known_numbers(&self, x: NodeId) -> Option<Vec<Scalar>> {
        (0..self.known_len(x)?).map(|i| self.element(x, i)?.number()).collect()
    }

    /// Refuses a tensor whose elements would be known but for the length of their expressions.
    pub fn check_followed(&self, x: NodeId) -> Result<()> {
        ensure!(
            !self.known[x].iter().flatten().any(|element| matches!(element, Known::TooLong)),
            "a value is too long an expression of the free dimensions (the limit is {MAX_VALUE_PARTS} parts); pin them"
        );
        Ok(())
    }

    /// The names of the inputs whose values `x` depends on, if they are all small and it depends on no loop or branch.
    /// There are no names if it depends on the inputs' extents alone.
    pub fn small_inputs_behind(&self, x: NodeId) -> Option<Vec<String>> {
        let (mut names, mut seen, mut open) = (Vec::new(), std::collections::HashSet::new(), vec![x]);
        let (is_free, mut reads_extents) = (|size: &Sym| has_dims(size) && !self.is_measured(size), false);
        while let Some(id) = open.pop() {
            let node = &self.graph[id];
            reads_extents |=
                node.shape.iter().any(is_free) || matches!(&node.kind, Kind::Iota(value) if is_free(value));
            match node.kind {
                Kind::Input(i)
                    if node.elements().as_const().map_or(node.shape.len() == 1, |n| n <= MAX_ELEMENTS as i64) =>
                {
                    names.push(self.graph.signature.inputs[i].name.clone());
                }
                Kind::Input(_) | Kind::Variable(_) => return None,
                _ => open.extend(node.inputs.iter().filter(|&&input| seen.insert(input))),
            }
        }
        Some(names).filter(|names| !names.is_empty() || reads_extents)
    }

    fn known_len(&self, x: NodeId) -> Option<usize> {
        fixed(&self.graph[x].shape).map(|shape| count(&shape))
    }

    fn element(&self, x: NodeId, i: usize) -> Option<Known> {
        match &self.graph[x].kind {
            Kind::Constant(tensor) => Some(Known::Number(tensor.get(i))),
            _ => self.known[x].as_ref().map(|elements| elements[i].clone()),
        }
    }

    /// The elements of a node that is about to be added. One that picks from a shape is also cut loose from it, so
    /// that a fixed extent folds and a free one needs no kernel.
    pub(super) fn work_out(&self, node: &mut Node) -> Option<Vec<Known>> {
        let space = fixed(&node.space())?;
        let (shape, extents) = space.split_at(node.shape.len());
        // A custom node stays one even where it has no elements, for the sake of its siblings.
        if count(shape) > MAX_ELEMENTS || matches!(node.kind, Kind::Custom(_)) {
            return None;
        }
        let mut point = vec![0; shape.len()];
        let mut elements = Vec::new();
        for i in 0..count(shape) {
            elements.push(self.new_element(node, i, &point, extents)?);
            advance(&mut point, shape);
        }
        let mut read = node.inputs.iter().filter_map(|&input| self.known[input].as_ref()).flatten();
        if read.any(|element| element.number().is_none()) {
            if let Some(numbers) = elements.iter().map(Known::number).collect::<Option<Vec<_>>>() {
                node.kind = Kind::Constant(Tensor::from_fn(node.dtype, shape, |i| numbers[i]).ok()?);
                node.inputs.clear();
            } else if let ([Known::Free(value, _)], DType::I64) = (&elements[..], node.dtype) {
                node.kind = Kind::Iota(value.clone());
                node.inputs.clear();
            }
        }
        Some(elements)
    }

    fn new_element(&self, node: &Node, i: usize, point: &[i64], extents: &[usize]) -> Option<Known> {
        let mut vars = point.to_vec();
        match &node.kind {
            Kind::Input(_) | Kind::Variable(_) | Kind::Constant(_) | Kind::Contract { .. } => None,
            Kind::Custom(_) | Kind::Sibling(_) => None,
            Kind::Scan { .. } | Kind::Sort | Kind::Scatter { .. } => self.collective_element(node, i, point),
            Kind::Iota(value) => Known::ratio(value.at(&syms(point)), 1, DType::I64),
            Kind::Map(op) => {
                let operands: Vec<_> =
                    node.inputs.iter().map(|&input| self.element(input, i)).collect::<Option<_>>()?;
                Known::apply(*op, &operands, node.dtype)
            }
            Kind::View { access, fill } => {
                Some(self.read(node.inputs[0], &access.index, point)?.unwrap_or(Known::Number(*fill)))
            }
            Kind::Concat { axis } => {
                for &input in &node.inputs {
                    let shape = fixed(&self.graph[input].shape)?;
                    if let Some(offset) = offset(vars.iter().copied(), &shape) {
                        return self.element(input, offset);
                    }
                    vars[*axis] -= shape[*axis] as i64;
                }
                None
            }
            Kind::Gather { index, .. } => {
                for (&positions, &extent) in node.inputs[1..].iter().zip(extents) {
                    vars.push(wrapped(self.element(positions, i)?.number()?.as_int(), extent)?);
                }
                self.read(node.inputs[0], index, &vars)?
            }
            Kind::Reduce { .. } if count(extents) > MAX_ELEMENTS => None,
            Kind::Reduce { reducer, access, .. } => {
                vars.resize(point.len() + extents.len(), 0);
                let mut total = Known::Number(reducer.identity(node.dtype));
                for _ in 0..count(extents) {
                    if let Some(value) = self.read(node.inputs[0], &access.index, &vars)? {
                        total = Known::apply(reducer.op(), &[total, value], node.dtype)?;
                    }
                    advance(&mut vars[point.len()..], extents);
                }
                Some(total)
            }
        }
    }

    /// Exporters edit shapes and paddings with small scatters, and add up extents with scans.
    fn collective_element(&self, node: &Node, i: usize, point: &[i64]) -> Option<Known> {
        match (&node.kind, &node.inputs[..]) {
            (&Kind::Scan { reducer, axis, reverse, exclusive }, &[x]) => {
                let (shape, own) = (fixed(&node.shape)?, point[axis] as usize);
                let (stride, skipped) = (count(&shape[axis + 1..]), usize::from(exclusive));
                let mut positions = if reverse { own + skipped..shape[axis] } else { 0..own + 1 - skipped };
                // Floats would be rounded otherwise than they are in a run.
                let start = Some(Known::Number(reducer.identity(node.dtype))).filter(|_| node.dtype.is_int())?;
                positions.try_fold(start, |total, position| {
                    let value = self.element(x, i + position * stride - own * stride)?;
                    Known::apply(reducer.op(), &[total, value], node.dtype)
                })
            }
            (Kind::Scatter { reducer: None }, &[base, positions, updates]) => {
                let length = self.known_len(positions).filter(|&length| length <= MAX_ELEMENTS)?;
                let width = count(&fixed(&self.graph[updates].shape)?[1..]);
                for update in (0..length).rev() {
                    if self.element(positions, update)?.number()?.as_int() == (i / width) as i128 {
                        return self.element(updates, update * width + i % width);
                    }
                }
                self.element(base, i)
            }
            _ => None,
        }
    }

    /// The element at an index: `None` if it is unknown, and `Some(None)` if the index is outside.
    fn read(&self, x: NodeId, index: &[Sym], vars: &[i64]) -> Option<Option<Known>> {
        let shape = fixed(&self.graph[x].shape).filter(|_| !index.iter().any(has_dims))?;
        match offset(index.iter().map(|index| index.eval_at(&[], vars)), &shape) {
            Some(offset) => self.element(x, offset).map(Some),
            None => Some(None),
        }
    }
}
