//! Explains a kernel that did not build.

mod log;
mod saved;

pub(crate) use log::{lacks_resources, position};
pub(crate) use saved::Recipe;
pub use saved::shell_word;

use crate::error::describe;
use crate::{Cache, DeviceInfo, doctor};
use serde::{Deserialize, Serialize};
use std::fmt;
use std::path::PathBuf;
use tensmith_plan::Kernel;

const REPORT_HELP: &str = "generated kernels should always build, so this is a fault in Tensmith or in the compiler; \
    please report it with the saved folder, and try another device meanwhile";
const MEND_HELP: &str = "mend the first error; later ones may follow from it";

/// A compiler refused a kernel.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BuildError {
    pub compiler: String,
    /// Empty for a user's own program.
    pub kernel: String,
    /// The model's nodes that the kernel computes.
    pub nodes: Vec<String>,
    /// All of it. Only a part is displayed.
    pub log: String,
    /// The source around the first error, with a caret, if the log gives a line.
    pub excerpt: Option<String>,
    /// The device and its driver.
    pub device: Option<String>,
    /// Holds the source, the options, the log and a script that repeats the build.
    pub folder: Option<PathBuf>,
    pub help: String,
    /// What the compiler was given.
    #[serde(skip)]
    code: String,
}

impl BuildError {
    pub(crate) fn new(compiler: String, kernel: &str, code: &str, log: String) -> Self {
        let (generated, users): (Vec<_>, Vec<_>) =
            log::parts(code).into_iter().partition(|part| part.name == Kernel::GENERATED);
        let (excerpt, help) = match log::excerpt_among(&log, &users) {
            Some(excerpt) => (Some(excerpt), MEND_HELP),
            None => (log::excerpt_among(&log, &generated).or_else(|| log::excerpt(&log, code)), REPORT_HELP),
        };
        Self {
            compiler,
            kernel: kernel.into(),
            nodes: Vec::new(),
            excerpt,
            device: None,
            folder: None,
            help: doctor::help_for(&log).unwrap_or_else(|| help.into()),
            code: code.into(),
            log,
        }
    }

    /// For source that is all a user's own.
    pub(crate) fn of_program(compiler: String, source: &str, log: String) -> Self {
        let help = doctor::help_for(&log).unwrap_or_else(|| MEND_HELP.into());
        Self { excerpt: log::excerpt_among(&log, &log::parts(source)), help, ..Self::new(compiler, "", "", log) }
    }

    /// Names the device, and saves what is needed to repeat the build.
    pub(crate) fn record(&mut self, device: &DeviceInfo, recipe: &Recipe, cache: &Cache) {
        self.device = Some(format!("{}, {}, with {}", device.id, device.target.name, device.driver));
        self.folder = saved::save(self, device.target.backend.extension(), recipe, cache);
    }
}

impl fmt::Display for BuildError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let what = if self.kernel.is_empty() { "the program".into() } else { describe(&self.kernel, &self.nodes) };
        writeln!(f, "{} could not build {what}:", self.compiler)?;
        f.write_str(&log::shortened(&self.log))?;
        if let Some(excerpt) = &self.excerpt {
            write!(f, "\n{excerpt}")?;
        }
        if let Some(device) = &self.device {
            write!(f, "\ndevice: {device}")?;
        }
        match &self.folder {
            Some(folder) => write!(f, "\nsaved: {} (`sh {}` there repeats the build)", folder.display(), saved::SCRIPT),
            None => Ok(()),
        }
    }
}

impl std::error::Error for BuildError {}
