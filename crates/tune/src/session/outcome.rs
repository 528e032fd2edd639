//! What a run of the tuner has found.

use super::{Session, Standing};
use crate::agenda::Agenda;
use crate::median;
use crate::model::Config;
use std::sync::atomic::Ordering;
use std::time::Duration;
use tensmith_codegen::Schedule;

#[derive(Clone, Debug)]
pub struct Outcome {
    pub before: Duration,
    pub after: Duration,
    /// Of this run, and how many of them failed or were wrong.
    pub trials: usize,
    pub rejected: usize,
    /// From earlier runs.
    pub resumed: usize,
    /// Whether every schedule has now been tried.
    pub is_exhausted: bool,
    /// The rewrite that is in use, if it is not the default.
    pub rewrite: Schedule,
    pub kernels: Vec<KernelOutcome>,
}

#[derive(Clone, Debug)]
pub struct KernelOutcome {
    pub label: String,
    pub launches: usize,
    /// Of all its launches, within the whole model.
    pub before: Duration,
    pub after: Duration,
    pub tried: usize,
    pub space: usize,
    /// Empty for the default.
    pub schedule: Schedule,
}

impl Session<'_> {
    pub(super) fn outcome(
        &self,
        Standing { holder, results, .. }: &Standing,
        agenda: &Agenda,
        resumed: usize,
    ) -> Outcome {
        let untuned = Config::default();
        let holder = if results.contains_key(holder) { holder } else { &untuned };
        let time = |laps: &Vec<f64>| Duration::from_secs_f64(median(laps.iter().copied()));
        let kernel = |(kernel, launches): (usize, usize)| {
            let (study, after) = (agenda.studies.get(&kernel)?, time(results[holder].kernels.get(&kernel)?));
            let at_default = results.iter().filter(|(config, _)| !config.picks.contains_key(&kernel));
            let raced = at_default.filter_map(|(_, laps)| laps.kernels.get(&kernel)).next().map(time);
            let before = raced.unwrap_or(Duration::from_secs_f64(study.launch_time * launches as f64));
            let (schedule, space) =
                (holder.picks.get(&kernel).cloned().unwrap_or_default(), study.search.space().len());
            let pending = agenda.retries.iter().filter(|task| task.kernel == kernel).map(|task| task.members.len());
            Some(KernelOutcome {
                label: self.model.kernels[kernel].0.label.clone(),
                launches,
                before: if schedule.is_empty() { after } else { before },
                after,
                tried: if space == 1 { 1 } else { space - study.search.untried() - pending.sum::<usize>() },
                space,
                schedule,
            })
        };
        Outcome {
            before: time(&results[&untuned].whole),
            after: time(&results[holder].whole),
            trials: self.trials.load(Ordering::Relaxed),
            rejected: self.rejected.load(Ordering::Relaxed),
            resumed,
            is_exhausted: agenda.is_exhausted(),
            rewrite: self.model.variants[holder.variant].rewrite.clone(),
            kernels: self.model.launches(holder.variant).filter_map(kernel).collect(),
        }
    }
}
