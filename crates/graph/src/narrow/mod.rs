//! Readies a graph that has few bits an element for kernels. Front ends and the reference interpreter never need this:
//! they use narrow dtypes like any other, and multiply quantised tensors by dequantising them.

mod bits;
mod codec;
mod operand;
mod products;

use crate::error::Result;
use crate::simplify::{SMALL_ELEMENTS, simplify_widening};
use crate::{Builder, Graph};
use tensmith_plan::DType;

/// An equivalent graph with no narrow dtype, in which products of quantised tensors multiply bytes.
///
/// The second operand of each is `I8`. The first is `rows`, if the device wants one of `U8` and `I8`.
pub fn lower_narrow(mut graph: Graph, rows: Option<DType>) -> Result<Graph> {
    if graph.nodes.iter().any(|node| node.dtype.is_narrow()) {
        graph = bits::hold_as_bits(graph)?;
    }
    if !graph.nodes.iter().any(|node| node.dtype.is_byte()) {
        return Ok(graph);
    }
    let rule =
        |builder: &mut Builder, node| Ok(builder.product_of_bytes(&node, rows)?.unwrap_or_else(|| builder.keep(node)));
    // Small weights that are still dequantised, such as a depthwise filter's, are better done now than in each run.
    Ok(simplify_widening(Builder::rebuild(graph, rule)?, SMALL_ELEMENTS))
}
