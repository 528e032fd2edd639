//! Runs a function on stand-ins for its arguments, and records what it does with them.

use super::function::Function;
use super::operation::{Lowered, Operation};
use super::pattern::Pattern;
use super::term::{State, Type};
use super::walk::{Turn, Walk};
use super::{Array, Device};
use crate::{Error, ErrorKind, Result};
use std::cell::Cell;
use std::hash::{Hash, Hasher};
use std::marker::PhantomData;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use tensmith_graph::{Builder, Kind, NodeId, Op};

/// How deep traces may lie within each other. Lowering recurses once for each.
const MAX_DEPTH: u32 = 64;

/// A later trace has a greater number, so of those that are open on a thread the innermost has the greatest.
static LAST: AtomicU64 = AtomicU64::new(0);

thread_local! {
    static CURRENT: Cell<Nesting> = const { Cell::new(Nesting { innermost: 0, replayed: 0, depth: 0 }) };
}

/// The traces that are open on a thread.
#[derive(Clone, Copy)]
struct Nesting {
    innermost: u64,
    replayed: u64,
    depth: u32,
}

/// The innermost trace that this thread is in, or zero.
pub(crate) fn current() -> u64 {
    CURRENT.get().innermost
}

/// The same, among those whose function will not be run again for later calls.
pub(crate) fn replayed() -> u64 {
    CURRENT.get().replayed
}

/// A trace that is open on this thread.
pub(crate) struct Trace {
    number: u64,
    outer: Nesting,
    parameters: Vec<Array>,
    on_one_thread: PhantomData<*const ()>,
}

/// What a trace recorded. The function's inputs are the parameters, and then what it captured.
pub(crate) struct Body {
    pub(super) function: Function,
    pub(super) captured: Vec<Array>,
}

/// Adds what is to be made of a body's nodes, given those of its parameters and of its outputs.
pub(crate) type Transform<P> = fn(&mut Builder, &[NodeId], &[NodeId], &P) -> Lowered<Vec<NodeId>>;

impl Trace {
    /// The parameters have the arguments' values, so the function may branch on them.
    pub fn with_values(arguments: &[Array]) -> Result<Self> {
        Self::begin(
            arguments.iter().map(|array| (array.device().clone(), array.ty().clone(), Some(array.clone()))),
            false,
        )
    }

    pub(super) fn begin(
        parameters: impl Iterator<Item = (Device, Arc<Type>, Option<Array>)>,
        is_replayed: bool,
    ) -> Result<Self> {
        let (number, outer) = (LAST.fetch_add(1, Relaxed) + 1, CURRENT.get());
        if outer.depth == MAX_DEPTH {
            let cause = format!("traced functions call each other deeper than the limit of {MAX_DEPTH}");
            return Err(Error::new(ErrorKind::Limit, cause));
        }
        let replayed = if is_replayed { number } else { outer.replayed };
        CURRENT.set(Nesting { innermost: number, replayed, depth: outer.depth + 1 });
        let parameter = |(device, ty, value)| Array::new(device, ty, number, State::Parameter(value));
        Ok(Self { number, outer, parameters: parameters.map(parameter).collect(), on_one_thread: PhantomData })
    }

    pub(super) fn number(&self) -> u64 {
        self.number
    }

    pub fn parameters(&self) -> &[Array] {
        &self.parameters
    }

    /// What was made during the trace is recorded, and anything older is captured.
    pub fn finish(self, outputs: &[Array]) -> Result<Body> {
        let mut walk = Walk::default();
        for parameter in &self.parameters {
            walk.add(parameter, &|array| Ok(Turn::Input(array.state())))?;
        }
        let turn = |array: &Array| match array.state() {
            State::Pending(call, port) if array.0.trace.max(array.0.born) >= self.number => {
                Ok(Turn::Follow(call, port))
            }
            State::Parameter(Some(argument)) if array.0.trace > self.number => Ok(Turn::Alias(argument)),
            state => Ok(Turn::Input(state)),
        };
        for output in outputs {
            let value = walk.add(output, &turn)?;
            walk.function.outputs.push(value);
        }
        let captured = walk.leaves.into_iter().skip(self.parameters.len()).map(|(array, _)| array).collect();
        Ok(Body { function: walk.function, captured })
    }
}

impl Drop for Trace {
    fn drop(&mut self) {
        CURRENT.set(self.outer);
    }
}

struct Transformed<P> {
    function: Function,
    pattern: Pattern,
    arguments: usize,
    parameters: P,
    transform: Transform<P>,
}

impl<P: Hash> Hash for Transformed<P> {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (&self.pattern.key, self.arguments, &self.parameters, self.transform as usize).hash(state);
    }
}

impl Body {
    /// One operation that lowers the body on these arguments and then transforms it, into results of these types.
    ///
    /// Each parameter has a node that nothing outside the body reads. There must be at least one result.
    pub fn apply<P: Hash + Send + Sync + 'static>(
        self,
        name: &'static str,
        arguments: &[Array],
        results: Vec<Arc<Type>>,
        parameters: P,
        transform: Transform<P>,
    ) -> Result<Vec<Array>> {
        let Self { function, captured } = self;
        let pattern = Pattern::of(&function, false);
        let (sizes, offsets) = (pattern.extents.clone(), function.offsets().cloned().collect());
        let (pinned, work, schedule) = (pattern.pinned.clone(), function.work(), function.schedule());
        let whole = Transformed { function, pattern, arguments: arguments.len(), parameters, transform };
        let mut operation = Operation::many(name, whole, |b, x, whole| {
            let mut inputs = x.nodes.to_vec();
            for input in &mut inputs[..whole.arguments] {
                *input = b.push(Kind::Map(Op::Cast), &[*input], b.dtype(*input), b.shape(*input))?;
            }
            let outputs = whole.function.lower(b, &inputs, &|shape| whole.pattern.shape(shape, x.sizes), x.offsets)?;
            (whole.transform)(b, &inputs[..whole.arguments], &outputs, &whole.parameters)
        });
        (operation.0.results, operation.0.schedule) = (results, schedule);
        let inputs = [arguments, &captured].concat();
        let device = inputs.first().map(|input| input.device().clone());
        let device = device.ok_or_else(|| Error::new(ErrorKind::Usage, format!("{name} needs an array to work on")))?;
        operation.sizes(sizes).offsets(offsets).pin(&pinned).work(work).apply_many(&device, inputs)
    }
}
