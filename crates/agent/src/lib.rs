//! The agent: serves this machine's devices to other machines, each connection in a worker of its own.
//!
//! Internal to Tensmith. `tensmith serve` and the `tensmith-agent` binary are both [`serve`].

mod occupancy;
mod registration;
mod session;

use occupancy::Occupancy;
use registration::Registration;
use std::convert::Infallible;
use std::path::PathBuf;
use std::time::Duration;
use std::{env, thread};
use tensmith_remote::fleet::check_key;
use tensmith_remote::net::{self, Address, Gate, Secret, Service, log};
use tensmith_remote::worker::{self, Launcher};
use tensmith_runtime::{Cache, Error, Result, Store};

/// A driver that takes longer to list its devices is taken to have hung.
const LISTING_TIME: Duration = Duration::from_secs(60);

// Doc comments here are the help text.
#[derive(clap::Args)]
#[group(id = "agent")]
pub struct Args {
    /// Where to listen; 0.0.0.0:9410 lets other machines in, and port 0 picks a free one
    #[arg(long, value_name = "HOST:PORT", value_parser = Address::to_listen_on, default_value = "127.0.0.1:9410")]
    listen: Address,
    /// Register with this tracker, or with the first of several that answers
    #[arg(long, value_name = "HOST:PORT", value_delimiter = ',', requires = "key")]
    tracker: Vec<Address>,
    /// The name that clients lease this machine by; like machines share one
    #[arg(long, value_parser = check_key, requires = "tracker")]
    key: Option<String>,
    /// Where the tracker's clients reach this agent, if that is not where it listens
    #[arg(long, value_name = "HOST:PORT", requires = "tracker")]
    advertise: Option<Address>,
    /// Read the shared secret from this file [default: $TENSMITH_SECRET, or ~/.config/tensmith/secret, made if absent]
    #[arg(long, value_name = "FILE")]
    secret_file: Option<PathBuf>,
    /// Keep at most this much of what clients upload, so that they need not send it again
    #[arg(long, value_name = "MIB", default_value_t = 2048)]
    store_mib: u32,
}

/// What all connections share.
struct Agent {
    occupancy: Occupancy,
    launcher: Launcher,
    uploads: Store,
}

/// Serves until the process is ended. The program must act as a worker when it is given [`worker::ARGS`].
pub fn serve(args: Args) -> Result<Infallible> {
    let secret = Secret::for_server(args.secret_file.as_deref())?;
    let launcher = launcher()?;
    let devices = list_devices(&launcher)?;
    let folder = Cache::User.folder().map(|folder| folder.join("uploads"));
    let uploads = Store::in_folder(folder, u64::from(args.store_mib) << 20);
    if args.store_mib > 0 && uploads.make_folder().is_none() {
        log(
            "warning: uploads cannot be kept, so each run sends its model again; set TENSMITH_CACHE to a writable folder",
        );
    }
    let agent = Agent { occupancy: Occupancy::new(net::random_id()?), launcher, uploads };
    let gate = Gate::bind(&args.listen, Service::Agent, secret.clone())?;

    thread::scope(|scope| {
        if let Some(key) = args.key {
            let (listening, advertised) = (gate.address, args.advertise);
            let registration =
                Registration { key, listening, advertised, devices, secret, occupancy: &agent.occupancy };
            let renew = registration.start(&args.tracker)?;
            thread::Builder::new().spawn_scoped(scope, renew).map_err(no_thread)?;
        }
        gate.serve(|wire, peer| session::serve(&agent, wire, peer))
    })
}

fn launcher() -> Result<Launcher> {
    let named = env::var_os(worker::PROGRAM_VARIABLE).filter(|path| !path.is_empty());
    if let (None, Some(hosted)) = (&named, Launcher::hosted(Some(LISTING_TIME))) {
        return Ok(hosted);
    }
    let program = named.map_or_else(env::current_exe, std::path::absolute).map_err(|error| {
        let help = format!("name this program in {}", worker::PROGRAM_VARIABLE);
        Error::remote(format!("the agent cannot find its own program, which its workers run: {error}"), help)
    })?;
    Ok(Launcher::new(program, Some(LISTING_TIME)))
}

/// Each one's id and name. It also shows that workers can start. One driver that crashes must not keep clients from
/// the others.
fn list_devices(launcher: &Launcher) -> Result<Vec<(String, String)>> {
    let devices = match worker::list(launcher) {
        Ok(listing) => listing.devices,
        Err(Error::Unavailable { cause, .. }) => {
            let variable = worker::PROGRAM_VARIABLE;
            return Err(Error::remote(cause, format!("{variable} names the worker; under an emulator, give a script")));
        }
        Err(error) => {
            log(format_args!("warning: the devices could not be listed: {error}"));
            Vec::new()
        }
    };
    for device in &devices {
        log(format_args!("device {}: {} ({})", device.id, device.target.name, device.driver));
    }
    Ok(devices.into_iter().map(|device| (device.id, device.target.name)).collect())
}

fn no_thread(error: std::io::Error) -> Error {
    Error::Limit(format!("the agent cannot start a thread: {error}"))
}
