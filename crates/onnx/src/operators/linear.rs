//! Matrix products and determinants.

use super::{MANY, Operator, row};
use crate::call::Call;
use crate::error::{Result, ensure};
use tensmith_graph::{NodeId, Op, of};

pub const TABLE: &[Operator] = &[
    row("MatMul", 2, "", |c| Ok(c.graph.matmul(c.input(0)?, c.input(1)?)?)),
    row("Gemm", 3, "alpha beta transA transB broadcast", gemm),
    row("Einsum", MANY, "equation", |c| Ok(c.graph.einsum(&c.node.text("equation")?, &c.all_inputs()?)?))
        .limits("At most 32 operands."),
    row("GroupedMatMul", 4, "transB", grouped),
    row("Det", 1, "", |c| Ok(c.graph.determinant(c.input(0)?)?)).limits("A fixed size, of at most 64 rows."),
];

fn gemm(c: &mut Call) -> Result<NodeId> {
    let (a, b) = (c.input(0)?, c.input(1)?);
    // The first operand may have any number of axes.
    ensure!(c.graph.rank(b) == 2, "it takes two matrices, not {} and {}", c.graph.describe(a), c.graph.describe(b));
    let product = c.graph.matmul_transposed(a, b, [c.node.flag("transA")?, c.node.flag("transB")?])?;
    let product = scaled(c, product, "alpha")?;
    // A beta of zero leaves the bias out, even where it is not finite.
    let beta = c.node.float("beta", 1.0)?;
    let Some(bias) = c.optional(2).filter(|_| beta != 0.0) else { return Ok(product) };
    let bias = scaled(c, bias, "beta")?;
    plus_bias(c, product, bias)
}

/// Only the bias broadcasts, so the sum has the product's shape.
pub fn plus_bias(c: &mut Call, product: NodeId, bias: NodeId) -> Result<NodeId> {
    let bias = c.graph.broadcast(bias, &c.graph.shape(product))?;
    Ok(c.graph.map(Op::Add, &[product, bias])?)
}

fn scaled(c: &mut Call, x: NodeId, attribute: &str) -> Result<NodeId> {
    let factor = c.node.float(attribute, 1.0)?;
    ensure!(c.graph.dtype(x).is_float() || factor.fract() == 0.0, "on integers, {attribute} must be a whole number");
    Ok(if factor == 1.0 { x } else { c.graph.compute(of(x) * factor)? })
}

fn grouped(c: &mut Call) -> Result<NodeId> {
    let groups = c.input(2)?;
    let product = c.graph.grouped_matmul(c.input(0)?, c.input(1)?, groups, c.node.flag("transB")?)?;
    let Some(bias) = c.optional(3) else { return Ok(product) };
    let bias = c.graph.gather(bias, groups, 0)?;
    plus_bias(c, product, bias)
}
