//! Built kernels on disk. An entry is a checksum and then the code, in a file named by a hash of all that made it.

use crate::{Error, Result, folders, host};
use serde::{Deserialize, Serialize};
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

/// A larger file is taken to be damaged, and is not read.
const MAX_ENTRY_BYTES: u64 = 1 << 30;
const LIMIT_VARIABLE: &str = "TENSMITH_CACHE_MIB";
const DEFAULT_LIMIT_MIB: u64 = 2048;
/// The least that a file takes on disk.
const BLOCK_BYTES: u64 = 4096;
/// The folder is measured this many times, on average, while as much as its limit is written.
const SWEEPS: u64 = 64;
/// An entry's time of change stands for its last use, to within this, so that most hits write nothing.
const USE_PRECISION: Duration = Duration::from_secs(3600);

/// Where built kernels are kept between processes.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Cache {
    /// `TENSMITH_CACHE`, or else `tensmith` in the user's cache folder. Android has a temporary folder instead.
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
                // Neither an app nor an adb shell has a home that it can write to.
                if cfg!(target_os = "android") && xdg.is_none() {
                    return folders::temporary();
                }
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

pub struct Key(blake3::Hash);

impl Key {
    /// `parts` are everything that the built code depends on.
    pub fn new(parts: &[&str]) -> Self {
        let mut hasher = blake3::Hasher::new_derive_key("tensmith kernel cache 1");
        for part in parts {
            hasher.update(&(part.len() as u64).to_le_bytes()).update(part.as_bytes());
        }
        Self(hasher.finalize())
    }

    fn number(&self) -> u64 {
        self.0.as_bytes()[..8].iter().fold(0, |number, &byte| number << 8 | u64::from(byte))
    }

    /// Covers the key too, so that a sound entry under the wrong name is a miss.
    fn checksum(&self, code: &[u8]) -> blake3::Hash {
        blake3::keyed_hash(self.0.as_bytes(), code)
    }
}

/// An open cache. No failure of it is an error: it only costs a build.
#[derive(Clone)]
pub struct Store {
    folder: Option<PathBuf>,
    pub limit_bytes: u64,
}

impl Store {
    pub fn new(cache: &Cache) -> Result<Self> {
        let limit = host::path_variable(LIMIT_VARIABLE).map_or(Ok(DEFAULT_LIMIT_MIB), |text| {
            let malformed = || Error::Usage(format!("{LIMIT_VARIABLE} is {text:?}; expected a whole number of MiB"));
            text.to_str().and_then(|text| text.parse().ok()).ok_or_else(malformed)
        })?;
        Ok(Self {
            folder: cache.folder().map(|folder| folder.join("kernels")),
            limit_bytes: limit.saturating_mul(1 << 20),
        })
    }

    /// For content other than kernels.
    pub fn in_folder(folder: Option<PathBuf>, limit_bytes: u64) -> Self {
        Self { folder, limit_bytes }
    }

    pub fn is_on(&self) -> bool {
        self.folder.is_some()
    }

    /// The folder, made if need be. It holds code that will run, so others may not enter it.
    pub fn make_folder(&self) -> Option<&Path> {
        self.folder.as_deref().filter(|folder| folders::make(folder).is_ok())
    }

    pub fn get(&self, key: &Key) -> Option<Vec<u8>> {
        let path = self.folder.as_ref()?.join(key.0.to_string());
        let file = fs::metadata(&path).ok().filter(|file| file.is_file() && file.len() <= MAX_ENTRY_BYTES)?;
        let entry = fs::read(&path).ok()?;
        if file.modified().is_ok_and(|used| used.elapsed().is_ok_and(|since| since > USE_PRECISION)) {
            let _ = File::open(path).and_then(|file| file.set_modified(SystemTime::now()));
        }
        let (checksum, code) = entry.split_at_checked(blake3::OUT_LEN)?;
        (key.checksum(code) == *checksum).then(|| code.to_vec())
    }

    /// Renames the entry into place. It is not synced, as the checksum catches a torn one.
    pub fn put(&self, key: &Key, code: &[u8]) {
        let bytes = ((blake3::OUT_LEN + code.len()) as u64).next_multiple_of(BLOCK_BYTES);
        let fits = bytes <= self.limit_bytes.min(MAX_ENTRY_BYTES).min(max_file_bytes());
        let Some(folder) = self.make_folder().filter(|_| fits) else { return };
        let write = || -> io::Result<()> {
            let mut file = tempfile::NamedTempFile::new_in(folder)?;
            file.write_all(key.checksum(code).as_bytes())?;
            file.write_all(code)?;
            file.persist(folder.join(key.0.to_string()))?;
            Ok(())
        };
        // The key serves as a die, so that processes need share no count of what they wrote.
        if write().is_ok() && key.number() % (self.limit_bytes / SWEEPS) < bytes {
            self.evict(folder);
        }
    }

    /// Removes the entries used longest ago, and with them any half-written file that a killed process left.
    fn evict(&self, folder: &Path) {
        let ours = |name: &str| name.starts_with(".tmp") || blake3::Hash::from_hex(name).is_ok();
        // The slack is for what is written before the next sweep.
        let (room, mut used) = (self.limit_bytes - self.limit_bytes / 8, 0u64);
        for (path, file) in folders::newest_first(folder, ours) {
            used = used.saturating_add(file.len().next_multiple_of(BLOCK_BYTES));
            if used > room {
                let _ = fs::remove_file(path);
            }
        }
    }

    /// Loads cached code, or builds it if there is none that loads. Only code that loads is kept.
    pub(crate) fn load_or_build<T>(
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

/// Writing past this limit ends the process with a signal.
fn max_file_bytes() -> u64 {
    let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: libc::RLIM_INFINITY };
    // SAFETY: it writes one `rlimit`, or on failure nothing.
    unsafe { libc::getrlimit(libc::RLIMIT_FSIZE, &mut limit) };
    u128::from(limit.rlim_cur) as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    fn key(number: u64) -> Key {
        Key::new(&[&number.to_string()])
    }

    #[test]
    fn the_entry_used_longest_ago_is_evicted_and_other_files_are_left() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store { folder: Some(folder.path().into()), limit_bytes: 4 * BLOCK_BYTES };
        fs::write(folder.path().join("notes.txt"), [0; 50_000]).unwrap();
        for number in 0..3 {
            store.put(&key(number), b"code");
            let entry = File::open(folder.path().join(key(number).0.to_string())).unwrap();
            entry.set_modified(SystemTime::UNIX_EPOCH + Duration::from_secs(number)).unwrap();
        }
        assert!(store.get(&key(0)).is_some());
        store.put(&key(3), b"code");
        assert_eq!([0, 1, 2, 3].map(|number| store.get(&key(number)).is_some()), [true, false, true, true]);
        assert!(folder.path().join("notes.txt").exists());
    }

    #[test]
    fn occasional_sweeps_keep_a_cache_within_its_limit() {
        let folder = tempfile::tempdir().unwrap();
        let store = Store { folder: Some(folder.path().into()), limit_bytes: 256 * BLOCK_BYTES };
        for number in 0..700 {
            store.put(&key(number), b"code");
            let entries = folder.path().read_dir().unwrap().count() as u64;
            assert!((number.min(200)..=256).contains(&entries), "{entries} entries after {number}");
        }
    }
}
