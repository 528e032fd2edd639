//! What tuning leaves behind: one JSON line for each trial, and one for each schedule that was chosen.

mod file;
mod parse;

pub use file::{Error, Journal, Place};

use serde::{Deserialize, Serialize};
use std::collections::{BTreeMap, BTreeSet, HashMap};
use tensmith_codegen::tune::{Bucket, TEMPLATE_VERSION, Tuned};
use tensmith_codegen::{Precision, Schedule};
use tensmith_plan::{Backend, Family, Processor, Target};

/// Changes only when an older release would misread a record. New fields and new outcomes need no change.
pub const FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Record {
    /// It is written first, which is how a record is found after a torn one.
    pub format: u32,
    pub kernel: String,
    pub bucket: Bucket,
    #[serde(flatten)]
    pub scope: Scope,
    /// For people.
    #[serde(default)]
    pub label: String,
    /// An empty one is the default.
    pub schedule: Schedule,
    #[serde(flatten)]
    pub event: Event,
}

/// All that a time depends on, apart from the kernel.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Scope {
    pub device: String,
    pub units: u32,
    /// What a device has in common with its profile, such as `cuda-sm_90` or `opencl-mali`.
    pub kind: String,
    pub driver: String,
    pub precision: String,
    pub templates: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(tag = "outcome", rename_all = "lowercase")]
pub enum Event {
    /// One launch, and one of the default schedule that was timed beside it.
    Timed { us: f64, default_us: f64 },
    /// It did not build, or it crashed or hung.
    Failed { cause: String },
    /// Its result was not the default schedule's.
    Wrong { cause: String },
    /// It passed the check of the whole model. Of several for one kernel, the newest applies.
    Chosen { unix_ms: u64 },
    /// From a later release.
    #[serde(other)]
    Unknown,
}

/// How much of a [`Scope`] is known, and so must match.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Known {
    /// The device is open.
    All,
    /// It was described, but its driver was not.
    Device,
    /// It is a profile.
    Kind,
}

impl Scope {
    pub fn new(target: &Target, driver: &str, precision: Precision) -> Self {
        let kind = match (target.backend, target.processor, target.features.family) {
            (Backend::Cpu { isa }, ..) => format!("cpu-{isa:?}"),
            (Backend::Cuda { sm }, ..) => format!("cuda-sm_{sm}"),
            (Backend::OpenCl, Processor::Cpu { .. }, _) => "opencl-cpu".into(),
            (Backend::OpenCl, _, Family::Other) => "opencl-gpu".into(),
            (Backend::OpenCl, _, family) => format!("opencl-{family:?}"),
        };
        Self {
            device: target.name.clone(),
            units: target.units,
            kind: kind.to_lowercase(),
            driver: driver.into(),
            precision: format!("{precision:?}").to_lowercase(),
            templates: TEMPLATE_VERSION,
        }
    }

    fn is_for_device(&self, wanted: &Self, known: Known) -> bool {
        self.kind == wanted.kind && (known == Known::Kind || self.device == wanted.device)
    }

    /// Why a record of this scope does not apply in `wanted`, as words to follow "tuned".
    fn objection(&self, wanted: &Self, known: Known) -> Option<String> {
        Some(if !self.is_for_device(wanted, known) {
            format!("on {} ({}), not {} ({})", self.device, self.kind, wanted.device, wanted.kind)
        } else if self.precision != wanted.precision {
            format!("at {}, not {}", self.precision, wanted.precision)
        } else if self.templates != wanted.templates {
            format!("for version {} of the templates, not {}", self.templates, wanted.templates)
        } else if known != Known::Kind && self.units != wanted.units {
            format!("with {} threads or compute units, not {}", self.units, wanted.units)
        } else if known == Known::All && self.driver != wanted.driver {
            format!("with the driver {:?}, not {:?}", self.driver, wanted.driver)
        } else {
            return None;
        })
    }
}

/// Records as they were read, in order.
#[derive(Clone, Debug, Default)]
pub struct Records {
    pub list: Vec<Record>,
    /// About lines that were skipped.
    pub notes: Vec<String>,
}

/// The schedules that apply to one device.
#[derive(Debug, Default)]
pub struct Choices {
    pub tuned: Tuned,
    /// For each kernel that has a choice on this device, but none that still applies, why not: words to follow "tuned".
    pub stale: HashMap<String, String>,
    /// The same, for the last choice that was made on another device or at another precision.
    pub foreign: Option<String>,
    /// The devices whose choices apply. Only for a profile can there be several.
    pub devices: BTreeSet<String>,
    /// When the newest choice that applies was made.
    pub newest_ms: Option<u64>,
}

impl Records {
    /// The result does not depend on the order in which files were joined.
    pub fn choices(&self, wanted: &Scope, known: Known) -> Choices {
        let (mut choices, mut newest) = (Choices::default(), BTreeMap::new());
        for Record { kernel, bucket, scope, schedule, event, .. } in &self.list {
            let Event::Chosen { unix_ms } = *event else { continue };
            match scope.objection(wanted, known) {
                None => {
                    // A profile takes choices made with any number of units, but its own suit it best.
                    let rank = (scope.units == wanted.units, unix_ms, schedule);
                    let held = newest.entry((kernel, bucket)).or_insert(rank);
                    *held = rank.max(*held);
                    choices.devices.insert(scope.device.clone());
                    choices.newest_ms = choices.newest_ms.max(Some(unix_ms));
                }
                Some(_) if schedule.is_empty() => {}
                Some(why) if scope.is_for_device(wanted, known) && scope.precision == wanted.precision => {
                    choices.stale.insert(kernel.clone(), why);
                }
                Some(why) => choices.foreign = Some(why),
            }
        }
        for ((kernel, bucket), (.., schedule)) in newest {
            choices.stale.remove(kernel);
            if !schedule.is_empty() {
                choices.tuned.entry(kernel.clone()).or_default().push((bucket.clone(), schedule.clone()));
            }
        }
        choices
    }

    /// The trials of one kernel.
    pub fn trials<'a>(
        &'a self,
        scope: &'a Scope,
        kernel: &'a str,
        bucket: &'a Bucket,
    ) -> impl Iterator<Item = &'a Record> {
        self.list.iter().filter(move |record| {
            (record.kernel == kernel && record.bucket == *bucket && record.scope == *scope)
                && !matches!(record.event, Event::Chosen { .. } | Event::Unknown)
        })
    }
}

impl Event {
    fn is_choice(&self) -> bool {
        matches!(self, Self::Chosen { .. })
    }

    /// A trial's time as a share of the default's, unless it failed.
    pub fn ratio(&self) -> Option<f64> {
        let Self::Timed { us, default_us } = self else { return None };
        Some(us / default_us)
    }
}
