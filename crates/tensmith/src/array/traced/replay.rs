//! A call of a traced function, as one operation on its arguments.

use super::{Recording, Traced};
use crate::Result;
use crate::array::operation::{Lowered, Operands, Operation};
use crate::array::term::Type;
use crate::array::{Array, Size, Spec, evaluate, size, trace};
use std::hash::{Hash, Hasher};
use std::sync::Arc;
use tensmith_codegen::Schedule;
use tensmith_graph::{Builder, NodeId};
use tensmith_plan::Tensor;

/// A captured array of up to this size is compiled in, so that it is packed once. A larger one is read where it lies.
const MAX_EMBEDDED_BYTES: u64 = 1 << 26;

/// A recording as an operation's parameter.
struct Replay {
    recording: Arc<Recording>,
    /// Whether the captured arrays are compiled in where they can be. Within another trace, that decides.
    embeds: bool,
    schedule: Schedule,
}

impl Hash for Replay {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.recording.number, self.embeds, &self.schedule).hash(state);
    }
}

impl Traced {
    /// The results of a call, which are not computed yet.
    pub(in crate::array) fn pending(&self, arguments: &[Array]) -> Result<Vec<Array>> {
        let (recording, embeds) = (&self.recording, trace::current() == 0);
        let sizes = recording.bind(arguments)?;
        if recording.results.is_empty() {
            return Ok(Vec::new());
        } else if embeds {
            evaluate(arguments.iter().chain(&recording.captured))?;
            if recording.embedded.get().is_none() {
                _ = recording.embedded.set(recording.tensors(MAX_EMBEDDED_BYTES)?);
            }
        }
        let replay = Replay { recording: recording.clone(), embeds, schedule: self.schedule.clone() };
        let is_input = |&(position, _): &(usize, &Array)| replay.constant(position).is_none();
        let captured = recording.captured.iter().enumerate().filter(is_input).map(|(_, array)| array);
        let inputs: Vec<_> = arguments.iter().chain(captured).cloned().collect();

        let mut operation = Operation::many("jit", replay, lower);
        let values = size::syms(&sizes);
        let result = |Spec(ty): &Spec| match ty.is_symbolic() {
            true => Arc::new(Type {
                shape: ty.shape.iter().map(|size| Size(recording.at(size, &values))).collect(),
                ..**ty
            }),
            false => ty.clone(),
        };
        let step = &mut operation.0;
        (step.results, step.schedule) = (recording.results.iter().map(result).collect(), self.schedule.clone());
        step.owner = embeds.then_some(recording.number);
        let declared = recording.parameters.iter().chain(&recording.results).map(|spec| &spec.0);
        let fixed = declared.chain(inputs[arguments.len()..].iter().map(Array::ty)).flat_map(|ty| &ty.shape);
        step.pinned.extend(fixed.cloned());
        operation.sizes(sizes).work(recording.work).apply_many(&recording.device, inputs)
    }
}

impl Replay {
    /// The captured array at that position, if it is compiled in.
    fn constant(&self, position: usize) -> Option<&Tensor> {
        self.recording.embedded.get().filter(|_| self.embeds)?[position].as_ref()
    }
}

/// The operands are the arguments, and then the captured arrays that are not compiled in.
fn lower(b: &mut Builder, x: &Operands, replay: &Replay) -> Lowered<Vec<NodeId>> {
    let (arguments, mut given) = (replay.recording.parameters.len(), x.nodes.iter().copied());
    let mut inputs: Vec<_> = given.by_ref().take(arguments).collect();
    for position in 0..replay.recording.captured.len() {
        let constant = replay.constant(position).map(|tensor| b.constant(tensor.clone())).transpose()?;
        inputs.extend(constant.or_else(|| given.next()));
    }
    replay.recording.lower(b, &inputs, x.sizes)
}
