//! Loads a plan by sending only the parts that the server has not kept.

use super::connection::Connection;
use super::line::Watchers;
use super::{LOADING, Uploaded};
use crate::protocol::{Frame, Part, PlanId, Reply, Request, encode};
use std::cell::Cell;
use tensmith_plan::{Outline, Tensor};
use tensmith_runtime::{Error, Labels, Progress, Result, Stats};

/// Small parts share a request until it has this much.
const BATCH_BYTES: usize = 4 << 20;

enum Step {
    Wanted(Vec<usize>),
    Loaded(PlanId, Stats),
}

pub(super) fn load(
    connection: &Connection,
    outline: &Outline,
    constants: Vec<Tensor>,
    labels: &Labels,
    built: Progress,
    uploaded: &Uploaded,
) -> Result<(PlanId, Stats)> {
    let mut encoded = Vec::new();
    encode(outline, &mut encoded)?;
    let parts: Vec<_> = [Tensor::from_slice(&[encoded.len()], &encoded)?].into_iter().chain(constants).collect();
    let offer = Frame::new(&Request::Offer(parts.iter().map(Part::of).collect()), Vec::new())?;
    let mut parts: Vec<_> = parts.into_iter().map(Some).collect();

    let (done, total) = (Cell::new(0), Cell::new(0));
    let sent = |bytes: usize| {
        done.set(done.get() + bytes as u64);
        uploaded(done.get(), total.get());
    };
    let call = |frame, doing| {
        connection.call(frame, doing, labels, Watchers { sent: &sent, built }, |reply, _| match reply {
            Reply::Wanted(wanted) => Some(Step::Wanted(wanted)),
            Reply::Loaded(id, stats) => Some(Step::Loaded(id, stats)),
            _ => None,
        })
    };

    let _turn = connection.start_upload();
    let mut step = call(offer, LOADING)?;
    loop {
        let wanted = match step {
            Step::Loaded(id, stats) => return Ok((id, stats)),
            Step::Wanted(wanted) => wanted,
        };
        if total.get() == 0 {
            let sizes = wanted.iter().filter_map(|&index| parts.get(index)?.as_ref());
            total.set(sizes.map(|part| part.bytes().len() as u64).sum());
            sent(0);
        }
        let batch = next_batch(&mut parts, &wanted).ok_or_else(|| {
            Error::remote("the agent asked for a part that was not offered", "use the same release at both ends")
        })?;
        step = call(Frame::new(&Request::Upload, batch)?, "uploading the model")?;
    }
}

/// Each part is given up as it is taken, so no server can keep this end sending for ever.
fn next_batch(parts: &mut [Option<Tensor>], wanted: &[usize]) -> Option<Vec<Tensor>> {
    let (mut batch, mut bytes) = (Vec::new(), 0);
    for &index in wanted {
        let part = parts.get_mut(index)?.take()?;
        bytes += part.bytes().len();
        batch.push(part);
        if bytes >= BATCH_BYTES {
            break;
        }
    }
    (!batch.is_empty()).then_some(batch)
}
