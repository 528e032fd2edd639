//! The search: every lane of every station takes batches from the agenda until the time is up.

use crate::agenda::{Agenda, Task};
use crate::batch::{Batch, Measured, Mishap};
use crate::session::Session;
use crate::station::{at_once, connect, has_gone};
use crate::{Error, Result, Stage, Station, Verdict, lock};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};
use tensmith_remote::Leash;
use tensmith_runtime::{Device, Error as DeviceError};

const PAUSE: Duration = Duration::from_millis(50);
/// A lane that cannot reach its device tries again this often, and this many times.
const RECONNECT_PAUSE: Duration = Duration::from_millis(500);
const RECONNECTS: usize = 10;
/// Errors add up along a model, so one kernel gets this share of the whole model's tolerance.
const KERNEL_TOLERANCE: f64 = 0.25;

struct Explorer<'a, 'm> {
    session: &'a Session<'a>,
    agenda: &'a Mutex<Agenda<'m>>,
    /// When to start no more batches. It moves as the cost of closing becomes known.
    end: &'a (dyn Fn(&Agenda) -> Instant + Sync),
    /// How long after that a batch is given up on.
    grace: Duration,
    /// Set once no more batches will start, which frees the lanes that are queueing for a machine.
    is_over: Arc<AtomicBool>,
    /// Lanes that have not given up.
    lanes: AtomicUsize,
    failure: Mutex<Option<Error>>,
}

pub fn explore(session: &Session, agenda: &Mutex<Agenda>, end: &(dyn Fn(&Agenda) -> Instant + Sync)) -> Result<()> {
    let lanes_of = |station| (0..Station::lanes(station)).map(move |lane| (station, lane));
    let lanes: Vec<_> = session.stations.iter().flat_map(lanes_of).collect();
    let explorer = Explorer {
        session,
        agenda,
        end,
        grace: session.job.budget.mul_f64(0.02),
        is_over: Arc::default(),
        lanes: lanes.len().into(),
        failure: Mutex::default(),
    };
    let work = |number: usize| {
        if let Err(error) = explorer.work(lanes[number].0, lanes[number].1) {
            explorer.is_over.store(true, Ordering::Relaxed);
            lock(&explorer.failure).get_or_insert(error);
        }
    };
    Leash::Flag(session.job.stop.clone()).hold(|| at_once(lanes.len(), work));
    lock(&explorer.failure).take().map_or(Ok(()), Err)
}

impl Explorer<'_, '_> {
    fn has_ended(&self) -> bool {
        self.is_over.load(Ordering::Relaxed) || Leash::any_pulled()
    }

    fn work(&self, station: &Station, lane: usize) -> Result<()> {
        let Some(device) = station.lane(lane) else { return self.retire(None) };
        while !self.has_ended() {
            let limit = Leash::Until((self.end)(&lock(self.agenda)) + self.grace);
            // A lane takes no batch until it has a device, so that one which is queueing holds nothing up.
            if let Err(error) = limit.hold(|| Leash::Flag(self.is_over.clone()).hold(|| self.reach(station, device))) {
                return self.retire(error);
            }
            let mut agenda = lock(self.agenda);
            let left = (self.end)(&agenda).saturating_duration_since(Instant::now()).as_secs_f64();
            let max_buffer_bytes = station.info().target.max_buffer_bytes;
            let task = (left > 0.0).then(|| agenda.next(station.width, left, max_buffer_bytes)).flatten();
            let is_over = task.is_none() && (left == 0.0 || agenda.under_way == 0);
            drop(agenda);
            match task {
                Some(task) => {
                    let done = limit.hold(|| self.attempt(task, station, device));
                    lock(self.agenda).under_way -= 1;
                    done?;
                }
                None if is_over => self.is_over.store(true, Ordering::Relaxed),
                None => std::thread::sleep(PAUSE),
            }
        }
        Ok(())
    }

    /// Gives no error where it only ran out of time.
    fn reach(&self, station: &Station, device: &dyn Device) -> Result<(), Option<DeviceError>> {
        for attempt in 1.. {
            let Err(error) = connect(device) else { break };
            if Leash::any_pulled() {
                return Err(None);
            }
            if attempt == RECONNECTS {
                return Err(Some(error));
            }
            station.set_away(matches!(error, DeviceError::Remote { .. }));
            let again = Instant::now() + RECONNECT_PAUSE;
            while Instant::now() < again && !Leash::any_pulled() {
                std::thread::sleep(PAUSE);
            }
        }
        station.set_away(false);
        Ok(())
    }

    /// The loss of the last lane ends the tuning.
    fn retire(&self, error: Option<DeviceError>) -> Result<()> {
        let is_last = self.lanes.fetch_sub(1, Ordering::Relaxed) == 1;
        error.filter(|_| is_last).map_or(Ok(()), |error| Err(error.into()))
    }

    fn attempt(&self, task: Task, station: &Station, device: &dyn Device) -> Result<()> {
        let Mishap { error, suspect } = match self.batch(&task).measure(station, device)? {
            Ok(Measured { verdicts, costs }) => {
                lock(self.agenda).study(task.kernel).learn_costs(costs);
                return self.settle(&task, verdicts, true);
            }
            Err(mishap) => mishap,
        };
        if self.is_blameless(&error, station) {
            return self.retry([task]);
        }
        let Task { kernel, mut members } = task;
        let part = |members| Task { kernel, members };
        let culprit = match suspect {
            Some(suspect) if matches!(error, DeviceError::Refused { .. }) => members.remove(suspect),
            // Any wait for a new lease must come first, or it would be taken for a hang.
            _ if members.len() == 1 && connect(device).is_err() => return self.retry([part(members)]),
            // A schedule is blamed only when it has failed with no other beside it, and the default alone has not.
            _ if members.len() == 1 => match self.batch(&part(Vec::new())).measure(station, device)? {
                Ok(_) => members.remove(0),
                Err(Mishap { error, .. }) if self.is_blameless(&error, station) => return self.retry([part(members)]),
                Err(Mishap { error, .. }) => return self.close(kernel, &error),
            },
            Some(suspect) => return self.retry([part(vec![members.remove(suspect)]), part(members)]),
            None => return self.retry([part(members.split_off(members.len() / 2)), part(members)]),
        };
        self.retry([part(members)])?;
        // A lack of memory may be another process's doing, so it holds for this run only.
        self.settle(
            &part(vec![culprit]),
            vec![Verdict::Failed(error.to_string())],
            !matches!(error, DeviceError::Limit(_)),
        )
    }

    /// Whether the time ran out, or the agent went away.
    fn is_blameless(&self, error: &DeviceError, station: &Station) -> bool {
        if has_gone(error) && !Leash::any_pulled() {
            station.set_away(true);
            (self.session.job.warn)(&format!("{error}; its batch will be tried again"));
        }
        has_gone(error) || Leash::any_pulled()
    }

    fn batch(&self, task: &Task) -> Batch<'_> {
        let (model, agenda) = (self.session.model, lock(self.agenda));
        let ((site, variant), study) = (&model.kernels[task.kernel], &agenda.studies[&task.kernel]);
        Batch {
            tunable: &model.variants[*variant].tunable,
            site,
            schedules: task.members.iter().map(|&member| study.search.space()[member].clone()).collect(),
            launch_time: study.launch_time,
            build_time: agenda.costs(task.kernel).build,
            best: study.best_ratio(),
            tolerance: self.session.job.tolerance * KERNEL_TOLERANCE,
            seed: self.session.batches.fetch_add(1, Ordering::Relaxed),
        }
    }

    fn retry(&self, tasks: impl IntoIterator<Item = Task>) -> Result<()> {
        lock(self.agenda).retries.extend(tasks.into_iter().filter(|task| !task.members.is_empty()));
        Ok(())
    }

    fn close(&self, kernel: usize, error: &DeviceError) -> Result<()> {
        let mut agenda = lock(self.agenda);
        agenda.retries.retain(|task| task.kernel != kernel);
        if !std::mem::replace(&mut agenda.study(kernel).is_closed, true) {
            let label = &self.session.model.kernels[kernel].0.label;
            (self.session.job.warn)(&format!(
                "the kernel of {label} is not tuned, as its default fails alone: {error}"
            ));
        }
        Ok(())
    }

    fn settle(&self, task: &Task, verdicts: Vec<Verdict>, is_lasting: bool) -> Result<()> {
        let (site, mut agenda) = (&self.session.model.kernels[task.kernel].0, lock(self.agenda));
        let (search, mut records) = (&mut agenda.study(task.kernel).search, Vec::new());
        for (&member, verdict) in task.members.iter().zip(verdicts) {
            let record = self.session.record(site, search.space()[member].clone(), verdict.into());
            search.observe(member, record.event.ratio());
            records.push(record);
        }
        let ratio = agenda.forecast_ratio();
        drop(agenda);
        self.session.count(&records);
        if is_lasting {
            self.session.journal.append(&records)?;
        }
        self.session.report(Stage::Searching, ratio);
        Ok(())
    }
}
