//! Pending operations in a list, cut loose from their arrays. Evaluation and tracing both start from one.

use super::Size;
use super::operation::{Key, Lowered, Operands, Step};
use super::term::Type;
use std::hash::{Hash, Hasher};
use std::ops::Range;
use std::sync::Arc;
use tensmith_codegen::Schedule;
use tensmith_graph::{Builder, NodeId, Origin};
use tensmith_plan::Sym;

/// Values are numbered in the order that the items give them: one for an input, and one for each result of a step.
#[derive(Default)]
pub(super) struct Function {
    pub items: Vec<Item>,
    pub operands: Vec<usize>,
    pub outputs: Vec<usize>,
}

pub(super) enum Item {
    Input(Arc<Type>),
    /// With its range of [`Function::operands`].
    Step(Arc<Step>, Range<usize>),
}

impl Function {
    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        self.items.iter().filter_map(|item| if let Item::Step(step, _) = item { Some(&**step) } else { None })
    }

    pub fn inputs(&self) -> impl Iterator<Item = &Arc<Type>> {
        self.items.iter().filter_map(|item| if let Item::Input(ty) = item { Some(ty) } else { None })
    }

    /// The type of each value.
    pub fn types(&self) -> impl Iterator<Item = &Arc<Type>> {
        self.items.iter().flat_map(|item| match item {
            Item::Input(ty) => std::slice::from_ref(ty),
            Item::Step(step, _) => &step.results,
        })
    }

    pub fn work(&self) -> u64 {
        self.steps().map(|step| step.work).fold(0, u64::saturating_add)
    }

    pub fn schedule(&self) -> Schedule {
        self.steps().flat_map(|step| step.schedule.clone()).collect()
    }

    /// Whether some step pins a parameter of its kernels' schedule.
    pub fn has_schedule(&self) -> bool {
        self.steps().any(|step| !step.schedule.is_empty())
    }

    /// The offsets that are dimensions. Zero is compiled in, since it keeps rows aligned.
    pub fn offsets(&self) -> impl Iterator<Item = &Size> {
        self.steps().flat_map(|step| &step.offsets).filter(|&offset| *offset != 0)
    }

    /// Writes all that decides its kernels, with `shape` writing each list of extents.
    pub fn write_key(&self, key: &mut Key, mut shape: impl FnMut(&[Size], &mut Key)) {
        key.write_usize(self.items.len());
        for item in &self.items {
            match item {
                Item::Input(ty) => {
                    key.write(&[0, ty.dtype as u8]);
                    shape(&ty.shape, key);
                }
                Item::Step(step, operands) => {
                    key.write_u8(1);
                    step.rule.write_key(key);
                    self.operands[operands.clone()].hash(key);
                    shape(&step.sizes, key);
                    step.offsets.iter().for_each(|offset| key.write_u8(1 + u8::from(*offset == 0)));
                    key.write_u8(0);
                    step.results.iter().for_each(|result| shape(&result.shape, key));
                }
            }
        }
        self.outputs.hash(key);
    }

    /// Adds its nodes to a graph. `shape` says what a list of extents is there, and `offsets` stand for its own.
    ///
    /// Every value is given the shape that `shape` says. So an extent is a plain dimension again after each step, and
    /// is a one wherever the array's is, which broadcasting depends on.
    pub fn lower(
        &self,
        builder: &mut Builder,
        inputs: &[NodeId],
        shape: &dyn Fn(&[Size]) -> Vec<Sym>,
        offsets: &[Sym],
    ) -> Lowered<Vec<NodeId>> {
        let (mut values, mut inputs, mut offsets) = (Vec::new(), inputs.iter(), offsets.iter());
        for item in &self.items {
            let (nodes, types) = match item {
                Item::Input(ty) => (inputs.next().into_iter().copied().collect(), std::slice::from_ref(ty)),
                Item::Step(step, operands) => {
                    let nodes: Vec<_> = self.operands[operands.clone()].iter().map(|&value| values[value]).collect();
                    let offset =
                        |own: &Size| (*own != 0).then(|| offsets.next().cloned()).flatten().unwrap_or_default();
                    let offsets: Vec<_> = step.offsets.iter().map(offset).collect();
                    builder.set_origin(Some(Origin { operator: step.name.into(), name: String::new() }));
                    let operands = Operands { nodes: &nodes, sizes: &shape(&step.sizes), offsets: &offsets };
                    (step.rule.lower(builder, &operands)?, &step.results[..])
                }
            };
            for (node, ty) in nodes.into_iter().zip(types) {
                values.push(builder.broadcast(node, &shape(&ty.shape))?);
            }
        }
        Ok(self.outputs.iter().map(|&value| values[value]).collect())
    }
}
