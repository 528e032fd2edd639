//! What is behind an array: its type, and either its elements or how to get them.

use super::operation::Step;
use super::{Array, Device, Size, size, trace};
use crate::DType;
use std::sync::atomic::{AtomicBool, AtomicU32, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::{fmt, mem};
use tensmith_plan::{Scalar, Tensor};
use tensmith_remote::lock;
use tensmith_runtime::Resident;

/// Data of this many bytes weighs as much as one pending operation.
pub(super) const BYTES_A_STEP: usize = 1 << 24;

#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Type {
    pub dtype: DType,
    pub shape: Vec<Size>,
    /// Whether it stands for a [`Number`](super::Number), and so gives way to the dtype beside it.
    pub weak: bool,
}

pub(super) struct Term {
    pub device: Device,
    pub ty: Arc<Type>,
    /// The innermost trace whose parameters or named sizes it depends on, or zero.
    pub trace: u64,
    /// The trace during which it was made, or zero.
    pub born: u64,
    /// An upper bound on the pending operations that it needs, and on the data that they keep alive.
    pub weight: AtomicU32,
    /// Whether it has been computed on the way to something else, and not stored.
    pub was_computed: AtomicBool,
    /// Whether its memory is another library's, which may write it.
    pub is_borrowed: AtomicBool,
    /// For a parameter that is a number: a bit for each dtype that the function takes it as.
    pub taken_as: AtomicU32,
    /// Its least and greatest elements, once it has been an index.
    pub bounds: OnceLock<[i128; 2]>,
    /// What it stands for, if it is an index or an element of a `compute`.
    pub expression: OnceLock<tensmith_graph::Expr<Array>>,
    /// The host tensor that it was made from, if its device may lose it.
    pub spare: OnceLock<Tensor>,
    state: Mutex<State>,
}

#[derive(Clone)]
pub(super) enum State {
    Ready(Resident),
    /// It has no axes. It reaches kernels as data, so that another value needs no other kernel.
    Scalar(Scalar),
    /// That result of an operation.
    Pending(Arc<Call>, usize),
    /// What a traced function is given in the place of an argument, and the argument if the function may look at it.
    Parameter(Option<Array>),
}

/// An operation with its inputs.
pub(super) struct Call {
    pub step: Arc<Step>,
    pub inputs: Vec<Array>,
}

/// What an array can be made again from, with none of its device's memory.
pub(crate) struct Backup {
    spare: Option<Tensor>,
    fill: Option<State>,
}

impl Type {
    pub fn new(dtype: DType, shape: Vec<Size>) -> Arc<Self> {
        Arc::new(Self { dtype, shape, weak: false })
    }

    /// The number of elements, where a symbolic extent counts as one.
    pub fn elements(&self) -> u64 {
        self.shape.iter().fold(1, |count, size| count.saturating_mul(size.known().unwrap_or(1) as u64))
    }

    pub fn is_symbolic(&self) -> bool {
        self.shape.iter().any(Size::is_symbolic)
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {}", size::text(&self.shape), self.dtype)
    }
}

impl Array {
    pub(super) fn new(device: Device, ty: Arc<Type>, trace: u64, state: State) -> Self {
        Self(Arc::new(Term {
            device,
            ty,
            trace,
            born: trace::current(),
            weight: state.weight().into(),
            was_computed: false.into(),
            is_borrowed: false.into(),
            taken_as: 0.into(),
            bounds: OnceLock::new(),
            expression: OnceLock::new(),
            spare: OnceLock::new(),
            state: state.into(),
        }))
    }

    pub(crate) fn ty(&self) -> &Arc<Type> {
        &self.0.ty
    }

    pub(super) fn state(&self) -> State {
        let state = lock(&self.0.state).clone();
        match (state, self.0.spare.get()) {
            (State::Ready(data), Some(spare)) if data.is_lost() => {
                // If the device is still out of reach, the call that takes the host's copy says so.
                let data = self.device().upload(spare).inspect(|data| self.store(data.clone()));
                State::Ready(data.unwrap_or_else(|_| spare.clone().into()))
            }
            (state, _) => state,
        }
    }

    pub(crate) fn backup(&self) -> Backup {
        let is_scalar = |input: &Array| matches!(input.state(), State::Scalar(_));
        let fill = Some(self.state()).filter(|state| match state {
            State::Pending(call, _) => call.inputs.iter().all(is_scalar),
            state => matches!(state, State::Scalar(_)),
        });
        Backup { spare: self.0.spare.get().cloned(), fill }
    }

    /// Gives it the value that it had then, in case a kernel that failed has taken its memory along.
    pub(crate) fn restore(&mut self, Backup { spare, fill }: Backup) {
        if let Some(state) = fill {
            *self = Self::new(self.device().clone(), self.ty().clone(), 0, state);
        } else if let Some(spare) = spare {
            _ = self.0.spare.set(spare);
        }
    }

    /// Lets go of how it was computed.
    pub(super) fn store(&self, data: Resident) {
        let state = State::Ready(data);
        self.0.weight.store(state.weight(), Relaxed);
        let _dropped_outside_the_lock = mem::replace(&mut *lock(&self.0.state), state);
    }
}

impl State {
    fn weight(&self) -> u32 {
        match self {
            Self::Ready(data) => (data.byte_len() / BYTES_A_STEP) as u32,
            Self::Scalar(_) | Self::Parameter(_) => 0,
            Self::Pending(call, _) => {
                call.inputs.iter().map(|input| input.0.weight.load(Relaxed)).fold(1, u32::saturating_add)
            }
        }
    }
}

/// A traced chain may be of any length, so it is taken apart in a loop.
impl Drop for Call {
    fn drop(&mut self) {
        let mut arrays = mem::take(&mut self.inputs);
        while let Some(array) = arrays.pop() {
            let state = Arc::into_inner(array.0).map(|term| term.state.into_inner());
            if let Some(State::Pending(call, _)) = state.map(|state| state.unwrap_or_else(PoisonError::into_inner))
                && let Some(mut call) = Arc::into_inner(call)
            {
                arrays.append(&mut call.inputs);
            }
        }
    }
}
