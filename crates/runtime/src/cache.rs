//! Built kernels on disk. An entry is a checksum and then the code, in a file named by a hash of all that made it.

use crate::{Result, host};
use serde::{Deserialize, Serialize};
use std::fs::{self, DirBuilder};
use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};

/// A larger file is taken to be damaged, and is not read.
const MAX_ENTRY_BYTES: u64 = 1 << 30;

/// Where built kernels are kept between processes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cache {
    /// `TENSMITH_CACHE`, or else `tensmith` in the user's cache folder.
    #[default]
    User,
    At(PathBuf),
    Off,
}

impl Cache {
    /// `None` if the cache is off, or the user has no home.
    pub fn folder(&self) -> Option<PathBuf> {
        let in_home = if cfg!(target_os = "macos") { "Library/Caches" } else { ".cache" };
        match self {
            Self::User => host::path_variable("TENSMITH_CACHE").or_else(|| {
                let xdg = host::path_variable("XDG_CACHE_HOME").filter(|folder| folder.is_absolute());
                Some(xdg.or_else(|| Some(std::env::home_dir()?.join(in_home)))?.join("tensmith"))
            }),
            Self::At(folder) => Some(folder.clone()),
            Self::Off => None,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Origin {
    Built,
    Cached,
}

pub(crate) struct Key(blake3::Hash);

impl Key {
    /// `parts` are everything that the built code depends on.
    pub fn new(parts: &[&str]) -> Self {
        let mut hasher = blake3::Hasher::new_derive_key("tensmith kernel cache 1");
        for part in parts {
            hasher.update(&(part.len() as u64).to_le_bytes()).update(part.as_bytes());
        }
        Self(hasher.finalize())
    }

    /// Covers the key too, so that a sound entry under the wrong name is a miss.
    fn checksum(&self, code: &[u8]) -> blake3::Hash {
        blake3::keyed_hash(self.0.as_bytes(), code)
    }
}

/// An open cache. No failure of it is an error: it only costs a build.
#[derive(Clone)]
pub(crate) struct Store {
    folder: Option<PathBuf>,
}

impl Store {
    pub fn new(cache: &Cache) -> Self {
        Self { folder: cache.folder().map(|folder| folder.join("kernels")) }
    }

    pub fn is_on(&self) -> bool {
        self.folder.is_some()
    }

    /// The folder, made if need be. It holds code that will run, so others may not enter it.
    pub fn make_folder(&self) -> Option<&Path> {
        self.folder.as_deref().filter(|folder| DirBuilder::new().recursive(true).mode(0o700).create(folder).is_ok())
    }

    pub fn get(&self, key: &Key) -> Option<Vec<u8>> {
        let path = self.folder.as_ref()?.join(key.0.to_string());
        fs::metadata(&path).ok().filter(|file| file.is_file() && file.len() <= MAX_ENTRY_BYTES)?;
        let entry = fs::read(path).ok()?;
        let (checksum, code) = entry.split_at_checked(blake3::OUT_LEN)?;
        (key.checksum(code) == *checksum).then(|| code.to_vec())
    }

    /// Renames the entry into place. It is not synced, as the checksum catches a torn one.
    pub fn put(&self, key: &Key, code: &[u8]) {
        let write = |folder: &Path| -> io::Result<()> {
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(key.checksum(code).as_bytes())?;
            file.write_all(code)?;
            file.persist(folder.join(key.0.to_string()))?;
            Ok(())
        };
        let _ = self.make_folder().map(write);
    }

    /// Loads cached code, or builds it if there is none that loads. Only code that loads is kept.
    pub fn load_or_build<T>(
        &self,
        key: &Key,
        build: impl FnOnce() -> Result<Vec<u8>>,
        load: impl Fn(&[u8]) -> Result<T>,
    ) -> Result<(T, Origin)> {
        if let Some(loaded) = self.get(key).and_then(|code| load(&code).ok()) {
            return Ok((loaded, Origin::Cached));
        }
        let code = build()?;
        let loaded = load(&code)?;
        self.put(key, &code);
        Ok((loaded, Origin::Built))
    }
}
