use crate::terminal;
use std::process::ExitCode;
use tensmith::ErrorKind;

pub type Result<T = (), E = Failure> = std::result::Result<T, E>;

/// Why a command stopped.
#[derive(Debug)]
pub struct Failure {
    cause: String,
    help: Option<String>,
    wrong_usage: bool,
}

impl Failure {
    pub fn new(cause: impl Into<String>) -> Self {
        Self { cause: cause.into(), help: None, wrong_usage: false }
    }

    pub fn usage(cause: impl Into<String>) -> Self {
        Self { wrong_usage: true, ..Self::new(cause) }
    }

    pub fn with_help(self, help: impl Into<String>) -> Self {
        Self { help: Some(help.into()), ..self }
    }

    /// Prints it, and gives the exit status.
    pub fn report(self) -> ExitCode {
        terminal::tell(&format!("error: {}", self.cause));
        if let Some(help) = self.help {
            terminal::tell(&format!("  help: {help}"));
        }
        ExitCode::from(if self.wrong_usage { 2 } else { 1 })
    }
}

impl From<tensmith::Error> for Failure {
    fn from(error: tensmith::Error) -> Self {
        let wrong_usage = error.kind() == ErrorKind::Usage;
        Self { cause: error.cause().into(), help: error.help().map(Into::into), wrong_usage }
    }
}

/// The servers have no public API, so their errors come straight from the runtime.
impl From<tensmith_runtime::Error> for Failure {
    fn from(error: tensmith_runtime::Error) -> Self {
        let wrong_usage = matches!(error, tensmith_runtime::Error::Usage(_));
        Self { cause: error.to_string(), help: error.help().map(Into::into), wrong_usage }
    }
}
