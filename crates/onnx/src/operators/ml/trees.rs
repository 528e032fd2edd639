//! Ensembles of decision trees: the operator of opset 5, and the two that scikit-learn and XGBoost exports hold.

use super::{TRANSFORMS, Transform, decide, examples, first_of, named_transform, transform};
use crate::call::Call;
use crate::error::{Error, Result, ensure};
use std::collections::{HashMap, HashSet};
use tensmith_graph::{Comparison, Forest, Fork, Next, NodeId, Op, Reducer, of};
use tensmith_plan::DType;

pub const ENSEMBLE: &str = "aggregate_function leaf_targetids leaf_weights membership_values n_targets nodes_falseleafs \
    nodes_falsenodeids nodes_featureids nodes_hitrates nodes_missing_value_tracks_true nodes_modes nodes_splits \
    nodes_trueleafs nodes_truenodeids post_transform tree_roots";
pub const REGRESSOR: &str = "aggregate_function base_values base_values_as_tensor n_targets nodes_falsenodeids \
    nodes_featureids nodes_hitrates nodes_hitrates_as_tensor nodes_missing_value_tracks_true nodes_modes nodes_nodeids \
    nodes_treeids nodes_truenodeids nodes_values nodes_values_as_tensor post_transform target_ids target_nodeids \
    target_treeids target_weights target_weights_as_tensor";
pub const CLASSIFIER: &str = "base_values base_values_as_tensor class_ids class_nodeids class_treeids class_weights \
    class_weights_as_tensor classlabels_int64s nodes_falsenodeids nodes_featureids nodes_hitrates \
    nodes_hitrates_as_tensor nodes_missing_value_tracks_true nodes_modes nodes_nodeids nodes_treeids nodes_truenodeids \
    nodes_values nodes_values_as_tensor post_transform";

/// In the order of their numbers.
const COMPARISONS: [(&str, Comparison); 6] = [
    ("BRANCH_LEQ", Comparison::AtMost),
    ("BRANCH_LT", Comparison::Below),
    ("BRANCH_GTE", Comparison::AtLeast),
    ("BRANCH_GT", Comparison::Above),
    ("BRANCH_EQ", Comparison::Equal),
    ("BRANCH_NEQ", Comparison::Unequal),
];
/// In the order of their numbers. `None` is the mean.
const AGGREGATES: [(&str, Option<Reducer>); 4] =
    [("AVERAGE", None), ("SUM", Some(Reducer::Sum)), ("MIN", Some(Reducer::Min)), ("MAX", Some(Reducer::Max))];
/// The most leaves times targets.
const MAX_VOTES: usize = 1 << 26;

/// A leaf, a target, and what the one gives the other.
type Vote = (usize, f64, f64);

/// The numbers in an attribute or in its `_as_tensor` twin. There are none if neither is given.
fn numbers(c: &mut Call, name: &str) -> Vec<f64> {
    let values = first_of(c, &[name, &format!("{name}_as_tensor")]).ok().and_then(|x| c.graph.known_numbers(x));
    values.into_iter().flatten().map(|value| value.as_f64()).collect()
}

/// Lists that must all be as long as the first.
fn columns<const N: usize>(c: &mut Call, prefix: &str, names: [&str; N]) -> Result<[Vec<f64>; N]> {
    let lists = names.map(|name| numbers(c, &format!("{prefix}_{name}")));
    ensure!(lists.iter().all(|list| list.len() == lists[0].len()), "its {prefix} attributes must be equally long");
    Ok(lists)
}

pub fn ensemble(c: &mut Call) -> Result<NodeId> {
    let names = ["modes", "featureids", "splits", "truenodeids", "trueleafs", "falsenodeids", "falseleafs"];
    let [modes, features, values, yes, yes_ends, no, no_ends] = columns(c, "nodes", names)?;
    let [targets, weights] = columns(c, "leaf", ["targetids", "weights"])?;
    let (missing, members) = (numbers(c, "nodes_missing_value_tracks_true"), numbers(c, "membership_values"));
    let mut sets = members.split(|member| member.is_nan());
    let next =
        |id: f64, ends: f64| if ends == 0.0 { Next::Fork(id as i64 as usize) } else { Next::Leaf(id as i64 as usize) };
    let fork = |i: usize| {
        let comparison = match COMPARISONS.get(modes[i] as usize) {
            Some((_, comparison)) => Some(comparison.clone()),
            None => sets.next().filter(|_| modes[i] == 6.0).map(|set| Comparison::Among(set.to_vec())),
        };
        Ok(Fork {
            feature: features[i] as i64,
            comparison: comparison
                .ok_or_else(|| Error::new(format!("node {i} has an unknown mode, or lacks its set")))?,
            value: values[i],
            missing_passes: missing.get(i).is_some_and(|&on| on != 0.0),
            next: [next(yes[i], yes_ends[i]), next(no[i], no_ends[i])],
        })
    };
    let forks = (0..modes.len()).map(fork).collect::<Result<_>>()?;
    let roots = numbers(c, "tree_roots").into_iter().map(|root| next(root, 0.0)).collect();
    let votes: Vec<_> = (0..targets.len()).map(|leaf| (leaf, targets[leaf], weights[leaf])).collect();
    let aggregate = c.node.numbered("aggregate_function", 1, &AGGREGATES)?.1;
    let scores =
        tally(c, &Forest { roots, forks, leaves: votes.len() }, &votes, c.node.int("n_targets", 1)?, aggregate)?;
    let scores = transform(c, scores, c.node.numbered("post_transform", 0, &TRANSFORMS)?.1)?;
    Ok(c.graph.cast(scores, c.graph.dtype(c.input(0)?))?)
}

pub fn regressor(c: &mut Call) -> Result<NodeId> {
    let (forest, votes) = listed_forest(c, "target")?;
    let aggregate = c.node.choice("aggregate_function", &[&AGGREGATES[1..], &AGGREGATES[..1]].concat())?;
    let scores = tally(c, &forest, &votes, c.node.int("n_targets", 1)?, aggregate)?;
    let base = numbers(c, "base_values");
    let scores = based(c, scores, &base)?;
    transform(c, scores, named_transform(c)?)
}

pub fn classifier(c: &mut Call) -> Result<NodeId> {
    let (forest, mut votes) = listed_forest(c, "class")?;
    let (classes, base) = (numbers(c, "classlabels_int64s").len(), numbers(c, "base_values"));
    let one_score = classes == 2 && votes.iter().all(|vote| vote.1 == votes[0].1);
    if !one_score {
        let scores = tally(c, &forest, &votes, classes as i64, Some(Reducer::Sum))?;
        let scores = based(c, scores, &base)?;
        return decide(c, scores, "classlabels_int64s");
    }
    // The score is the second class's: its probability if no weight is negative, and otherwise its logit.
    votes.iter_mut().for_each(|vote| vote.1 = 0.0);
    let score = tally(c, &forest, &votes, 1, Some(Reducer::Sum))?;
    let score = based(c, score, &base[base.len().saturating_sub(1)..])?;
    let is_probability = votes.iter().all(|vote| vote.2 >= 0.0) && named_transform(c)? == Transform::None;
    let other = c.graph.compute(f64::from(is_probability) - of(score))?;
    let scores = c.graph.concat(&[other, score], 1)?;
    decide(c, scores, "classlabels_int64s")
}

fn based(c: &mut Call, scores: NodeId, base: &[f64]) -> Result<NodeId> {
    let base = c.table(c.graph.dtype(scores), if base.is_empty() { &[0.0] } else { base })?;
    let base = c.graph.broadcast(base, &c.graph.shape(scores))?;
    Ok(c.graph.compute((of(scores) + base).cast(DType::F32))?)
}

/// From the older lists, where forks and leaves are alike nodes that are known by their tree and their number in it.
fn listed_forest(c: &mut Call, voters: &str) -> Result<(Forest, Vec<Vote>)> {
    let names = ["treeids", "nodeids", "featureids", "values", "truenodeids", "falsenodeids"];
    let [trees, ids, features, values, yes, no] = columns(c, "nodes", names)?;
    let [voting_trees, voting_ids, targets, weights] = columns(c, voters, ["treeids", "nodeids", "ids", "weights"])?;
    let (missing, modes) =
        (numbers(c, "nodes_missing_value_tracks_true"), c.node.strings("nodes_modes")?.unwrap_or_default());
    ensure!(modes.len() == trees.len(), "its nodes attributes must be equally long");
    let (mut forest, mut places, mut forks, mut seen) = (Forest::default(), HashMap::new(), Vec::new(), HashSet::new());
    for (i, mode) in modes.iter().enumerate() {
        let place = if mode == b"LEAF" { Next::Leaf(i - forks.len()) } else { Next::Fork(forks.len()) };
        forks.extend((mode != b"LEAF").then_some(i));
        forest.roots.extend(seen.insert(trees[i] as i64).then_some(place));
        places.insert((trees[i] as i64, ids[i] as i64), place);
    }
    let find = |tree: f64, id: f64| {
        places
            .get(&(tree as i64, id as i64))
            .copied()
            .ok_or_else(|| Error::new(format!("tree {tree} has no node {id}")))
    };
    forest.leaves = modes.len() - forks.len();
    for i in forks {
        let known = COMPARISONS.iter().find(|(word, _)| word.as_bytes() == modes[i]);
        forest.forks.push(Fork {
            feature: features[i] as i64,
            comparison: known.ok_or_else(|| Error::new(format!("node {i} has an unknown mode")))?.1.clone(),
            value: values[i],
            missing_passes: missing.get(i).is_some_and(|&on| on != 0.0),
            next: [find(trees[i], yes[i])?, find(trees[i], no[i])?],
        });
    }
    let mut votes = Vec::new();
    for i in 0..targets.len() {
        if let Next::Leaf(leaf) = find(voting_trees[i], voting_ids[i])? {
            votes.push((leaf, targets[i], weights[i]));
        }
    }
    Ok((forest, votes))
}

/// `[example, target]`. A target that no tree votes on has zero.
fn tally(c: &mut Call, forest: &Forest, votes: &[Vote], targets: i64, aggregate: Option<Reducer>) -> Result<NodeId> {
    let (real, reducer) = (c.graph.real_dtype(c.input(0)?), aggregate.unwrap_or(Reducer::Sum));
    let width = usize::try_from(targets).unwrap_or(usize::MAX);
    ensure!(forest.leaves.saturating_mul(width) <= MAX_VOTES, "its leaves times its targets are over {MAX_VOTES}");
    let nothing = reducer.identity(real).as_f64();
    let mut table = vec![nothing; forest.leaves * width];
    for &(leaf, target, weight) in votes {
        ensure!((0.0..width as f64).contains(&target), "a leaf votes on target {target}, but there are {width}");
        let entry = &mut table[leaf * width + target as usize];
        *entry = match reducer {
            Reducer::Min => entry.min(weight),
            Reducer::Max => entry.max(weight),
            _ => *entry + weight,
        };
    }
    let (x, table) = (examples(c, 0, real)?, c.table(real, &table)?);
    let (leaves, table) = (c.graph.walk_trees(x, forest)?, c.graph.reshape(table, &[forest.leaves, width])?);
    let given = c.graph.gather(table, leaves, 0)?;
    let total = c.graph.reduce(reducer, given, &[1], false)?;
    Ok(c.graph.compute(match aggregate {
        None => of(total).with(Op::Div, forest.roots.len() as f64),
        Some(_) => of(total).equals(nothing).select(0.0, total),
    })?)
}
