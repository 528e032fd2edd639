//! Finding, judging and making the shared secret. Its text is never put in a message.

use super::log;
use std::collections::BTreeSet;
use std::fs::{DirBuilder, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::{env, fmt};
use tensmith_runtime::{Error, Result};

pub const SECRET_VARIABLE: &str = "TENSMITH_SECRET";
const MAX_BYTES: usize = 4096;
/// One recorded handshake lets guesses be tried offline, so a password will not do.
const MIN_BYTES: usize = 20;
const MIN_DISTINCT: usize = 8;
const MIN_PERIOD: usize = 16;
const MAKE_HELP: &str = "make one with `openssl rand -hex 32`, or set none and let `tensmith serve` make it";

/// Where a secret comes from.
#[derive(Clone, Default)]
pub enum SecretSource {
    /// `TENSMITH_SECRET`, or else the user's file.
    #[default]
    User,
    File(PathBuf),
    Text(String),
}

#[derive(Clone)]
pub struct Secret {
    pub(super) key: [u8; 32],
    /// Where it was found, for messages.
    pub(super) origin: String,
}

impl Secret {
    pub fn find(source: &SecretSource) -> Result<Self> {
        match (source, variable()) {
            (SecretSource::Text(text), _) => Self::new(text.as_bytes(), "the program's options".into()),
            (SecretSource::File(path), _) => Self::read(path),
            (SecretSource::User, Some(text)) => Self::new(&text, SECRET_VARIABLE.into()),
            (SecretSource::User, None) => match user_file().filter(|path| path.exists()) {
                Some(path) => Self::read(&path),
                None => {
                    let place = user_file().map(|path| format!(" to {}", path.display())).unwrap_or_default();
                    let help =
                        format!("copy the server's secret{place}, or give it in {SECRET_VARIABLE} or --secret-file");
                    Err(Error::remote("another machine's devices need the shared secret, and none is set", help))
                }
            },
        }
    }

    /// With none set, it makes the user's file. It logs where the secret is.
    pub fn for_server(file: Option<&Path>) -> Result<Self> {
        let path = match file {
            Some(path) => path.to_owned(),
            None if variable().is_some() => return Self::find(&SecretSource::User),
            None => make_user_file()?,
        };
        let secret = Self::read(&path)?;
        log(format_args!("the secret is in {}; clients need a copy", path.display()));
        if path.metadata().is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o007 != 0) {
            log("warning: every user of this machine can read the secret; `chmod 600` it");
        }
        Ok(secret)
    }

    fn read(path: &Path) -> Result<Self> {
        let mut text = Vec::new();
        File::open(path).and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut text)).map_err(|error| {
            Error::remote(format!("the secret file {path:?} cannot be read: {error}"), "check its path and its owner")
        })?;
        Self::new(&text, path.display().to_string())
    }

    fn new(text: &[u8], origin: String) -> Result<Self> {
        let (whole, text) = (text.len(), text.trim_ascii());
        let fault = if whole > MAX_BYTES {
            format!("is longer than {MAX_BYTES} bytes")
        } else if text.len() < MIN_BYTES {
            format!("is too weak: it needs at least {MIN_BYTES} characters")
        } else if BTreeSet::from_iter(text).len() < MIN_DISTINCT {
            format!("is too weak: it needs at least {MIN_DISTINCT} different characters")
        } else if (1..MIN_PERIOD).any(|period| text.starts_with(&text[period..])) {
            "is too weak: it is a short word over again".into()
        } else {
            return Ok(Self { key: blake3::derive_key("tensmith shared secret 1", text), origin });
        };
        Err(Error::remote(format!("the secret in {origin} {fault}"), MAKE_HELP))
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "the secret in {}", self.origin)
    }
}

fn variable() -> Option<Vec<u8>> {
    env::var_os(SECRET_VARIABLE).filter(|text| !text.is_empty()).map(|text| text.into_encoded_bytes())
}

fn user_file() -> Option<PathBuf> {
    let named = env::var_os("XDG_CONFIG_HOME").map(PathBuf::from).filter(|folder| folder.is_absolute());
    Some(named.or_else(|| Some(env::home_dir()?.join(".config")))?.join("tensmith/secret"))
}

fn make_user_file() -> Result<PathBuf> {
    let help =
        format!("give a secret in {SECRET_VARIABLE} or --secret-file, or set XDG_CONFIG_HOME to a writable folder");
    let path = user_file().ok_or_else(|| Error::remote("no secret is set, and there is no home for one", &help))?;
    if path.exists() {
        return Ok(path);
    }
    let (text, folder) = (random_hex(32)?, path.parent().unwrap_or(&path));
    let write = || -> io::Result<()> {
        DirBuilder::new().recursive(true).mode(0o700).create(folder)?;
        let mut file = tempfile::NamedTempFile::new_in(folder)?;
        writeln!(file, "{text}")?;
        file.as_file().sync_all()?;
        // Of servers that start together, the first makes it for all.
        file.persist_noclobber(&path).map(drop).map_err(|failure| failure.error)
    };
    match write() {
        Ok(()) => log("no secret was set, so a new one was made"),
        Err(_) if path.exists() => {}
        Err(error) => {
            return Err(Error::remote(format!("no secret is set, and {path:?} cannot be made: {error}"), help));
        }
    }
    Ok(path)
}

pub(super) fn random_hex(bytes: usize) -> Result<String> {
    let mut bytes = vec![0; bytes];
    getrandom::fill(&mut bytes).map_err(|error| Error::Driver(format!("the system gave no random bytes: {error}")))?;
    Ok(bytes.iter().map(|byte| format!("{byte:02x}")).collect())
}
