use tensmith_plan::{BindError, TensorError};
use tensmith_runtime::Error as RuntimeError;

/// A result whose failure is an [`Error`].
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Any failure. It displays as its cause, which may quote a model's names and span several lines.
#[derive(Clone, Debug, thiserror::Error)]
#[error("{cause}")]
pub struct Error {
    kind: ErrorKind,
    cause: String,
    help: Option<String>,
}

/// What an [`Error`] is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum ErrorKind {
    /// An option is malformed, such as an unknown kind of device.
    Usage,
    /// A tensor file or a target file cannot be read or written.
    File,
    /// The model is missing or damaged, or uses something that is not supported.
    Model,
    /// The inputs do not fit the model, or hold bad data such as an index out of range.
    Input,
    /// Kernels could not be generated or built.
    Compile,
    /// A device is absent, its driver failed, or its worker crashed or timed out.
    Device,
    /// Something is too large, or memory ran out.
    Limit,
    /// An agent or a tracker is out of reach or turned this client away, or a lease ran out. No kernel is to blame.
    Remote,
    /// An operation does not take an array's dtype, or a number does not fit it.
    Type,
    /// An index or an axis is outside an array.
    Index,
}

impl Error {
    /// What it is about.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// What failed, and what was expected.
    pub fn cause(&self) -> &str {
        &self.cause
    }

    /// What can be done about it.
    pub fn help(&self) -> Option<&str> {
        self.help.as_deref()
    }

    pub(crate) fn new(kind: ErrorKind, cause: impl ToString) -> Self {
        Self { kind, cause: cause.to_string(), help: None }
    }

    pub(crate) fn with_help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    pub(crate) fn of_kind(self, kind: ErrorKind) -> Self {
        Self { kind, ..self }
    }

    /// Gives a cause that is only a predicate its subject.
    pub(crate) fn after(self, subject: impl std::fmt::Display) -> Self {
        Self { cause: format!("{subject} {}", self.cause), ..self }
    }

    /// Puts what was being done in front of the cause.
    pub(crate) fn context(self, doing: impl std::fmt::Display) -> Self {
        Self { cause: format!("{doing}: {}", self.cause), ..self }
    }
}

// These are functions because a `From` impl would put the internal crates' types in the public API.
impl Error {
    pub(crate) fn runtime(error: RuntimeError) -> Self {
        let kind = match error {
            RuntimeError::Usage(_) => ErrorKind::Usage,
            RuntimeError::Build(_) | RuntimeError::Plan(_) => ErrorKind::Compile,
            RuntimeError::Input(_) | RuntimeError::Fault(_) => ErrorKind::Input,
            RuntimeError::Limit(_) => ErrorKind::Limit,
            RuntimeError::Remote { .. } => ErrorKind::Remote,
            _ => ErrorKind::Device,
        };
        Self { kind, cause: error.to_string(), help: error.help().map(Into::into) }
    }

    pub(crate) fn onnx(error: tensmith_onnx::Error) -> Self {
        Self { kind: ErrorKind::Model, cause: error.to_string(), help: error.help() }
    }

    pub(crate) fn artifact(kind: ErrorKind, error: tensmith_artifact::Error) -> Self {
        Self { kind, cause: error.cause, help: error.help }
    }

    pub(crate) fn bind(error: BindError) -> Self {
        Self { kind: ErrorKind::Input, cause: error.message, help: error.help }
    }

    pub(crate) fn tensor(error: TensorError) -> Self {
        let wrong_length = matches!(error, TensorError::WrongLength { .. });
        Self::new(if wrong_length { ErrorKind::Input } else { ErrorKind::Limit }, error)
    }
}

/// Names as a message lists them: quoted, and cut short where there are many.
pub(crate) fn quoted(names: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    const SHOWN: usize = 12;
    let names: Vec<_> = names.into_iter().map(|name| format!("{:?}", name.as_ref())).collect();
    match names.len() {
        0 => "none".into(),
        1..=SHOWN => names.join(", "),
        count => format!("{} and {} more", names[..SHOWN].join(", "), count - SHOWN),
    }
}
