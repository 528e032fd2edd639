//! Where NVRTC may be.

use crate::folders::children;
use crate::{host, library};
use std::path::{Path, PathBuf};

const NAMES: [&str; 3] = ["libnvrtc.so.13", "libnvrtc.so.12", "libnvrtc.so"];
/// Only there does the folder above hold what the user installed. Above a program it could be anyone's, as /tmp is.
const PYTHON_MODULE: &str = "tensmith/_native.abi3.so";

pub(super) fn toolkits() -> impl Iterator<Item = PathBuf> {
    ["CUDA_HOME", "CUDA_PATH"].into_iter().filter_map(host::path_variable).chain(["/usr/local/cuda".into()])
}

/// `TENSMITH_NVRTC` alone if it is set. Otherwise a wheel beside Tensmith's own, which the user asked for by an extra,
/// and then the library path, toolkits, and the wheels of other environments.
pub(super) fn paths() -> Vec<PathBuf> {
    let inside = |folder: PathBuf| NAMES.map(|name| folder.join(name));
    if let Some(path) = host::path_variable("TENSMITH_NVRTC") {
        return if path.is_dir() { inside(path).into() } else { vec![path] };
    }
    let own = library::file_of(paths as *const _).filter(|file| file.is_absolute() && file.ends_with(PYTHON_MODULE));
    let beside = own.iter().filter_map(|file| file.parent()?.parent()).flat_map(wheels_in).flat_map(inside);
    let toolkits = toolkits().map(|toolkit| toolkit.join("lib64"));
    let conda = host::path_variable("CONDA_PREFIX").map(|prefix| prefix.join("lib"));
    let elsewhere = toolkits.chain(conda).chain(package_folders().flat_map(|folder| wheels_in(&folder)));

    let mut paths = Vec::new();
    for path in beside.chain(NAMES.map(Into::into)).chain(elsewhere.flat_map(inside)) {
        if !paths.contains(&path) {
            paths.push(path);
        }
    }
    paths
}

/// The folders that hold NVRTC, among NVIDIA's wheels in a folder of Python packages.
fn wheels_in(packages: &Path) -> Vec<PathBuf> {
    let folders = children(&packages.join("nvidia"), "").into_iter().map(|wheel| wheel.join("lib"));
    folders.filter(|folder| NAMES.iter().any(|name| folder.join(name).exists())).collect()
}

/// Those of the active environment, and of the `python3` on PATH.
fn package_folders() -> impl Iterator<Item = PathBuf> {
    let prefix = |program: PathBuf| Some(program.parent()?.parent()?.to_owned());
    let python = host::find_program("python3").and_then(prefix);
    // A system Python's pip installs under one of these, not under its own prefix.
    let system = [std::env::home_dir().map(|home| home.join(".local")), Some("/usr/local".into())];
    let prefixes = [host::path_variable("VIRTUAL_ENV"), python].into_iter().chain(system).flatten();
    prefixes
        .flat_map(|prefix| [prefix.join("lib"), prefix.join("lib64")])
        .flat_map(|lib| children(&lib, "python3"))
        .flat_map(|python| [python.join("site-packages"), python.join("dist-packages")])
}
