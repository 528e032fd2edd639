//! How an operation on arrays is defined: by a function that adds its nodes to a graph.
//!
//! ```text
//! Operation::new("softmax", axes, |b, x, axes| b.softmax(x[0], axes)).apply(&[self])
//! ```
//!
//! The function runs at once on the inputs' own shapes, which checks them and gives the result's type. It runs again
//! whenever a kernel is needed, and the extents are then usually free dimensions. So it must take every extent from
//! its inputs or from [`Operands::sizes`], and never from its parameters, which are part of the kernel's key.

use super::term::{Call, State, Type};
use super::{Array, Device, Size, size, trace};
use crate::{DType, Error, ErrorKind, Result};
use std::hash::{Hash, Hasher};
use std::sync::Arc;
use tensmith_codegen::Schedule;
use tensmith_graph::{Builder, Kind, NodeId};
use tensmith_plan::Sym;

pub(crate) type Lowered<T> = Result<T, tensmith_graph::Error>;

/// What an operation is lowered with. Indexing gives an input's node.
pub(crate) struct Operands<'a> {
    pub nodes: &'a [NodeId],
    pub sizes: &'a [Sym],
    pub offsets: &'a [Sym],
}

impl std::ops::Index<usize> for Operands<'_> {
    type Output = NodeId;
    fn index(&self, input: usize) -> &NodeId {
        &self.nodes[input]
    }
}

/// The bytes that say what a kernel computes. They are compared whole, so two structures never collide.
#[derive(Default)]
pub(super) struct Key(pub Vec<u8>);

impl Hasher for Key {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        unreachable!("a key is used whole")
    }
}

pub(super) trait Rule: Send + Sync {
    fn write_key(&self, key: &mut Key);
    fn lower(&self, builder: &mut Builder, operands: &Operands) -> Lowered<Vec<NodeId>>;
}

/// A function pointer captures nothing, so it and its parameters say all that it does.
struct Bound<P, R> {
    parameters: P,
    lower: fn(&mut Builder, &Operands, &P) -> Lowered<R>,
    list: fn(R) -> Vec<NodeId>,
}

impl<P: Hash + Send + Sync, R> Rule for Bound<P, R> {
    fn write_key(&self, key: &mut Key) {
        (self.lower as usize, &self.parameters).hash(key);
    }

    fn lower(&self, builder: &mut Builder, operands: &Operands) -> Lowered<Vec<NodeId>> {
        (self.lower)(builder, operands, &self.parameters).map(self.list)
    }
}

/// An operation apart from its inputs. [`Operation`]'s methods say what the fields mean.
pub(super) struct Step {
    pub name: &'static str,
    pub rule: Box<dyn Rule>,
    pub sizes: Vec<Size>,
    pub offsets: Vec<Size>,
    pub pinned: Vec<Size>,
    pub results: Vec<Arc<Type>>,
    pub is_elementwise: bool,
    pub is_free: bool,
    pub work: u64,
    pub schedule: Schedule,
    /// The traced function whose end is also that of any kernels that this is in.
    pub owner: Option<u64>,
}

#[must_use]
pub(crate) struct Operation(pub(super) Step);

impl Operation {
    /// Floats among the parameters are given as their bits.
    pub fn new<P: Hash + Send + Sync + 'static>(
        name: &'static str,
        parameters: P,
        lower: fn(&mut Builder, &Operands, &P) -> Lowered<NodeId>,
    ) -> Self {
        Self::of(name, Box::new(Bound { parameters, lower, list: |node| vec![node] }))
    }

    /// One with any number of results.
    pub fn many<P: Hash + Send + Sync + 'static>(
        name: &'static str,
        parameters: P,
        lower: fn(&mut Builder, &Operands, &P) -> Lowered<Vec<NodeId>>,
    ) -> Self {
        Self::of(name, Box::new(Bound { parameters, lower, list: |nodes| nodes }))
    }

    fn of(name: &'static str, rule: Box<dyn Rule>) -> Self {
        let (sizes, offsets, pinned, results, schedule) = Default::default();
        Self(Step {
            name,
            rule,
            sizes,
            offsets,
            pinned,
            results,
            is_elementwise: false,
            is_free: false,
            work: 0,
            schedule,
            owner: None,
        })
    }

    /// Extents that it needs beside its inputs'. Each is the same dimension as any other extent of its value.
    pub fn sizes(self, sizes: Vec<Size>) -> Self {
        Self(Step { sizes, ..self.0 })
    }

    /// Positions, which are not negative. Each is a dimension of its own, even where shapes are compiled in.
    pub fn offsets(self, offsets: Vec<Size>) -> Self {
        Self(Step { offsets, ..self.0 })
    }

    /// Extents of these values are to be compiled in.
    pub fn pin(mut self, extents: &[Size]) -> Self {
        self.0.pinned.extend_from_slice(extents);
        self
    }

    /// Each element comes from those at its own index, after broadcasting, whatever the shapes are.
    pub fn elementwise(self) -> Self {
        Self(Step { is_elementwise: true, ..self.0 })
    }

    /// It costs nothing to repeat, as a view does, so its result is stored only if it is asked for.
    pub fn free(self) -> Self {
        Self(Step { is_free: true, ..self.0 })
    }

    /// About how many simple operations it takes, if that is far more than it has elements.
    pub fn work(self, work: u64) -> Self {
        Self(Step { work, ..self.0 })
    }

    /// Adds a result's type, so that it need not be found. The caller has then checked the operands. The node that
    /// the function gives is broadcast to this shape.
    pub fn giving(mut self, result: Arc<Type>) -> Self {
        self.0.results.push(result);
        self
    }

    /// For one result and at least one input.
    pub fn apply(self, inputs: &[&Array]) -> Result<Array> {
        self.apply_to(inputs.iter().copied().cloned().collect())
    }

    pub fn apply_to(self, inputs: Vec<Array>) -> Result<Array> {
        let device = inputs[0].device().clone();
        Ok(self.apply_many(&device, inputs)?.swap_remove(0))
    }

    /// For one result and no inputs.
    pub fn create(self, device: &Device) -> Result<Array> {
        Ok(self.apply_many(device, Vec::new())?.swap_remove(0))
    }

    pub fn apply_many(self, device: &Device, inputs: Vec<Array>) -> Result<Vec<Array>> {
        let Self(mut step) = self;
        if inputs.iter().any(Array::is_expression) {
            return Ok(vec![super::compute::extend(&step, &inputs)?]);
        }
        if let Some(stranger) = inputs.iter().map(Array::device).find(|&other| other != device) {
            let cause = format!("{} takes arrays on one device, but got {device} and {stranger}", step.name);
            return Err(Error::new(ErrorKind::Input, cause).with_help("move one of them first, with to_device"));
        }
        if step.results.is_empty() {
            step.results = infer(&step, &inputs)?;
        }
        let types = inputs.iter().map(Array::ty).chain(&step.results);
        step.work = types.map(|ty| ty.elements()).fold(step.work, u64::max);
        step.results.iter().try_for_each(|result| device.check_holds(result))?;

        let mut trace = inputs.iter().map(|input| input.0.trace).max().unwrap_or(0);
        if trace == 0 && step.sizes().any(Size::is_symbolic) {
            trace = trace::current();
            if trace == 0 {
                let cause = format!("{} was given a named size outside a traced function", step.name);
                return Err(Error::new(ErrorKind::Usage, cause));
            }
        }
        let call = Arc::new(Call { step: Arc::new(step), inputs });
        let result = |(port, ty): (usize, &Arc<Type>)| {
            Array::new(device.clone(), ty.clone(), trace, State::Pending(call.clone(), port))
        };
        let results: Vec<_> = call.step.results.iter().enumerate().map(result).collect();
        if trace::current() == 0 && call.inputs.iter().any(Array::is_borrowed) {
            super::evaluate(&results)?;
            device.synchronize()?;
        }
        super::evaluate::bound_pending(&results)?;
        Ok(results)
    }
}

impl Step {
    /// Every size that it mentions.
    pub fn sizes(&self) -> impl Iterator<Item = &Size> {
        self.sizes.iter().chain(&self.offsets).chain(self.results.iter().flat_map(|result| &result.shape))
    }
}

fn infer(step: &Step, inputs: &[Array]) -> Result<Vec<Arc<Type>>> {
    let mut builder = Builder::new();
    if inputs.iter().any(|input| input.ty().is_symbolic()) || step.sizes().any(Size::is_symbolic) {
        Size::declare_names(&mut builder);
    }
    let input = |(i, input): (usize, &Array)| {
        builder.push(Kind::Input(i), &[], input.dtype().inner(), size::syms(input.shape()))
    };
    let nodes: Vec<_> = inputs.iter().enumerate().map(input).collect::<Lowered<_>>().map_err(Error::graph)?;
    let operands = Operands { nodes: &nodes, sizes: &size::syms(&step.sizes), offsets: &size::syms(&step.offsets) };
    let results = step.rule.lower(&mut builder, &operands).map_err(|error| Error::graph(error).context(step.name))?;
    let ty = |node| Type::new(DType::new(builder.dtype(node)), builder.shape(node).into_iter().map(Size).collect());
    Ok(results.into_iter().map(ty).collect())
}

impl Error {
    pub(crate) fn graph(error: tensmith_graph::Error) -> Self {
        Self::new(ErrorKind::Input, error)
    }
}
