//! Operators whose results are as long as the data makes them.

use super::{Operator, row};
use crate::call::Call;
use crate::error::{Result, ensure};
use tensmith_graph::{NodeId, Unique, of};
use tensmith_plan::sym::MAX_DIM;
use tensmith_plan::{DType, Scalar};

pub const TABLE: &[Operator] = &[
    row("NonZero", 1, "", |c| Ok(c.graph.nonzero(c.input(0)?)?)).on_host(),
    row("Compress", 2, "axis", |c| Ok(c.graph.compress(c.input(0)?, c.input(1)?, optional_axis(c)?)?)).on_host(),
    row("Unique", 1, "axis sorted", |c| {
        let Unique { values, firsts, inverse, counts } =
            c.graph.unique(c.input(0)?, optional_axis(c)?, c.node.int("sorted", 1)? != 0)?;
        c.later = vec![firsts, inverse, counts];
        Ok(values)
    })
    .on_host()
    .limits("Each NaN is distinct."),
    row("TopK", 2, "axis k largest sorted", |c| {
        let k = match c.node.optional_int("k")? {
            Some(k) => vec![k.into()],
            None => c.required_sizes("k", 1)?,
        };
        ensure!(k.len() == 1, "its k must be one value, not {}", k.len());
        let (values, places) = c.graph.top_k(c.input(0)?, c.axis(-1)?, &k[0], c.node.int("largest", 1)? != 0)?;
        c.later.push(places);
        Ok(values)
    }),
    row("NonMaxSuppression", 5, "center_point_box", suppress).on_host(),
];

fn optional_axis(c: &Call) -> Result<Option<usize>> {
    c.node.optional_int("axis")?.map(|_| c.axis(0)).transpose()
}

fn suppress(c: &mut Call) -> Result<NodeId> {
    let mut number = |i: usize, dtype: DType| match c.optional(i) {
        Some(x) => c.graph.without_axes(x),
        None => c.graph.scalar(Scalar::int(dtype, 0)),
    };
    let (most, overlap, least) = (number(2, DType::I64)?, number(3, DType::F32)?, number(4, DType::F32)?);
    let most = c.graph.compute(of(most).clamp(0.0, MAX_DIM as f64))?;
    let bounds = (&c.graph.measure_one(most)?, overlap, c.optional(4).map(|_| least));
    Ok(c.graph.suppress_overlaps([c.input(0)?, c.input(1)?], bounds, c.node.flag("center_point_box")?)?)
}
