//! TfIdfVectorizer, on integers.

use super::{first_of, floats};
use crate::call::Call;
use crate::error::{Result, ensure};
use tensmith_graph::{NodeId, Op, Reducer, Scatter, of};
use tensmith_plan::{DType, Scalar, Sym};

pub const ATTRIBUTES: &str =
    "max_gram_length max_skip_count min_gram_length mode ngram_counts ngram_indexes pool_int64s weights";
/// The greatest length of an n-gram, and the greatest skip.
const MAX_SPAN: i64 = 64;

pub fn count(c: &mut Call) -> Result<NodeId> {
    let (x, pool) = (super::examples(c, 0, DType::I64)?, first_of(c, &["pool_int64s"])?);
    let [shortest, longest, skips] =
        ["min_gram_length", "max_gram_length", "max_skip_count"].map(|name| c.node.required_int(name));
    let (shortest, longest, skips) = (shortest?, longest?, skips?);
    let sound = (1..=longest).contains(&shortest) && longest <= MAX_SPAN && (0..=MAX_SPAN).contains(&skips);
    ensure!(sound, "its lengths must be from 1 to {MAX_SPAN}, and its skip from 0 to {MAX_SPAN}");
    let mut starts = c.node.ints_or_none("ngram_counts")?;
    starts.push(c.node.many_ints("pool_int64s")?.map_or(0, |pool| pool.len() as i64));
    ensure!(starts[0] >= 0 && starts.is_sorted(), "its ngram_counts must rise, and lie inside the pool");
    let rows = c.graph.shape(x).remove(0);
    let zero = c.graph.scalar(Scalar::int(DType::F32, 0))?;

    let mut parts = Vec::new();
    for (n, ends) in (1..).zip(starts.windows(2)) {
        let grams = c.graph.slice(pool, 0, ends[0], ends[1], 1)?;
        let grams = c.graph.reshape(grams, &[(ends[1] - ends[0]) / n, n])?;
        let mut found = c.graph.broadcast(zero, &[rows.clone(), c.graph.shape(grams).remove(0)])?;
        for step in (1..=if n == 1 { 1 } else { skips + 1 }).filter(|_| (shortest..=longest).contains(&n)) {
            let more = occurrences(c, x, grams, step)?;
            found = c.graph.map(Op::Add, &[found, more])?;
        }
        parts.push(found);
    }
    let (counts, places) = (c.graph.concat(&parts, 1)?, first_of(c, &["ngram_indexes"])?);
    let width = c
        .node
        .many_ints("ngram_indexes")?
        .and_then(|places| places.iter().max())
        .map_or(0, |last| last.saturating_add(1));
    let (zeros, places) =
        (c.graph.broadcast(zero, &[rows, width.into()])?, c.graph.broadcast(places, &c.graph.shape(counts))?);
    let counts = c.graph.scatter_elements([zeros, places, counts], 1, Scatter::Combine(Reducer::Sum))?;
    let weights = floats(c, "weights").map_or(1.0.into(), of);
    let modes =
        [("TF", of(counts)), ("IDF", of(counts).with(Op::Min, 1.0) * weights.clone()), ("TFIDF", of(counts) * weights)];
    let result = c.graph.compute(c.node.choice("mode", &modes)?)?;
    Ok(if c.shape()?.len() == 1 { c.graph.squeeze(result, &[0])? } else { result })
}

/// `[row, gram]`: how often each of `grams` is in each row, with its items `step` apart.
fn occurrences(c: &mut Call, x: NodeId, grams: NodeId, step: i64) -> Result<NodeId> {
    let (shape, pool) = (c.graph.shape(x), c.graph.shape(grams));
    let span = (&pool[1] - 1) * step;
    // Padding keeps the windows inside a row that is shorter than one. Those that reach it are not counted.
    let x = c.graph.pad_to(x, 1, &(&shape[1] + &span))?;
    let space = vec![shape[0].clone(), pool[0].clone(), shape[1].clone(), pool[1].clone()];
    let i = Sym::vars(&space);
    let items = c.graph.view(x, space.clone(), vec![i[0].clone(), &i[2] + &i[3] * step])?;
    let wanted = c.graph.view(grams, space.clone(), vec![i[1].clone(), i[3].clone()])?;
    let room = c.graph.iota(&space, |i| &shape[1] - &i[2] - span)?;
    let equal = c.graph.compute(of(items).equals(wanted).with(Op::And, of(room).above(0.0)).cast(DType::F32))?;
    let whole = c.graph.reduce(Reducer::Min, equal, &[3], false)?;
    Ok(c.graph.reduce(Reducer::Sum, whole, &[2], false)?)
}
