//! Images, which kernels read as texels of four channels.

use super::Context;
use super::api::{self as cl, ImageFormat, ImageShape, Object, create};
use crate::Result;
use crate::library::Handle;
use std::ptr::{null, null_mut};
use tensmith_plan::{DType, Image};

/// Whether both kinds of image can be read with both kinds of channel. Only a context can be asked.
pub(super) fn has_formats(context: &Context) -> bool {
    [cl::MEM_OBJECT_IMAGE2D, cl::MEM_OBJECT_IMAGE1D_BUFFER].into_iter().all(|kind| {
        // SAFETY: the context is alive, and `formats` has room for `room`.
        let get = |room, formats, count| unsafe {
            (context.api.clGetSupportedImageFormats)(
                context.object.handle,
                cl::MEM_READ_ONLY,
                kind,
                room,
                formats,
                count,
            )
        };
        let mut count = 0;
        if get(0, null_mut(), &raw mut count) != 0 || count == 0 {
            return false;
        }
        let mut formats = vec![ImageFormat::default(); count as usize];
        let wanted = [cl::FLOAT, cl::HALF_FLOAT].map(|channel| ImageFormat { order: cl::RGBA, channel });
        get(count, formats.as_mut_ptr(), null_mut()) == 0 && wanted.iter().all(|format| formats.contains(format))
    })
}

/// A 2D image with its own copy of `texels`, which fill whole rows.
pub(super) fn picture(context: &Context, texels: &[u8], image: &Image) -> Result<Object> {
    let width = image.width.expect("a picture has a width") as usize;
    let height = texels.len() / image.texel_bytes() / width;
    let shape = ImageShape::new(cl::MEM_OBJECT_IMAGE2D, width, height, Handle::NULL);
    // SAFETY: `texels` holds all the rows, and the driver only copies from it.
    unsafe { make(context, cl::MEM_COPY_HOST_PTR, image, &shape, texels.as_ptr()) }
}

/// A line of texels over the start of a buffer of `bytes`. It is never a sub-buffer: images over those are faulty on
/// Mali and PowerVR.
pub(super) fn view(context: &Context, buffer: &Object, bytes: usize, image: &Image) -> Result<Object> {
    let width = (bytes / image.texel_bytes()).min(context.found.info.target.features.image_line as usize);
    let shape = ImageShape::new(cl::MEM_OBJECT_IMAGE1D_BUFFER, width, 0, buffer.handle);
    // SAFETY: the buffer is alive and holds this many texels, and no host memory is asked for.
    unsafe { make(context, 0, image, &shape, null()) }
}

/// # Safety
/// `shape` and `host` must be what `clCreateImage` takes with `flags`.
unsafe fn make(context: &Context, flags: u64, image: &Image, shape: &ImageShape, host: *const u8) -> Result<Object> {
    let channel = if image.dtype == DType::F16 { cl::HALF_FLOAT } else { cl::FLOAT };
    let (api, format, flags) = (context.api, ImageFormat { order: cl::RGBA, channel }, flags | cl::MEM_READ_ONLY);
    // SAFETY: the caller's promise, and the context is alive.
    unsafe { create!(api, clCreateImage(context.object.handle, flags, &format, shape, host), clReleaseMemObject) }
}
