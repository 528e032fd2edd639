//! Which tuning records a compile uses, and what the user is told of those that it cannot.

use crate::error::quoted;
use crate::{Error, ErrorKind, Options, Result};
use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use tensmith_codegen::Report;
use tensmith_codegen::tune::Tuned;
use tensmith_plan::Target;
use tensmith_remote::lock;
use tensmith_tune::records::{self, Choices, Known, Place, Scope};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum Setting {
    #[default]
    User,
    File(PathBuf),
    Off,
}

/// What has been said of one model, which may be compiled many times.
#[derive(Clone, Default)]
pub(crate) struct Told {
    notes: Arc<Mutex<HashSet<String>>>,
    /// Those that it has been compiled for. A later compile may be of only a part of it.
    targets: Arc<Mutex<HashSet<String>>>,
}

pub(crate) fn place(options: &Options) -> Option<Place> {
    match &options.records {
        Setting::User => options.runtime().cache.folder().map(|cache| Place::Store(cache.join("records"))),
        Setting::File(path) => Some(Place::File(path.clone())),
        Setting::Off => None,
    }
}

pub(crate) fn error(error: records::Error) -> Error {
    Error::new(ErrorKind::File, error)
}

pub(crate) fn tell(options: &Options, note: &str) {
    if lock(&options.told.notes).insert(note.into()) {
        options.warn(note);
    }
}

/// For a model that is an artifact.
pub(crate) fn note_unused(options: &Options) {
    if let Setting::File(path) = &options.records {
        options.warn(&format!("an artifact keeps the schedules that it was built with, so {path:?} is not used"));
    }
}

/// The schedules for one compile.
#[derive(Default)]
pub(crate) struct Schedules {
    choices: Choices,
    /// The file, if the user named one.
    named: Option<PathBuf>,
}

impl Schedules {
    /// `driver` is known only for a device that is open.
    pub(crate) fn find(target: &Target, driver: Option<&str>, options: &Options) -> Result<Self> {
        let known = match driver {
            Some(_) => Known::All,
            None if Target::profile(&target.name).is_some() => Known::Kind,
            None => Known::Device,
        };
        let (records, named) = match place(options) {
            Some(Place::File(path)) => (Place::File(path.clone()).read_choices().map_err(error)?, Some(path)),
            // What is built for a profile must not depend on what its builder happens to have tuned.
            Some(store) if known != Known::Kind => {
                let unread = |error| tell(options, &format!("{error}; the default schedules are used"));
                (store.read_choices().map_err(unread).unwrap_or_default(), None)
            }
            _ => return Ok(Self::default()),
        };
        records.notes.iter().for_each(|note| tell(options, note));
        let scope = Scope::new(target, driver.unwrap_or_default(), options.precision.for_codegen());
        Ok(Self { choices: records.choices(&scope, known), named })
    }

    /// A stale kernel has an entry with no schedule, so that the report says whether this model has it.
    pub(crate) fn tuned(&self) -> Tuned {
        let stale = self.choices.stale.keys().map(|key| (key.clone(), Vec::new()));
        stale.chain(self.choices.tuned.clone()).collect()
    }

    pub(crate) fn explain(&self, target: &Target, report: &Report, options: &Options) {
        for note in &report.notes {
            tell(options, &format!("skipped a tuning record: {note}"));
        }
        let Choices { stale, foreign, devices, newest_ms, .. } = &self.choices;
        if !lock(&options.told.targets).insert(target.name.clone()) {
            return;
        }
        if devices.len() > 1 {
            let (name, devices) = (&target.name, quoted(devices));
            let help = "to use one's alone, give its JSON file from `devices --json` as the target";
            tell(options, &format!("{name} takes the schedules of several devices, {devices}; {help}"));
        }
        let mut skipped: BTreeMap<_, BTreeSet<_>> = BTreeMap::new();
        for (key, why) in report.keys.iter().filter_map(|key| stale.get_key_value(key)) {
            skipped.entry(why).or_default().insert(key);
        }
        for (why, kernels) in &skipped {
            let count = kernels.len();
            tell(
                options,
                &format!("skipped the records of {count} of this model's kernels, tuned {why}; tune it again"),
            );
        }
        let Some(path) = self.named.as_ref().filter(|_| report.keys.is_empty()) else { return };
        let why = match (newest_ms, foreign) {
            (None, Some(why)) => format!("they were tuned {why}"),
            (None, None) if stale.is_empty() => "no tuning in it has chosen any".into(),
            _ => "they are of other kernels (a dimension that was pinned for tuning must be pinned alike)".into(),
        };
        tell(options, &format!("no schedule in {path:?} applies to this model: {why}"));
    }
}
