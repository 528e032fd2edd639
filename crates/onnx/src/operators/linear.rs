//! Matrix products.

use super::{Operator, row};
use crate::call::Call;
use crate::error::{Result, ensure};
use tensmith_graph::{NodeId, Op, of};

pub const TABLE: &[Operator] = &[
    row("MatMul", 2, "", |c| Ok(c.graph.matmul(c.input(0)?, c.input(1)?)?)),
    row("Gemm", 3, "alpha beta transA transB broadcast", gemm),
];

fn gemm(c: &mut Call) -> Result<NodeId> {
    let (a, b) = (c.input(0)?, c.input(1)?);
    // From opset 29 the first operand may have any number of axes.
    let matrices = (c.graph.rank(a) == 2 || c.opset >= 29) && c.graph.rank(b) == 2;
    ensure!(matrices, "it takes two matrices, not {} and {}", c.graph.describe(a), c.graph.describe(b));
    let product = c.graph.matmul_transposed(a, b, [c.node.flag("transA")?, c.node.flag("transB")?])?;
    let product = scaled(c, product, "alpha")?;
    // A beta of zero leaves the bias out, even where it is not finite.
    let beta = c.node.float("beta", 1.0)?;
    let Some(bias) = c.optional(2).filter(|_| beta != 0.0) else { return Ok(product) };
    let bias = scaled(c, bias, "beta")?;
    let bias = c.graph.broadcast(bias, &c.graph.shape(product))?;
    Ok(c.graph.map(Op::Add, &[product, bias])?)
}

fn scaled(c: &mut Call, x: NodeId, attribute: &str) -> Result<NodeId> {
    let factor = c.node.float(attribute, 1.0)?;
    ensure!(c.graph.dtype(x).is_float() || factor.fract() == 0.0, "on integers, {attribute} must be a whole number");
    Ok(if factor == 1.0 { x } else { c.graph.compute(of(x) * factor)? })
}
