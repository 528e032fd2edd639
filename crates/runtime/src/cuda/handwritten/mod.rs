//! A user's own CUDA C.

mod compile;

pub use compile::parameters;

use super::Cuda;
use super::api as cu;
use super::context::{Object, create};
use super::session::Memory;
use super::stream::CudaStream;
use crate::error::describe;
use crate::library::{Handle, call};
use crate::program::{Kernels, View};
use crate::{Argument, Dispatch, Error, ParameterKind, Prototype, Result, Sources};
use std::ffi::c_void;
use std::ptr::null_mut;
use tensmith_plan::shape_text;

/// The most threads in a block whose size is left to us.
const CHOSEN_GROUP: usize = 256;
/// The limits on each axis of a block and of a grid, on every compute capability.
const MAX_BLOCK: [usize; 3] = [1024, 1024, 64];
const MAX_GRID: [usize; 3] = [i32::MAX as usize, 65535, 65535];
/// A kernel may use this much shared memory unasked.
const PLAIN_SHARED_BYTES: usize = 48 << 10;

pub(super) struct Handwritten {
    /// One for each prototype.
    functions: Vec<Handle>,
    _module: Object,
}

pub(super) fn build(cuda: &Cuda, sources: &Sources) -> Result<(Handwritten, Vec<Prototype>)> {
    let (context, local_bytes) = (&cuda.context, cuda.info.target.local_bytes);
    let (cubin, entries) = compile::compile(cuda.nvrtc()?, sources, cuda.gpu.sm, &cuda.store)?;
    let (api, _current) = (context.api, context.enter()?);
    // SAFETY: this is a whole cubin, as NVRTC gave it. The driver copies what it keeps.
    let module = unsafe { create!(context, cuModuleLoadData(cubin.as_ptr()), cuModuleUnload)? };
    let load = |compile::Entry { name, symbol, parameters }| {
        let function = super::function(api, &module, &symbol)?;
        let ask = |attribute| super::function_attribute(api, function, attribute).map(|value| value as usize);
        let max_group = ask(cu::FUNC_MAX_THREADS_PER_BLOCK)?;
        let prototype = Prototype {
            name,
            parameters,
            max_group,
            firm_max_group: max_group,
            required_group: None,
            spare_local_bytes: local_bytes.saturating_sub(ask(cu::FUNC_SHARED_SIZE_BYTES)? as u64),
            has_dynamic_local: true,
        };
        if prototype.spare_local_bytes > 0 && local_bytes > PLAIN_SHARED_BYTES as u64 {
            let (attribute, bytes) = (cu::FUNC_MAX_DYNAMIC_SHARED_SIZE_BYTES, prototype.spare_local_bytes as i32);
            // SAFETY: the function is of a loaded module. If this limit is refused, a launch that needs it says so.
            unsafe { (api.cuFuncSetAttribute)(function, attribute, bytes) };
        }
        Ok((function, prototype))
    };
    let (functions, prototypes) = entries.into_iter().map(load).collect::<Result<(Vec<_>, Vec<_>)>>()?;
    Ok((Handwritten { functions, _module: module }, prototypes))
}

/// A block that divides the work-items, so that no more of them run than were asked for.
fn choose_group(global: &[usize], limit: usize) -> Vec<usize> {
    let mut room = limit.min(CHOSEN_GROUP);
    let side = |(&extent, most): (&usize, usize)| {
        let side = (1..=room.min(most)).rev().find(|side| extent % side == 0).unwrap_or(1);
        room /= side;
        side
    };
    global.iter().zip(MAX_BLOCK).map(side).collect()
}

impl Kernels<CudaStream> for Handwritten {
    unsafe fn queue(
        &mut self,
        stream: &CudaStream,
        prototype: &Prototype,
        Dispatch { kernel, global, local, .. }: &Dispatch,
        arguments: &[Argument<View<Memory>>],
    ) -> Result<()> {
        let local = local.clone().unwrap_or_else(|| choose_group(global, prototype.max_group));
        let block = [0, 1, 2].map(|axis| local.get(axis).copied().unwrap_or(1));
        let grid = [0, 1, 2].map(|axis| global.get(axis).map_or(1, |extent| extent / block[axis]));
        for (what, sides, most) in [("block", block, MAX_BLOCK), ("grid", grid, MAX_GRID)] {
            if sides.iter().zip(most).any(|(&side, most)| side > most) {
                let cause = format!("its {what} is {}, but the limit is {}", shape_text(&sides), shape_text(&most));
                return Err(Error::refused(&prototype.name, cause, None));
            }
        }
        let shared = if let Some(&Argument::Local(bytes)) = arguments.last() { bytes as u32 } else { 0 };
        let value = |(argument, parameter): (&Argument<View<Memory>>, &crate::Parameter)| {
            let mut bytes = match argument {
                Argument::Tensor { tensor, .. } => tensor.memory.address().to_le_bytes().into(),
                Argument::Value(_, bytes) => bytes.clone(),
                _ => vec![0; size_of::<cu::Address>()],
            };
            if let ParameterKind::Value { bytes: Some(size), .. } = parameter.kind {
                bytes.resize(size, 0);
            }
            bytes
        };
        let mut values: Vec<Vec<u8>> = arguments.iter().zip(&prototype.parameters).map(value).collect();
        let mut pointers: Vec<*mut c_void> = values.iter_mut().map(|value| value.as_mut_ptr().cast()).collect();
        let (api, function, pointers) = (stream.context.api, self.functions[*kernel], pointers.as_mut_ptr());
        let ([x, y, z], [gx, gy, gz]) = (block.map(|side| side as u32), grid.map(|side| side as u32));
        let (label, _current) = (describe(&prototype.name, &[]).into(), stream.context.enter()?);
        stream.launch(&label, |handle| {
            // SAFETY: there is a value of the compiler's size for each parameter, which the driver copies at once.
            unsafe { call!(api, cuLaunchKernel(function, gx, gy, gz, x, y, z, shared, handle, pointers, null_mut())) }
                .map_err(|error| error.within(&format!("launching {label}")))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::choose_group;

    #[test]
    fn a_chosen_block_divides_the_work_and_is_within_the_limits() {
        assert_eq!(choose_group(&[1 << 20], 1024), [256]);
        assert_eq!(choose_group(&[1000, 6], 128), [125, 1]);
        assert_eq!(choose_group(&[257, 1, 512], 1024), [1, 1, 64]);
    }
}
