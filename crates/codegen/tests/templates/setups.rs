//! The targets that templates are tested for, and how each is run.
//!
//! `TENSMITH_TEST_SETUPS` narrows them to those whose names contain one of its comma-separated words.

use crate::emulated;
use std::cell::LazyCell;
use std::sync::{Arc, OnceLock};
use tensmith_plan::{Backend, Family, Features, Isa, Plan, Processor, Target, Tensor};
use tensmith_runtime::{Cache, Device, DeviceSpec, Options, list, nvrtc, open};

/// PoCL takes about twice as long to optimise a schedule that was not made for it. tests/test_phones.py has it do so.
const UNOPTIMISED: &str = "#pragma clang optimize off\n";

pub struct Setup {
    pub name: String,
    pub target: Target,
    runner: Runner,
}

enum Runner {
    /// With the text that goes before each kernel.
    Device(Arc<dyn Device>, &'static str),
    Qemu,
    /// Builds the kernels and runs nothing.
    Nvrtc(u32),
}

impl Setup {
    /// The outputs for each set of inputs, or none at all where this setup only builds.
    pub fn run(&self, mut plan: Plan, inputs: &[Vec<Tensor>]) -> Vec<Vec<Tensor>> {
        let name = &self.name;
        match &self.runner {
            Runner::Device(device, preface) => {
                plan.kernels.iter_mut().for_each(|kernel| kernel.source.insert_str(0, preface));
                let mut model = device.load(plan, &|_, _| {}).unwrap_or_else(|error| panic!("{name}: {error}"));
                let run = |inputs: &Vec<Tensor>| {
                    model.set_inputs(inputs)?;
                    model.run()?;
                    model.outputs()
                };
                inputs.iter().map(run).collect::<Result<_, _>>().unwrap_or_else(|error| panic!("{name}: {error}"))
            }
            Runner::Qemu => emulated::run(&plan, inputs),
            Runner::Nvrtc(sm) => {
                let source: String = plan.kernels.iter().map(|kernel| kernel.source.as_str()).collect();
                let binary = nvrtc::compile(&source, *sm).unwrap_or_else(|error| panic!("{name}: {error}"));
                assert!(binary.starts_with(b"\x7fELF"));
                Vec::new()
            }
        }
    }
}

/// A missing tool is reported, and is a failure under CI.
pub fn missing(what: impl std::fmt::Display) {
    assert!(std::env::var_os("CI").is_none(), "{what}");
    eprintln!("skipped: {what}");
}

pub fn all() -> &'static [Setup] {
    static SETUPS: OnceLock<Vec<Setup>> = OnceLock::new();
    SETUPS.get_or_init(|| {
        let words = std::env::var("TENSMITH_TEST_SETUPS").unwrap_or_default();
        let is_wanted = |name: &str| words.split(',').any(|word| name.contains(word));
        let mut setups = discover(is_wanted);
        setups.retain(|setup| is_wanted(&setup.name));
        assert!(!setups.is_empty(), "no setup matches {words:?}");
        eprintln!("setups: {:?}", setups.iter().map(|setup| (&setup.name, &setup.target.name)).collect::<Vec<_>>());
        setups
    })
}

fn discover(is_wanted: impl Fn(&str) -> bool) -> Vec<Setup> {
    let options = Options { cache: Cache::Off, ..Options::default() };
    let mut setups = Vec::new();
    let devices = list().devices;
    for info in &devices {
        // Opening a GPU takes a second, and processes take turns at it.
        let device = LazyCell::new(|| open(info.id.parse::<DeviceSpec>().unwrap(), &options).unwrap());
        for (variant, target) in variants(&info.target) {
            let name = format!("{} {variant}", info.id);
            if is_wanted(&name) {
                let is_foreign = info.driver.contains("Portable Computing Language") && target != info.target;
                let runner = Runner::Device((*device).clone(), if is_foreign { UNOPTIMISED } else { "" });
                setups.push(Setup { name, target, runner });
            }
        }
    }
    if !devices.iter().any(|info| info.target.backend == Backend::OpenCl) {
        missing("there is no OpenCL device");
    }
    let profile = |name: &str, runner| Setup { name: name.into(), target: Target::profile(name).unwrap(), runner };
    match emulated::check_tools() {
        Ok(()) => setups.push(profile("aarch64", Runner::Qemu)),
        Err(_) if cfg!(target_arch = "aarch64") => {}
        Err(why) => missing(why),
    }
    match nvrtc::compile("", 75) {
        Ok(_) => setups.extend([75, 90].map(|sm| profile(&format!("sm_{sm}"), Runner::Nvrtc(sm)))),
        Err(error) => missing(error),
    }
    setups
}

/// A device's own target, and others that it can run. With one unit, small cases get the tiles of large ones.
fn variants(own: &Target) -> Vec<(&'static str, Target)> {
    let mut variants = vec![("as it is", own.clone())];
    let plain = Target { units: 3, features: Features { byte_dots: false, ..own.features }, ..own.clone() };
    let with_isa =
        |isa: Isa| Target { backend: Backend::Cpu { isa }, processor: isa.processor(1 << 18), ..plain.clone() };
    // So little scratch memory that even small products take several passes.
    let cramped = Target { local_bytes: 4096, units: 1, ..with_isa(Isa::Avx2) };
    let most = if let Processor::Gpu { max_group, .. } = own.processor { max_group } else { u32::MAX };
    let as_gpu = |max_group: u32, local_on_chip| Target {
        processor: Processor::Gpu { max_group: max_group.min(most), local_on_chip },
        local_bytes: own.local_bytes.min(32 << 10),
        units: 1,
        ..own.clone()
    };
    match (own.backend, own.processor) {
        (Backend::Cpu { isa: Isa::Avx512 }, _) => variants.extend([
            ("avx2", with_isa(Isa::Avx2)),
            ("baseline", with_isa(Isa::Baseline)),
            ("cramped", cramped.clone()),
        ]),
        (Backend::Cpu { isa: Isa::Avx2 }, _) => {
            variants.extend([("baseline", with_isa(Isa::Baseline)), ("cramped", cramped.clone())])
        }
        (Backend::Cpu { .. }, _) => {}
        (Backend::OpenCl, _) => {
            // Where the device has no half arithmetic, the kernels' own stand-in for it runs.
            let features = Features { family: Family::Adreno, half_arithmetic: true, ..own.features };
            let phone = Target { features, ..as_gpu(256, true) };
            variants.extend([("staged", as_gpu(256, true)), ("unstaged", as_gpu(32, false)), ("phone", phone)]);
        }
        (Backend::Cuda { sm }, _) => {
            let older = |sm| Target::profile(&format!("sm_{sm}")).unwrap();
            variants.push(("one unit", Target { units: 1, ..own.clone() }));
            let generations = [("as Turing", 75), ("as Ampere", 80)].into_iter().filter(|&(_, older)| older < sm);
            variants.extend(generations.map(|(name, sm)| (name, older(sm))));
        }
    }
    if own.backend == Backend::OpenCl
        && (own.name.contains("Oclgrind") || matches!(own.processor, Processor::Cpu { .. }))
    {
        variants.push(("cramped", Target { backend: own.backend, ..cramped }));
    }
    variants
}
