//! A user's own OpenCL C.

mod images;
mod prototypes;

use super::Context;
use super::api::Object;
use super::memory::Memory;
use super::program::Program;
use super::stream::OpenClStream;
use crate::error::describe;
use crate::library::{Handle, call};
use crate::program::{Kernels, View};
use crate::{Argument, Dispatch, Error, ParameterKind, Prototype, Result, Sources};
use images::Picture;
use std::ffi::{CString, c_void};
use std::ptr::{from_ref, null};

/// One for each prototype.
pub(super) struct Handwritten(Vec<Kernel>);

struct Kernel {
    object: Object,
    /// Of its own local arrays.
    local_bytes: u64,
}

pub(super) fn build(context: &Context, sources: &Sources) -> Result<(Handwritten, Vec<Prototype>)> {
    if let Some(instance) = sources.instances.first() {
        return Err(Error::Usage(format!("{instance} cannot be instantiated: OpenCL C has no templates")));
    }
    // `-w`, as some drivers print a count of their warnings on the user's terminal.
    let (source, options) = (sources.joined()?, format!("-cl-kernel-arg-info -w {}", sources.options.join(" ")));
    let options = CString::new(options.trim_end()).expect("the options were checked with the source");
    let compile = |source: &str| {
        let program = Program::with_options(context, source, &options)?;
        program.map_err(|rejection| sources.refusal(&context.found.info.driver, rejection.log))
    };
    let kernels = prototypes::read(context, &compile(&source)?, |probes| compile(&format!("{source}{probes}")))?;
    let (kernels, prototypes) = kernels.into_iter().unzip();
    Ok((Handwritten(kernels), prototypes))
}

impl Kernels<OpenClStream> for Handwritten {
    unsafe fn queue(
        &mut self,
        stream: &OpenClStream,
        prototype: &Prototype,
        Dispatch { kernel, global, local, .. }: &Dispatch,
        arguments: &[Argument<View<Memory>>],
    ) -> Result<()> {
        let (context, api, Kernel { object, local_bytes }) = (&*stream.context, stream.context.api, &self.0[*kernel]);
        let (kernel, name, most) = (object.handle, &prototype.name, context.found.info.target.local_bytes);
        // PoCL builds such a kernel, and then aborts.
        if *local_bytes > most {
            let cause =
                format!("kernel {name} declares {local_bytes} bytes of local memory, but the device has {most}");
            return Err(Error::Limit(cause));
        }
        // The driver keeps these for as long as a queued command needs them.
        let (mut pictures, mut samplers) = (Vec::new(), Vec::new());
        for (index, (argument, parameter)) in arguments.iter().zip(&prototype.parameters).enumerate() {
            // SAFETY: each value is of `size` bytes, or is null for local memory. `&mut self` has the kernel alone.
            let set =
                |size, value: *const c_void| unsafe { call!(api, clSetKernelArg(kernel, index as u32, size, value)) };
            let set_handle = |handle: Handle| set(size_of::<Handle>(), from_ref(&handle).cast());
            let outcome = match (argument, parameter.kind) {
                (Argument::Tensor { tensor, normalized }, ParameterKind::Image { writes, .. }) => {
                    Picture::new(stream, tensor, parameter, *normalized)
                        .and_then(|picture| set_handle(picture.handle()).map(|()| pictures.push((picture, writes))))
                }
                (Argument::Tensor { tensor, .. }, _) => set_handle(tensor.memory.handle()),
                (Argument::Null, _) => set_handle(Handle::NULL),
                (Argument::Local(bytes), _) => set(*bytes, null()),
                (Argument::Sampler(sampler), _) => images::sampler(context, sampler)
                    .and_then(|sampler| set_handle(sampler.handle).map(|()| samplers.push(sampler))),
                (Argument::Value(_, bytes), kind) => {
                    let mut bytes = bytes.clone();
                    // A vector of three takes the room of four.
                    if let ParameterKind::Value { bytes: Some(size), .. } = kind {
                        bytes.resize(size, 0);
                    }
                    set(bytes.len(), bytes.as_ptr().cast())
                }
            };
            outcome.map_err(|error| error.within(&prototype.place(index)))?;
        }

        let (label, local) = (describe(name, &[]).into(), prototype.group(global, local.as_deref()));
        let (rank, global, local) = (global.len() as u32, global.as_ptr(), local.as_ref().map_or(null(), Vec::as_ptr));
        // SAFETY: every argument is set, both sizes have `rank` axes, and on success the call gives an event.
        stream.launch(&label, |queue| unsafe {
            let start = |queue, event| {
                (api.clEnqueueNDRangeKernel)(queue, kernel, rank, null(), global, local, 0, null(), event)
            };
            queue.start("clEnqueueNDRangeKernel", start).map_err(|error| error.within(&format!("launching {label}")))
        })?;
        pictures.iter().filter(|(_, writes)| *writes).try_for_each(|(picture, _)| picture.store(stream))?;
        stream.flush()
    }
}
