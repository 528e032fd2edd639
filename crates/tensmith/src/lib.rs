//! A tensor compiler: an ONNX model in, fused kernels out, on the CPU, OpenCL and CUDA.
//!
//! ```
//! use tensmith::{Model, Options, Tensor, Tensors};
//!
//! # std::env::set_current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../..")).unwrap();
//! let mut model = Model::load("examples/upscale.onnx", &Options::new().device("cpu"))?;
//!
//! // The model's height and width are free, so one compile serves every size.
//! let grey = Tensor::from_slice(&[1, 2, 2, 3], &[128u8; 12])?;
//! let outputs = model.run(&Tensors::from([("picture", grey)]))?;
//!
//! let pixels = outputs["upscaled"].as_slice::<u8>().expect("the model gives u8");
//! assert_eq!(pixels, [128; 8 * 8 * 3]);
//! # Ok::<(), tensmith::Error>(())
//! ```
//!
//! - [`Model`] is a model compiled for a device: [`Model::run`] runs it and [`Model::bench`] times it.
//! - [`Source`] is a model that has only been read: it can check inputs, [`Source::inspect`] shows what the
//!   compiler makes of it for any target, and [`Source::compare`] finds where a device's results go wrong.
//! - [`Source::tune`] finds faster schedules on the device itself, which later compiles then use.
//! - [`Source::build`] compiles ahead of time to a `.tsm` artifact, which loads wherever an ONNX file does.
//! - [`Array`] is a lazy array on a [`Device`], whose operations fuse. [`mod@array`] has the rest of that interface.
//! - [`Program`] runs your own OpenCL C or CUDA C on arrays.
//! - [`Tensor`] and [`Tensors`] hold data on the host, and read and write tensor files and pictures.
//! - [`devices`] lists what this machine has, and [`doctor::examine`] tests it.
//! - [`Isolation`] moves a device to a worker process, so that a driver's crash is an error and not the end.
//! - [`Options::device`] also takes `remote://` and `tracker://`, for a device on another machine.
//!
//! Drivers are loaded at run time, on first use. Every failure is an [`Error`].
//!
//! All that these pages show keeps working in later releases. Hidden items serve Tensmith's own Python package and
//! command, and like the other `tensmith-*` crates may change at any time.
#![warn(missing_docs)]

pub mod array;
mod artifact;
mod bench;
mod build;
pub mod compare;
mod deferred;
mod device;
pub mod doctor;
mod dtype;
mod engine;
mod error;
mod files;
mod inputs;
pub mod inspect;
mod interpreter;
mod isolation;
mod model;
mod options;
mod port;
mod profile;
pub mod program;
#[doc(hidden)]
pub mod readable;
mod records;
mod remote;
mod source;
mod target;
mod tensor;
pub mod tune;
mod tvm;

pub use array::{Array, Custom, Device};
pub use bench::{BenchOptions, Benchmark};
pub use build::Built;
pub use device::{AbsentDevice, DeviceInfo, Devices, devices, devices_with};
pub use dtype::{DType, Element};
pub use error::{Error, ErrorKind, Result};
pub use half::f16;
pub use isolation::{Isolation, serve_if_worker};
pub use model::{LoadStats, Model};
pub use options::{Options, Precision, Progress};
pub use port::{Extent, Port, Shape};
pub use profile::{Peak, Profile, TimedLaunch};
pub use program::Program;
pub use source::Source;
pub use tensor::{Tensor, Tensors};
