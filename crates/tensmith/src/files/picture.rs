//! PNG and JPEG.

use super::Outcome;
use super::layout::Layout;
use super::npz::MAX_DEFLATE_RATIO;
use crate::{Error, ErrorKind, Port, Shape};
use image::codecs::{jpeg::JpegEncoder, png::PngEncoder};
use image::{DynamicImage, ExtendedColorType, ImageDecoder, ImageEncoder, ImageFormat, ImageReader};
use std::io::{Cursor, Write};
use tensmith_plan::{DType, Scalar, Tensor, shape_text};

const MAX_PIXELS: u64 = 1 << 28;
const MAX_JPEG_SIDE: usize = 65_535;
const JPEG_QUALITY: u8 = 95;
const SHAPES: &str = "NHWC or NCHW with a batch of 1, HWC, CHW or HW, with 1, 3 or 4 channels";

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Codec {
    Png,
    Jpeg,
}

/// With no port, the picture keeps its own channels and depth.
pub(super) fn read(bytes: &[u8], port: Option<&Port>) -> Outcome<Tensor> {
    let picture = decode(bytes)?;
    let (height, width, color) = (picture.height() as usize, picture.width() as usize, picture.color());
    let (layout, dtype) = match port {
        Some(port) => (fit(port, height, width)?, port.dtype.inner()),
        None => {
            let channels = if color.has_alpha() { 4 } else { color.channel_count().into() };
            (
                Layout::hwc(channels),
                if color.bytes_per_pixel() == color.channel_count() { DType::U8 } else { DType::U16 },
            )
        }
    };
    let (shape, pixels) = (layout.shape(height, width), height * width);
    if dtype == DType::U8 {
        let samples = match layout.channels {
            1 => picture.into_luma8().into_raw(),
            3 => picture.into_rgb8().into_raw(),
            _ => picture.into_rgba8().into_raw(),
        };
        let mut tensor = Tensor::zeros(dtype, &shape)?;
        tensor.bytes_mut().iter_mut().enumerate().for_each(|(i, byte)| *byte = samples[layout.sample(i, pixels)]);
        return Ok(tensor);
    }
    // An 8-bit sample widens to 257 times itself, so a float is the same as that sample over 255.
    let samples = match layout.channels {
        1 => picture.into_luma16().into_raw(),
        3 => picture.into_rgb16().into_raw(),
        _ => picture.into_rgba16().into_raw(),
    };
    let white = if dtype.is_float() { f64::from(u16::MAX) } else { 1.0 };
    Ok(Tensor::from_fn(dtype, &shape, |i| Scalar::float(dtype, f64::from(samples[layout.sample(i, pixels)]) / white))?)
}

/// The contents pick the codec, since pictures are often misnamed.
fn decode(bytes: &[u8]) -> Outcome<DynamicImage> {
    let format = match image::guess_format(bytes) {
        Ok(ImageFormat::Jpeg) if !jpeg_is_whole(bytes) => return Err("it is cut short: the JPEG has no end".into()),
        Ok(format @ (ImageFormat::Png | ImageFormat::Jpeg)) => format,
        _ => return Err("it is neither a PNG nor a JPEG".into()),
    };
    let damaged = |error| format!("it is cut short or damaged: {error}");
    let mut decoder = ImageReader::with_format(Cursor::new(bytes), format).into_decoder().map_err(damaged)?;
    let (width, height) = decoder.dimensions();
    let (pixels, length) = (u64::from(width) * u64::from(height), bytes.len() as u64);
    // Nothing is denser than one bit a pixel, deflated.
    if pixels > length.saturating_mul(8 * MAX_DEFLATE_RATIO) {
        return Err(format!("it claims {width} by {height} pixels, more than its {length} bytes can hold").into());
    }
    if pixels > MAX_PIXELS {
        return Err(format!("it has {width} by {height} pixels; the limit is {MAX_PIXELS} in all").into());
    }
    let orientation = decoder.orientation().map_err(damaged)?;
    let mut picture = DynamicImage::from_decoder(decoder).map_err(damaged)?;
    picture.apply_orientation(orientation);
    Ok(picture)
}

/// The decoder paints what is missing grey, so look for the end marker after the first scan. Segments before that are
/// stepped over, as a thumbnail there has its own markers.
fn jpeg_is_whole(bytes: &[u8]) -> bool {
    const START_OF_SCAN: u8 = 0xDA;
    const END_OF_IMAGE: [u8; 2] = [0xFF, 0xD9];
    let mut rest = bytes.get(2..).unwrap_or_default();
    loop {
        rest = match *rest {
            [0xFF, START_OF_SCAN, ..] => return rest.windows(2).any(|pair| pair == END_OF_IMAGE),
            [0xFF, 0x01..=0xFE, high, low, ..] => {
                rest.get(2 + usize::from(u16::from_be_bytes([high, low]))..).unwrap_or_default()
            }
            [_, ref after_padding @ ..] => after_padding,
            [] => return false,
        };
    }
}

fn fit(port: &Port, height: usize, width: usize) -> Outcome<Layout> {
    let refuse = |cause: String, help: &str| Err(Error::new(ErrorKind::Input, cause).with_help(help).into());
    let takes = format!("input {:?} takes {} {}", port.name, port.shape, port.dtype);
    if !is_sample(port.dtype.inner()) {
        return refuse(format!("{takes}, but a picture gives u8, u16 or floats"), "give it as a .npy file");
    }
    let layouts = Layout::candidates(&port.shape);
    let fits = |layout: &&Layout| {
        let (rows, columns) = layout.size(&port.shape);
        rows.allows(height) && columns.allows(width)
    };
    match (layouts.iter().find(fits), layouts.first()) {
        (Some(layout), _) => Ok(*layout),
        (None, Some(layout)) => {
            let (rows, columns) = layout.size(&port.shape);
            let cause = format!("it is {width} wide and {height} high, but {takes}: {columns} wide and {rows} high");
            refuse(cause, "resize or crop the picture first")
        }
        (None, None) => refuse(
            format!("{takes}, but a picture is {SHAPES}"),
            "if the channel axis is a free dimension, pin it (--dim NAME=3); otherwise give a .npy file",
        ),
    }
}

fn is_sample(dtype: DType) -> bool {
    dtype.is_float() || matches!(dtype, DType::U8 | DType::U16)
}

pub(super) fn layout_to_write(dtype: DType, shape: &[usize], codec: Codec) -> Outcome<Layout> {
    let refuse = |reason: &str| {
        let cause = format!("the tensor is {} {dtype}, but {reason}", shape_text(shape));
        Err(Error::new(ErrorKind::File, cause).with_help("a .npy file holds any tensor").into())
    };
    let Some(&layout) = Layout::candidates(&Shape::fixed(shape)).first() else {
        return refuse(&format!("a picture is {SHAPES}"));
    };
    let (&height, &width) = layout.size(shape);
    match codec {
        _ if !is_sample(dtype) => refuse("a picture is made from u8, u16 or floats"),
        _ if height == 0 || width == 0 => refuse("a picture cannot be empty"),
        Codec::Jpeg if layout.channels == 4 => refuse("only a PNG has an alpha channel"),
        Codec::Jpeg if dtype == DType::U16 => refuse("only a PNG has 16 bits"),
        Codec::Jpeg if height.max(width) > MAX_JPEG_SIDE => {
            refuse(&format!("a JPEG's side is at most {MAX_JPEG_SIDE}"))
        }
        _ => Ok(layout),
    }
}

pub(super) fn write(file: impl Write, tensor: &Tensor, codec: Codec) -> Outcome<()> {
    let (dtype, shape) = (tensor.dtype(), tensor.shape());
    let layout = layout_to_write(dtype, shape, codec)?;
    let (&height, &width) = layout.size(shape);
    let tensor = if dtype.is_float() {
        // The cast saturates, and makes a NaN black.
        &Tensor::from_fn(DType::U8, shape, |i| {
            Scalar::from_bits(DType::U8, ((tensor.get(i).as_f64() * 255.0).round() as u8).into())
        })?
    } else {
        tensor
    };

    let size = tensor.dtype().size();
    let mut samples = Tensor::zeros(tensor.dtype(), shape)?;
    let samples = samples.bytes_mut();
    for (position, element) in tensor.bytes().chunks_exact(size).enumerate() {
        samples[layout.sample(position, height * width) * size..][..size].copy_from_slice(element);
    }
    let color = match (layout.channels, size) {
        (1, 1) => ExtendedColorType::L8,
        (3, 1) => ExtendedColorType::Rgb8,
        (_, 1) => ExtendedColorType::Rgba8,
        (1, _) => ExtendedColorType::L16,
        (3, _) => ExtendedColorType::Rgb16,
        (_, _) => ExtendedColorType::Rgba16,
    };
    let (width, height) = (width.try_into()?, height.try_into()?);
    Ok(match codec {
        Codec::Png => PngEncoder::new(file).write_image(samples, width, height, color),
        Codec::Jpeg => JpegEncoder::new_with_quality(file, JPEG_QUALITY).write_image(samples, width, height, color),
    }?)
}
