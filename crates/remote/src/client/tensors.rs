//! Tensors that a server holds.

use super::connection::Connection;
use super::needs_reload;
use crate::protocol::{Job, Operand, Reply, TensorId};
use std::sync::Arc;
use tensmith_plan::{DType, Tensor, TensorType, shape_text};
use tensmith_runtime::{Error, Labels, Resident, Result, Storage};

/// Making a tensor of more than this is waited for, so that running out of memory is that call's error.
const UNAWAITED_BYTES: usize = 1 << 20;

struct Held {
    connection: Arc<Connection>,
    id: TensorId,
    bytes: usize,
}

impl Storage for Held {
    fn read(&self, dtype: DType, shape: &[usize]) -> Result<Tensor> {
        let expect = |reply, mut tensors: Vec<Tensor>| {
            let tensor = tensors.pop().filter(|tensor| matches!(reply, Reply::Done) && tensor.dtype() == dtype)?;
            tensor.reshaped(shape).ok()
        };
        let read = self.connection.work(Job::Get(self.id), &[], "giving a tensor", &Labels::default(), expect);
        read.map_err(|error| match self.connection.ending().filter(|_| needs_reload(&error)) {
            Some(why) => Error::lost(
                format!("a {dtype} tensor of shape {} was lost with its device, when {why}", shape_text(shape)),
                Some("make it again; the device has been started afresh".into()),
            ),
            None => error,
        })
    }

    fn is_lost(&self) -> bool {
        self.connection.is_over()
    }
}

impl Drop for Held {
    fn drop(&mut self) {
        self.connection.free(self.id, self.bytes);
    }
}

/// The tensor that a request has made, or will.
pub(super) fn held(connection: &Arc<Connection>, id: TensorId, TensorType { dtype, shape }: TensorType) -> Resident {
    let bytes = Tensor::byte_len(dtype, &shape).unwrap_or(0);
    Resident::new(dtype, shape, Arc::new(Held { connection: connection.clone(), id, bytes }))
}

/// How a request names a tensor. One that this server does not hold is added to those that are sent.
pub(super) fn operand(connection: &Arc<Connection>, tensor: &Resident, sent: &mut Vec<Tensor>) -> Result<Operand> {
    if let Some(held) = tensor.storage::<Held>().filter(|held| Arc::ptr_eq(&held.connection, connection)) {
        return Ok(Operand::Held(held.id, tensor.shape().into()));
    }
    sent.push(tensor.download()?);
    Ok(Operand::Sent)
}

pub(super) fn duplicate(connection: &Arc<Connection>, tensor: &Resident) -> Result<Resident> {
    let mut sent = Vec::new();
    let operand = operand(connection, tensor, &mut sent)?;
    let kind = TensorType { dtype: tensor.dtype(), shape: tensor.shape().into() };
    make(connection, kind, &sent, |id| Job::Copy(operand, id))
}

pub(super) fn zeros(connection: &Arc<Connection>, dtype: DType, shape: &[usize]) -> Result<Resident> {
    let kind = TensorType { dtype, shape: shape.into() };
    make(connection, kind.clone(), &[], |id| Job::Zeros(kind, id))
}

fn make(
    connection: &Arc<Connection>,
    kind: TensorType,
    sent: &[Tensor],
    job: impl FnOnce(TensorId) -> Job,
) -> Result<Resident> {
    let (waits, id) = (kind.byte_len()? > UNAWAITED_BYTES, connection.new_id());
    let tensor = held(connection, id, kind);
    connection.order(job(id), sent, "making a tensor", waits).map(|()| tensor)
}
