//! The names of devices on other machines.

use crate::net::{Address, parse_duration, parse_timeout};
use std::fmt;
use std::str::FromStr;
use std::time::Duration;
use tensmith_runtime::{DeviceSpec, Error};

const AGENT_SCHEME: &str = "remote://";
const TRACKER_SCHEME: &str = "tracker://";
const DEFAULT_LEASE: Duration = Duration::from_secs(3600);
/// The longest lease, and the longest wait.
const MAX_TIME: Duration = Duration::from_secs(30 * 24 * 3600);
const MAX_KEY_BYTES: usize = 64;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Url {
    pub place: Place,
    pub spec: DeviceSpec,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Place {
    Agent(Address),
    Tracker(Lease),
}

/// The terms on which a machine is asked for.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Lease {
    /// Of one fleet. The first that answers is used.
    pub trackers: Vec<Address>,
    pub key: String,
    pub priority: i32,
    pub time: Duration,
    /// How long to queue, if the name says.
    pub wait: Option<Duration>,
}

impl Url {
    /// Whether the text is meant as one, however malformed.
    pub fn is_meant(text: &str) -> bool {
        text.contains("://")
    }
}

pub fn check_key(key: &str) -> Result<String, String> {
    let plain = key.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-_".contains(&byte));
    if plain && (1..=MAX_KEY_BYTES).contains(&key.len()) {
        return Ok(key.into());
    }
    Err(format!("expected a key of 1 to {MAX_KEY_BYTES} letters, digits, dots, dashes and underscores"))
}

impl FromStr for Url {
    type Err = Error;

    /// The error does not quote the text, since a mistaken one may hold a secret.
    fn from_str(text: &str) -> Result<Self, Error> {
        parse(text).map_err(|fault| {
            Error::Usage(format!(
                "the device's URL is malformed: {fault}\nits forms are remote://HOST:PORT/DEVICE and \
                tracker://HOST:PORT/KEY/DEVICE?priority=N&lease=TIME&wait=TIME"
            ))
        })
    }
}

fn parse(text: &str) -> Result<Url, String> {
    if text.contains('@') || text.contains("secret=") {
        return Err("it cannot hold a user or a secret; the secret goes in TENSMITH_SECRET or --secret-file".into());
    }
    let (path, query) = text.split_once('?').unwrap_or((text, ""));
    let (place, device) = if let Some(rest) = path.strip_prefix(AGENT_SCHEME) {
        if !query.is_empty() {
            return Err("only tracker:// takes settings".into());
        }
        let (address, device) = split(rest);
        (Place::Agent(address.parse()?), device)
    } else if let Some(rest) = path.strip_prefix(TRACKER_SCHEME) {
        let (trackers, rest) = split(rest);
        let (key, device) = split(rest);
        let trackers = trackers.split(',').map(str::parse).collect::<Result<_, _>>()?;
        let mut lease = Lease { trackers, key: check_key(key)?, priority: 0, time: DEFAULT_LEASE, wait: None };
        query.split('&').filter(|setting| !setting.is_empty()).try_for_each(|setting| lease.set(setting))?;
        (Place::Tracker(lease), device)
    } else {
        return Err("its scheme is unknown".into());
    };
    let spec = if device.is_empty() { Ok(DeviceSpec::Auto) } else { device.parse() };
    Ok(Url { place, spec: spec.map_err(|_| "expected its DEVICE to be auto, cpu, opencl[:N] or cuda[:N]")? })
}

fn split(path: &str) -> (&str, &str) {
    path.split_once('/').unwrap_or((path, ""))
}

impl Lease {
    fn set(&mut self, setting: &str) -> Result<(), String> {
        let bounded = |name, time: Result<Duration, &str>| match time {
            Ok(time) if time <= MAX_TIME => Ok(time),
            Ok(_) => Err(format!("its {name} is longer than 30 days")),
            Err(expected) => Err(format!("for its {name}, {expected}")),
        };
        match setting.split_once('=') {
            Some(("priority", value)) => {
                self.priority = value.parse().map_err(|_| "its priority is not a whole number")?
            }
            Some(("lease", value)) => self.time = bounded("lease", parse_timeout(value))?,
            Some(("wait", value)) => self.wait = Some(bounded("wait", parse_duration(value))?),
            _ => return Err("it has a setting other than priority, lease and wait".into()),
        }
        Ok(())
    }
}

/// It names the device, and leaves out the terms of a lease.
impl fmt::Display for Url {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}", self.place, self.spec)
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Agent(address) => write!(f, "{AGENT_SCHEME}{address}"),
            Self::Tracker(Lease { trackers, key, .. }) => {
                let trackers: Vec<_> = trackers.iter().map(Address::to_string).collect();
                write!(f, "{TRACKER_SCHEME}{}/{key}", trackers.join(","))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_gives_its_place_its_device_and_its_terms() {
        for text in ["remote://board.local:1/opencl:1", "remote://[::1]:2/cpu", "tracker://a:1,b:2/pi-4/cuda:0"] {
            assert_eq!(text.parse::<Url>().unwrap().to_string(), text);
        }
        let url: Url = "tracker://a:1/pi?priority=-3&lease=320s&wait=2".parse().unwrap();
        let Place::Tracker(lease) = url.place else { panic!("it names a tracker") };
        assert_eq!((url.spec, lease.priority), (DeviceSpec::Auto, -3));
        assert_eq!((lease.time.as_secs(), lease.wait), (320, Some(Duration::from_secs(2))));
    }

    #[test]
    fn a_malformed_url_is_explained_and_never_quoted() {
        for (text, fault) in [
            ("remote://me:hunter2@a:1/cpu", "cannot hold a user or a secret"),
            ("tracker://a:1/k/cpu?secret=hunter2", "cannot hold a user or a secret"),
            ("tracker://a:1/k/cpu?token=hunter2", "a setting other than"),
            ("remote://a:1/cpu?lease=1s", "only tracker://"),
            ("remote://a/cpu", "expected HOST:PORT"),
            ("remote://a:99999/cpu", "expected HOST:PORT"),
            ("remote://a:1/../hunter2", "its DEVICE"),
            ("remote://a:1/reference", "its DEVICE"),
            ("tracker://a:1", "expected a key"),
            ("tracker://a:1/k/cpu?lease=0s", "above zero"),
            ("tracker://a:1/k/cpu?wait=99years", "30 days"),
            ("rpc://a:1", "scheme"),
        ] {
            let message = text.parse::<Url>().unwrap_err().to_string();
            assert!(message.contains(fault) && !message.contains("hunter2"), "{text}: {message}");
        }
    }
}
