//! The functions of `tensmith.nn`, as a table.

use super::convert::{Give, Operands, Take};
use super::{Object, table};
use crate::blocking::brief;
use crate::error::{Failure, Result};
use pyo3::prelude::*;
use tensmith::Array;
use tensmith::array::{Axes, Border, Coordinates, Interpolation, Number, Pooling, Size, Window};

table!(nn {
    softmax(x: Array, axes: Axes) => x.softmax(axes)?;
    log_softmax(x: Array, axes: Axes) => x.log_softmax(axes)?;
    layer_norm(x: Array, axes: Axes, scale: Option<Array>, bias: Option<Array>, epsilon: f64) =>
        x.layer_norm(axes, scale.as_ref(), bias.as_ref(), epsilon)?;
    rms_norm(x: Array, axes: Axes, scale: Option<Array>, epsilon: f64) => x.rms_norm(axes, scale.as_ref(), epsilon)?;
    group_norm(x: Array, groups: usize, scale: Option<Array>, bias: Option<Array>, epsilon: f64) =>
        x.group_norm(groups, scale.as_ref(), bias.as_ref(), epsilon)?;
    batch_norm(x: Operands, scale: Option<Array>, bias: Option<Array>, epsilon: f64) => {
        let [x, mean, variance] = x.exactly()?;
        x.batch_norm(&mean, &variance, scale.as_ref(), bias.as_ref(), epsilon)?
    };
    conv(x: Operands, bias: Option<Array>, window: Window, groups: usize, is_transposed: bool) => {
        let ([x, weights], conv) = (x.exactly()?, if is_transposed { Array::conv_transpose } else { Array::conv });
        conv(&x, &weights, bias.as_ref(), &window, groups)?
    };
    pool(x: Array, pooling: Pooling, kernel: Vec<usize>, window: Window) => x.pool(pooling, &kernel, &window)?;
    resize(x: Array, extents: Vec<Size>, how: Interpolation, coordinates: Coordinates) =>
        x.resize(&extents, how, coordinates)?;
    pad(x: Array, widths: Vec<Vec<usize>>, border: Border, value: Number) => {
        let border = if let Border::Constant(_) = border { Border::Constant(value) } else { border };
        x.pad(&pairs(widths)?, border)?
    };
});

/// One number stands for both ends.
fn pairs(widths: Vec<Vec<usize>>) -> Result<Vec<[usize; 2]>> {
    let pair = |width: Vec<usize>| match width[..] {
        [both] => Ok([both, both]),
        [before, after] => Ok([before, after]),
        _ => Err(Failure::usage(format!("an axis cannot be padded by {width:?}; expected a number or a pair"))),
    };
    widths.into_iter().map(pair).collect()
}

/// The stride, the padding and the dilation.
impl Take for Window {
    fn from_python(value: &Object) -> Result<Self> {
        let (stride, padding, dilation): (Object, Object, Object) = value.extract()?;
        let window = Self::new().stride(&Option::<Vec<_>>::from_python(&stride)?.unwrap_or_default());
        let window = window.dilation(&Vec::from_python(&dilation)?);
        match padding.extract::<&str>() {
            Ok("same") => Ok(window.same_padding()),
            Ok("valid") => Ok(window),
            Ok(other) => Err(Failure::usage(format!("the padding is {other:?}; expected same, valid or numbers"))),
            Err(_) => Ok(window.padding(&pairs(Vec::from_python(&padding)?)?)),
        }
    }
}

macro_rules! words {
    ($($kind:ident { $($word:literal => $value:expr),* })*) => {$(
        impl Take for $kind {
            fn from_python(value: &Object) -> Result<Self> {
                match String::from_python(value)?.as_str() {
                    $($word => Ok($value),)*
                    other => Err(Failure::usage(format!("{other:?} is none of {}", [$($word),*].join(", ")))),
                }
            }
        }
    )*};
}

words! {
    Pooling { "max" => Self::Max, "sum" => Self::Sum, "mean" => Self::Mean, "mean_with_padding" => Self::MeanWithPadding }
    Interpolation { "nearest" => Self::Nearest, "linear" => Self::Linear, "cubic" => Self::Cubic }
    Coordinates { "half_pixel" => Self::HalfPixel, "align_corners" => Self::AlignCorners, "asymmetric" => Self::Asymmetric }
    Border { "constant" => Self::Constant(0.into()), "edge" => Self::Edge, "reflect" => Self::Reflect, "wrap" => Self::Wrap }
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    nn(module)
}
