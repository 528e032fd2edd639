//! Turns failures and panics into the exceptions of `tensmith._errors`.

use pyo3::exceptions::{PyAttributeError, PyTypeError, PyValueError};
use pyo3::panic::PanicException;
use pyo3::prelude::*;
use std::cell::RefCell;
use std::panic::{self, AssertUnwindSafe};
use tensmith::ErrorKind;

thread_local! {
    /// Where this thread last panicked.
    static PLACE: RefCell<Option<String>> = const { RefCell::new(None) };
    /// The true cause of the error that the library is about to give.
    static DEFERRED: RefCell<Option<Failure>> = const { RefCell::new(None) };
}

pub type Result<T> = std::result::Result<T, Failure>;

/// What a binding fails with. `?` makes one from the library's errors and from Python's.
pub enum Failure {
    /// `class` is a name in `tensmith._errors`.
    Ours {
        class: &'static str,
        cause: String,
        help: Option<String>,
    },
    Python(PyErr),
}

impl Failure {
    pub fn new(class: &'static str, cause: impl Into<String>) -> Self {
        Self::Ours { class, cause: cause.into(), help: None }
    }

    /// Has it stand in for the library's next error on this thread.
    pub fn defer(self) {
        DEFERRED.set(Some(self));
    }

    /// A `ValueError`.
    pub fn usage(cause: impl Into<String>) -> Self {
        Self::new("UsageError", cause)
    }

    /// A `TypeError`.
    pub fn wrong_type(expected: &str, got: &Bound<PyAny>) -> Self {
        let name = got.get_type().name().map_or_else(|_| "?".into(), |name| name.to_string());
        Self::new("ArgumentTypeError", format!("expected {expected}, but got {name}"))
    }
}

/// Whether an object's method raised this since it is the wrong kind of object. Anything else, such as Ctrl-C or a
/// device's failure, must reach the caller as it is.
pub fn is_refusal(error: &PyErr, py: Python) -> bool {
    error.is_instance_of::<PyAttributeError>(py)
        || error.is_instance_of::<PyTypeError>(py)
        || error.is_instance_of::<PyValueError>(py)
}

impl From<tensmith::Error> for Failure {
    fn from(error: tensmith::Error) -> Self {
        if let Some(failure) = DEFERRED.take() {
            return failure;
        }
        let class = match error.kind() {
            ErrorKind::Usage => "UsageError",
            ErrorKind::File => "FileError",
            ErrorKind::Model => "ModelError",
            ErrorKind::Input => "InputError",
            ErrorKind::Compile => "CompileError",
            ErrorKind::Device => "DeviceError",
            ErrorKind::Limit => "LimitError",
            ErrorKind::Remote => "RemoteError",
            ErrorKind::Type => "ArgumentTypeError",
            ErrorKind::Index => "IndexingError",
            _ => "Error",
        };
        Self::Ours { class, cause: error.cause().into(), help: error.help().map(Into::into) }
    }
}

impl From<PyErr> for Failure {
    fn from(error: PyErr) -> Self {
        Self::Python(error)
    }
}

impl From<Failure> for PyErr {
    fn from(failure: Failure) -> Self {
        match failure {
            Failure::Python(error) => error,
            Failure::Ours { class, cause, help } => Python::attach(|py| {
                let made = py.import("tensmith._errors").and_then(|errors| errors.call_method1(class, (cause, help)));
                made.map_or_else(|error| error, PyErr::from_value)
            }),
        }
    }
}

/// Makes a panic an `InternalError`. What Python calls directly needs this; `checked` covers what it calls through.
pub fn guard<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    panic::catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|payload| {
        let message = payload.downcast_ref::<String>().map(String::as_str).or(payload.downcast_ref().copied());
        let place = PLACE.take().map(|place| format!(" at {place}")).unwrap_or_default();
        Err(Failure::new("InternalError", format!("a bug in Tensmith{place}: {}", message.unwrap_or("it panicked"))))
    })
}

pub fn register(module: &Bound<PyModule>) -> PyResult<()> {
    // The hook belongs to this library's own copy of Rust's runtime, so other extensions keep theirs.
    if std::env::var_os("RUST_BACKTRACE").is_none_or(|level| level == "0") {
        panic::set_hook(Box::new(|panic| {
            _ = PLACE.try_with(|place| place.replace(panic.location().map(ToString::to_string)))
        }));
    }
    module.add("Panic", module.py().get_type::<PanicException>())
}
