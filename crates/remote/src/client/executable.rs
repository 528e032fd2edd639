//! A plan that is loaded on a server.

use super::connection::{Connection, Watchers};
use crate::protocol::{Action, Frame, PlanId, Reply, Request};
use std::sync::Arc;
use std::time::Duration;
use tensmith_plan::Tensor;
use tensmith_runtime::{Executable, Labels, Result, Stats};

pub(super) struct RemoteExecutable {
    pub connection: Arc<Connection>,
    pub id: PlanId,
    pub labels: Labels,
    pub stats: Stats,
}

impl RemoteExecutable {
    fn act<T>(&self, action: Action, tensors: &[Tensor], expect: fn(Reply, Vec<Tensor>) -> Option<T>) -> Result<T> {
        let doing = match action {
            Action::SetInputs => "taking the model's inputs",
            Action::Outputs => "giving the model's outputs",
            Action::Run | Action::Evaluate | Action::Time(_) | Action::Profile(_) => "running the model",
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
        // A failure means that the plan is gone already, or belongs to the process that this one was forked from.
        let _ = self.connection.ask(&Request::Unload(self.id), "unloading a model", |reply| done(reply, Vec::new()));
    }
}
