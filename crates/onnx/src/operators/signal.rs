//! Fourier transforms, their windows, and the mel scale.

use super::{Operator, row};
use crate::call::{Call, axis};
use crate::error::{Error, Result, ensure};
use crate::limits::MAX_LIST;
use tensmith_graph::{Dft, NodeId, Op, of};
use tensmith_plan::DType;

const LENGTHS: &str = "A free length, and each prime factor of a fixed one, may be at most 4,096.";
pub const WINDOW: &str = "output_datatype periodic";

pub const TABLE: &[Operator] = &[
    row("DFT", 3, "inverse onesided", |c| dft(c, c.integer("axis", 2)?.unwrap_or(-2))).limits(LENGTHS),
    row("STFT", 4, "onesided", stft).limits(LENGTHS),
    row("HannWindow", 1, WINDOW, |c| window(c, &[0.5, -0.5])),
    row("HammingWindow", 1, "alpha beta output_datatype periodic", |c| {
        window(c, &[c.node.float("alpha", 0.54)?, -c.node.float("beta", 0.46)?])
    }),
    row("BlackmanWindow", 1, WINDOW, |c| window(c, &[0.42, -0.5, 0.08])),
    row("MelWeightMatrix", 5, "output_datatype", mel_weights),
];

pub fn dft(c: &mut Call, along: i64) -> Result<NodeId> {
    let length = c.optional(1).map(|_| c.count("dft_length", 1)).transpose()?;
    let how = Dft { length, inverse: c.node.flag("inverse")?, onesided: c.node.flag("onesided")? };
    Ok(c.graph.dft(c.input(0)?, axis(along, c.shape()?.len())?, &how)?)
}

fn stft(c: &mut Call) -> Result<NodeId> {
    let (mut x, window) = (c.input(0)?, c.optional(2));
    // PyTorch leaves out the axis of parts, and onnxruntime takes that.
    if c.graph.rank(x) == 2 {
        x = c.graph.unsqueeze(x, &[2])?;
    }
    let step = c.integer("frame_step", 1)?.ok_or_else(|| Error::new("no frame_step is given"))?;
    let length = match (c.optional(3), window) {
        (Some(_), _) => Some(c.count("frame_length", 3)?),
        (None, Some(window)) => c.graph.shape(window).pop(),
        (None, None) => c.graph.shape(x).get(1).cloned(),
    };
    Ok(c.graph.stft(x, step, &length.unwrap_or_default(), window, c.node.int("onesided", 1)? != 0)?)
}

/// The dtype that is asked for, and the one to compute in.
fn dtypes(c: &Call) -> Result<(DType, DType)> {
    let dtype = c.node.dtype("output_datatype")?.unwrap_or(DType::F32);
    Ok((dtype, if dtype == DType::F64 { dtype } else { DType::F32 }))
}

pub fn window(c: &mut Call, weights: &[f64]) -> Result<NodeId> {
    let (size, (dtype, wide)) = (c.count("size", 0)?, dtypes(c)?);
    let period = &size - i64::from(c.node.int("periodic", 1)? == 0);
    let values = c.graph.cosine_window(&size, &period, weights, wide)?;
    Ok(c.graph.cast(values, dtype)?)
}

fn mel_weights(c: &mut Call) -> Result<NodeId> {
    let names = ["num_mel_bins", "dft_length", "sample_rate", "lower_edge_hertz", "upper_edge_hertz"];
    let mut values = [0.0; 5];
    for (i, name) in names.into_iter().enumerate() {
        values[i] = c.number(name, i)?.ok_or_else(|| Error::new(format!("no {name} is given")))?;
        ensure!(values[i] >= 0.0 && values[i].is_finite(), "its {name} must not be negative, but is {}", values[i]);
    }
    let ([bands, length, rate, low, high], (dtype, wide)) = (values, dtypes(c)?);
    ensure!(bands <= MAX_LIST as f64 && rate > 0.0, "it needs a positive rate, and at most {MAX_LIST} bands");
    let mel = |hertz: f64| (hertz / 700.0).ln_1p();
    let step = (mel(high) - mel(low)) / (bands + 2.0);
    let edge = |i: usize| ((length + 1.0) * 700.0 * (mel(low) + step * i as f64).exp_m1() / rate + 1e-9).floor();
    let edges = c.table(wide, &Vec::from_iter((0..bands as usize + 2).map(edge)))?;
    let [start, peak, end] = [0, 1, 2].map(|first| c.graph.slice(edges, 0, first, first + bands as i64, 1));
    let (start, peak, end) = (start?, peak?, end?);
    let bin = c.graph.counting(&[(length as i64 / 2 + 1).into(), 1.into()], 0, wide)?;
    let slope = of(bin).below(peak).select((of(bin) - start) / (of(peak) - start), (of(end) - bin) / (of(end) - peak));
    Ok(c.graph.compute(of(bin).equals(peak).select(1.0, slope.with(Op::Max, 0.0)).cast(dtype))?)
}
