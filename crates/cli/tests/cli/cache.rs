//! No state of the cache changes a result.

use crate::{Folder, cpu_and_opencl, exits, pair, pocl};
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::{Command, Stdio};

/// The driver's own cache is in the folder too, so that it starts cold.
fn bench(folder: &Folder, device: &str, output: &str) -> Command {
    let inputs = "--input a=a.npy --input b=b.npy";
    let mut command =
        folder.command(&format!("bench sub.onnx --device {device} --runs 1 --json {inputs} --output {output}"));
    command.env("XDG_CACHE_HOME", folder.path("cache")).env_remove("POCL_CACHE_DIR").env("TMPDIR", folder.0.path());
    command
}

/// How many kernels were built for a run that gave the right result.
#[track_caller]
fn built(folder: &Folder, mut command: Command) -> u64 {
    let report: serde_json::Value = serde_json::from_str(&exits(0, &mut command).0).unwrap();
    assert_eq!(folder.tensor("y.npy"), pair(4.0, 5.0));
    fs::remove_file(folder.path("y.npy")).unwrap();
    report["kernels_built"].as_u64().unwrap()
}

#[test]
fn a_damaged_entry_is_built_again() {
    let damages: [fn(&mut Vec<u8>); 3] =
        [|bytes| *bytes.last_mut().unwrap() ^= 1, |bytes| bytes.truncate(bytes.len() / 2), Vec::clear];
    // With its own cache off, PoCL's binaries are kept in ours, as any other driver's are.
    let opencl = pocl().into_iter().flat_map(|device| [(device, "1"), (device, "0")]);
    for (device, pocl_caches) in opencl.chain([("cpu", "1")]) {
        let folder = Folder::new();
        let run = || {
            let mut command = bench(&folder, device, "y.npy");
            command.env("POCL_KERNEL_CACHE", pocl_caches);
            built(&folder, command)
        };
        assert_eq!([run(), run()], [1, 0]);
        for damage in damages {
            for entry in fs::read_dir(folder.path("cache/kernels")).unwrap() {
                let path = entry.unwrap().path();
                let mut bytes = fs::read(&path).unwrap();
                damage(&mut bytes);
                fs::write(path, bytes).unwrap();
            }
            assert_eq!(run(), 1, "{device}");
        }
        assert_eq!(run(), 0);
    }
}

#[test]
fn a_cache_that_cannot_be_written_costs_only_time() {
    for device in cpu_and_opencl() {
        let folder = Folder::new();
        fs::create_dir(folder.path("read-only")).unwrap();
        fs::set_permissions(folder.path("read-only"), fs::Permissions::from_mode(0o500)).unwrap();
        // Permissions do not stop root, but nobody can make a folder inside a file.
        for cache in ["read-only", "a.npy/cache"] {
            let mut command = bench(&folder, device, "y.npy");
            command.env("TENSMITH_CACHE", folder.path(cache)).env("XDG_CACHE_HOME", folder.path(cache));
            assert_eq!(built(&folder, command), 1, "{device} with {cache}");
        }
    }
}

/// A library that makes each write to a file under `FULL` fail as on a full disk. Mounting a small one needs privileges.
const FULL_DISK: &str = r#"
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <unistd.h>
ssize_t write(int file, const void *bytes, size_t count) {
  char link[64], path[4096] = "";
  snprintf(link, sizeof link, "/proc/self/fd/%d", file);
  if (readlink(link, path, sizeof path - 1) > 0 && !strncmp(path, FULL, strlen(FULL))) return errno = ENOSPC, -1;
  return syscall(SYS_write, file, bytes, count);
}
"#;

#[cfg(target_os = "linux")]
#[test]
fn a_full_cache_costs_only_time() {
    for device in cpu_and_opencl() {
        let folder = Folder::new();
        let cache = folder.0.path().canonicalize().unwrap().join("cache");
        fs::create_dir(&cache).unwrap();
        folder.put("full.c", FULL_DISK);
        let mut cc = Command::new("cc");
        cc.current_dir(folder.0.path()).args(["-shared", "-fPIC", "full.c", "-o", "full.so"]);
        exits(0, cc.arg(format!("-DFULL={cache:?}")));
        for _ in 0..2 {
            let mut command = bench(&folder, device, "y.npy");
            command.env("LD_PRELOAD", folder.path("full.so"));
            assert_eq!(built(&folder, command), 1, "{device}");
        }
        assert_eq!(entries(&cache), 0);
    }
}

#[test]
fn six_processes_share_a_cold_cache() {
    for device in cpu_and_opencl() {
        let folder = Folder::new();
        let outputs = (0..6).map(|number| format!("y{number}.npy"));
        let start = |output: String| (bench(&folder, device, &output).stdout(Stdio::null()).spawn().unwrap(), output);
        for (mut child, output) in outputs.map(start).collect::<Vec<_>>() {
            assert!(child.wait().unwrap().success(), "{device}");
            assert_eq!(folder.tensor(&output), pair(4.0, 5.0));
        }
        assert_eq!((entries(&folder.path("cache")), built(&folder, bench(&folder, device, "y.npy"))), (1, 0));
    }
}

fn entries(cache: &Path) -> usize {
    fs::read_dir(cache.join("kernels")).map_or(0, Iterator::count)
}
