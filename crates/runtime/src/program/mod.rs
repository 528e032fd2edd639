//! Kernels that a user wrote, in the device's own language.

mod check;
mod local;
mod prototype;
mod sources;

pub(crate) use local::{Kernels, LocalProgram, View};
pub use prototype::{Element, Parameter, ParameterKind, Prototype};
pub use sources::Sources;

use crate::{Resident, Result};
use serde::{Deserialize, Serialize};
use tensmith_plan::DType;

/// Built source on a device. It keeps the device open.
pub trait Program: Send {
    fn prototypes(&self) -> &[Prototype];

    /// Checks the arguments and queues a kernel. It writes in place those tensors that its prototype allows, which must
    /// be on this device. Every clone of one sees the change.
    fn launch(&mut self, dispatch: &Dispatch, arguments: &[Argument]) -> Result<()>;
}

/// Which kernel to run, and on how many work-items.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Dispatch {
    /// A position among the prototypes.
    pub kernel: usize,
    /// Work-items along each of one to three axes, in all and in a group.
    pub global: Vec<usize>,
    pub local: Option<Vec<usize>>,
    /// Whether to return only when it has finished.
    pub wait: bool,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Argument<T = Resident> {
    /// For a pointer or an image. An image's integers are read as fractions if it is `normalized`.
    Tensor {
        tensor: T,
        normalized: bool,
    },
    Null,
    /// A scalar's or a vector's elements, or with no dtype a struct's bytes.
    Value(Option<DType>, Vec<u8>),
    /// Bytes of local memory. For CUDA it is the dynamic shared memory, and follows the kernel's own arguments.
    Local(usize),
    Sampler(Sampler),
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Sampler {
    pub normalized: bool,
    pub linear: bool,
    pub edge: Edge,
}

/// What lies outside an image.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum Edge {
    Nearest,
    Zero,
    Repeat,
    Mirror,
}

impl<T> Argument<T> {
    pub fn tensor(&self) -> Option<&T> {
        if let Self::Tensor { tensor, .. } = self { Some(tensor) } else { None }
    }

    /// The same, with its tensor in another form.
    pub fn try_map<'a, U, E>(
        &'a self,
        convert: impl FnOnce(&'a T) -> std::result::Result<U, E>,
    ) -> std::result::Result<Argument<U>, E> {
        Ok(match self {
            Self::Tensor { tensor, normalized } => {
                Argument::Tensor { tensor: convert(tensor)?, normalized: *normalized }
            }
            Self::Null => Argument::Null,
            Self::Value(dtype, bytes) => Argument::Value(*dtype, bytes.clone()),
            Self::Local(bytes) => Argument::Local(*bytes),
            Self::Sampler(sampler) => Argument::Sampler(*sampler),
        })
    }
}
