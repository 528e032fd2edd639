use crate::given::Waiting;
use tensmith_graph::NodeId;

/// Why a model or a tensor could not be read.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    message: String,
    help: Option<String>,
    /// The tensor whose values had to be known, if that is the cause.
    pub(crate) unknown: Option<NodeId>,
    /// Whether fixing the inputs' free dimensions would mend it.
    pub(crate) needs_extents: bool,
    pub(crate) waiting: Option<Box<Waiting>>,
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), help: None, unknown: None, needs_extents: false, waiting: None }
    }

    pub(crate) fn with_help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    /// For `x`, which is a node's `what`.
    pub(crate) fn unknown(x: Option<NodeId>, what: &str) -> Self {
        let error = Self::new(format!("its {what} cannot be worked out before the model runs"));
        Self { unknown: x, ..error }.with_help("that must come from constants, from shapes, or from small inputs")
    }

    /// For a node that cannot be lowered while an extent is free.
    pub(crate) fn free_extent(message: impl Into<String>) -> Self {
        Self { needs_extents: true, ..Self::new(message) }.with_help("pin the free dimensions")
    }

    /// What the model waits for, if [`import_for`](crate::import_for) may succeed where this failed.
    pub fn waiting(&self) -> Option<&Waiting> {
        self.waiting.as_deref()
    }

    /// What the user might do about it.
    pub fn help(&self) -> Option<String> {
        self.help.clone()
    }
}

impl From<tensmith_graph::Error> for Error {
    fn from(error: tensmith_graph::Error) -> Self {
        Self::new(error.to_string())
    }
}

impl From<tensmith_plan::TensorError> for Error {
    fn from(error: tensmith_plan::TensorError) -> Self {
        Self::new(error.to_string())
    }
}

/// Returns an [`Error`] with the formatted message unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::Error::new(format!($($message)+)));
        }
    };
}
pub(crate) use ensure;
