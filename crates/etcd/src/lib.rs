//! Keeps a tracker's records in etcd, so that several trackers serve one fleet.
//!
//! Internal to Tensmith. It is a crate of its own so that only the command carries gRPC and TLS.

mod connection;
mod member;
mod proto;

use connection::Connection;
use proto::AuthenticateRequest;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;
use std::{env, fs};
use tensmith_runtime::{Error, Result};
use tensmith_tracker::{Backing, Mirror, Storage};
use tokio::runtime::Runtime;
use tonic::transport::{Certificate, ClientTlsConfig, Endpoint, Identity};

const PASSWORD_VARIABLE: &str = "TENSMITH_ETCD_PASSWORD";
const MAX_FILE_BYTES: u64 = 1 << 20;
const CONNECT_TIME: Duration = Duration::from_secs(2);

// Doc comments here are the help text.
#[derive(clap::Args)]
#[group(id = "etcd-settings")]
pub struct Args {
    #[arg(
        help = "Keep the fleet's state in etcd, at one or more URLs such as https://etcd.lab:2379 [default: in memory]"
    )]
    #[arg(long, value_name = "URL", value_delimiter = ',')]
    etcd: Vec<String>,
    /// What this fleet's keys in etcd start with
    #[arg(long, value_name = "PREFIX", default_value = "/tensmith/", requires = "etcd")]
    etcd_prefix: String,
    /// Trust this certificate authority, in PEM [default: the system's]
    #[arg(long, value_name = "FILE", requires = "etcd")]
    etcd_ca: Option<PathBuf>,
    /// Show etcd this client certificate, in PEM
    #[arg(long, value_name = "FILE", requires = "etcd", requires = "etcd_key")]
    etcd_cert: Option<PathBuf>,
    /// The client certificate's key, in PEM
    #[arg(long, value_name = "FILE", requires = "etcd_cert")]
    etcd_key: Option<PathBuf>,
    /// Log in to etcd as this user
    #[arg(long, value_name = "NAME", requires = "etcd")]
    etcd_user: Option<String>,
    /// Read that user's password from this file [default: $TENSMITH_ETCD_PASSWORD]
    #[arg(long, value_name = "FILE", requires = "etcd_user")]
    etcd_password_file: Option<PathBuf>,
}

/// A cluster, and how to get into it.
pub struct Etcd {
    members: Vec<Endpoint>,
    /// Each connection starts with the member after the last one tried.
    tried: AtomicUsize,
    login: Option<AuthenticateRequest>,
    /// Each key is this, a slash and a record's name.
    folder: String,
    runtime: Arc<Runtime>,
}

impl Etcd {
    /// Gives `None` if the arguments name no etcd. It does not connect yet.
    pub fn new(args: &Args) -> Result<Option<Self>> {
        if args.etcd.is_empty() {
            return Ok(None);
        }
        let members = args.etcd.iter().map(|url| endpoint(url, args)).collect::<Result<_>>()?;
        let login = |name| password(args).map(|password| AuthenticateRequest { name, password });
        let login = args.etcd_user.clone().map(login).transpose()?;
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(1).enable_all().build();
        let runtime = runtime.map_err(|error| Error::Limit(format!("the tracker cannot start a thread: {error}")))?;
        // The number is the version of the records.
        let folder = format!("{}/1", args.etcd_prefix.trim_end_matches('/'));
        Ok(Some(Self { members, tried: AtomicUsize::new(0), login, folder, runtime: runtime.into() }))
    }
}

impl Storage for Etcd {
    fn connect(&self, mirror: Arc<Mirror>) -> Result<Box<dyn Backing>> {
        let mut failures = Vec::new();
        for _ in &self.members {
            let member = &self.members[self.tried.fetch_add(1, Relaxed) % self.members.len()];
            match Connection::open(self, member, mirror.clone()) {
                Ok(connection) => return Ok(Box::new(connection)),
                Err(failure) => failures.push(failure),
            }
        }
        let help = "check that etcd runs there, and what it needs of --etcd-ca, --etcd-cert and --etcd-user";
        Err(Error::remote(failures.join("; "), help))
    }
}

/// An error does not quote the URL, since a mistaken one may hold a password.
fn endpoint(url: &str, args: &Args) -> Result<Endpoint> {
    let usage = |fault: &str| Error::Usage(format!("the URL of --etcd {fault}"));
    if url.contains('@') {
        return Err(usage(&format!("cannot hold a login; give it in --etcd-user and {PASSWORD_VARIABLE}")));
    }
    let wants_tls = args.etcd_ca.is_some() || args.etcd_cert.is_some();
    let scheme = if url.contains("://") { "" } else { ["http://", "https://"][usize::from(wants_tls)] };
    let is_plain = |member: &Endpoint| member.uri().path() == "/" && member.uri().query().is_none();
    let member = Endpoint::from_shared(format!("{scheme}{url}")).ok().filter(is_plain);
    let member = member.map(|member| member.connect_timeout(CONNECT_TIME));
    match member.as_ref().and_then(|member| member.uri().scheme_str()).zip(member.clone()) {
        Some(("http", _)) if wants_tls => Err(usage("starts with http://, so the certificates would not be used")),
        Some(("http", member)) => Ok(member),
        Some(("https", member)) => member.tls_config(tls(args)?).map_err(|error| {
            let cause = format!("the certificates for etcd cannot be used: {}", member::explain(&error));
            Error::remote(cause, "--etcd-ca, --etcd-cert and --etcd-key take PEM files")
        }),
        _ => Err(usage("is malformed; expected http://HOST:PORT or https://HOST:PORT")),
    }
}

fn tls(args: &Args) -> Result<ClientTlsConfig> {
    let tls = match &args.etcd_ca {
        Some(path) => ClientTlsConfig::new().ca_certificate(Certificate::from_pem(read(path)?)),
        None => ClientTlsConfig::new().with_native_roots(),
    };
    Ok(match args.etcd_cert.as_ref().zip(args.etcd_key.as_ref()) {
        Some((certificate, key)) => tls.identity(Identity::from_pem(read(certificate)?, read(key)?)),
        None => tls,
    })
}

fn password(args: &Args) -> Result<String> {
    match &args.etcd_password_file {
        Some(path) => Ok(read(path)?.trim_end_matches(['\r', '\n']).into()),
        None => env::var(PASSWORD_VARIABLE).map_err(|_| {
            Error::Usage(format!("--etcd-user needs a password, in {PASSWORD_VARIABLE} or --etcd-password-file"))
        }),
    }
}

fn read(path: &Path) -> Result<String> {
    let read = |file| std::io::read_to_string(std::io::Read::take(file, MAX_FILE_BYTES));
    fs::File::open(path)
        .and_then(read)
        .map_err(|error| Error::remote(format!("{path:?} cannot be read: {error}"), "check its path and its owner"))
}
