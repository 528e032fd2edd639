//! A `Device` whose work is done by a server.

mod connection;
mod executable;
mod line;
mod program;
mod tensors;
mod upload;
mod work;

pub(crate) use connection::Owner;
pub use connection::{Call, Link, needs_reload};

use crate::lock;
use crate::protocol::{Frame, Open, Reply, Request};
use connection::Connection;
use executable::RemoteExecutable;
use line::Watchers;
use program::RemoteProgram;
use std::sync::{Arc, Mutex};
use tensmith_plan::{DType, Plan, Tensor};
use tensmith_runtime::doctor::Finding;
use tensmith_runtime::{
    Device, DeviceInfo, Error, Executable, Labels, Listing, Program, Progress, Resident, Result, Sources,
};

/// Makes a new link to a server.
pub type Connect = Box<dyn Fn() -> Result<Box<dyn Link>> + Send + Sync>;

/// Is told how many bytes of a plan have been uploaded, and of how many.
pub type Uploaded = Arc<dyn Fn(u64, u64) + Send + Sync>;

const LOADING: &str = "loading the model";

/// Opens a device on a server. Once a link has broken, the next `load` connects again.
pub fn open(connect: Connect, open: Open) -> Result<Arc<dyn Device>> {
    open_with(connect, open, None)
}

/// With `uploads`, plans are offered by their hashes first, which suits a server that keeps them.
pub(crate) fn open_with(connect: Connect, mut open: Open, uploads: Option<Uploaded>) -> Result<Arc<dyn Device>> {
    let (connection, info) = open_on(connect()?, open)?;
    // A new connection must reach the same device, whatever `auto` would pick by then.
    open.spec = info.id.parse().unwrap_or(open.spec);
    Ok(Arc::new(RemoteDevice {
        owner: Owner::this_process(),
        connect,
        open,
        uploads,
        info,
        current: Mutex::new(connection),
    }))
}

pub fn list(link: Box<dyn Link>) -> Result<Listing> {
    Connection::new(link)?.ask(&Request::List, "listing devices", |reply| match reply {
        Reply::Listing(listing) => Some(listing),
        _ => None,
    })
}

pub fn examine(link: Box<dyn Link>) -> Result<Vec<Finding>> {
    Connection::new(link)?.ask(&Request::Examine, "examining the drivers", |reply| match reply {
        Reply::Findings(findings) => Some(findings),
        _ => None,
    })
}

fn open_on(link: Box<dyn Link>, open: Open) -> Result<(Arc<Connection>, DeviceInfo)> {
    let mut connection = Connection::new(link)?;
    let info = connection.ask(&Request::Open(open), &format!("opening {}", open.spec), |reply| match reply {
        Reply::Opened(info) => Some(info),
        _ => None,
    })?;
    connection.device = Some(info.clone());
    Ok((Arc::new(connection), info))
}

struct RemoteDevice {
    owner: Owner,
    connect: Connect,
    open: Open,
    uploads: Option<Uploaded>,
    info: DeviceInfo,
    current: Mutex<Arc<Connection>>,
}

impl RemoteDevice {
    fn connection(&self) -> Result<Arc<Connection>> {
        self.owner.check()?;
        let mut current = lock(&self.current);
        if let Some(why) = current.ending() {
            let link = (self.connect)().map_err(|mut error| {
                if let Error::Remote { cause, .. } = &mut error {
                    *cause += &format!("\n  the last connection ended when {why}");
                }
                error
            })?;
            let (connection, DeviceInfo { target, .. }) = open_on(link, self.open)?;
            let first = &self.info.target;
            if (&target.name, target.backend) != (&first.name, first.backend) {
                let cause = format!("the device was {}, but on connecting again it is {}", first.name, target.name);
                return Err(Error::remote(cause, "load the model again, and keep only like machines under one key"));
            }
            *current = connection;
        }
        Ok(current.clone())
    }
}

impl Device for RemoteDevice {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn load(&self, plan: Plan, progress: Progress) -> Result<Box<dyn Executable>> {
        let (labels, output_count) = (Labels::new(&plan), plan.signature.outputs.len());
        let (outline, constants) = plan.split();
        let connection = self.connection()?;
        let (id, stats) = match &self.uploads {
            Some(uploaded) => upload::load(&connection, &outline, constants, &labels, progress, uploaded)?,
            None => {
                let frame = Frame::new(&Request::Load(outline.into()), constants)?;
                let watchers = Watchers { built: progress, ..Watchers::NONE };
                connection.call(frame, LOADING, &labels, watchers, |reply, _| match reply {
                    Reply::Loaded(id, stats) => Some((id, stats)),
                    _ => None,
                })?
            }
        };
        Ok(Box::new(RemoteExecutable { connection, id, labels, stats, output_count, known: Vec::new() }))
    }

    fn upload(&self, tensor: &Tensor) -> Result<Resident> {
        self.duplicate(&tensor.clone().into())
    }

    fn allocate(&self, dtype: DType, shape: &[usize]) -> Result<Resident> {
        let connection = self.connection()?;
        if connection.holds_tensors() {
            tensors::zeros(&connection, dtype, shape)
        } else {
            Ok(Tensor::zeros(dtype, shape)?.into())
        }
    }

    fn duplicate(&self, tensor: &Resident) -> Result<Resident> {
        let connection = self.connection()?;
        if connection.holds_tensors() { tensors::duplicate(&connection, tensor) } else { tensor.copy_on_host() }
    }

    fn wait(&self) -> Result<()> {
        self.owner.check()?;
        // One that has ended unnoticed is not replaced, as its end is the failure to report.
        let connection = lock(&self.current).clone();
        if connection.holds_tensors() && !connection.is_over() { connection.wait() } else { Ok(()) }
    }

    fn build(&self, sources: &Sources) -> Result<Box<dyn Program>> {
        let connection = self.connection()?;
        if !connection.holds_tensors() {
            let cause =
                format!("the server speaks version {} of the protocol, which has no programs", connection.version);
            return Err(Error::Unavailable { cause, help: "update Tensmith at its end".into() });
        }
        Ok(Box::new(RemoteProgram::build(connection, sources)?))
    }
}
