//! A ring of stages that some warps fill while others read them. Each stage has two barriers, which say when it is full
//! and when it is free again. Steps are counted from the start of the kernel.

use super::wgmma::in_one_item;
use crate::kernel::{Array, Operand, Place, Signal, Stmt};
use crate::machine::WARP;
use crate::template::Emitter;
use tensmith_plan::{DType, Sym};

#[derive(Clone, Copy)]
pub enum State {
    Full,
    Free,
}

pub struct Ring {
    stages: usize,
    barriers: Array,
    /// One, or two where a pair of groups fill each other's stages.
    groups: usize,
}

impl Ring {
    /// A stage is full after `fillers` arrivals, and free when `readers` items of each group have done with it.
    pub fn new(e: &mut Emitter, stages: usize, fillers: usize, readers: usize, groups: usize) -> Self {
        let ring = Self { stages, barriers: e.local(DType::U64, 2 * stages), groups };
        in_one_item(e, 0, |e| {
            for stage in (0..stages).map(Sym::from) {
                ring.call(e, "count_arrivals", State::Full, &stage, Some(fillers.into()));
                ring.call(e, "count_arrivals", State::Free, &stage, Some((readers / WARP * groups).into()));
            }
        });
        if groups > 1 {
            e.pair_groups();
            e.signal(Signal::PairBarrier);
        } else {
            e.signal(Signal::ShowToTensorCores);
            e.push(Stmt::Barrier);
        }
        ring
    }

    pub fn barrier(&self, e: &mut Emitter, state: State, stage: &Sym) -> Operand {
        let offset = e.index(&(stage + state as usize * self.stages));
        Operand::Place(Place { array: self.barriers, offset, lanes: 1, aligned: true })
    }

    pub fn call(&self, e: &mut Emitter, helper: &'static str, state: State, stage: &Sym, number: Option<Sym>) {
        let operands = [self.barrier(e, state, stage)].into_iter().chain(number.map(|n| Operand::Value(e.index(&n))));
        let call = Stmt::Call(helper, operands.collect());
        e.push(call);
    }

    /// Waits for the stage of that step, and gives it. At the start, all are free.
    pub fn wait(&self, e: &mut Emitter, state: State, step: &Sym) -> Sym {
        let stage = e.named(&(step % self.stages), self.stages);
        self.call(e, "await_phase", state, &stage, Some((step / self.stages + state as usize) % 2));
        stage
    }

    /// Says that this warp has done with the step before that one.
    pub fn release_before(&self, e: &mut Emitter, step: &Sym) {
        let member = e.item().0 % WARP;
        e.when(&[Sym::from(self.groups - 1) - &member], |e| {
            let stage = (step + (self.stages - 1)) % self.stages;
            match self.groups {
                1 => self.call(e, "arrive", State::Free, &stage, None),
                _ => self.call(e, "arrive_in_group", State::Free, &stage, Some(member.clone())),
            }
        });
    }

    /// Keeps this group alive for as long as the other of its pair may write to its barriers.
    pub fn drain(&self, e: &mut Emitter, steps: &Sym) {
        if self.groups > 1 {
            let steps = e.named(steps, i32::MAX as usize);
            e.repeat(&self.stages.into(), Some(1), |e, i| drop(self.wait(e, State::Free, &(&steps + i))));
        }
    }
}
