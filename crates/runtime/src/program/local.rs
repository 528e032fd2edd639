//! A program in this process, on any driver that builds them.

use super::{Argument, Dispatch, Program, Prototype};
use crate::resident::{Heap, Stream};
use crate::{Error, Result};
use std::sync::Arc;
use tensmith_plan::DType;

/// A tensor as a driver takes it.
pub(crate) struct View<'a, Memory> {
    pub memory: &'a Memory,
    pub dtype: DType,
    pub shape: &'a [usize],
}

/// A driver's side of a program.
pub(crate) trait Kernels<S: Stream>: Send {
    /// Queues a launch that has work-items.
    ///
    /// # Safety
    /// It must have passed `Prototype::check`. Its memory and these kernels must last until the stream has run it.
    unsafe fn queue(
        &mut self,
        stream: &S,
        prototype: &Prototype,
        dispatch: &Dispatch,
        arguments: &[Argument<View<S::Memory>>],
    ) -> Result<()>;
}

pub(crate) struct LocalProgram<S: Stream> {
    pub kernels: Box<dyn Kernels<S>>,
    pub prototypes: Vec<Prototype>,
    pub heap: Arc<Heap<S>>,
}

impl<S: Stream> Program for LocalProgram<S> {
    fn prototypes(&self) -> &[Prototype] {
        &self.prototypes
    }

    fn launch(&mut self, dispatch: &Dispatch, arguments: &[Argument]) -> Result<()> {
        let (Self { kernels, prototypes, heap }, kernel) = (self, dispatch.kernel);
        let prototype = prototypes.get(kernel).ok_or_else(|| Error::Usage(format!("there is no kernel {kernel}")))?;
        prototype.check(dispatch, arguments, |tensor| (tensor.dtype(), tensor.shape().into()))?;
        if dispatch.global.contains(&0) {
            return Ok(());
        }
        let writes = |index: usize| prototype.parameters[index].kind.writes();
        let bring = |(index, argument): (usize, &Argument)| {
            argument.try_map(|tensor| match heap.find(tensor) {
                Some(_) => Ok(tensor.clone()),
                None if writes(index) => Err(Error::Usage(format!("{} is not on the device", prototype.place(index)))),
                None => heap.duplicate(tensor),
            })
        };
        let arguments = arguments.iter().enumerate().map(bring).collect::<Result<Vec<_>>>()?;
        let block = |tensor| heap.find(tensor).expect("every tensor was brought to the device");
        let views = arguments.iter().map(|argument| {
            argument.try_map(|tensor| {
                Ok(View { memory: block(tensor).memory(), dtype: tensor.dtype(), shape: tensor.shape() })
            })
        });
        let views = views.collect::<Result<Vec<_>>>()?;
        let tensors = arguments.iter().enumerate().filter_map(|(index, argument)| Some((index, argument.tensor()?)));
        let read = tensors.clone().map(|(_, tensor)| block(tensor));
        let written = tensors.filter(|&(index, _)| writes(index)).map(|(_, tensor)| block(tensor));
        // SAFETY: it was checked. Blocks are used again only by later work on this stream, and this program's drop waits.
        heap.submit(read, written, |stream| unsafe { kernels.queue(stream, prototype, dispatch, &views) })?;
        if dispatch.wait { heap.wait() } else { Ok(()) }
    }
}

impl<S: Stream> Drop for LocalProgram<S> {
    fn drop(&mut self) {
        self.heap.settle();
    }
}
