//! What the compiler and the runtime share: dtypes, host tensors, symbolic integers, targets and plans.
//!
//! Internal to Tensmith. The `tensmith` crate is the public API.

mod bytes;
mod code;
mod container;
mod distance;
mod dtype;
mod float_format;
mod flow;
mod outline;
mod plan;
mod profiles;
mod scalar;
mod signature;
pub mod sym;
mod target;
mod tensor;
mod tensor_serial;

pub use bytes::{Bytes, HUGE_PAGE};
pub use code::{Arch, Code, CodeKind};
pub use container::container_memory_bytes;
pub use dtype::DType;
pub use float_format::{FloatFormat, Specials};
pub use flow::{Flow, Walker};
pub use outline::Outline;
pub use plan::{Buffer, BufferId, Hopper, Image, Kernel, Launch, Plan, Role, Step, TileMap};
pub use scalar::Scalar;
pub use signature::{BindError, Port, Requirement, Signature};
pub use sym::Sym;
pub use target::{Backend, Family, Features, Isa, Processor, Target};
pub use tensor::{Element, MAX_RANK, MAX_TENSOR_BYTES, Shared, Tensor, TensorError, shape_text};
pub use tensor_serial::TensorType;
