//! A `Device` whose work is done by a server.

mod connection;
mod executable;

pub(crate) use connection::Owner;
pub use connection::{Call, Link, needs_reload};

use crate::lock;
use crate::protocol::{Frame, Open, Reply, Request};
use connection::Connection;
use executable::RemoteExecutable;
use std::sync::{Arc, Mutex};
use tensmith_plan::Plan;
use tensmith_runtime::doctor::Finding;
use tensmith_runtime::{Device, DeviceInfo, Executable, Labels, Listing, Progress, Result};

/// Makes a new link to a server.
pub type Connect = Box<dyn Fn() -> Result<Box<dyn Link>> + Send + Sync>;

/// Opens a device on a server. Once a link has broken, the next `load` connects again.
pub fn open(connect: Connect, mut open: Open) -> Result<Arc<dyn Device>> {
    let (connection, info) = open_on(connect()?, open)?;
    // A new connection must reach the same device, whatever `auto` would pick by then.
    open.spec = info.id.parse().unwrap_or(open.spec);
    Ok(Arc::new(RemoteDevice { owner: Owner::this_process(), connect, open, info, current: Mutex::new(connection) }))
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
    info: DeviceInfo,
    current: Mutex<Arc<Connection>>,
}

impl RemoteDevice {
    fn connection(&self) -> Result<Arc<Connection>> {
        self.owner.check()?;
        let mut current = lock(&self.current);
        if !current.is_open() {
            *current = open_on((self.connect)()?, self.open)?.0;
        }
        Ok(current.clone())
    }
}

impl Device for RemoteDevice {
    fn info(&self) -> &DeviceInfo {
        &self.info
    }

    fn load(&self, plan: Plan, progress: Progress) -> Result<Box<dyn Executable>> {
        let labels = Labels::new(&plan);
        let (outline, constants) = plan.split();
        let frame = Frame::new(&Request::Load(outline.into()), constants)?;
        let connection = self.connection()?;
        let (id, stats) = connection.call(frame, "loading the model", &labels, progress, |reply, _| match reply {
            Reply::Loaded(id, stats) => Some((id, stats)),
            _ => None,
        })?;
        Ok(Box::new(RemoteExecutable { connection, id, labels, stats }))
    }
}
