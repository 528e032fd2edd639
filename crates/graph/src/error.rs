use tensmith_plan::{BindError, TensorError};

/// Why a graph cannot be built, is malformed, or cannot be run on some inputs.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub(crate) String);

pub(crate) type Result<T, E = Error> = std::result::Result<T, E>;

impl From<TensorError> for Error {
    fn from(error: TensorError) -> Self {
        Self(error.to_string())
    }
}

impl From<BindError> for Error {
    fn from(error: BindError) -> Self {
        Self(error.message)
    }
}

/// Returns an [`Error`] with the formatted message unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::Error(format!($($message)+)));
        }
    };
}
pub(crate) use ensure;

impl Error {
    pub(crate) fn out_of_range(position: i128, extent: usize) -> Self {
        Self(format!("index {position} is out of range for an axis of extent {extent}"))
    }
}
