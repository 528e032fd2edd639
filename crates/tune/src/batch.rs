//! Several schedules of one kernel in one plan, beside the default. A driver then starts one build for them all, and
//! they are checked and timed on the same data at the same moment.

use crate::{Result, Station, Verdict, agree, quantile, seconds};
use fastrand::Rng;
use std::time::{Duration, Instant};
use tensmith_codegen::Schedule;
use tensmith_codegen::tune::{Site, Tunable};
use tensmith_plan::{Buffer, Launch, Plan, Port, Role, Scalar, Step, Tensor};
use tensmith_remote::Leash;
use tensmith_runtime::{Device, Error as DeviceError, Executable};

/// Short kernels are launched again and again in one run, so that the device is never idle between them.
const MAX_REPEATS: usize = 8;
const SHORT_SECONDS: f64 = 400e-6;
/// A round is one call to the device, of about this long.
const ROUND_SECONDS: f64 = 4e-3;
const ROUNDS: usize = 3;
/// For a batch that seems to hold a new best.
const MORE_ROUNDS: usize = 8;
/// Fewer rounds are run once they have taken this long.
const AMPLE: Duration = Duration::from_millis(250);

/// A build or a run that takes this long, and many times what is usual, has hung.
const LEAST_BUILD_LIMIT: Duration = Duration::from_secs(30);
const LEAST_RUN_LIMIT: Duration = Duration::from_secs(5);

pub struct Batch<'a> {
    pub tunable: &'a Tunable,
    pub site: &'a Site,
    pub schedules: Vec<Schedule>,
    /// How long one launch of the default is expected to take, in seconds, and one kernel's build.
    pub launch_time: f64,
    pub build_time: f64,
    /// The best time so far, as a share of the default's.
    pub best: f64,
    pub tolerance: f64,
    /// It must differ from batch to batch. Else memory that an earlier one left could pass for a result.
    pub seed: u64,
}

pub struct Measured {
    /// One for each schedule.
    pub verdicts: Vec<Verdict>,
    pub costs: Costs,
}

/// Seconds for each kernel of a batch: to generate and build it, and in all. Waiting for a turn is left out.
#[derive(Clone, Copy)]
pub struct Costs {
    pub build: f64,
    pub total: f64,
}

/// Why a whole batch failed.
#[derive(Debug)]
pub struct Mishap {
    pub error: DeviceError,
    /// The one schedule that the error points to, if it does.
    pub suspect: Option<usize>,
}

impl Batch<'_> {
    /// The outer error is of the default schedule's source.
    pub fn measure(&self, station: &Station, device: &dyn Device) -> Result<Result<Measured, Mishap>> {
        let mut spent = Duration::ZERO;
        let (plan, members) = station.building(|| timed(&mut spent, || self.plan()))?;
        let names: Vec<_> = plan.kernels.iter().map(|kernel| kernel.name.clone()).collect();
        let results = match self.run(plan, station, device, spent) {
            Ok(results) => results,
            Err(error) => {
                let text = error.to_string();
                let words: Vec<_> = text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').collect();
                let named: Vec<_> =
                    (0..names.len()).filter(|&kernel| words.contains(&names[kernel].as_str())).collect();
                let suspect = members.iter().position(|member| member.as_ref().is_ok_and(|&kernel| named == [kernel]));
                return Ok(Err(Mishap { error, suspect }));
            }
        };
        let verdict =
            |member: Result<usize, String>| member.map_or_else(Verdict::Failed, |k| results.verdicts[k].clone());
        Ok(Ok(Measured { verdicts: members.into_iter().map(verdict).collect(), ..results }))
    }

    /// Kernel 0 is the default. Also gives each schedule's kernel, or why it has none.
    fn plan(&self) -> Result<(Plan, Vec<Result<usize, String>>)> {
        let (mut plan, _) = self.tunable.trial(self.site, &Schedule::new(), 0)?;
        let mut members = Vec::new();
        for schedule in &self.schedules {
            let number = plan.kernels.len();
            let trial = self.tunable.trial(self.site, schedule, number).map_err(|error| error.to_string());
            members.push(trial.map(|(trial, _)| join(&mut plan, trial)).map(|()| number));
        }
        let repeats = ((SHORT_SECONDS / self.launch_time).ceil() as usize).clamp(1, MAX_REPEATS);
        plan.steps = plan.steps.iter().cycle().take(plan.steps.len() * repeats).cloned().collect();
        Ok((plan, members))
    }

    /// Gives a verdict for each kernel of the plan.
    fn run(
        &self,
        plan: Plan,
        station: &Station,
        device: &dyn Device,
        mut spent: Duration,
    ) -> Result<Measured, DeviceError> {
        let (kernels, steps) = (plan.kernels.len(), plan.steps.len());
        let inputs = timed(&mut spent, || self.inputs(&plan.signature.inputs))?;
        let limit = |least: Duration, time: f64| least.max(Duration::from_secs_f64(time.min(1e6)));
        let run_limit = limit(LEAST_RUN_LIMIT, 100.0 * self.launch_time * steps as f64);
        let build_limit = limit(LEAST_BUILD_LIMIT, 10.0 * self.build_time * kernels as f64);
        let first_limit = if station.builds_late() { build_limit + run_limit } else { run_limit };

        let load = || within(build_limit, || device.load(plan, &|_, _| {}));
        let mut executable = station.building(|| timed(&mut spent, load))?;
        let first_run = || {
            executable.set_inputs(&inputs)?;
            within(first_limit, || executable.run())?;
            executable.outputs()
        };
        let outputs = station.warming(|| timed(&mut spent, first_run))?;
        let build = seconds(spent) / kernels as f64;

        let tolerance = if self.site.has_floats { self.tolerance } else { 0.0 };
        let compare = || outputs.iter().map(|output| agree::difference(output, &outputs[0], tolerance)).collect();
        let faults: Vec<_> = station.building(|| timed(&mut spent, compare));
        let times = station.timing(|| {
            let times = timed(&mut spent, || self.time(executable.as_mut(), &faults, run_limit));
            // Freeing memory stalls a GPU, so that too waits for nobody's turn but this one.
            drop(executable);
            times
        })?;
        let verdict = |(fault, &time): (Option<String>, _)| {
            fault.map_or(Verdict::Timed { time, default: times[0] }, Verdict::Wrong)
        };
        let verdicts = faults.into_iter().zip(&times).map(verdict).collect();
        Ok(Measured { verdicts, costs: Costs { build, total: seconds(spent) / kernels as f64 } })
    }

    /// Each kernel's time. Whatever else the machine does can only slow a launch, so the quicker ones are believed.
    fn time(
        &self,
        executable: &mut dyn Executable,
        faults: &[Option<String>],
        limit: Duration,
    ) -> Result<Vec<f64>, DeviceError> {
        let (start, mut samples, mut runs) = (Instant::now(), vec![Vec::new(); faults.len()], 1);
        for round in 1.. {
            let steps = within(limit, || executable.profile(runs))?;
            (0..).zip(&steps).for_each(|(step, &time)| samples[step % faults.len()].push(seconds(time)));
            runs = ((ROUND_SECONDS / seconds(steps.iter().sum())) as usize).clamp(1, 16);
            let times: Vec<f64> = samples.iter().map(|samples| quantile(samples.iter().copied(), 0.25)).collect();
            let leads = |kernel: usize| faults[kernel].is_none() && times[kernel] < 1.03 * self.best * times[0];
            let (most, least) = if (1..faults.len()).any(leads) { (ROUNDS + MORE_ROUNDS, ROUNDS) } else { (ROUNDS, 1) };
            if round >= most || (round >= least && start.elapsed() > AMPLE) {
                return Ok(times);
            }
        }
        unreachable!("the rounds end")
    }

    fn inputs(&self, ports: &[Port]) -> Result<Vec<Tensor>, DeviceError> {
        let mut rng = Rng::with_seed(self.seed);
        let mut tensor = |port: &Port| {
            let (dtype, shape) = (port.dtype, port.shape.iter().map(|extent| extent.eval(&[]) as usize));
            Tensor::from_fn(dtype, &shape.collect::<Vec<_>>(), |_| match dtype {
                _ if dtype.is_float() => Scalar::float(dtype, rng.f32().into()),
                _ if !dtype.is_int() => Scalar::from_bits(dtype, rng.bool().into()),
                _ if dtype.size() > 1 && self.site.has_gather => Scalar::from_bits(dtype, 0),
                _ => Scalar::from_bits(dtype, rng.u8(..).into()),
            })
        };
        ports.iter().map(|port| Ok(tensor(port)?)).collect()
    }
}

/// Adds a trial to a plan of others. They share their inputs. Each has its own weights, so that none finds them in a
/// cache where the one before left them.
fn join(plan: &mut Plan, trial: Plan) {
    let mut homes = Vec::new();
    for Buffer { role, bytes } in trial.buffers {
        let Plan { signature, buffers, .. } = plan;
        let role = match role {
            Role::Input(port) => {
                let port = &trial.signature.inputs[port];
                Role::Input(signature.inputs.iter().position(|known| known == port).unwrap_or_else(|| {
                    signature.inputs.push(port.clone());
                    signature.inputs.len() - 1
                }))
            }
            Role::Output(port) => {
                signature.outputs.push(trial.signature.outputs[port].clone());
                Role::Output(signature.outputs.len() - 1)
            }
            role => role,
        };
        let shared = buffers.iter().position(|known| match (&known.role, &role) {
            (Role::Input(a), Role::Input(b)) => a == b,
            (Role::Status, Role::Status) => true,
            _ => false,
        });
        homes.push(shared.unwrap_or_else(|| {
            buffers.push(Buffer { role, bytes });
            buffers.len() - 1
        }));
    }
    for Step::Launch(launch) in trial.steps {
        let buffers = launch.buffers.iter().map(|&buffer| homes[buffer]).collect();
        plan.steps.push(Step::Launch(Launch { kernel: plan.kernels.len() + launch.kernel, buffers, ..launch }));
    }
    plan.kernels.extend(trial.kernels);
}

fn timed<T>(spent: &mut Duration, action: impl FnOnce() -> T) -> T {
    let start = Instant::now();
    let result = action();
    *spent += start.elapsed();
    result
}

/// Gives up on a call that hangs. That loses the device's process, and is the kernel's fault even behind an agent.
fn within<T>(limit: Duration, call: impl FnOnce() -> Result<T, DeviceError>) -> Result<T, DeviceError> {
    let start = Instant::now();
    Leash::Until(start + limit).hold(call).map_err(|error| match error {
        DeviceError::Lost { cause, .. } | DeviceError::Remote { cause, .. } if start.elapsed() >= limit => {
            DeviceError::lost(format!("it hung for {limit:.0?}: {cause}"), None)
        }
        error => error,
    })
}
