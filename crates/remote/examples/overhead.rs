//! What a whole run of a tiny plan costs in this process, in a worker, and on each agent that is named:
//! `cargo run -p tensmith-remote --example overhead -- remote://127.0.0.1:9410/cpu`.

use std::process::ExitCode;
use std::time::Instant;
use tensmith_plan::*;
use tensmith_remote::fleet::Client;
use tensmith_remote::net::{Secret, SecretSource};
use tensmith_remote::worker::{self, Launcher};
use tensmith_runtime::{Device, DeviceSpec, Executable, Options, Result};

const ELEMENTS: usize = 64;
/// The devices take turns, so that a busy spell on the machine slows all.
const ROUNDS: usize = 10;
const RUNS_A_ROUND: usize = 1000;

fn main() -> ExitCode {
    if std::env::args().nth(1).as_deref() == Some("worker") {
        return worker::serve();
    }
    compare().map_or_else(
        |error| {
            eprintln!("error: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}

fn compare() -> Result<()> {
    let program = std::env::current_exe().expect("this program has a path");
    let (launcher, options) = (Launcher { program, args: vec!["worker".into()], timeout: None }, Options::default());
    let mut devices = Vec::new();
    for spec in [DeviceSpec::Cpu, DeviceSpec::OpenCl(None)] {
        match tensmith_runtime::open(spec, &options) {
            Ok(device) => devices.push((format!("{spec} in this process"), device)),
            Err(error) => {
                eprintln!("{spec}: {error}");
                continue;
            }
        }
        devices.push((format!("{spec} in a worker"), worker::open(spec, &options, &launcher)?));
    }
    for url in std::env::args().skip(1) {
        let device = Client::new(Secret::find(&SecretSource::User)?).open(&url.parse()?)?;
        devices.push((url, device));
    }

    let loaded = devices.iter().map(|(name, device)| Ok((name, load(&**device)?, Vec::new())));
    let mut sides = loaded.collect::<Result<Vec<_>>>()?;
    let inputs = [Tensor::zeros(DType::F32, &[ELEMENTS])?];
    for _ in 0..ROUNDS {
        for (_, executable, times) in &mut sides {
            for _ in 0..RUNS_A_ROUND {
                let start = Instant::now();
                executable.evaluate(&inputs)?;
                times.push(start.elapsed());
            }
        }
    }
    println!("Median microseconds to send the inputs, run, and get the outputs\n");
    for (name, _, mut times) in sides {
        times.sort();
        println!("{:8.1}  {name}", times[times.len() / 2].as_secs_f64() * 1e6);
    }
    Ok(())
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
        kernels: vec![Kernel {
            name: "add".into(),
            source,
            group_size: 1,
            local_bytes: 0,
            wide: true,
            images: vec![],
            hopper: Default::default(),
        }],
        steps: vec![Step::Launch(launch)],
        flow: Vec::new(),
        faults: Vec::new(),
        code: Vec::new(),
    };
    device.load(plan, &|_, _| {})
}
