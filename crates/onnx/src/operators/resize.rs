//! Resize, and the older Upsample.

use super::{Operator, row};
use crate::call::{Call, axis};
use crate::error::{Error, Result, ensure};
use crate::file::proto::NodeProto;
use tensmith_graph::{Coordinates, Interpolation, NodeId, ResizeTo, Rounding};
use tensmith_plan::Sym;

/// `extrapolation_value`, like the `roi` input, matters only to `tf_crop_and_resize`, which is refused.
const RESIZE: &str = "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside extrapolation_value \
                      keep_aspect_ratio_policy mode nearest_mode";

/// Picks one of two scales.
type Choose = fn(f32, f32) -> f32;

pub const TABLE: &[Operator] = &[
    row("Resize", 4, RESIZE, |c| if c.opset < 11 { upsample(c) } else { resize(c) })
        .provided(|node| interpolation(node).and(coordinates(node)).map(drop)),
    row("Upsample", 2, "mode scales", upsample),
];

fn interpolation(node: &NodeProto) -> Result<Interpolation> {
    let roundings = [
        ("round_prefer_floor", Rounding::HalfDown),
        ("round_prefer_ceil", Rounding::HalfUp),
        ("floor", Rounding::Floor),
        ("ceil", Rounding::Ceil),
    ];
    let nearest = Interpolation::Nearest(node.choice("nearest_mode", &roundings)?);
    let (a, exclude_outside) = (node.float("cubic_coeff_a", -0.75)?, node.flag("exclude_outside")?);
    let cubic = Interpolation::Cubic { a, exclude_outside };
    let chosen = node.choice("mode", &[("nearest", nearest), ("linear", Interpolation::Linear), ("cubic", cubic)])?;
    ensure!(chosen == nearest || !node.flag("antialias")?, "antialias is not supported");
    Ok(chosen)
}

fn coordinates(node: &NodeProto) -> Result<Coordinates> {
    let modes = [
        ("half_pixel", Coordinates::HalfPixel),
        ("half_pixel_symmetric", Coordinates::HalfPixelSymmetric),
        ("pytorch_half_pixel", Coordinates::PytorchHalfPixel),
        ("tf_half_pixel_for_nn", Coordinates::TfHalfPixelForNn),
        ("align_corners", Coordinates::AlignCorners),
        ("asymmetric", Coordinates::Asymmetric),
    ];
    node.choice("coordinate_transformation_mode", &modes)
}

fn scales(c: &Call, i: usize) -> Result<Vec<f32>> {
    Ok(c.numbers("scales", i)?.into_iter().map(|scale| scale as f32).collect())
}

fn upsample(c: &mut Call) -> Result<NodeId> {
    let scales = c.node.floats("scales")?.map_or_else(|| scales(c, 1), |scales| Ok(scales.to_vec()))?;
    let how = match interpolation(c.node)? {
        Interpolation::Nearest(_) => Interpolation::Nearest(Rounding::Legacy),
        other => other,
    };
    Ok(c.graph.resize(c.input(0)?, &ResizeTo::Scales(scales), how, Coordinates::Asymmetric)?)
}

fn resize(c: &mut Call) -> Result<NodeId> {
    let shape = c.shape()?;
    let axes: Vec<_> = match c.node.ints("axes")? {
        Some(axes) => axes.iter().map(|&value| axis(value, shape.len())).collect::<Result<_>>()?,
        None => (0..shape.len()).collect(),
    };
    // Opset 11 leaves an input out by giving an empty tensor.
    let (scales, sizes) = (scales(c, 2)?, c.list("sizes", 3)?.unwrap_or_default());
    ensure!(scales.is_empty() != sizes.is_empty(), "it needs either scales or sizes, and not both");
    let given = scales.len() + sizes.len();
    ensure!(given == axes.len(), "it has {given} scales or sizes for {} axes", axes.len());
    let policies: [(_, Option<Choose>); 3] =
        [("stretch", None), ("not_larger", Some(f32::min)), ("not_smaller", Some(f32::max))];
    let to = match c.node.choice("keep_aspect_ratio_policy", &policies)? {
        _ if sizes.is_empty() => ResizeTo::Scales(spread(vec![1.0; shape.len()], &axes, scales)),
        None => ResizeTo::Sizes(spread(shape, &axes, sizes)),
        Some(choose) => in_proportion(&shape, &axes, &sizes, choose)?,
    };
    Ok(c.graph.resize(c.input(0)?, &to, interpolation(c.node)?, coordinates(c.node)?)?)
}

/// `all`, with `values` put in at `axes`.
fn spread<T>(mut all: Vec<T>, axes: &[usize], values: impl IntoIterator<Item = T>) -> Vec<T> {
    axes.iter().zip(values).for_each(|(&axis, value)| all[axis] = value);
    all
}

/// Scales every one of `axes` alike, by the one of their ratios that `choose` prefers.
fn in_proportion(shape: &[Sym], axes: &[usize], sizes: &[Sym], choose: Choose) -> Result<ResizeTo> {
    let pair = |(&axis, size): (&usize, &Sym)| Some((shape[axis].as_const()? as f32, size.as_const()? as f32));
    let pairs: Vec<_> = axes.iter().zip(sizes).map(pair).collect::<Option<_>>().ok_or_else(|| {
        Error::new("keeping the aspect ratio needs fixed extents").with_help("pin the free dimensions")
    })?;
    let scale = pairs.iter().map(|(from, to)| to / from).reduce(choose).unwrap_or(1.0);
    let scaled = pairs.iter().map(|(from, _)| (Sym::from((from * scale).round() as i64), scale));
    Ok(ResizeTo::Both(spread(shape.iter().map(|extent| (extent.clone(), 1.0)).collect(), axes, scaled)))
}
