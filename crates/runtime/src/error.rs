use crate::{BuildError, DeviceInfo};
use serde::{Deserialize, Serialize};
use tensmith_plan::{BindError, Plan, Step, TensorError};

pub type Result<T> = std::result::Result<T, Error>;

/// Why a device could not be opened, or a plan loaded or run.
#[derive(Clone, Debug, thiserror::Error, Serialize, Deserialize)]
pub enum Error {
    /// A device name or a setting is malformed, or calls came in the wrong order.
    #[error("{0}")]
    Usage(String),
    /// A device, its driver or its compiler is missing.
    #[error("{cause}")]
    Unavailable { cause: String, help: String },
    #[error(transparent)]
    Build(Box<BuildError>),
    /// The plan contradicts itself, or was made for another device.
    #[error("the plan cannot be loaded: {0}")]
    Plan(String),
    /// The inputs do not fit the plan's signature.
    #[error(transparent)]
    Input(
        #[from]
        #[serde(with = "BindErrorFields")]
        BindError,
    ),
    /// A buffer or a launch is past a limit, or memory ran out.
    #[error("{0}")]
    Limit(String),
    /// A driver call failed.
    #[error("{0}")]
    Driver(String),
    /// A kernel met bad data, such as an index out of range.
    #[error("{0}")]
    Fault(String),
    /// The device will not build or launch a kernel with this group size or these resources. A plan made for a smaller
    /// target may work. It comes from `load`, `set_inputs` or a run.
    #[error("the device refused {}: {cause}", describe(.kernel, .nodes))]
    Refused {
        kernel: String,
        nodes: Vec<String>,
        cause: String,
        /// The most work-items in a group that the driver allows this kernel, where that was the reason and is known.
        limit: Option<u32>,
    },
    /// The device and all that was on it are gone: its worker died or timed out, the process forked, or a kernel
    /// ruined its context. Only a new process can use it again.
    #[error("{cause}")]
    Lost {
        cause: String,
        help: Option<String>,
        /// Whether it was gone before this call, which was then never made.
        earlier: bool,
    },
    /// An agent or a tracker is out of reach, has gone or turned the client away, or a lease ran out. No kernel is to
    /// blame: one that crashes or hangs on an agent gives `Lost`.
    #[error("{cause}")]
    Remote { cause: String, help: Option<String> },
}

#[derive(Serialize, Deserialize)]
#[serde(remote = "BindError")]
struct BindErrorFields {
    message: String,
    help: Option<String>,
}

impl Error {
    /// What the user can do about it.
    pub fn help(&self) -> Option<&str> {
        match self {
            Self::Unavailable { help, .. } => Some(help),
            Self::Lost { help, .. } | Self::Remote { help, .. } => help.as_deref(),
            Self::Input(error) => error.help.as_deref(),
            Self::Build(error) => Some(&error.help),
            _ => None,
        }
    }

    /// For the call in which the device went, or one that no reload would mend.
    pub fn lost(cause: impl Into<String>, help: Option<String>) -> Self {
        Self::Lost { cause: cause.into(), help, earlier: false }
    }

    pub fn remote(cause: impl Into<String>, help: impl Into<String>) -> Self {
        Self::Remote { cause: cause.into(), help: Some(help.into()) }
    }

    pub(crate) fn unavailable(cause: impl Into<String>, help: impl Into<String>) -> Self {
        Self::Unavailable { cause: cause.into(), help: help.into() }
    }

    pub(crate) fn no_device<'a>(wanted: &str, present: impl Iterator<Item = &'a DeviceInfo>) -> Self {
        let present: Vec<_> = present.map(DeviceInfo::summary).collect();
        let cause = format!("there is no {wanted}; this machine has {}", present.join(", "));
        Self::unavailable(cause, "`tensmith devices` lists every device")
    }

    pub(crate) fn no_programs(device: &DeviceInfo) -> Self {
        let cause = format!("{} does not run OpenCL C or CUDA C", device.id);
        Self::unavailable(cause, "use an opencl or a cuda device; PoCL runs OpenCL on a CPU")
    }

    /// What the number in a plan's status buffer means.
    pub(crate) fn check_status(plan: &Plan, code: u32) -> Result<()> {
        let Some(index) = (code as usize).checked_sub(1) else { return Ok(()) };
        let known = plan.faults.get(index).cloned();
        Err(Self::Fault(known.unwrap_or_else(|| format!("a kernel reported fault {code}, which the plan lacks"))))
    }

    /// Says what a failed driver call was for.
    pub(crate) fn within(mut self, what: &str) -> Self {
        if let Self::Driver(cause) | Self::Limit(cause) | Self::Lost { cause, .. } = &mut self {
            *cause = format!("{what}: {cause}");
        }
        self
    }

    /// `code` is the source that the log is about.
    pub(crate) fn build(compiler: impl Into<String>, kernel: &str, code: &str, log: String) -> Self {
        Self::Build(Box::new(BuildError::new(compiler.into(), kernel, code, log)))
    }

    pub(crate) fn refused(kernel: &str, cause: impl Into<String>, limit: Option<u32>) -> Self {
        Self::Refused { kernel: kernel.into(), nodes: Vec::new(), cause: cause.into(), limit }
    }

    /// Adds the nodes behind the kernel that is named, as drivers do not know them.
    pub(crate) fn with_nodes(mut self, plan: &Plan) -> Self {
        let (name, nodes) = match &mut self {
            Self::Build(error) => (&error.kernel, &mut error.nodes),
            Self::Refused { kernel, nodes, .. } => (&*kernel, nodes),
            _ => return self,
        };
        if let Some(index) = plan.kernels.iter().position(|kernel| kernel.name == *name) {
            *nodes = nodes_of(plan, index);
        }
        self
    }
}

impl From<TensorError> for Error {
    fn from(error: TensorError) -> Self {
        Self::Limit(error.to_string())
    }
}

/// The nodes of every step that launches the kernel at `index`.
pub(crate) fn nodes_of(plan: &Plan, index: usize) -> Vec<String> {
    let launches = plan.steps.iter().map(|Step::Launch(launch)| launch);
    launches.filter(|launch| launch.kernel == index).flat_map(|launch| launch.nodes.clone()).collect()
}

/// Such as `kernel conv_relu_3 (Conv conv1, Relu relu1)`.
pub(crate) fn describe(kernel: &str, nodes: &[String]) -> String {
    const SHOWN: usize = 8;
    match nodes.len() {
        0 => format!("kernel {kernel}"),
        1..=SHOWN => format!("kernel {kernel} ({})", nodes.join(", ")),
        count => format!("kernel {kernel} ({} and {} more)", nodes[..SHOWN].join(", "), count - SHOWN),
    }
}
