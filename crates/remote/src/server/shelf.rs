//! The tensors that a server holds for its client.

use super::{Answer, usage};
use crate::protocol::{Job, Operand, PlanId, Reply, TensorId};
use std::collections::HashMap;
use tensmith_plan::{Tensor, TensorType};
use tensmith_runtime::{Argument, Device, Dispatch, Error, Executable, Program, Resident, Result};

/// What a client has loaded. Plans and programs share their ids.
#[derive(Default)]
pub(super) struct Loaded {
    pub plans: HashMap<PlanId, Box<dyn Executable>>,
    pub programs: HashMap<PlanId, Box<dyn Program>>,
    next_id: PlanId,
}

impl Loaded {
    pub fn new_id(&mut self) -> PlanId {
        self.next_id += 1;
        self.next_id - 1
    }

    pub fn plan(&mut self, id: PlanId) -> Result<&mut dyn Executable> {
        Ok(self.plans.get_mut(&id).ok_or_else(|| usage(&format!("plan {id} is not loaded")))?.as_mut())
    }
}

/// A client may use a tensor before it hears that making it failed. So the failure is kept in the tensor's place, and
/// passes to all that is made from it.
#[derive(Default)]
pub(super) struct Shelf(HashMap<TensorId, Result<Resident>>);

type Sent = std::vec::IntoIter<Tensor>;

impl Shelf {
    pub fn free(&mut self, ids: &[TensorId]) {
        ids.iter().for_each(|id| drop(self.0.remove(id)));
    }

    pub fn work(&mut self, device: &dyn Device, loaded: &mut Loaded, job: Job, sent: Result<Vec<Tensor>>) -> Answer {
        let sent = sent.map(Vec::into_iter);
        let reply = match job {
            Job::Nothing => Reply::Done,
            Job::Copy(operand, id) => {
                let copy = sent.and_then(|mut sent| match operand {
                    Operand::Sent => device.upload(&self.resolve(&operand, &mut sent)?.download()?),
                    Operand::Held(..) => device.duplicate(&self.resolve(&operand, &mut sent)?),
                });
                self.keep(&[id], copy.map(|copy| vec![copy])).map(|_| Reply::Done)?
            }
            Job::Zeros(TensorType { dtype, shape }, id) => {
                self.keep(&[id], device.allocate(dtype, &shape).map(|zeros| vec![zeros])).map(|_| Reply::Done)?
            }
            Job::Get(id) => return Ok((Reply::Done, vec![self.get(id)?.download()?])),
            Job::Wait => device.wait().map(|()| Reply::Done)?,
            Job::Call { plan, inputs, outputs } => {
                let results = sent.and_then(|mut sent| {
                    let inputs =
                        inputs.iter().map(|input| self.resolve(input, &mut sent)).collect::<Result<Vec<_>>>()?;
                    // A plan with branches or loops gives its results on the host.
                    let place =
                        |result: Resident| result.as_host().map_or_else(|| Ok(result.clone()), |it| device.upload(it));
                    loaded.plan(plan)?.call(&inputs)?.into_iter().map(place).collect()
                });
                Reply::Made { types: self.keep(&outputs, results)?, steady: loaded.plan(plan)?.is_steady() }
            }
            Job::Build(sources) => {
                let (program, id) = (device.build(&sources)?, loaded.new_id());
                let prototypes = program.prototypes().to_vec();
                loaded.programs.insert(id, program);
                Reply::Built(id, prototypes)
            }
            Job::Launch { program: id, dispatch, arguments } => {
                let program =
                    loaded.programs.get_mut(&id).ok_or_else(|| usage(&format!("program {id} is not built")))?;
                self.launch(program.as_mut(), &dispatch, &arguments, sent).map(|()| Reply::Done)?
            }
        };
        Ok((reply, Vec::new()))
    }

    fn get(&self, id: TensorId) -> Result<&Resident> {
        self.0.get(&id).ok_or_else(|| usage(&format!("there is no tensor {id}")))?.as_ref().map_err(Error::clone)
    }

    fn resolve(&self, operand: &Operand, sent: &mut Sent) -> Result<Resident> {
        match operand {
            Operand::Held(id, shape) => self.get(*id)?.reshaped(shape),
            Operand::Sent => sent.next().map(Into::into).ok_or_else(|| usage("a request lacks one of its tensors")),
        }
    }

    fn keep(&mut self, ids: &[TensorId], results: Result<Vec<Resident>>) -> Result<Vec<TensorType>> {
        let results = results.and_then(|results| match results.len() {
            count if count == ids.len() => Ok(results),
            count => Err(usage(&format!("a request names {} results, but has {count}", ids.len()))),
        });
        let results = results.inspect_err(|error| self.0.extend(ids.iter().map(|&id| (id, Err(error.clone())))))?;
        let types = results.iter().map(|result| TensorType { dtype: result.dtype(), shape: result.shape().into() });
        let types = types.collect();
        self.0.extend(ids.iter().copied().zip(results.into_iter().map(Ok)));
        Ok(types)
    }

    fn launch(
        &mut self,
        program: &mut dyn Program,
        dispatch: &Dispatch,
        arguments: &[Argument<Operand>],
        sent: Result<Sent>,
    ) -> Result<()> {
        let outcome = sent.and_then(|mut sent| {
            let resolve = |argument: &Argument<Operand>| argument.try_map(|operand| self.resolve(operand, &mut sent));
            program.launch(dispatch, &arguments.iter().map(resolve).collect::<Result<Vec<_>>>()?)
        });
        // A client that did not wait takes these to be written.
        if let (Err(error), false, Some(prototype)) =
            (&outcome, dispatch.wait, program.prototypes().get(dispatch.kernel))
        {
            for (argument, parameter) in arguments.iter().zip(&prototype.parameters) {
                if let (Some(Operand::Held(id, _)), true) = (argument.tensor(), parameter.kind.writes()) {
                    self.0.insert(*id, Err(error.clone()));
                }
            }
        }
        outcome
    }
}
