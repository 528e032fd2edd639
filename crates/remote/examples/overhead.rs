//! What a worker adds to a whole run of a tiny plan: `cargo run -p tensmith-remote --example overhead`.

use std::process::ExitCode;
use std::time::{Duration, Instant};
use tensmith_plan::*;
use tensmith_remote::worker::{self, Launcher};
use tensmith_runtime::{Device, DeviceSpec, Executable, Options, Result};

const ELEMENTS: usize = 64;
/// The two take turns, so that a busy spell on the machine slows both.
const ROUNDS: usize = 10;
const RUNS_A_ROUND: usize = 1000;

fn main() -> ExitCode {
    if std::env::args().nth(1).as_deref() == Some("worker") {
        return worker::serve();
    }
    let program = std::env::current_exe().expect("this program has a path");
    let launcher = Launcher { program, args: vec!["worker".into()], timeout: None };
    println!("Median microseconds for set_inputs, run and outputs\n");
    println!("{:8}{:>12}{:>12}{:>12}", "device", "in process", "in worker", "added");
    for spec in [DeviceSpec::Cpu, DeviceSpec::OpenCl(None)] {
        match compare(spec, &launcher) {
            Ok([local, remote]) => println!("{:8}{local:12.1}{remote:12.1}{:12.1}", spec.to_string(), remote - local),
            Err(error) => eprintln!("{spec}: {error}"),
        }
    }
    ExitCode::SUCCESS
}

fn compare(spec: DeviceSpec, launcher: &Launcher) -> Result<[f64; 2]> {
    let options = Options::default();
    let devices = [tensmith_runtime::open(spec, &options)?, worker::open(spec, &options, launcher)?];
    let mut sides = [(load(&*devices[0])?, Vec::new()), (load(&*devices[1])?, Vec::new())];
    let inputs = [Tensor::zeros(DType::F32, &[ELEMENTS])?];
    for _ in 0..ROUNDS {
        for (executable, times) in &mut sides {
            for _ in 0..RUNS_A_ROUND {
                times.push(time_run(executable.as_mut(), &inputs)?);
            }
        }
    }
    Ok(sides.map(|(_, mut times)| {
        times.sort();
        times[times.len() / 2].as_secs_f64() * 1e6
    }))
}

fn time_run(executable: &mut dyn Executable, inputs: &[Tensor]) -> Result<Duration> {
    let start = Instant::now();
    executable.set_inputs(inputs)?;
    executable.run()?;
    executable.outputs()?;
    Ok(start.elapsed())
}

/// `y = x + 1`, in one group.
fn load(device: &dyn Device) -> Result<Box<dyn Executable>> {
    let target = device.info().target.clone();
    let head = match target.backend {
        Backend::Cpu { .. } => {
            "void add(void *const *buffers, const long *scalars, long group, void *local) {\n\
             float *x = buffers[0], *y = buffers[1];"
        }
        _ => "kernel void add(global float *x, global float *y) {",
    };
    let source = format!("{head}\nfor (int i = 0; i < {ELEMENTS}; i++) y[i] = x[i] + 1;\n}}\n");
    let port = |name: &str| vec![Port { name: name.into(), dtype: DType::F32, shape: vec![ELEMENTS.into()] }];
    let launch = Launch { kernel: 0, buffers: vec![0, 1], scalars: Vec::new(), groups: 1.into(), nodes: Vec::new() };
    let plan = Plan {
        target,
        signature: Signature { inputs: port("x"), outputs: port("y"), ..Signature::default() },
        buffers: [Role::Input(0), Role::Output(0)].map(|role| Buffer { role, bytes: (4 * ELEMENTS).into() }).into(),
        kernels: vec![Kernel { name: "add".into(), source, group_size: 1, local_bytes: 0, wide: true, images: vec![] }],
        steps: vec![Step::Launch(launch)],
        faults: Vec::new(),
        code: Vec::new(),
    };
    device.load(plan, &|_, _| {})
}
