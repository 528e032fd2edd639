//! Times a model's launches, and holds each beside the device's peak.

use super::{Inspection, Peak};
use crate::profile::micros;
use crate::{BenchOptions, Error, ErrorKind, Model, Result, Tensors, inputs};
use serde::Serialize;
use std::collections::BTreeMap;
use std::ops::Range;
use tensmith_codegen::KernelReport;
use tensmith_plan::{Flow, Signature, Sym};

/// What a model took on a device.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Timing {
    /// Such as `cuda:0`.
    pub device: String,
    /// The size of each free dimension that the inputs gave.
    pub dims: BTreeMap<String, usize>,
    /// Of a whole run, with inputs and outputs on the device.
    pub median_us: f64,
    /// To copy the inputs to the device.
    pub upload_us: f64,
    /// To copy the outputs from it.
    pub download_us: f64,
    /// `None` if it could not be measured, as where an artifact runs with no compiler. A warning then says why.
    pub peak: Option<Peak>,
    /// One for each of [`Inspection::kernels`].
    pub launches: Vec<LaunchTiming>,
}

/// What one launch took. Its work is estimated from its shapes, and is unknown where data decides those, in a loop,
/// and for one of several stages that make a result.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct LaunchTiming {
    /// Zero if it was skipped.
    pub median_us: f64,
    /// Those of its products and reductions. A multiply and an add are two.
    pub operations: Option<f64>,
    /// Its operands and its result, each counted once.
    pub bytes: Option<f64>,
    /// Its share of whichever [`Peak`] it is nearer. It can pass 1, as when its tensors stay in a cache.
    pub share_of_peak: Option<f64>,
}

impl Model {
    /// As [`Source::inspect`](crate::Source::inspect), of the kernels that are loaded, with their [`Timing`] on these
    /// inputs. It takes a few seconds, as it also measures the device's [`Peak`].
    pub fn inspect(&mut self, inputs: &Tensors) -> Result<Inspection> {
        let no_kernels = || {
            Error::new(ErrorKind::Device, "the reference interpreter has no kernels to time")
                .with_help("name another device, or none to leave the times out")
        };
        self.settle(inputs)?;
        self.engine.loaded().ok_or_else(no_kernels)?;
        let benchmark = self.bench(inputs, &BenchOptions::new().profile(true))?;
        // Only now, since a run may have made the device refuse the first plan.
        let (inspection, opened, options) = self.engine.loaded().ok_or_else(no_kernels)?;
        let profile = benchmark.profile.ok_or_else(no_kernels)?;
        let peak = Peak::measure(opened, options, self.precision, self.device.id.contains("://"))
            .inspect_err(|error| options.warn(&format!("the device's peak could not be measured: {}", error.cause())))
            .ok();

        let (signature, loops) = (&inspection.signature, loops(&inspection.flow));
        let dims = inputs::bind(signature, &inputs::in_order(&self.signature, inputs)?).map_err(Error::bind)?;
        let launches = inspection.reports.iter().zip(&profile.launches).enumerate().map(|(at, (report, timed))| {
            let runs_once = !loops.iter().any(|steps| steps.contains(&at));
            let stages = inspection.reports.iter().zip(&profile.launches).skip(at.saturating_sub(1)).take(3);
            let is_whole = stages
                .filter(|(other, timed)| other.result.node == report.result.node && !timed.time.is_zero())
                .count()
                < 2;
            let work = (runs_once && is_whole).then(|| work(report, signature, &dims)).flatten();
            LaunchTiming::new(micros(timed.time), work, peak)
        });
        let given = (0..dims.len()).filter(|&dim| signature.gives(&Sym::dim(dim)));
        let timing = Timing {
            device: self.device.id.clone(),
            dims: given.map(|dim| (signature.dims[dim].clone(), dims[dim] as usize)).collect(),
            median_us: micros(benchmark.median),
            upload_us: micros(profile.upload),
            download_us: micros(profile.download),
            peak,
            launches: launches.collect(),
        };
        Ok(Inspection { timing: Some(timing), file_name: options.file_name.clone(), ..inspection.clone() })
    }
}

impl LaunchTiming {
    fn new(median_us: f64, work: Option<(f64, f64)>, peak: Option<Peak>) -> Self {
        let share = |((operations, bytes), peak): ((f64, f64), Peak)| {
            (operations / peak.operations_per_second).max(bytes / peak.bytes_per_second) * 1e6 / median_us
        };
        let (operations, bytes) = work.unzip();
        Self { median_us, operations, bytes, share_of_peak: work.zip(peak).filter(|_| median_us > 0.0).map(share) }
    }
}

/// The launches that loops repeat. A loop is all that lies between a jump back and where that lands.
fn loops(flow: &[Flow]) -> Vec<Range<usize>> {
    let bodies = flow.iter().enumerate().filter_map(|(at, instruction)| match instruction {
        Flow::Jump { to, .. } => flow.get(*to..at),
        _ => None,
    });
    let steps = |instruction: &Flow| if let Flow::Run(steps) = instruction { Some(steps.clone()) } else { None };
    bodies.flatten().filter_map(steps).collect()
}

/// Its operations and its bytes.
fn work(report: &KernelReport, signature: &Signature, dims: &[i64]) -> Option<(f64, f64)> {
    let count = |extents: &[Sym]| -> Option<f64> {
        extents.iter().map(|extent| signature.gives(extent).then(|| extent.eval(dims).max(0) as f64)).product()
    };
    let (work, results) = (report.work.as_ref()?, count(&report.result.shape)?);
    let (mut operations, mut points) = (0.0, results);
    for sum in &work.sums {
        let terms = count(&sum.extents)?;
        operations += if sum.is_product { 2.0 * terms } else { terms };
        points = points.max(terms);
    }
    let mut bytes = results * report.result.dtype.size() as f64;
    for operand in &work.reads {
        // A gather or a slice leaves most of a large operand unread.
        bytes += count(&operand.shape)?.min(points) * operand.dtype.size() as f64;
    }
    Some((operations, bytes))
}
