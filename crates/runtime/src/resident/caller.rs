//! Runs a plan of launches on resident tensors. Its buffers are lent by the heap for one call, so a plan that is not
//! running holds only its constants.

use super::{Block, Heap, Resident, Stream};
use crate::driver::{Call, Session};
use crate::layout::{Layout, Limits, STATUS_BYTES};
use crate::{Error, Result};
use std::sync::Arc;
use tensmith_plan::{BufferId, Plan, Role, Step, Tensor};

/// A host input of up to this size stays on the device, in case the next call has the same.
const REMEMBERED_BYTES: usize = 64;

type Memory<S> = <S as Session>::Memory;

pub(crate) struct Caller<S: Session> {
    heap: Arc<Heap<S::Stream>>,
    /// The shapes of the last call's inputs, and what followed from them.
    layout: Option<(Vec<Vec<usize>>, Layout)>,
    /// For each input.
    remembered: Vec<Option<Remembered<S::Stream>>>,
    /// Until a call has succeeded each is waited for, as drivers find most of a kernel's faults at its first launch.
    proven: bool,
    /// Whether the device may still be running this plan's code.
    queued: bool,
}

struct Remembered<S: Stream> {
    bytes: Vec<u8>,
    block: Block<S>,
}

/// The parts of a loaded plan that a call uses.
pub(crate) struct Loaded<'a, S: Session> {
    pub plan: &'a Plan,
    pub limits: &'a Limits,
    /// One for each step.
    pub labels: &'a [Arc<str>],
    pub constant: &'a dyn Fn(BufferId) -> Option<&'a Memory<S>>,
}

enum Slot<'a, S: Stream> {
    Constant(&'a S::Memory),
    Input(&'a Block<S>),
    Shared(S::Memory),
    Block(Block<S>),
}

impl<S: Stream> Slot<'_, S> {
    fn memory(&self) -> &S::Memory {
        match self {
            Self::Constant(memory) => memory,
            Self::Input(block) => block.memory(),
            Self::Shared(memory) => memory,
            Self::Block(block) => block.memory(),
        }
    }

    /// A copy of an input counts, as a wait may have come since it was made.
    fn read(&self) -> Option<&Block<S>> {
        if let Self::Input(block) = self { Some(block) } else { self.block() }
    }

    fn block(&self) -> Option<&Block<S>> {
        if let Self::Block(block) = self { Some(block) } else { None }
    }
}

impl<S: Session> Caller<S> {
    pub fn new(heap: Arc<Heap<S::Stream>>) -> Self {
        Self { heap, layout: None, remembered: Vec::new(), proven: false, queued: false }
    }

    /// Afterwards the session is bound to nothing.
    pub fn call(&mut self, loaded: Loaded<S>, session: &mut S, inputs: &[Resident]) -> Result<Vec<Resident>> {
        self.lay_out(&loaded, inputs)?;
        self.remember(inputs)?;
        self.queued = true;
        let outputs = self.run(&loaded, session, inputs);
        self.proven = matches!(outputs, Ok(_) | Err(Error::Fault(_)));
        // A driver may run out of memory only when a buffer is first used.
        if let Err(Error::Limit(_)) = outputs {
            self.heap.trim();
        }
        outputs
    }

    fn lay_out(&mut self, Loaded { plan, limits, .. }: &Loaded<S>, inputs: &[Resident]) -> Result<()> {
        let is_known = self.layout.as_ref().is_some_and(|(shapes, _)| {
            let known = plan.signature.inputs.iter().zip(shapes).map(|(port, shape)| (port.dtype, &shape[..]));
            known.eq(inputs.iter().map(|input| (input.dtype(), input.shape())))
        });
        if !is_known {
            let types: Vec<_> = inputs.iter().map(|input| (input.dtype(), input.shape())).collect();
            let layout = Layout::new(plan, plan.signature.bind(&types)?, limits)?;
            self.layout = Some((inputs.iter().map(|input| input.shape().to_vec()).collect(), layout));
        }
        Ok(())
    }

    fn remember(&mut self, inputs: &[Resident]) -> Result<()> {
        self.remembered.resize_with(inputs.len(), || None);
        for (slot, input) in self.remembered.iter_mut().zip(inputs).filter(|_| !S::Stream::IS_HOST) {
            let small = input.as_host().map(Tensor::bytes).filter(|bytes| bytes.len() <= REMEMBERED_BYTES);
            slot.take_if(|old| small != Some(&old.bytes) || old.block.failure().is_some());
            if let (None, Some(bytes)) = (&slot, small) {
                *slot = Some(Remembered { bytes: bytes.to_vec(), block: self.heap.copy_in(input, 0)? });
            }
        }
        Ok(())
    }

    fn input<'a>(&'a self, port: usize, input: &'a Resident, bytes: usize) -> Result<Slot<'a, S::Stream>> {
        if bytes <= input.byte_len() {
            let remembered = self.remembered[port].as_ref().map(|remembered| &remembered.block);
            if let Some(block) = remembered.or_else(|| self.heap.find(input)) {
                return Ok(Slot::Input(block));
            }
            if let Some(memory) = input.as_host().and_then(S::Stream::share) {
                return Ok(Slot::Shared(memory));
            }
        }
        self.heap.copy_in(input, bytes).map(Slot::Block)
    }

    fn run(&self, loaded: &Loaded<S>, session: &mut S, inputs: &[Resident]) -> Result<Vec<Resident>> {
        let (Loaded { plan, labels, constant, .. }, heap) = (loaded, &self.heap);
        let (_, layout) = self.layout.as_ref().expect("the call was laid out");
        let slot = |(id, &bytes): (BufferId, &usize)| match (constant(id), &plan.buffers[id].role) {
            (Some(memory), _) => Ok(Slot::Constant(memory)),
            (None, &Role::Input(port)) => self.input(port, &inputs[port], bytes),
            (None, _) => heap.block(bytes).map(Slot::Block),
        };
        let slots = layout.buffers.iter().enumerate().map(slot).collect::<Result<Vec<_>>>()?;
        let status = plan.buffers.iter().position(|buffer| matches!(buffer.role, Role::Status));
        let status = status.and_then(|id| slots[id].block());

        let calls = layout.grids.iter().map(|grid| {
            let Step::Launch(launch) = &plan.steps[grid.step];
            Call {
                step: grid.step,
                index: launch.kernel,
                kernel: &plan.kernels[launch.kernel],
                label: &labels[grid.step],
                buffers: launch.buffers.iter().map(|&id| slots[id].memory()).collect(),
                scalars: grid.scalars.clone(),
                groups: grid.groups,
            }
        });
        let calls: Vec<_> = calls.collect();
        heap.submit(slots.iter().filter_map(Slot::read), slots.iter().filter_map(Slot::block), |stream| {
            status.map_or(Ok(()), |status| stream.zero(status.memory(), STATUS_BYTES))?;
            // SAFETY: the arguments are the plan's own, and each buffer has the size that the plan asks. Blocks are
            // used again only by later work on this stream, and the constants outlive `self`, whose drop waits.
            unsafe { session.queue(stream, &calls) }
        })?;
        drop(calls);

        if let Some(status) = status {
            let mut code = [0; STATUS_BYTES];
            status.fetch(&mut code)?;
            Error::check_status(plan, u32::from_le_bytes(code))?;
        } else if !self.proven {
            heap.wait()?;
        }
        let mut outputs = vec![None; layout.outputs.len()];
        for (slot, buffer) in slots.into_iter().zip(&plan.buffers) {
            if let (Slot::Block(block), &Role::Output(port)) = (slot, &buffer.role) {
                outputs[port] = Some(block.into_resident(plan.signature.outputs[port].dtype, &layout.outputs[port]));
            }
        }
        Ok(outputs.into_iter().map(|output| output.expect("each output of a valid plan has a buffer")).collect())
    }
}

impl<S: Session> Drop for Caller<S> {
    fn drop(&mut self) {
        if self.queued {
            self.heap.settle();
        }
    }
}
