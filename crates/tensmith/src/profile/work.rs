//! Estimates each launch's operations and bytes, from its shapes.

use crate::inspect::Inspection;
use std::ops::Range;
use std::time::Duration;
use tensmith_codegen::KernelReport;
use tensmith_plan::{Flow, Signature, Sym};

/// `times` are the launches', and say which were skipped.
pub(super) fn estimate(plan: &Inspection, times: &[Duration], dims: &[i64]) -> Vec<Option<(f64, f64)>> {
    let loops = loops(&plan.flow);
    let of = |(at, report): (usize, &KernelReport)| {
        let runs_once = !loops.iter().any(|steps| steps.contains(&at));
        let near = plan.reports.iter().zip(times).skip(at.saturating_sub(1)).take(3);
        let stages = near.filter(|(other, time)| other.result.node == report.result.node && !time.is_zero()).count();
        (runs_once && stages < 2).then(|| work(report, &plan.signature, dims)).flatten()
    };
    plan.reports.iter().enumerate().map(of).collect()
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
