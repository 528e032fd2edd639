//! Images and samplers, made for one launch.

use crate::library::Handle;
use crate::opencl::Context;
use crate::opencl::api::{self as cl, ImageFormat, ImageShape, Object, create};
use crate::opencl::memory::Memory;
use crate::opencl::stream::OpenClStream;
use crate::program::View;
use crate::{Edge, Parameter, Result, Sampler};
use std::ptr::null;
use tensmith_plan::{DType, shape_text};

/// Each type's name, its `cl_mem_object_type` and its axes.
pub(super) const KINDS: [(&str, u32, usize); 6] = [
    ("image1d_t", 0x10F4, 1),
    ("image1d_buffer_t", cl::MEM_OBJECT_IMAGE1D_BUFFER, 1),
    ("image1d_array_t", 0x10F5, 2),
    ("image2d_t", cl::MEM_OBJECT_IMAGE2D, 2),
    ("image2d_array_t", 0x10F3, 3),
    ("image3d_t", 0x10F2, 3),
];

/// A tensor's elements as an image.
pub(super) struct Picture {
    image: Object,
    /// The buffer that it is a copy of, and its width, height and depth. An image over the buffer has none.
    original: Option<(Handle, [usize; 3])>,
}

fn format(dtype: DType, channels: usize, normalized: bool) -> ImageFormat {
    let channel = match (dtype, normalized) {
        (DType::I8, true) => 0x10D0,
        (DType::I16, true) => 0x10D1,
        (DType::U8, true) => 0x10D2,
        (DType::U16, true) => 0x10D3,
        (DType::I8, _) => 0x10D7,
        (DType::I16, _) => 0x10D8,
        (DType::I32, _) => 0x10D9,
        (DType::U8, _) => 0x10DA,
        (DType::U16, _) => 0x10DB,
        (DType::U32, _) => 0x10DC,
        (DType::F16, _) => cl::HALF_FLOAT,
        _ => cl::FLOAT,
    };
    let order = match channels {
        1 => cl::R,
        2 => cl::RG,
        _ => cl::RGBA,
    };
    ImageFormat { order, channel }
}

impl Picture {
    /// The tensor has passed the parameter's checks.
    pub fn new(stream: &OpenClStream, tensor: &View<Memory>, parameter: &Parameter, normalized: bool) -> Result<Self> {
        let named = |(name, ..): &(&str, u32, usize)| parameter.text.split(' ').any(|word| word == *name);
        let (name, kind, axes) = KINDS.into_iter().find(named).expect("an image's text has its type");
        let (api, context, buffer) = (stream.context.api, stream.context.object.handle, tensor.memory.handle());
        let mut region = [1; 3];
        region.iter_mut().zip(tensor.shape[..axes].iter().rev()).for_each(|(side, extent)| *side = *extent);
        let channels = tensor.shape.get(axes).copied().unwrap_or(1);
        let is_view = kind == cl::MEM_OBJECT_IMAGE1D_BUFFER;
        let layers = if name.contains("array") { region[axes - 1] } else { 0 };
        let shape = ImageShape::new(kind, region[0], region[1], if is_view { buffer } else { Handle::NULL });
        let (shape, format) = (shape.deep(region[2], layers), format(tensor.dtype, channels, normalized));
        let flags = if parameter.kind.writes() { cl::MEM_READ_WRITE } else { cl::MEM_READ_ONLY };
        // SAFETY: the context is alive, a buffer holds all the texels, and no host memory is given.
        let image = unsafe { create!(api, clCreateImage(context, flags, &format, &shape, null()), clReleaseMemObject) };
        let image = image.map_err(|error| {
            error.within(&format!("making an {name} of {} {}", shape_text(tensor.shape), tensor.dtype))
        })?;
        if !is_view {
            // Texels that the kernel does not write keep their values.
            // SAFETY: the region is all of the image, which the buffer holds, and on success the call gives an event.
            unsafe {
                stream.command("clEnqueueCopyBufferToImage", |queue, event| {
                    (api.clEnqueueCopyBufferToImage)(queue, buffer, image.handle, 0, &[0; 3], &region, 0, null(), event)
                })?
            };
        }
        Ok(Self { image, original: (!is_view).then_some((buffer, region)) })
    }

    pub fn handle(&self) -> Handle {
        self.image.handle
    }

    /// Puts what a kernel wrote back in the tensor.
    pub fn store(&self, stream: &OpenClStream) -> Result<()> {
        let (Some((buffer, region)), api) = (self.original, stream.context.api) else { return Ok(()) };
        // SAFETY: as in `new`.
        unsafe {
            stream.command("clEnqueueCopyImageToBuffer", |queue, event| {
                (api.clEnqueueCopyImageToBuffer)(queue, self.handle(), buffer, &[0; 3], &region, 0, 0, null(), event)
            })
        }
    }
}

pub(super) fn sampler(context: &Context, &Sampler { normalized, linear, edge }: &Sampler) -> Result<Object> {
    let addressing = match edge {
        Edge::Nearest => 0x1131,
        Edge::Zero => 0x1132,
        Edge::Repeat => 0x1133,
        Edge::Mirror => 0x1134,
    };
    let (api, filter) = (context.api, if linear { cl::FILTER_LINEAR } else { cl::FILTER_NEAREST });
    // SAFETY: the context is alive.
    unsafe {
        create!(api, clCreateSampler(context.object.handle, normalized.into(), addressing, filter), clReleaseSampler)
    }
}
