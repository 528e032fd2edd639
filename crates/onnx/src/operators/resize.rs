//! Resizing, and sampling at coordinates that are data.

use super::{Operator, row};
use crate::call::{Call, axes};
use crate::error::{Error, Result, ensure};
use crate::file::proto::NodeProto;
use tensmith_graph::{
    Coordinates, Crop, Interpolation, NodeId, Resize, ResizeTo, RoiAlign, Rounding, Sampling, Surround,
};
use tensmith_plan::{DType, Sym};

const RESIZE: &str = "antialias axes coordinate_transformation_mode cubic_coeff_a exclude_outside extrapolation_value \
                      keep_aspect_ratio_policy mode nearest_mode";
pub const ROI_ALIGN: &str =
    "coordinate_transformation_mode mode output_height output_width sampling_ratio spatial_scale";

/// Picks one of two scales.
type Choose = fn(f32, f32) -> f32;

pub const TABLE: &[Operator] = &[
    row("Resize", 4, RESIZE, resize).provided(|node| interpolation(node).and(coordinates(node)).map(drop)).limits(
        "`cubic` takes floats only. Blended integers are truncated, or rounded with `antialias`. \
         With `keep_aspect_ratio_policy`, the model is compiled for each size of its inputs.",
    ),
    row("GridSample", 2, "align_corners mode padding_mode", grid_sample)
        .limits("At most three spatial axes for `cubic`, and six for `linear`."),
    row("AffineGrid", 2, "align_corners", |c| {
        let size = c.required_list("size", 1)?;
        Ok(c.graph.affine_grid(c.input(0)?, size.get(2..).unwrap_or_default(), c.node.flag("align_corners")?)?)
    }),
    row("RoiAlign", 3, ROI_ALIGN, |c| {
        let modes = [("half_pixel", true), ("output_half_pixel", false)];
        roi_align(c, c.node.choice("coordinate_transformation_mode", &modes)?)
    })
    .limits(
        "With a `sampling_ratio` of 0, the mode must be `avg`, and each region costs a pass over all of the input.",
    ),
    row("MaxRoiPool", 2, "pooled_shape spatial_scale", |c| {
        let bins =
            c.node.ints_or_none("pooled_shape")?.try_into().map_err(|_| Error::new("it needs two pooled sizes"))?;
        Ok(c.graph.roi_pool(c.input(0)?, c.input(1)?, bins, c.node.float("spatial_scale", 1.0)?)?)
    })
    .limits("Each row of bins costs a pass over its sample."),
];

fn grid_sample(c: &mut Call) -> Result<NodeId> {
    use Sampling::*;
    let modes = [("linear", Linear), ("nearest", Nearest), ("cubic", Cubic), ("bilinear", Linear), ("bicubic", Cubic)];
    let paddings = [("zeros", Surround::Zeros), ("border", Surround::Border), ("reflection", Surround::Reflection)];
    let (how, outside) = (c.node.choice("mode", &modes)?, c.node.choice("padding_mode", &paddings)?);
    Ok(c.graph.grid_sample(c.input(0)?, c.input(1)?, how, outside, c.node.flag("align_corners")?)?)
}

pub fn roi_align(c: &mut Call, half_pixel: bool) -> Result<NodeId> {
    let how = RoiAlign {
        bins: [c.node.int("output_height", 1)?, c.node.int("output_width", 1)?],
        samples: c.node.optional_int("sampling_ratio")?.filter(|&count| count > 0),
        scale: c.node.float("spatial_scale", 1.0)?,
        half_pixel,
        max: c.node.choice("mode", &[("avg", false), ("max", true)])?,
    };
    Ok(c.graph.roi_align([c.input(0)?, c.input(1)?, c.input(2)?], &how)?)
}

fn interpolation(node: &NodeProto) -> Result<Interpolation> {
    let roundings = [
        ("round_prefer_floor", Rounding::HalfDown),
        ("round_prefer_ceil", Rounding::HalfUp),
        ("floor", Rounding::Floor),
        ("ceil", Rounding::Ceil),
    ];
    let nearest = Interpolation::Nearest(node.choice("nearest_mode", &roundings)?);
    let cubic = Interpolation::Cubic { a: node.float("cubic_coeff_a", -0.75)? };
    node.choice("mode", &[("nearest", nearest), ("linear", Interpolation::Linear), ("cubic", cubic)])
}

/// `None` for a crop.
fn coordinates(node: &NodeProto) -> Result<Option<Coordinates>> {
    let modes = [
        ("half_pixel", Some(Coordinates::HalfPixel)),
        ("half_pixel_symmetric", Some(Coordinates::HalfPixelSymmetric)),
        ("pytorch_half_pixel", Some(Coordinates::PytorchHalfPixel)),
        ("tf_half_pixel_for_nn", Some(Coordinates::TfHalfPixelForNn)),
        ("align_corners", Some(Coordinates::AlignCorners)),
        ("asymmetric", Some(Coordinates::Asymmetric)),
        ("tf_crop_and_resize", None),
    ];
    node.choice("coordinate_transformation_mode", &modes)
}

pub fn scales(c: &Call, i: usize) -> Result<Vec<f32>> {
    Ok(c.numbers("scales", i)?.into_iter().map(|scale| scale as f32).collect())
}

/// The region of interest, which has a start for each of `axes` and then an end for each.
fn crops(c: &mut Call, axes: &[usize]) -> Result<Vec<Crop>> {
    let region = c.graph.cast(c.input(1)?, DType::F32)?;
    let region = c.graph.reshape(region, &[2, axes.len()])?;
    let crop = |(i, &axis): (usize, &usize)| {
        let [start, end] = [0, 1].map(|side| c.graph.view(region, Vec::new(), vec![side.into(), i.into()]));
        Ok(Crop { axis, ends: [start?, end?] })
    };
    axes.iter().enumerate().map(crop).collect()
}

fn resize(c: &mut Call) -> Result<NodeId> {
    let shape = c.shape()?;
    let axes: Vec<_> = match c.node.ints("axes")? {
        Some(given) => axes(given, shape.len())?,
        None => (0..shape.len()).collect(),
    };
    // Sizes that a small input gives are waited for, since the tables then fold and unchanged axes cost nothing.
    let is_data = c.data_list(3).is_some_and(|list| c.graph.small_inputs_behind(list).is_none());
    let sizes = if is_data { c.sizes("sizes", 3)? } else { c.list("sizes", 3)? };
    // Opset 11 leaves an input out by giving an empty tensor.
    let (scales, sizes) = (scales(c, 2)?, sizes.unwrap_or_default());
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
    let coordinates = coordinates(c.node)?;
    let how = Resize {
        interpolation: interpolation(c.node)?,
        coordinates: coordinates.unwrap_or(Coordinates::AlignCorners),
        exclude_outside: c.node.flag("exclude_outside")?,
        antialias: c.node.flag("antialias")?,
        crop: if coordinates.is_none() { crops(c, &axes)? } else { Vec::new() },
        fill: c.node.float("extrapolation_value", 0.0)?,
    };
    Ok(c.graph.resize_as(c.input(0)?, &to, &how)?)
}

/// `all`, with `values` put in at `axes`.
fn spread<T>(mut all: Vec<T>, axes: &[usize], values: impl IntoIterator<Item = T>) -> Vec<T> {
    axes.iter().zip(values).for_each(|(&axis, value)| all[axis] = value);
    all
}

/// Scales every one of `axes` alike, by the one of their ratios that `choose` prefers.
fn in_proportion(shape: &[Sym], axes: &[usize], sizes: &[Sym], choose: Choose) -> Result<ResizeTo> {
    let pair = |(&axis, size): (&usize, &Sym)| Some((shape[axis].as_const()? as f32, size.as_const()? as f32));
    let pairs: Vec<_> = axes
        .iter()
        .zip(sizes)
        .map(pair)
        .collect::<Option<_>>()
        .ok_or_else(|| Error::free_extent("keeping the aspect ratio needs fixed extents"))?;
    let scale = pairs.iter().map(|(from, to)| to / from).reduce(choose).unwrap_or(1.0);
    let scaled = pairs.iter().map(|(from, _)| (Sym::from((from * scale).round() as i64), scale));
    Ok(ResizeTo::Both(spread(shape.iter().map(|extent| (extent.clone(), 1.0)).collect(), axes, scaled)))
}
