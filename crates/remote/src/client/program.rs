//! A user's own kernels, built on a server.

use super::connection::Connection;
use super::tensors::operand;
use crate::protocol::{Job, PlanId, Reply};
use std::sync::Arc;
use tensmith_runtime::{Argument, Dispatch, Labels, Program, Prototype, Result, Sources};

pub(super) struct RemoteProgram {
    connection: Arc<Connection>,
    id: PlanId,
    prototypes: Vec<Prototype>,
}

impl RemoteProgram {
    pub fn build(connection: Arc<Connection>, sources: &Sources) -> Result<Self> {
        let expect = |reply, _| if let Reply::Built(id, prototypes) = reply { Some((id, prototypes)) } else { None };
        let job = Job::Build(Box::new(sources.clone()));
        let (id, prototypes) = connection.work(job, &[], "building a program", &Labels::default(), expect)?;
        if sources.files.iter().chain(&sources.defines).any(|(_, text)| text.contains("printf")) {
            connection.show_output();
        }
        Ok(Self { connection, id, prototypes })
    }
}

impl Program for RemoteProgram {
    fn prototypes(&self) -> &[Prototype] {
        &self.prototypes
    }

    fn launch(&mut self, dispatch: &Dispatch, arguments: &[Argument]) -> Result<()> {
        // The server checks too, but its answer may not be waited for.
        if let Some(prototype) = self.prototypes.get(dispatch.kernel) {
            prototype.check(dispatch, arguments, |tensor| (tensor.dtype(), tensor.shape().into()))?;
        }
        self.connection.check_open()?;
        let mut sent = Vec::new();
        let name = |argument: &Argument| argument.try_map(|tensor| operand(&self.connection, tensor, &mut sent));
        let arguments = arguments.iter().map(name).collect::<Result<_>>()?;
        let job = Job::Launch { program: self.id, dispatch: dispatch.clone(), arguments };
        self.connection.order(job, &sent, "launching a kernel", dispatch.wait)
    }
}

impl Drop for RemoteProgram {
    fn drop(&mut self) {
        self.connection.unload(self.id);
    }
}
