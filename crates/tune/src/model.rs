//! The model as the tuner sees it: the ways to rewrite it, and the distinct kernels of them all.

use crate::station::at_once;
use crate::{Job, Result};
use std::collections::{BTreeMap, HashSet};
use std::sync::OnceLock;
use tensmith_codegen::tune::{self, Site, Tunable, Tuned};
use tensmith_codegen::{Schedule, compile_tuned};
use tensmith_plan::Plan;

/// One way to compile the whole model. The default one is the untuned model.
#[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct Config {
    pub variant: usize,
    /// By kernel, for those of the variant's that are not left at their defaults.
    pub picks: BTreeMap<usize, Schedule>,
}

impl Config {
    pub fn plain(variant: usize) -> Self {
        Self { variant, ..Self::default() }
    }
}

/// The model under one choice of rewrites.
pub struct Variant {
    /// Empty for the default.
    pub rewrite: Schedule,
    pub tunable: Tunable,
    /// For each of the tunable's sites, its number among the model's kernels.
    pub kernels: Vec<usize>,
}

pub struct Model<'a> {
    job: &'a Job<'a>,
    pub rewrites: Option<Site>,
    /// The default comes first.
    pub variants: Vec<Variant>,
    /// Each with the first variant that has it.
    pub kernels: Vec<(Site, usize)>,
    /// The choices that were on record at the start, those for other sizes among them.
    recorded: Tuned,
}

impl<'a> Model<'a> {
    /// Rewrites that are `hopeless` are left out, unless they are on record as chosen.
    pub fn new(job: &'a Job, recorded: Tuned, hopeless: impl Fn(&Site, &Schedule) -> bool) -> Result<Self> {
        // A rewrite holds at every size, so it is chosen only for a model that has one size.
        let choice = job.dims.is_empty().then(|| tune::rewrites(job.graph, job.target, job.precision)).flatten();
        let mut schedules = vec![Schedule::new()];
        if let Some((site, default, space)) = &choice {
            let is_worth = |schedule| lookup(&recorded, site) == Some(schedule) || !hopeless(site, schedule);
            schedules.extend(space.iter().filter(|&schedule| schedule != default && is_worth(schedule)).cloned());
        }
        let rewrites = choice.map(|(site, ..)| site);
        let made: Vec<_> = schedules.iter().map(|_| OnceLock::new()).collect();
        at_once(made.len(), |variant| {
            let mut tuned = Tuned::new();
            rewrites.iter().for_each(|site| set(&mut tuned, site, &schedules[variant]));
            let _ = made[variant].set(Tunable::new(job.graph.clone(), job.target, job.precision, &tuned, job.dims));
        });

        let mut model = Self { job, rewrites, variants: Vec::new(), kernels: Vec::new(), recorded };
        for (rewrite, tunable) in schedules.into_iter().zip(made.into_iter().filter_map(OnceLock::into_inner)) {
            let (tunable, variant, known) = (tunable?, model.variants.len(), &mut model.kernels);
            let number = |site: &Site| {
                let same = known.iter().position(|(known, _)| (&known.key, &known.bucket) == (&site.key, &site.bucket));
                same.unwrap_or_else(|| {
                    known.push((site.clone(), variant));
                    known.len() - 1
                })
            };
            let kernels = tunable.sites().iter().map(number).collect();
            model.variants.push(Variant { rewrite, tunable, kernels });
        }
        Ok(model)
    }

    /// What the records chose before this run.
    pub fn recorded(&self) -> Config {
        let rewrite = self.rewrites.as_ref().and_then(|site| lookup(&self.recorded, site));
        let variant = self.variants.iter().position(|variant| Some(&variant.rewrite) == rewrite).unwrap_or(0);
        let pick = |&kernel: &usize| Some((kernel, lookup(&self.recorded, &self.kernels[kernel].0)?.clone()));
        Config { variant, picks: self.variants[variant].kernels.iter().filter_map(pick).collect() }
    }

    /// Each site that a config has a say in, with its schedule, which is empty for the default.
    fn settings(&self, config: &Config) -> impl Iterator<Item = (&Site, Schedule)> {
        let variant = &self.variants[config.variant];
        let pick = |kernel: &usize| (&self.kernels[*kernel].0, config.picks.get(kernel).cloned().unwrap_or_default());
        self.rewrites.iter().map(|site| (site, variant.rewrite.clone())).chain(variant.kernels.iter().map(pick))
    }

    /// What must be put on record, beside `recorded`, for the model to compile as `config`. A `stale` kernel gets a record
    /// even for its default, or each compile would go on asking for it to be tuned again.
    pub fn changes(&self, config: &Config, recorded: &Tuned, stale: &HashSet<String>) -> Vec<(&Site, Schedule)> {
        let differs = |(site, new): &(&Site, Schedule)| {
            stale.contains(&site.key) || lookup(recorded, site).map_or(!new.is_empty(), |old| old != new)
        };
        self.settings(config).filter(differs).collect()
    }

    /// Also gives each step's kernel, unless it has no work at these sizes.
    pub fn compile(&self, config: &Config) -> Result<(Plan, Vec<Option<usize>>)> {
        let mut tuned = self.recorded.clone();
        self.settings(config).for_each(|(site, schedule)| set(&mut tuned, site, &schedule));
        let (plan, report) = compile_tuned(self.job.graph.clone(), self.job.target, self.job.precision, &tuned)?;
        let Variant { tunable, kernels, .. } = &self.variants[config.variant];
        let sites = tunable.sites().iter().zip(kernels);
        let owners: BTreeMap<_, _> =
            sites.flat_map(|(site, &kernel)| site.results.iter().map(move |&node| (node, kernel))).collect();
        Ok((plan, report.kernels.iter().map(|step| owners.get(&step.result.node).copied()).collect()))
    }

    /// How many times a variant launches each of its kernels.
    pub fn launches(&self, variant: usize) -> impl Iterator<Item = (usize, usize)> {
        let Variant { tunable, kernels, .. } = &self.variants[variant];
        kernels.iter().zip(tunable.sites()).map(|(&kernel, site)| (kernel, site.results.len()))
    }
}

fn lookup<'t>(tuned: &'t Tuned, site: &Site) -> Option<&'t Schedule> {
    tuned.get(&site.key)?.iter().find(|(bucket, _)| *bucket == site.bucket).map(|(_, schedule)| schedule)
}

/// Buckets stay in the order that records give, so that a later compile finds this one's kernels in the cache.
pub fn set(tuned: &mut Tuned, site: &Site, schedule: &Schedule) {
    let entries = tuned.entry(site.key.clone()).or_default();
    entries.retain(|(bucket, _)| *bucket != site.bucket);
    entries.extend((!schedule.is_empty()).then(|| (site.bucket.clone(), schedule.clone())));
    entries.sort();
}
