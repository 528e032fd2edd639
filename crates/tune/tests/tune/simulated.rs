//! A GPU that runs nothing. A test says how long each kernel takes, and how it fails.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tensmith_plan::{Kernel, Plan, Scalar, Step, Target, Tensor};
use tensmith_remote::Leash;
use tensmith_runtime::{Device, DeviceInfo, Error, Executable, Progress, Result, Stats};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Behaviour {
    Takes(f64),
    Wrong,
    Crashes,
    Hangs,
    Refused,
}

/// A kernel, as the rule of a simulation sees it.
#[derive(Clone, Copy)]
pub struct Launched {
    /// From 0 to 1, and the same for the same code.
    pub id: f64,
    pub is_default: bool,
    /// Whether it is in the whole model, rather than in a batch.
    pub in_model: bool,
}

pub struct Gpu {
    rule: Box<dyn Fn(Launched) -> Behaviour + Send + Sync>,
    defaults: Vec<f64>,
    build_time: Duration,
    /// The id of every candidate that was built.
    pub built: Mutex<Vec<f64>>,
    /// How many more plans with kernels it loads, before its agent is gone.
    pub loads_left: AtomicUsize,
    running: AtomicBool,
}

pub fn target() -> Target {
    Target::profile("mali-g610").unwrap()
}

fn id(kernel: &Kernel) -> f64 {
    let mut hasher = DefaultHasher::new();
    kernel.source.replace(&kernel.name, "").hash(&mut hasher);
    (hasher.finish() >> 11) as f64 / (1u64 << 53) as f64
}

impl Gpu {
    pub fn new(untuned: &Plan, rule: impl Fn(Launched) -> Behaviour + Send + Sync + 'static) -> Self {
        Self {
            rule: Box::new(rule),
            defaults: untuned.kernels.iter().map(id).collect(),
            build_time: Duration::ZERO,
            built: Mutex::default(),
            loads_left: usize::MAX.into(),
            running: false.into(),
        }
    }

    /// For each kernel.
    pub fn building_in(self, build_time: Duration) -> Self {
        Self { build_time, ..self }
    }

    pub fn open(self: &Arc<Self>) -> Arc<dyn Device> {
        let info = DeviceInfo { id: "opencl:0".into(), driver: "simulated".into(), target: target() };
        Arc::new(Worker { gpu: self.clone(), info })
    }

    fn check_present(&self) -> Result<()> {
        if self.loads_left.load(Relaxed) == 0 { Err(Error::remote("the agent has gone", "")) } else { Ok(()) }
    }
}

fn wait(time: Duration) -> Result<()> {
    let start = std::time::Instant::now();
    while start.elapsed() < time {
        if Leash::any_pulled() {
            return Err(Error::lost("the worker did not answer in time", None));
        }
        std::thread::sleep(Duration::from_millis(1));
    }
    Ok(())
}

struct Worker {
    gpu: Arc<Gpu>,
    info: DeviceInfo,
}

impl Device for Worker {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn load(&self, plan: Plan, _: Progress) -> Result<Box<dyn Executable>> {
        let gpu = &self.gpu;
        gpu.check_present()?;
        gpu.loads_left.fetch_sub(usize::from(!plan.kernels.is_empty()), Relaxed);
        wait(gpu.build_time * plan.kernels.len() as u32)?;
        let in_model = plan.signature.outputs.iter().all(|port| !port.name.starts_with('%'));
        let mut behaviours = Vec::new();
        for kernel in &plan.kernels {
            let (id, is_default) = (id(kernel), gpu.defaults.contains(&id(kernel)));
            gpu.built.lock().unwrap().extend((!in_model && !is_default).then_some(id));
            behaviours.push((gpu.rule)(Launched { id, is_default, in_model }));
        }
        if let Some(refused) = behaviours.iter().position(|behaviour| *behaviour == Behaviour::Refused) {
            let kernel = plan.kernels[refused].name.clone();
            return Err(Error::Refused { kernel, nodes: Vec::new(), cause: "too many registers".into(), limit: None });
        }
        Ok(Box::new(Loaded { gpu: gpu.clone(), plan, behaviours, in_model, dims: Vec::new() }))
    }
}

struct Loaded {
    gpu: Arc<Gpu>,
    plan: Plan,
    behaviours: Vec<Behaviour>,
    in_model: bool,
    dims: Vec<i64>,
}

impl Executable for Loaded {
    fn set_inputs(&mut self, inputs: &[Tensor]) -> Result<()> {
        let types: Vec<_> = inputs.iter().map(|input| (input.dtype(), input.shape())).collect();
        self.dims = self.plan.signature.bind(&types)?;
        Ok(())
    }

    fn run(&mut self) -> Result<()> {
        self.profile(1).map(drop)
    }

    fn outputs(&mut self) -> Result<Vec<Tensor>> {
        let mut outputs = Vec::new();
        for (number, port) in self.plan.signature.outputs.iter().enumerate() {
            let behind = if self.in_model { &self.behaviours[..] } else { &self.behaviours[number..=number] };
            let value = Scalar::float(port.dtype, if behind.contains(&Behaviour::Wrong) { 1.01 } else { 1.0 });
            let shape: Vec<_> = port.shape.iter().map(|extent| extent.eval(&self.dims) as usize).collect();
            outputs.push(Tensor::from_fn(port.dtype, &shape, |_| value)?);
        }
        Ok(outputs)
    }

    fn time(&mut self, runs: usize) -> Result<Vec<Duration>> {
        Ok(vec![self.profile(runs)?.iter().sum(); runs])
    }

    fn profile(&mut self, _: usize) -> Result<Vec<Duration>> {
        self.gpu.check_present()?;
        assert!(!self.gpu.running.swap(true, Relaxed), "two plans ran on the device at once");
        std::thread::yield_now();
        let time = |Step::Launch(launch): &Step| match self.behaviours[launch.kernel] {
            _ if launch.groups.eval(&self.dims) == 0 => Ok(Duration::ZERO),
            Behaviour::Takes(micros) => Ok(Duration::from_secs_f64(micros / 1e6)),
            Behaviour::Crashes => Err(Error::lost("the worker crashed", None)),
            Behaviour::Hangs => wait(Duration::MAX).map(|()| Duration::MAX),
            _ => Ok(Duration::from_micros(1)),
        };
        let times = self.plan.steps.iter().map(time).collect();
        self.gpu.running.store(false, Relaxed);
        times
    }

    fn stats(&self) -> Stats {
        Stats::default()
    }
}
