//! A plan that is loaded on a server.

use super::connection::Connection;
use super::line::Watchers;
use super::tensors::{held, operand};
use crate::protocol::{Action, Frame, Job, PlanId, Reply, Request};
use std::sync::Arc;
use std::time::Duration;
use tensmith_plan::{Tensor, TensorType};
use tensmith_runtime::{Executable, Labels, Resident, Result, Stats, through_host};

const RUNNING: &str = "running the model";
/// How many kinds of input a plan remembers the outputs of.
const KNOWN_CALLS: usize = 64;

pub(super) struct RemoteExecutable {
    pub connection: Arc<Connection>,
    pub id: PlanId,
    pub labels: Labels,
    pub stats: Stats,
    pub output_count: usize,
    /// The types of the inputs and outputs of earlier calls, if the plan is steady. Another such is not waited for.
    pub known: Vec<(Vec<TensorType>, Vec<TensorType>)>,
}

impl RemoteExecutable {
    fn act<T>(&self, action: Action, tensors: &[Tensor], expect: fn(Reply, Vec<Tensor>) -> Option<T>) -> Result<T> {
        let doing = match action {
            Action::SetInputs => "taking the model's inputs",
            Action::Outputs => "giving the model's outputs",
            Action::Run | Action::Evaluate | Action::Time(_) | Action::Profile(_) => RUNNING,
        };
        let frame = Frame::new(&Request::Use(self.id, action), tensors)?;
        self.connection.call(frame, doing, &self.labels, Watchers::NONE, expect)
    }
}

fn done(reply: Reply, tensors: Vec<Tensor>) -> Option<Vec<Tensor>> {
    matches!(reply, Reply::Done).then_some(tensors)
}

fn times(reply: Reply, _: Vec<Tensor>) -> Option<Vec<Duration>> {
    if let Reply::Times(times) = reply { Some(times) } else { None }
}

impl Executable for RemoteExecutable {
    fn set_inputs(&mut self, inputs: &[Tensor]) -> Result<()> {
        self.act(Action::SetInputs, inputs, done).map(drop)
    }

    fn run(&mut self) -> Result<()> {
        self.act(Action::Run, &[], done).map(drop)
    }

    fn outputs(&mut self) -> Result<Vec<Tensor>> {
        self.act(Action::Outputs, &[], done)
    }

    fn evaluate(&mut self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        self.act(Action::Evaluate, inputs, done)
    }

    fn call(&mut self, inputs: &[Resident]) -> Result<Vec<Resident>> {
        if !self.connection.holds_tensors() {
            return through_host(inputs, |inputs| self.evaluate(inputs));
        }
        let (connection, mut sent) = (&self.connection, Vec::new());
        connection.check_open()?;
        let operands = inputs.iter().map(|input| operand(connection, input, &mut sent)).collect::<Result<_>>()?;
        let ids: Vec<_> = (0..self.output_count).map(|_| connection.new_id()).collect();
        let job = Job::Call { plan: self.id, inputs: operands, outputs: ids.clone() };

        let is_like =
            |(kind, input): (&TensorType, &Resident)| kind.dtype == input.dtype() && kind.shape == input.shape();
        let known =
            self.known.iter().find(|(known, _)| known.len() == inputs.len() && known.iter().zip(inputs).all(is_like));
        let made = match known {
            Some((_, outputs)) => connection.order(job, &sent, RUNNING, false).map(|()| (outputs.clone(), false)),
            None => connection.work(job, &sent, RUNNING, &self.labels, |reply, _| match reply {
                Reply::Made { types, steady } if types.len() == ids.len() => Some((types, steady)),
                _ => None,
            }),
        };
        let (outputs, is_news) = made.inspect_err(|_| ids.iter().for_each(|&id| connection.free(id, 0)))?;
        if is_news {
            self.known.truncate(KNOWN_CALLS - 1);
            let inputs = inputs.iter().map(|input| TensorType { dtype: input.dtype(), shape: input.shape().into() });
            self.known.insert(0, (inputs.collect(), outputs.clone()));
        }
        Ok(ids.into_iter().zip(outputs).map(|(id, kind)| held(connection, id, kind)).collect())
    }

    fn is_steady(&self) -> bool {
        !self.known.is_empty()
    }

    fn time(&mut self, runs: usize) -> Result<Vec<Duration>> {
        self.act(Action::Time(runs), &[], times)
    }

    fn profile(&mut self, runs: usize) -> Result<Vec<Duration>> {
        self.act(Action::Profile(runs), &[], times)
    }

    fn stats(&self) -> Stats {
        self.stats
    }
}

impl Drop for RemoteExecutable {
    fn drop(&mut self) {
        self.connection.unload(self.id);
    }
}
