//! When pending operations are run, and which of their results are kept.

use super::function::Item;
use super::job::Job;
use super::term::{BYTES_A_STEP, State};
use super::walk::{Turn, Walk};
use super::{Array, size};
use crate::{Error, ErrorKind, Result};
use std::sync::atomic::Ordering::Relaxed;
use tensmith_plan::Tensor;
use tensmith_runtime::Resident;

/// An array that needs more pending operations than this is evaluated, at the latest when it needs twice as many.
const MAX_PENDING: u32 = 64;

/// Evaluates the arrays together, so that what they share is computed once. They may be on different devices.
///
/// It may return once the work has been started: [`Device::synchronize`](super::Device::synchronize) waits for it.
/// Inside a traced function it leaves alone what depends on the arguments.
pub fn evaluate<'a>(arrays: impl IntoIterator<Item = &'a Array>) -> Result<()> {
    let mut left: Vec<_> = arrays.into_iter().filter(|array| array.0.trace == 0 && !array.is_evaluated()).collect();
    while let Some(first) = left.first() {
        let (here, elsewhere): (Vec<_>, _) = left.iter().partition(|array| array.device() == first.device());
        run(&here)?;
        left = elsewhere;
    }
    Ok(())
}

impl Array {
    /// Its elements, dense and on its device or the host.
    pub(crate) fn resident(&self) -> Result<Resident> {
        match self.state() {
            State::Ready(data) => return Ok(data),
            State::Scalar(value) => {
                return Ok(Tensor::from_fn(value.dtype(), &[], |_| value).map_err(Error::tensor)?.into());
            }
            State::Parameter(Some(argument)) => return argument.resident(),
            _ => {}
        }
        Ok(run(&[self])?.swap_remove(0))
    }
}

/// The elements of each of these arrays, which are on one device.
fn run(roots: &[&Array]) -> Result<Vec<Resident>> {
    let empty = |root: &&Array| {
        let data = Tensor::zeros(root.dtype().inner(), &size::numbers(root.shape())?).map_err(Error::tensor)?;
        Ok(Resident::from(data))
    };
    if roots.iter().all(|root| root.ty().elements() == 0) {
        let results: Vec<_> = roots.iter().map(empty).collect::<Result<_>>()?;
        roots.iter().zip(&results).for_each(|(root, data)| keep(root, data));
        return Ok(results);
    }
    let (job, outputs, passed) = prepare(roots)?;
    let mut results = roots[0].device().run(job)?;
    // An elementwise chain gives rows.
    for (data, array) in results.iter_mut().zip(&outputs).filter(|(data, array)| data.shape().len() != array.ndim()) {
        *data = data.reshaped(&array.dims()?).map_err(Error::runtime)?;
    }
    outputs.iter().zip(&results).for_each(|(array, data)| keep(array, data));
    passed.iter().for_each(|array| array.0.was_computed.store(true, Relaxed));
    Ok(results)
}

/// A trace still needs to know how its arrays are computed.
fn keep(array: &Array, data: &Resident) {
    if array.0.trace == 0 {
        array.store(data.clone());
    }
}

/// The job that computes these arrays, the array of each of its outputs, and those that it computes without storing.
pub(super) fn prepare(roots: &[&Array]) -> Result<(Job, Vec<Array>, Vec<Array>)> {
    let mut walk = walk(roots)?;
    let mut outputs: Vec<_> = roots.iter().copied().cloned().collect();
    let (mut passed, wanted) = (Vec::new(), worth_storing(&walk));
    for reached in walk.reached {
        let is_costly = matches!(&walk.function.items[reached.item], Item::Step(step, _) if !step.is_free);
        if !is_costly || reached.array.0.trace != 0 || walk.function.outputs.contains(&reached.value) {
            continue;
        } else if wanted.get(reached.value) == Some(&true) {
            walk.function.outputs.push(reached.value);
            outputs.push(reached.array);
        } else {
            passed.push(reached.array);
        }
    }
    Ok((Job::new(walk.function, walk.leaves), outputs, passed))
}

fn walk(roots: &[&Array]) -> Result<Walk> {
    let turn = |array: &Array| match array.state() {
        State::Pending(call, port) if array.0.trace == 0 || !call.step.sizes().any(super::Size::is_symbolic) => {
            Ok(Turn::Follow(call, port))
        }
        State::Parameter(Some(argument)) => Ok(Turn::Alias(argument)),
        State::Parameter(None) if array.is_expression() => Err(super::compute::has_no_value()),
        State::Pending(..) | State::Parameter(None) => {
            let cause = "this array depends on the arguments of a function that jit traced, so it has no value";
            let help = "return it from the function, and choose between values with `where` in place of `if`";
            Err(Error::new(ErrorKind::Usage, cause).with_help(help))
        }
        state => Ok(Turn::Input(state)),
    };
    let mut walk = Walk::default();
    for root in roots {
        let value = walk.add(root, &turn)?;
        walk.function.outputs.push(value);
    }
    Ok(walk)
}

/// By value: whether something else holds it, and it needs work that has been done before.
///
/// So a chain fuses however many of its links have names, and nothing is computed more than twice.
fn worth_storing(walk: &Walk) -> Vec<bool> {
    if !walk.reached.iter().any(|reached| reached.array.0.was_computed.load(Relaxed)) {
        return Vec::new();
    }
    let (mut repeats, mut held) = (vec![false; walk.values], vec![false; walk.values]);
    let steps = walk.reached.iter().filter_map(|reached| match &walk.function.items[reached.item] {
        Item::Step(step, operands) => Some((reached, step, &walk.function.operands[operands.clone()])),
        Item::Input(_) => None,
    });
    for (reached, _, operands) in steps.clone() {
        let is_repeated = reached.array.0.was_computed.load(Relaxed) || operands.iter().any(|&value| repeats[value]);
        repeats[reached.value] |= is_repeated;
    }
    for (reached, step, operands) in steps.rev() {
        held[reached.value] |= reached.is_held(false) && !walk.function.outputs.contains(&reached.value);
        // A view may be far larger than what it shows, so that is stored in its place.
        if step.is_free && held[reached.value] {
            operands.iter().for_each(|&value| held[value] = true);
        }
    }
    repeats.into_iter().zip(held).map(|(repeats, held)| repeats && held).collect()
}

/// Evaluates the results of a new operation if too much is waiting beneath them.
pub(super) fn bound_pending(results: &[Array]) -> Result<()> {
    let Some(Array(term)) = results.first() else { return Ok(()) };
    if term.weight.load(Relaxed) <= 2 * MAX_PENDING || term.trace != 0 || term.born != 0 {
        return Ok(());
    }
    // The weight counts a shared operation once for each way to it.
    let walk = walk(&[&results[0]])?;
    let is_leaf = |item: usize| matches!(walk.function.items[item], Item::Input(_));
    let orphans = walk.reached.iter().filter(|reached| is_leaf(reached.item) && !reached.is_held(true));
    let bytes = orphans.map(|reached| reached.array.ty().elements() as usize * reached.array.dtype().size());
    // An operation or two on a large temporary are no sign of a loop.
    let weight = (walk.function.steps().count() + bytes.skip(2).sum::<usize>() / BYTES_A_STEP) as u32;
    let largest_leaf = walk.leaves.iter().map(|(leaf, _)| leaf.ty().elements()).max().unwrap_or(0);
    // What is larger than all that it comes from is likely to be reduced in a moment.
    let limit = if term.ty.elements() > largest_leaf.max(1 << 20) { 2 * MAX_PENDING } else { MAX_PENDING };
    drop(walk);
    if weight > limit {
        return evaluate(results);
    }
    results.iter().for_each(|result| result.0.weight.store(weight, Relaxed));
    Ok(())
}
