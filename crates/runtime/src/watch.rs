//! Tells an observer what a device is doing, so that a crash or a hang can be blamed on a kernel.

use crate::error::describe;
use std::fmt::{Debug, Display};
use std::sync::Arc;
use tensmith_plan::{Plan, Step};

/// Is told of each change in what a device is doing. Calls on one device must not overlap for the latest to be true.
///
/// The CPU always gives the exact step, and so does every device in a model's first run. In later runs OpenCL on a CPU
/// gives the first unfinished step, other OpenCL devices and replays a range of at most 128 launches, and CUDA the
/// whole plan.
///
/// It is called for every launch, on any thread, a driver's too. So it must only store a value: it may not block,
/// panic or call the device.
pub trait Watch: Debug + Send + Sync {
    fn note(&self, activity: Activity);

    /// Names the kernel that the device is on among those that were queued on resident tensors, as nearly as is known.
    /// It is empty when there are none.
    fn note_queued(&self, _label: &str) {}
}

/// Where a range is given, it includes both ends, and the culprit is somewhere in it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Activity {
    #[default]
    Idle,
    /// Positions in the plan's kernels.
    Building { first: u32, last: u32 },
    /// Allocating tensors, or copying them to or from the device.
    Copying,
    /// Positions in the plan's steps.
    Running { first: u32, last: u32 },
}

const POSITION_BITS: u32 = 31;
const POSITION_MASK: u64 = (1 << POSITION_BITS) - 1;

impl Activity {
    /// One word, to store atomically. `Idle` is zero.
    pub fn to_bits(self) -> u64 {
        let (kind, first, last) = match self {
            Self::Idle => (0, 0, 0),
            Self::Building { first, last } => (1, first, last),
            Self::Copying => (2, 0, 0),
            Self::Running { first, last } => (3, first, last),
        };
        let [first, last] = [first, last].map(|position| u64::from(position).min(POSITION_MASK));
        (kind << POSITION_BITS | first) << POSITION_BITS | last
    }

    pub fn from_bits(bits: u64) -> Self {
        let (first, last) = ((bits >> POSITION_BITS & POSITION_MASK) as u32, (bits & POSITION_MASK) as u32);
        match bits >> (2 * POSITION_BITS) {
            0 => Self::Idle,
            1 => Self::Building { first, last },
            2 => Self::Copying,
            _ => Self::Running { first, last },
        }
    }
}

/// The watch of a device, if it has one.
#[derive(Clone, Default)]
pub(crate) struct Watcher(pub Option<Arc<dyn Watch>>);

impl Watcher {
    pub fn is_set(&self) -> bool {
        self.0.is_some()
    }

    pub fn note(&self, activity: Activity) {
        if let Some(watch) = &self.0 {
            watch.note(activity);
        }
    }

    pub fn building(&self, first: usize, last: usize) {
        self.note(Activity::Building { first: first as u32, last: last as u32 });
    }

    pub fn running(&self, first: usize, last: usize) {
        self.note(Activity::Running { first: first as u32, last: last as u32 });
    }
}

/// The names in a plan, kept to put an [`Activity`] into words after the plan is gone.
#[derive(Clone, Debug, Default)]
pub struct Labels {
    kernels: Vec<String>,
    steps: Vec<String>,
}

impl Labels {
    /// The plan need not be valid.
    pub fn new(plan: &Plan) -> Self {
        let step = |Step::Launch(launch): &Step| {
            describe(plan.kernels.get(launch.kernel).map_or("?", |kernel| &kernel.name), &launch.nodes)
        };
        let mut nodes = vec![Vec::new(); plan.kernels.len()];
        for Step::Launch(launch) in &plan.steps {
            nodes.get_mut(launch.kernel).into_iter().for_each(|nodes| nodes.extend_from_slice(&launch.nodes));
        }
        Self {
            kernels: plan.kernels.iter().zip(&nodes).map(|(kernel, nodes)| describe(&kernel.name, nodes)).collect(),
            steps: plan.steps.iter().map(step).collect(),
        }
    }

    /// Words to follow "while", such as `running kernel relu_3 (Relu relu1)`. An idle device has none.
    pub fn describe(&self, activity: Activity) -> Option<String> {
        match activity {
            Activity::Idle => None,
            Activity::Building { first, last } => {
                Some(format!("building {}", span(between(&self.kernels, first, last))))
            }
            Activity::Copying => Some("allocating or copying tensors".into()),
            Activity::Running { first, last } => Some(format!("running {}", span(between(&self.steps, first, last)))),
        }
    }
}

fn between(labels: &[String], first: u32, last: u32) -> &[String] {
    labels.get(first as usize..=last as usize).unwrap_or_default()
}

/// Names the culprit as nearly as is known, given the labels of all the suspects.
pub(crate) fn span(labels: &[impl Display]) -> String {
    match labels {
        [] => "a kernel".into(),
        [only] => only.to_string(),
        all @ [first, .., last] => format!("one of {} kernels, from {first} to {last}", all.len()),
    }
}
