//! Sets the tuner to work, and puts what it says in the public types.

use super::stations::Stations;
use super::{Stage, Status, TuneOptions, TunedKernel, Tuning};
use crate::device::Choice;
use crate::engine::smaller_target;
use crate::error::quoted;
use crate::{Error, ErrorKind, Options, Result, Tensors, compare, inputs, records, target};
use std::collections::HashSet;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};
use tensmith_codegen::Schedule;
use tensmith_graph::Graph;
use tensmith_plan::{Sym, Tensor as HostTensor};
use tensmith_remote::Leash;
use tensmith_tune::{self as tuner, Job, KernelOutcome};

const MAX_BUDGET: Duration = Duration::from_secs(30 * 86_400);

pub(crate) fn tune(
    graph: &Graph,
    given: &Tensors,
    device: &Choice,
    options: &Options,
    how: &TuneOptions,
) -> Result<Tuning> {
    let began = Instant::now();
    if how.budget.is_zero() || how.budget > MAX_BUDGET {
        return Err(usage(format!("the budget is {:?}; expected a time above zero, and at most 30 days", how.budget)));
    }
    let (inputs, dims) = make_up_inputs(graph, given, device, options, how)?;
    let place = records::place(options).ok_or_else(|| {
        usage("tuning has nowhere to keep its records")
            .with_help("name a file for them (--records), or set TENSMITH_CACHE")
    })?;
    let opened = Leash::Flag(how.stop.clone()).hold(|| Stations::open(device, options));
    let opened = opened.map_err(|cause| if how.stop.load(Relaxed) { error(tuner::Error::Stopped) } else { cause })?;
    let (journal, known) = place.open().map_err(records::error)?;
    known.notes.iter().for_each(|note| records::tell(options, note));

    let (start, graph) = (began + opened.queued, &tensmith_graph::simplify(graph.clone()));
    let progress = |progress| how.progress.iter().for_each(|callback| callback(status(progress, start)));
    let mut target = opened.list[0].info().target.clone();
    let outcome = loop {
        let job = Job {
            graph,
            target: &target,
            precision: options.precision.for_codegen(),
            inputs: &inputs,
            dims: &dims,
            tolerance: compare::tolerance(None, graph, options)?,
            start,
            budget: how.budget,
            stop: how.stop.clone(),
            progress: &progress,
            warn: &|warning| records::tell(options, warning),
        };
        match tuner::tune(&job, &opened.list, &journal, &known) {
            // A later compile will be refused in the same way, and end at the same target.
            Err(tuner::Error::Refused(refusal, kernel)) => target = smaller_target(&target, &kernel, refusal)?,
            result => break result.map_err(error)?,
        }
    };
    Ok(Tuning {
        device: opened.info(),
        machines: opened.list.len(),
        records: place.path().into(),
        elapsed: start.elapsed(),
        before: outcome.before,
        after: outcome.after,
        trials: outcome.trials,
        rejected: outcome.rejected,
        resumed: outcome.resumed,
        is_exhausted: outcome.is_exhausted,
        rewrites: text(&outcome.rewrite),
        kernels: outcome.kernels.into_iter().map(kernel).collect(),
    })
}

/// Also gives the value of each free dimension.
fn make_up_inputs(
    graph: &Graph,
    given: &Tensors,
    device: &Choice,
    options: &Options,
    how: &TuneOptions,
) -> Result<(Vec<HostTensor>, Vec<i64>)> {
    let (signature, mut sizes) = (&graph.signature, inputs::given_sizes(&graph.signature, given));
    for (name, &size) in &how.sizes {
        let Some(dim) = signature.dims.iter().position(|dim| dim == name) else {
            let free = quoted(&signature.dims);
            return Err(usage(format!("there is no free dimension {name:?} to size; the model's are {free}")));
        };
        let wanted = i32::try_from(size).ok().filter(|&size| size > 0).map(i64::from);
        let size =
            wanted.ok_or_else(|| usage(format!("the size of {name:?} is {size}; expected 1 to {}", i32::MAX)))?;
        if let Some(other) = sizes[dim].replace(size).filter(|&other| other != size) {
            return Err(usage(format!("the size of {name:?} is given as {size}, but an input has {other}")));
        }
    }
    let made = inputs::make_up(signature, given, &sizes, || target::find(None, device, options))?;
    let inputs = inputs::in_order(signature, &made)?;
    let mut dims = inputs::bind(signature, &inputs).map_err(Error::bind)?;
    // Of the dimensions that data decides, only those that are some tensor's extent matter here.
    let extents: HashSet<&Sym> = graph.nodes.iter().flat_map(|node| &node.shape).collect();
    let (mut assumed, mut unknown) = (Vec::new(), Vec::new());
    for (dim, (name, size)) in signature.dims.iter().zip(sizes).enumerate() {
        match size {
            Some(size) => dims[dim] = size,
            None if signature.gives(&Sym::dim(dim)) => assumed.push(name),
            None => unknown.extend(extents.contains(&Sym::dim(dim)).then_some(name)),
        }
    }
    if !assumed.is_empty() {
        let names = quoted(assumed);
        options.warn(&format!(
            "tuning with {names} at 1, which leaves other sizes untuned; give another with --size NAME=N"
        ));
    }
    if !unknown.is_empty() {
        let names = quoted(unknown);
        options.warn(&format!("data decides {names}; to tune the kernels of that size, give it with --size NAME=N"));
    }
    Ok((inputs, dims))
}

fn usage(cause: impl ToString) -> Error {
    Error::new(ErrorKind::Usage, cause)
}

fn error(error: tuner::Error) -> Error {
    match error {
        tuner::Error::Records(error) => records::error(error),
        tuner::Error::Compile(error) => Error::new(ErrorKind::Compile, error),
        tuner::Error::Device(error) | tuner::Error::Refused(error, _) => Error::runtime(error),
        tuner::Error::OutOfTime => Error::new(ErrorKind::Limit, error).with_help("allow it longer (--budget)"),
        tuner::Error::Stopped => Error::new(ErrorKind::Limit, error),
    }
}

fn status(tuner::Progress { stage, trials, times }: tuner::Progress, start: Instant) -> Status {
    let stage = match stage {
        tuner::Stage::Starting => Stage::Starting,
        tuner::Stage::Searching => Stage::Searching,
        tuner::Stage::Checking => Stage::Checking,
    };
    let (before, best) = times.unzip();
    Status { stage, elapsed: start.elapsed(), trials, before, best }
}

fn kernel(KernelOutcome { label, launches, before, after, tried, space, schedule }: KernelOutcome) -> TunedKernel {
    TunedKernel { label, launches, before, after, tried, space, schedule: text(&schedule) }
}

fn text(schedule: &Schedule) -> Option<String> {
    let knobs: Vec<_> = schedule.iter().map(|(name, value)| format!("{name}={value}")).collect();
    (!knobs.is_empty()).then(|| knobs.join(" "))
}
