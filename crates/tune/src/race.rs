//! Whole models, checked against the untuned one and timed in turns beside it.

use crate::laps::{Laps, Results, is_open};
use crate::model::{Config, Model};
use crate::station::{at_once, connect, has_gone};
use crate::{Error, Job, Result, Station, Verdict, agree, lock, median, seconds};
use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::{Duration, Instant};
use tensmith_plan::{Port, Tensor};
use tensmith_remote::Leash;
use tensmith_runtime::{Device, Error as DeviceError, Executable};

const MAX_ROUNDS: usize = 31;
/// On a noisy machine, a race that is still open goes on for up to this many times as long again.
const OVERTIME: u32 = 3;
/// A quicker model is warmed up at each turn, and then run for about this long.
const TURN_SECONDS: f64 = 4e-3;
/// How many times a race may lose its agent.
const RESTARTS: usize = 3;

/// Who is to run. The untuned model always does.
pub struct Heat<'a> {
    pub main: &'a [Config],
    /// These run only if they can be built by `extras_until`.
    pub extra: &'a [Config],
    pub extras_until: Instant,
    /// How long to time them for, though never for fewer rounds than this.
    pub time: Duration,
    pub min_rounds: usize,
    /// How long a race that is still open may go on.
    pub overtime_until: Instant,
}

/// The longest that a model took to be ready, and to be generated alone.
#[derive(Clone, Copy, Default)]
pub struct LoadTimes {
    pub ready: Duration,
    pub generating: Duration,
}

struct Runner {
    executable: Box<dyn Executable>,
    outputs: Vec<Tensor>,
    steps: Vec<Option<usize>>,
}

/// Keeps the models of one heat loaded for the next.
pub struct Track<'a> {
    job: &'a Job<'a>,
    model: &'a Model<'a>,
    stations: &'a [Station],
    at: usize,
    runners: Mutex<BTreeMap<Config, Runner>>,
    /// Why models are out for good.
    faults: Mutex<BTreeMap<Config, Verdict>>,
    costs: Mutex<LoadTimes>,
}

impl<'a> Track<'a> {
    pub fn new(job: &'a Job, model: &'a Model, stations: &'a [Station]) -> Self {
        let (runners, faults, costs) = Default::default();
        Self { job, model, stations, at: 0, runners, faults, costs }
    }

    pub fn fault(&self, config: &Config) -> Option<Verdict> {
        lock(&self.faults).get(config).cloned()
    }

    pub fn costs(&self) -> LoadTimes {
        *lock(&self.costs)
    }

    /// Frees the device's memory of all but these, and the untuned model.
    pub fn keep(&self, configs: &[&[Config]]) {
        let is_kept =
            |config: &Config| *config == Config::default() || configs.iter().any(|kept| kept.contains(config));
        lock(&self.runners).retain(|config, _| is_kept(config));
    }

    /// Moves to another station if this one's agent goes.
    pub fn run(&mut self, heat: &Heat) -> Result<Results> {
        self.keep(&[heat.main, heat.extra]);
        for restarts in 0.. {
            let count = self.stations.len();
            let present = (0..count).map(|step| (self.at + step) % count).find(|&at| !self.stations[at].is_away());
            if let Some(at) = present.filter(|&at| at != self.at) {
                lock(&self.runners).clear();
                self.at = at;
            }
            match self.ready(heat).and_then(|()| Ok(self.time(heat)?)) {
                Err(Error::Device(error)) if has_gone(&error) && restarts < RESTARTS && !Leash::any_pulled() => {
                    self.stations[self.at].set_away(true);
                }
                result => return result.inspect(|_| self.stations[self.at].set_away(false)),
            }
        }
        unreachable!("the restarts end")
    }

    fn ready(&self, heat: &Heat) -> Result<()> {
        let (station, untuned) = (&self.stations[self.at], [Config::default()]);
        let main = || untuned.iter().chain(heat.main);
        let mut extra: Vec<_> = heat.extra.iter().filter(|config| main().all(|other| other != *config)).collect();
        extra.dedup();
        let (extra, outcome) = (Mutex::new(extra.into_iter()), Mutex::new(Ok(())));
        let load_extras = |device: &dyn Device| {
            while let Some(config) = { lock(&extra).next() } {
                if Instant::now() + self.costs().ready < heat.extras_until {
                    let _ = Leash::Until(heat.extras_until).hold(|| self.enter(config, device));
                }
            }
        };
        let load_main = || main().try_for_each(|config| self.enter(config, station.home()));
        self.drop_lost();
        // A lane is opened even if it has nothing to build, so that its start overlaps these builds.
        at_once(station.lanes(), |lane| match lane {
            0 => *lock(&outcome) = load_main(),
            _ => station.lane(lane).into_iter().for_each(load_extras),
        });
        std::mem::replace(&mut *lock(&outcome), Ok(()))?;
        load_extras(station.home());
        // One that crashed, or was given up on, took the others in its process with it.
        self.drop_lost();
        load_main()?;

        let mut runners = lock(&self.runners);
        let expected = runners[&untuned[0]].outputs.clone();
        runners.retain(|config, runner| {
            let differs = |(port, (got, expected)): (&Port, _)| {
                Some(format!("in output {:?}, {}", port.name, agree::difference(got, expected, self.job.tolerance)?))
            };
            let fault =
                self.job.graph.signature.outputs.iter().zip(runner.outputs.iter().zip(&expected)).find_map(differs);
            fault.map(|fault| lock(&self.faults).insert(config.clone(), Verdict::Wrong(fault))).is_none()
        });
        Ok(())
    }

    fn drop_lost(&self) {
        lock(&self.runners).retain(|_, runner| runner.executable.profile(0).is_ok());
    }

    /// Loads and runs a model. Only the untuned one's failure is an error, and the loss of an agent.
    fn enter(&self, config: &Config, device: &dyn Device) -> Result<()> {
        if lock(&self.runners).contains_key(config) || lock(&self.faults).contains_key(config) {
            return Ok(());
        }
        match self.load(config, device) {
            Ok(runner) => drop(lock(&self.runners).insert(config.clone(), runner)),
            Err(Error::Device(error)) if has_gone(&error) => return Err(error.into()),
            Err(error) if *config == Config::default() || Leash::any_pulled() => return Err(error),
            Err(error) => drop(lock(&self.faults).insert(config.clone(), Verdict::Failed(error.to_string()))),
        }
        Ok(())
    }

    fn load(&self, config: &Config, device: &dyn Device) -> Result<Runner> {
        let station = &self.stations[self.at];
        connect(device)?;
        let start = Instant::now();
        let (plan, steps) = self.model.compile(config)?;
        let (generating, kernels) = (start.elapsed(), plan.kernels.clone());
        let run = || {
            let mut executable = station.building(|| device.load(plan, &|_, _| {}))?;
            station.warming(|| executable.set_inputs(self.job.inputs).and_then(|()| executable.run()))?;
            Ok(Runner { outputs: executable.outputs()?, executable, steps })
        };
        let runner = run().map_err(|error| {
            let DeviceError::Refused { kernel: name, .. } = &error else { return Error::Device(error) };
            match kernels.into_iter().find(|kernel| kernel.name == *name) {
                Some(kernel) => Error::Refused(error, kernel.into()),
                None => Error::Device(error),
            }
        })?;
        let mut costs = lock(&self.costs);
        *costs = LoadTimes { ready: costs.ready.max(start.elapsed()), generating: costs.generating.max(generating) };
        Ok(runner)
    }

    fn time(&self, heat: &Heat) -> Result<Results, DeviceError> {
        let mut runners = lock(&self.runners);
        let mut field: Vec<_> = runners.iter_mut().map(|(config, runner)| (config, runner, Laps::default())).collect();
        let stint = |field: &mut Vec<(&Config, &mut Runner, Laps)>, time: Duration, least: usize, most: usize| {
            let start = Instant::now();
            for round in 0..most {
                if round >= least && start.elapsed() / round as u32 * (round as u32 + 1) > time {
                    break;
                }
                // The order turns, so that nobody always follows the same one.
                field.rotate_left(1);
                field.iter_mut().try_for_each(|(_, runner, laps)| runner.lap(laps))?;
            }
            Ok::<_, DeviceError>(())
        };
        stint(&mut field, heat.time, heat.min_rounds, MAX_ROUNDS)?;
        // There is one extension, as a test that is repeated until it passes would let noise win.
        let spare = heat.overtime_until.saturating_duration_since(Instant::now()).min(heat.time * OVERTIME);
        if spare > heat.time / 2 && is_open(field.iter().map(|(config, _, laps)| (*config, &laps.whole[..]))) {
            stint(&mut field, spare, 1, MAX_ROUNDS * OVERTIME as usize)?;
        }
        Ok(field.into_iter().map(|(config, _, laps)| (config.clone(), laps)).collect())
    }
}

impl Runner {
    fn lap(&mut self, laps: &mut Laps) -> Result<(), DeviceError> {
        let first = seconds(self.executable.time(1)?.into_iter().sum());
        let runs = ((TURN_SECONDS / first).ceil() as usize).clamp(1, 25);
        let times = if runs > 1 { self.executable.time(runs)? } else { Vec::new() };
        laps.whole.push(if times.is_empty() { first } else { median(times.into_iter().map(seconds)) });
        let mut sums = BTreeMap::new();
        for (kernel, time) in self.steps.iter().zip(self.executable.profile(runs)?) {
            kernel.iter().for_each(|&kernel| *sums.entry(kernel).or_insert(Duration::ZERO) += time);
        }
        sums.into_iter().for_each(|(kernel, sum)| laps.kernels.entry(kernel).or_default().push(seconds(sum)));
        Ok(())
    }
}
