//! How far one tensor is from another, and how far it may be.

use super::{Difference, Mismatch};
use crate::DType;
use tensmith_graph::{Graph, Kind, NodeId, Op, Reducer};
use tensmith_plan::Tensor;

pub(super) struct Ruler {
    tolerance: f64,
    /// For each node, whether it holds integers that were cut from floats. A float that is a hair off can land on the
    /// next integer.
    truncated: Vec<bool>,
}

impl Ruler {
    pub(super) fn new(graph: &Graph, tolerance: f64) -> Self {
        let mut truncated: Vec<bool> = Vec::with_capacity(graph.nodes.len());
        for node in &graph.nodes {
            let inherited = node.inputs.iter().any(|&input| truncated[input]);
            let is_truncated = match node.kind {
                Kind::Map(Op::Cast) => inherited || graph[node.inputs[0]].dtype.is_float(),
                Kind::Gather { .. } => truncated[node.inputs[0]],
                Kind::Map(Op::Add | Op::Sub | Op::Neg | Op::Abs | Op::Min | Op::Max | Op::Select)
                | Kind::Reduce { reducer: Reducer::Min | Reducer::Max, .. }
                | Kind::View { .. }
                | Kind::Concat { .. } => inherited,
                _ => false,
            };
            truncated.push(is_truncated && node.dtype.is_int());
        }
        Self { tolerance, truncated }
    }

    /// Both tensors are values of `node`, so they have one shape.
    pub(super) fn measure(&self, name: &str, node: NodeId, got: &Tensor, expected: &Tensor) -> Difference {
        let allowed = if expected.dtype().is_float() {
            self.tolerance * expected.largest_finite()
        } else {
            f64::from(u8::from(self.truncated[node]))
        };
        let (mut wrong, mut worst) = (0, (0, 0.0));
        for position in 0..expected.len() {
            let by = got.get(position).distance(expected.get(position));
            wrong += usize::from(by > allowed);
            if by > worst.1 {
                worst = (position, by);
            }
        }
        let (position, by) = worst;
        let worst = (by > 0.0).then(|| Mismatch {
            index: index(position, expected.shape()),
            got: got.get(position).to_string(),
            expected: expected.get(position).to_string(),
            by,
        });
        let (dtype, shape) = (DType::new(expected.dtype()), expected.shape().to_vec());
        Difference { tensor: name.into(), dtype, shape, allowed, wrong, worst }
    }
}

fn index(mut position: usize, shape: &[usize]) -> Vec<usize> {
    let mut index = vec![0; shape.len()];
    for (slot, &extent) in index.iter_mut().zip(shape).rev() {
        (*slot, position) = (position % extent, position / extent);
    }
    index
}

#[cfg(test)]
mod tests {
    use super::*;
    use tensmith_plan::Element;

    fn wrong<T: Element>(truncated: bool, got: &[T], expected: &[T]) -> usize {
        let tensor = |values: &[T]| Tensor::from_slice(&[values.len()], values).unwrap();
        Ruler { tolerance: 1e-3, truncated: vec![truncated] }.measure("", 0, &tensor(got), &tensor(expected)).wrong
    }

    #[test]
    fn floats_are_held_to_a_share_of_the_largest_finite_value() {
        let expected = [1000.0, 0.0, f32::NEG_INFINITY, f32::NAN];
        assert_eq!(wrong(false, &[1000.9, 0.9, f32::NEG_INFINITY, f32::NAN], &expected), 0);
        assert_eq!(wrong(false, &[f32::NAN, 1.1, f32::INFINITY, 0.0], &expected), 4);
    }

    #[test]
    fn integers_are_exact_at_any_size_unless_they_were_cut_from_floats() {
        assert_eq!(wrong(false, &[i64::MAX - 1], &[i64::MAX]), 1);
        assert_eq!(wrong(true, &[6u8, 9], &[7, 7]), 1);
    }
}
