//! Layer normalisation, with the sum or the embeddings that come before it.

use crate::call::Call;
use crate::error::{Result, ensure};
use crate::operators::norm::{axes_from, epsilon, inverse_spread};
use crate::operators::quantize::qlinear::dequantized;
use crate::operators::{MICROSOFT, Operator, row};
use tensmith_graph::{NodeId, Op, Reducer, of};
use tensmith_plan::DType;

const EPSILON: f32 = 1e-12;

pub const TABLE: &[Operator] = &[
    // onnxruntime writes this one in the standard domain.
    row("SimplifiedLayerNormalization", 2, "axis epsilon stash_type", |c| {
        let (x, epsilon, axes) = (c.input(0)?, epsilon(c)?, axes_from(c, -1)?);
        c.later = vec![inverse_spread(c, x, &axes, epsilon)?];
        Ok(c.graph.rms_norm(x, &axes, Some(c.input(1)?), epsilon)?)
    }),
    row("SkipLayerNormalization", 5, "epsilon", |c| skip(c, true)).of(MICROSOFT),
    row("SkipSimplifiedLayerNormalization", 4, "epsilon", |c| skip(c, false)).of(MICROSOFT),
    row("EmbedLayerNormalization", 9, "epsilon mask_index_type", |c| {
        embed(c, [2, 3, 4, 5, 6].map(|i| c.optional(i)), c.optional(8))
    })
    .of(MICROSOFT),
    row("QEmbedLayerNormalization", 18, "epsilon", |c| {
        let mut tables = [None; 5];
        for (i, table) in tables.iter_mut().enumerate() {
            *table = c.optional(2 + i).map(|levels| dequantized(c, levels, 8 + i, 13 + i)).transpose()?;
        }
        embed(c, tables, None)
    })
    .of(MICROSOFT),
];

fn skip(c: &mut Call, centres: bool) -> Result<NodeId> {
    let (axes, epsilon) = ([c.axis(-1)?], c.node.float("epsilon", EPSILON)?);
    // The bias joins the input first, so that the product that made the input can add it.
    let biased = c.plus_input(c.input(0)?, if centres { 4 } else { 3 })?;
    let sum = c.graph.map(Op::Add, &[biased, c.input(1)?])?;
    let mean = c.graph.mean(sum, &axes, true)?;
    let centred = if centres { c.graph.map(Op::Sub, &[sum, mean])? } else { sum };
    c.later = vec![c.graph.cast(mean, DType::F32)?, inverse_spread(c, centred, &axes, epsilon)?, sum];
    let (scale, shift) = (Some(c.input(2)?), c.optional(3));
    Ok(if centres {
        c.graph.layer_norm(sum, &axes, scale, shift, epsilon)
    } else {
        c.graph.rms_norm(sum, &axes, scale, epsilon)
    }?)
}

/// `tables` are the embeddings of words, positions and segments, then the norm's scale and shift.
fn embed(c: &mut Call, tables: [Option<NodeId>; 5], positions: Option<NodeId>) -> Result<NodeId> {
    let (shape, [Some(words), Some(places), segments, scale, shift]) = (c.shape()?, tables) else {
        return Err(crate::Error::new("it needs embeddings of words and of positions"));
    };
    ensure!(shape.len() == 2, "its ids have shape {}, but need two axes", c.graph.shape_text(&shape));
    let positions = positions.map_or_else(|| c.graph.iota(&shape[1..], |i| i[0].clone()), Ok)?;
    let mut sum = of(c.graph.gather(words, c.input(0)?, 0)?) + c.graph.gather(places, positions, 0)?;
    if let Some(segments) = segments {
        sum = sum + c.graph.gather(segments, c.input(1)?, 0)?;
    }
    let sum = c.graph.compute(sum)?;
    let lengths = match c.optional(7) {
        Some(mask) => {
            let present = c.graph.compute(of(mask).equals(1.0).cast(DType::I32))?;
            c.graph.reduce(Reducer::Sum, present, &[1], false)?
        }
        None => c.graph.filled(DType::I32, &shape[..1], 0.0)?,
    };
    c.later = vec![lengths, sum];
    Ok(c.graph.layer_norm(sum, &[2], scale, shift, c.node.float("epsilon", EPSILON)?)?)
}
