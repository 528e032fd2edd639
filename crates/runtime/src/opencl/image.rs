//! Images, which kernels read as texels of four channels.

use super::Context;
use super::api::{self as cl, ImageFormat};
use std::ptr::null_mut;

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
