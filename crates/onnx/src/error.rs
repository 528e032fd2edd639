/// Why a model or a tensor could not be read.
#[derive(Debug, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    message: String,
    help: Option<String>,
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self { message: message.into(), help: None }
    }

    pub(crate) fn with_help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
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
