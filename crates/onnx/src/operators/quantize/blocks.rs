//! onnxruntime's operators on weights of few bits, which have a scale for each block.

use super::super::{Operator, row};
use super::MICROSOFT;
use crate::call::{Call, axis};
use crate::error::{Result, ensure};
use tensmith_graph::NodeId;
use tensmith_plan::{DType, Scalar, Sym};

pub const TABLE: &[Operator] = &[
    row("MatMulNBits", 6, "K N accuracy_level bits block_size", matmul)
        .of(MICROSOFT)
        .limits("Multiplies in floats, whatever `accuracy_level` says."),
    row("GatherBlockQuantized", 4, "bits block_size gather_axis quantize_axis", gather).of(MICROSOFT),
];

fn block_size(c: &Call) -> Result<i64> {
    let block = c.node.int("block_size", 128)?;
    ensure!(
        (16..=1 << 20).contains(&block) && block.count_ones() == 1,
        "block_size is {block}, not a power of two from 16"
    );
    Ok(block)
}

/// Where packed weights have no zero point, it is the middle of their range.
fn middle(c: &mut Call, bits: i64) -> Result<NodeId> {
    Ok(c.graph.scalar(Scalar::int(DType::F32, 1 << (bits - 1)))?)
}

fn matmul(c: &mut Call) -> Result<NodeId> {
    let (k, n, bits, block) =
        (c.node.required_int("K")?, c.node.required_int("N")?, c.node.int("bits", 4)?, block_size(c)?);
    ensure!(k > 0 && n > 0, "K and N are {k} and {n}, but must be positive");
    let (a, blocks) = (c.input(0)?, (k - 1) / block + 1);
    let rows = c.graph.reshape(c.input(1)?, &[n, -1])?;
    let weights = c.graph.unpack_rows(rows, bits, k, true)?;
    // From one value for each block of each column, to one for each weight.
    let spread = |c: &mut Call, values| match c.optional(4) {
        Some(owners) => {
            let owners = c.graph.slice(owners, 0, 0, k, 1)?;
            c.graph.gather(values, owners, 0)
        }
        None => c.graph.quantization_parameter(values, weights, 0, block),
    };
    let plain = |c: &mut Call, values| {
        let values = c.graph.reshape(values, &[n, blocks])?;
        c.graph.rows_as_columns(values)
    };
    let scales = plain(c, c.input(2)?)?;
    let zeros = match c.optional(3) {
        Some(zeros) if c.graph.dtype(zeros) == DType::U8 => {
            let rows = c.graph.reshape(zeros, &[n, -1])?;
            Some(c.graph.unpack_rows(rows, bits, blocks, true)?)
        }
        zeros => zeros.map(|zeros| plain(c, zeros)).transpose()?,
    };
    let zeros = if let Some(zeros) = zeros { spread(c, zeros)? } else { middle(c, bits)? };
    let scales = spread(c, scales)?;
    let weights = c.graph.dequantize(weights, scales, Some(zeros), c.graph.dtype(a))?;
    let product = c.graph.matmul(a, weights)?;
    c.plus_input(product, 5)
}

fn gather(c: &mut Call) -> Result<NodeId> {
    let (mut data, scales, mut zeros, block) = (c.input(0)?, c.input(2)?, c.optional(3), block_size(c)?);
    let (rank, bits) = (c.graph.rank(data), c.node.int("bits", 4)?);
    let (along, blocked) = (axis(c.node.int("gather_axis", 0)?, rank)?, axis(c.node.int("quantize_axis", 1)?, rank)?);
    let is_packed = c.graph.dtype(data) == DType::U8;
    if is_packed {
        ensure!(matches!(bits, 2 | 4 | 8), "weights have 2, 4 or 8 bits, not {bits}");
        ensure!(c.graph.rank(scales) == rank, "its scales must have as many axes as its data");
        let (width, blocks) =
            (&c.graph.shape(data)[rank - 1] * (8 / bits), c.graph.shape(scales).swap_remove(rank - 1));
        data = unpacked(c, data, bits, width)?;
        zeros = zeros.map(|zeros| unpacked(c, zeros, bits, blocks)).transpose()?;
    }
    let mut spread = |values| c.graph.quantization_parameter(values, data, blocked, block);
    let (scales, zeros) = (spread(scales)?, zeros.map(spread).transpose()?);
    let zeros = if is_packed && zeros.is_none() { Some(middle(c, bits)?) } else { zeros };
    let table = c.graph.dequantize(data, scales, zeros, c.graph.dtype(scales))?;
    Ok(c.graph.gather(table, c.input(1)?, along)?)
}

/// The first `count` codes along the last axis.
fn unpacked(c: &mut Call, x: NodeId, bits: i64, count: Sym) -> Result<NodeId> {
    let mut shape = c.graph.shape(x);
    let (Some(width), Some(count)) = (shape.pop(), count.as_const()) else {
        return Err(crate::Error::new("packed weights need a last axis of a fixed extent"));
    };
    let rows = c.graph.reshape(x, &[Sym::product(&shape), width])?;
    let codes = c.graph.unpack_rows(rows, bits, count, false)?;
    shape.push(count.into());
    Ok(c.graph.reshape(codes, &shape)?)
}
