//! One evaluation as the compiler and the device see it: a graph, and the tensors that it takes.

use super::function::Function;
use super::operation::Lowered;
use super::pattern::Pattern;
use super::term::State;
use super::{Array, Size};
use tensmith_graph::{Builder, Graph};
use tensmith_plan::{DType, MAX_RANK, Scalar, Sym, Tensor};
use tensmith_runtime::Resident;

/// The length that an elementwise chain is scheduled for. Shorter rows then take one task, which suits them too.
const TYPICAL_ROW: i64 = 1 << 20;
/// Small shapes say little of those to come, so below this much work an extent is taken to be at least `TYPICAL_EXTENT`.
const TELLING_WORK: u64 = 1 << 16;
pub(super) const TYPICAL_EXTENT: i64 = 128;

pub(super) struct Job {
    pub function: Function,
    pub pattern: Pattern,
    pub leaves: Vec<(Array, State)>,
    /// The value of each extent of the pattern, and then of each offset.
    pub dims: Vec<i64>,
}

/// What is compiled into the kernels. Scalars and offsets never are.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Shapes {
    Free,
    Exact,
}

impl Job {
    pub fn new(function: Function, leaves: Vec<(Array, State)>) -> Self {
        let mut pattern = Pattern::of(&function, true);
        pattern.key.extend(leaves.iter().map(|(_, state)| u8::from(matches!(state, State::Scalar(_)))));
        let dims = pattern.extents.iter().chain(function.offsets()).map(|size| size.0.constant()).collect();
        Self { function, pattern, leaves, dims }
    }

    pub fn extents(&self) -> &[i64] {
        &self.dims[..self.pattern.extents.len()]
    }

    /// The values of the graph's free dimensions.
    pub fn free_dims(&self, shapes: Shapes) -> &[i64] {
        &self.dims[if shapes == Shapes::Free { 0 } else { self.pattern.extents.len() }..]
    }

    /// The device may have been lost since the job was made, and then an array may have a spare.
    fn data(&self) -> impl Iterator<Item = Resident> {
        let ready = |state| if let State::Ready(data) = state { Some(data) } else { None };
        self.leaves.iter().filter_map(move |(array, state)| {
            ready(state.clone()).and_then(|data| if data.is_lost() { ready(array.state()) } else { Some(data) })
        })
    }

    /// The scalars by dtype. Each list is one input, so that a kernel has few arguments and a run few copies.
    fn scalars(&self) -> Vec<Vec<Scalar>> {
        let mut lists: Vec<Vec<Scalar>> = Vec::new();
        for (_, state) in &self.leaves {
            let State::Scalar(scalar) = *state else { continue };
            match lists.iter_mut().find(|list| list[0].dtype() == scalar.dtype()) {
                Some(list) => list.push(scalar),
                None => lists.push(vec![scalar]),
            }
        }
        lists
    }

    /// Its inputs are the lists of scalars, the data, and empty tensors whose shapes give the other dimensions.
    pub fn graph(&self, shapes: Shapes) -> Lowered<Graph> {
        let mut builder = Builder::new();
        let free = self.free_dims(shapes);
        let fixed = self.dims[..self.dims.len() - free.len()].iter().map(|&size| Sym::from(size));
        let dims: Vec<_> = fixed.chain((0..free.len()).map(|dim| builder.dim(&format!("d{dim}")))).collect();
        let shape = |shape: &[Size]| self.pattern.shape(shape, &dims);

        let mut lists = Vec::new();
        for list in self.scalars() {
            let dtype = list[0].dtype();
            lists.push((dtype, builder.input(&format!("scalars_{dtype}"), dtype, &[list.len()])?, 0));
        }
        let (mut inputs, mut carried) = (Vec::new(), dims[dims.len() - free.len()..].to_vec());
        for (position, (array, state)) in self.leaves.iter().enumerate() {
            let (dtype, shape) = (array.dtype().inner(), shape(array.shape()));
            carried.retain(|dim| !shape.contains(dim));
            inputs.push(match (state, lists.iter_mut().find(|list| list.0 == dtype)) {
                (State::Scalar(_), Some((_, list, used))) => {
                    *used += 1;
                    builder.view(*list, Vec::new(), vec![Sym::from(*used - 1)])?
                }
                _ => builder.input(&format!("input{position}"), dtype, &shape)?,
            });
        }
        for (number, dims) in carried.chunks(MAX_RANK - 1).enumerate() {
            builder.input(&format!("sizes{number}"), DType::U8, &[&[0.into()], dims].concat())?;
        }
        let outputs = self.function.lower(&mut builder, &inputs, &shape, &dims[self.pattern.extents.len()..])?;
        outputs.into_iter().enumerate().for_each(|(number, node)| builder.output(&format!("output{number}"), node));

        let mut graph = builder.finish();
        let least = if self.function.work() < TELLING_WORK { TYPICAL_EXTENT } else { 1 };
        let typical = |&size: &i64| match self.pattern.is_flat {
            true => TYPICAL_ROW,
            false => (size.max(least) as u64).next_power_of_two() as i64,
        };
        graph.signature.typical = free.iter().map(typical).collect();
        // An offset moves addresses and changes no size.
        graph.signature.typical.iter_mut().rev().take(self.dims.len() - self.extents().len()).for_each(|at| *at = 1);
        Ok(graph)
    }

    /// The inputs of its graph, which has these ports.
    pub fn inputs(&self, ports: &[tensmith_plan::Port], shapes: Shapes) -> tensmith_runtime::Result<Vec<Resident>> {
        let mut inputs = Vec::with_capacity(ports.len());
        for list in self.scalars() {
            inputs.push(Tensor::from_fn(list[0].dtype(), &[list.len()], |i| list[i])?.into());
        }
        for data in self.data() {
            inputs.push(match self.pattern.is_flat && data.shape().len() > 1 {
                true => data.reshaped(&[self.dims[0] as usize])?,
                false => data,
            });
        }
        for port in &ports[inputs.len()..] {
            let shape: Vec<_> = port.shape.iter().map(|extent| extent.eval(self.free_dims(shapes)) as usize).collect();
            inputs.push(Tensor::zeros(port.dtype, &shape)?.into());
        }
        Ok(inputs)
    }
}
