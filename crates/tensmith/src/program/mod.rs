//! Hand-written OpenCL C or CUDA C, run on [`Array`]s.
//!
//! ```no_run
//! use tensmith::program::{Grid, Program};
//! use tensmith::{Array, Device};
//!
//! let device = Device::new("opencl")?;
//! let source = "kernel void scale(global const float *x, global float *y, float by) {
//!     y[get_global_id(0)] = x[get_global_id(0)] * by + OFFSET;
//! }";
//! let program = Program::builder().source("scale.cl", source).define("OFFSET", 1).build(&device)?;
//!
//! let x = Array::from_slice(&[3], &[1.0f32, 2.0, 3.0], &device)?;
//! let mut y = x.zeros_like()?;
//! // SAFETY: each of the three work-items touches its own element.
//! unsafe { program.kernel("scale")?.launch(&Grid::new(&[3]), [(&x).into(), (&mut y).into(), 2.0.into()]) }?;
//! assert_eq!(y.to_vec::<f32>()?, [3.0, 5.0, 7.0]);
//! # Ok::<(), tensmith::Error>(())
//! ```

mod argument;
mod kernel;

pub use argument::{Argument, Edge, Sampler};
pub use kernel::{Grid, Kernel};

#[cfg(doc)]
use crate::Array;
use crate::error::quoted;
use crate::{Device, Error, ErrorKind, Result};
use std::fmt;
use std::sync::{Arc, Mutex};
use tensmith_remote::client::needs_reload;
use tensmith_remote::lock;
use tensmith_runtime::{self as runtime, Dispatch, Prototype, Sources};

/// Source that has been built for a device, in that device's language. Clones share it.
///
/// Its kernels run with the rights of the process that holds the device, and nothing checks their indices.
/// [`Isolation`](crate::Isolation) makes a crash an error, after which the program is built again as needed.
#[derive(Clone)]
pub struct Program(Arc<Inner>);

struct Inner {
    built: Mutex<Box<dyn runtime::Program>>,
    prototypes: Vec<Prototype>,
    sources: Sources,
    device: Device,
}

/// What a [`Program`] is built from.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct Builder(Sources);

impl Builder {
    /// Adds source after what is there. An error in it gives this name and its own line.
    pub fn source(mut self, name: impl Into<String>, text: impl Into<String>) -> Self {
        self.0.files.push((name.into(), text.into()));
        self
    }

    /// Defines a macro ahead of all the source.
    pub fn define(mut self, name: impl Into<String>, body: impl ToString) -> Self {
        self.0.defines.push((name.into(), body.to_string()));
        self
    }

    /// Adds one of the compiler's own options, such as `-cl-fast-relaxed-math` or `--use_fast_math`.
    pub fn option(mut self, option: impl Into<String>) -> Self {
        self.0.options.push(option.into());
        self
    }

    /// Makes a kernel of a CUDA template, such as `scale<float>`. That text is then the kernel's name.
    pub fn instance(mut self, name: impl Into<String>) -> Self {
        self.0.instances.push(name.into());
        self
    }

    /// Builds it for an OpenCL or a CUDA device.
    pub fn build(self, device: &Device) -> Result<Program> {
        let built = build(device, &self.0)?;
        let prototypes = built.prototypes().to_vec();
        Ok(Program(Arc::new(Inner { built: built.into(), prototypes, sources: self.0, device: device.clone() })))
    }
}

fn driver(device: &Device) -> Result<&dyn runtime::Device> {
    let opened = device.opened().ok_or_else(|| {
        Error::new(ErrorKind::Device, format!("{device} does not run OpenCL C or CUDA C"))
            .with_help("use an opencl or a cuda device")
    });
    Ok(&*opened?.device)
}

fn build(device: &Device, sources: &Sources) -> Result<Box<dyn runtime::Program>> {
    driver(device)?.build(sources).map_err(Error::runtime)
}

impl Program {
    /// Builds one source, with no defines.
    pub fn new(source: &str, device: &Device) -> Result<Self> {
        Self::builder().source("source", source).build(device)
    }

    /// For several sources, defines or options.
    pub fn builder() -> Builder {
        Builder::default()
    }

    /// Where it runs.
    pub fn device(&self) -> &Device {
        &self.0.device
    }

    /// All its kernels.
    pub fn kernels(&self) -> Vec<Kernel> {
        (0..self.0.prototypes.len()).map(|index| Kernel { program: self.clone(), index }).collect()
    }

    /// The kernel of this name.
    pub fn kernel(&self, name: &str) -> Result<Kernel> {
        let index = self.names().position(|known| known == name).ok_or_else(|| {
            Error::new(ErrorKind::Usage, format!("the program has no kernel {name:?}; it has {}", quoted(self.names())))
        })?;
        Ok(Kernel { program: self.clone(), index })
    }

    fn names(&self) -> impl Iterator<Item = &str> {
        self.0.prototypes.iter().map(|prototype| prototype.name.as_str())
    }

    fn launch(&self, dispatch: &Dispatch, arguments: &[runtime::Argument]) -> Result<()> {
        let Inner { built, prototypes, sources, device } = &*self.0;
        let mut built = lock(built);
        match built.launch(dispatch, arguments) {
            Err(error) if needs_reload(&error) => {}
            outcome => return outcome.map_err(Error::runtime),
        }
        let (again, known) = (build(device, sources)?, &prototypes[dispatch.kernel]);
        // A header may have been edited since.
        let is_same = |new: &Prototype| new.name == known.name && new.parameters == known.parameters;
        if !again.prototypes().get(dispatch.kernel).is_some_and(is_same) {
            let cause = format!("kernel {} is not what it was, now that its program has been built again", known.name);
            return Err(Error::new(ErrorKind::Compile, cause).with_help("make a new program"));
        }
        *built = again;
        built.launch(dispatch, arguments).map_err(Error::runtime)
    }
}

impl fmt::Debug for Program {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Program({} on {})", quoted(self.names()), self.device())
    }
}
