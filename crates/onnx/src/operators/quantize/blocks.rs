//! onnxruntime's operators on weights of few bits, which have a scale for each block.

use crate::call::{Call, axis};
use crate::error::{Result, ensure};
use crate::operators::{MICROSOFT, Operator, row};
use tensmith_graph::{Formula, NodeId, Op, of};
use tensmith_plan::{DType, Scalar, Sym};

pub const TABLE: &[Operator] = &[
    row("MatMulNBits", 6, "K N accuracy_level bits block_size weight_prepacked", matmul)
        .of(MICROSOFT)
        .limits("Multiplies in floats, whatever `accuracy_level` says. No `weight_prepacked`.")
        .provided(|node| node.refuse_flags(&["weight_prepacked"])),
    row("MatMulBnb4", 3, "K N block_size quant_type training_mode transB", matmul_by_table)
        .of(MICROSOFT)
        .limits("`K` must be even, and `transB` 1."),
    row("GatherBlockQuantized", 4, "bits block_size gather_axis quantize_axis", gather).of(MICROSOFT),
];

/// What each code of bitsandbytes' two formats stands for: a float of four bits, and a quantile of the normal curve.
#[rustfmt::skip]
const CODES: [[f64; 16]; 2] = [
    [
        0.0, 1.0 / 192.0, 2.0 / 3.0, 1.0, 1.0 / 3.0, 0.5, 1.0 / 6.0, 0.25,
        -0.0, -1.0 / 192.0, -2.0 / 3.0, -1.0, -1.0 / 3.0, -0.5, -1.0 / 6.0, -0.25,
    ],
    [
        -1.0, -0.696192801, -0.525073051, -0.394917488, -0.284441382, -0.184773430, -0.091050036, 0.0,
        0.079580300, 0.160930201, 0.246112302, 0.337915242, 0.440709829, 0.562617004, 0.722956836, 1.0,
    ],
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

/// Blocks run on from one column to the next, and the first of a byte's two codes is its high half.
fn matmul_by_table(c: &mut Call) -> Result<NodeId> {
    let (k, n, block) = (c.node.required_int("K")?, c.node.required_int("N")?, block_size(c)?);
    let is_sized = (1..=i64::from(i32::MAX)).contains(&k) && (1..=i64::from(i32::MAX)).contains(&n) && k % 2 == 0;
    ensure!(is_sized, "K and N are {k} and {n}, but must be positive and below 2^31, and K even");
    ensure!(c.node.int("transB", 1)? == 1, "transB must be 1");
    let (a, table) = (c.input(0)?, c.node.numbered("quant_type", 1, &CODES)?);
    let rows = c.graph.reshape(c.input(1)?, &[n, k / 2])?;
    let codes = c.graph.unpack_rows(rows, 4, k, true)?;
    let shape = c.graph.shape(codes);
    let at = Sym::vars(&shape);
    let codes = c.graph.view(codes, shape.clone(), vec![&at[0] / 2 * 2 + 1 - &at[0] % 2, at[1].clone()])?;
    let codes = c.graph.cast(codes, DType::I32)?;
    // A choice by each bit in turn, which vectors make much more quickly than they gather.
    let mut values: Vec<Formula> = table.iter().map(|&value| Formula::from(value).cast(DType::F32)).collect();
    for bit in [1.0, 2.0, 4.0, 8.0] {
        let is_clear = c.graph.compute(of(codes).with(Op::And, bit).equals(0.0))?;
        values = values.chunks(2).map(|pair| of(is_clear).select(pair[0].clone(), pair[1].clone())).collect();
    }
    let scales = if k % block == 0 {
        let scales = c.graph.reshape(c.input(2)?, &[n, k / block])?;
        let scales = c.graph.rows_as_columns(scales)?;
        c.graph.quantization_parameter(scales, codes, 0, block)?
    } else {
        let scales = c.graph.reshape(c.input(2)?, &[(n * k - 1) / block + 1])?;
        c.graph.view(scales, shape, vec![(&at[1] * k + &at[0]) / block])?
    };
    let weights = c.graph.compute((values.remove(0) * of(scales).cast(DType::F32)).cast(c.graph.dtype(a)))?;
    Ok(c.graph.matmul(a, weights)?)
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
