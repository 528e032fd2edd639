//! Finding out why a device does not work.

use crate::device::{self, DeviceInfo};
use crate::{Error, ErrorKind, Isolation, Options, Result, Source, Tensors};
use crate::{isolation, remote};
use serde::Serialize;
use tensmith_graph::{Builder, Graph, Origin};
use tensmith_plan::DType;
use tensmith_remote::worker;
use tensmith_runtime::{Absent, doctor as runtime};

const REINSTALL_HELP: &str = "update or reinstall the driver or compiler, or use another device";

/// One driver, compiler or device, and how it is.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Finding {
    /// What it belongs to: a kind of device such as `opencl`, one device such as `opencl:0`, or `cache`.
    pub device: String,
    /// Such as "C compiler" or "test model".
    pub subject: String,
    /// Whether it works.
    pub state: State,
    /// Its version and place, or what is wrong with it.
    pub detail: String,
    /// Each place that was tried in vain.
    pub tried: Vec<String>,
    /// What to do about it.
    pub fix: Option<String>,
}

/// How a [`Finding`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum State {
    /// A driver or a compiler is there.
    Found,
    /// A device built a small model, ran it, and gave the reference's result.
    Works,
    /// It is not installed, which is no fault on a machine that does not use it.
    Missing,
    /// It is there, but does not work.
    Broken,
}

/// Finds each driver and compiler, then builds, runs and checks a small model on each device.
///
/// All of it happens in [workers](Isolation), so it fails if there is no worker program. Of the options, it heeds
/// [`Options::worker`], [`Options::timeout`], [`Options::threads`] and [`Options::warnings`]. If [`Options::device`] is
/// `remote://HOST:PORT`, it examines that agent's machine instead.
pub fn examine(options: &Options) -> Result<Vec<Finding>> {
    // A kernel from the cache would hide a broken compiler.
    let options = options.clone().isolation(Isolation::All).precision(Default::default()).without_cache();
    let (examined, listing) = match remote::agent(&options)? {
        Some(agent) => (remote::client(&options)?.examine(&agent), remote::list(&agent, &options)?),
        None => (worker::examine(&isolation::launcher(&options)?), device::list(&options)?),
    };
    let examined = examined.map_err(Error::runtime);
    let mut findings: Vec<_> = match &examined {
        Ok(findings) => findings.iter().cloned().map(Finding::of_runtime).collect(),
        Err(error) => vec![Finding::broken("drivers", "start-up", error)],
    };
    for Absent { kind, reason, help } in listing.absent.iter().cloned() {
        if findings.iter().all(|finding| finding.device != kind || finding.state == State::Found) {
            // With all its parts found, it is broken. If they could not be looked for, that is not known.
            let state = if examined.is_ok() { State::Broken } else { State::Missing };
            let (device, subject) = (kind.into(), "devices".into());
            findings.push(Finding { device, subject, state, detail: reason, tried: Vec::new(), fix: help });
        }
    }
    for info in listing.devices.into_iter().map(DeviceInfo::new) {
        // A device whose compiler is missing is listed too, and has been explained above. An agent's id has a prefix,
        // so its device is tried all the same: this machine may build for it.
        if !listing.absent.iter().any(|absent| info.id.starts_with(absent.kind)) {
            findings.push(try_out(&info, &options));
        }
    }
    Ok(findings)
}

fn try_out(device: &DeviceInfo, options: &Options) -> Finding {
    const SUBJECT: &str = "test model";
    let compare = || {
        let graph = sample().map_err(|error| Error::new(ErrorKind::Compile, error))?;
        let source = Source::from_graph(graph, &options.clone().device(&device.id))?;
        let inputs = source.make_up_inputs(&Tensors::new())?;
        source.compare(&inputs, None)
    };
    let wrong = match compare() {
        Ok(comparison) => {
            comparison.outputs.into_iter().filter(|output| output.wrong > 0).find_map(|output| output.worst)
        }
        Err(error) => return Finding::broken(&device.id, SUBJECT, &error),
    };
    if let Some(wrong) = wrong {
        let cause = format!("it ran, but gave {} where the reference gives {}", wrong.got, wrong.expected);
        let error = Error::new(ErrorKind::Device, cause).with_help(REINSTALL_HELP);
        return Finding::broken(&device.id, SUBJECT, &error);
    }
    let detail = format!("built, ran and matched the reference on {}", device.name);
    Finding {
        device: device.id.clone(),
        subject: SUBJECT.into(),
        state: State::Works,
        detail,
        tried: Vec::new(),
        fix: None,
    }
}

/// A product and a softmax, which take groups, local memory and the maths library where a device has them.
fn sample() -> Result<Graph, tensmith_graph::Error> {
    let origin = |operator: &str, name: &str| Some(Origin { operator: operator.into(), name: name.into() });
    let mut graph = Builder::new();
    let (a, b) = (graph.input("a", DType::F32, &[32i64, 24])?, graph.input("b", DType::F32, &[24i64, 40])?);
    graph.set_origin(origin("MatMul", "scores"));
    let scores = graph.matmul(a, b)?;
    graph.set_origin(origin("Softmax", "y"));
    let y = graph.softmax(scores, &[1])?;
    graph.output("y", y);
    Ok(graph.finish())
}

impl Finding {
    fn of_runtime(finding: runtime::Finding) -> Self {
        let runtime::Finding { kind, subject, state, detail, tried, fix } = finding;
        let state = match state {
            runtime::State::Found => State::Found,
            runtime::State::Missing => State::Missing,
            runtime::State::Broken => State::Broken,
        };
        Self { device: kind, subject, state, detail, tried, fix }
    }

    fn broken(device: &str, subject: &str, error: &Error) -> Self {
        let (detail, fix) = (error.cause().into(), Some(error.help().unwrap_or(REINSTALL_HELP).into()));
        Self { device: device.into(), subject: subject.into(), state: State::Broken, detail, tried: Vec::new(), fix }
    }
}
