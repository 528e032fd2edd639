//! What `doctor` says of OpenCL: the loader, the drivers that it is told of, and their platforms.

use super::api::Api;
use super::search::INSTALL_HELP;
use super::{discover, pocl};
use crate::doctor::{Finding, State};
use crate::{folders, host, library};
use std::path::{Path, PathBuf};
use std::{env, fs};

const KIND: &str = "opencl";

pub(crate) fn examine() -> Vec<Finding> {
    let mut findings = match Api::library() {
        Ok(path) => vec![Finding::found(KIND, "OpenCL loader", path.display())],
        Err(error) => return vec![Finding::failed(KIND, "OpenCL loader", State::Missing, &error)],
    };
    // The platforms go first, so that the loader opens each driver in its own way.
    let platforms = platforms();
    if host::path_variable("TENSMITH_OPENCL").is_none() {
        findings.extend(registrations().iter().map(|path| driver(path)));
    }
    findings.extend(platforms);
    findings
}

fn vendors() -> PathBuf {
    let named = ["OCL_ICD_VENDORS", "OPENCL_VENDOR_PATH"].into_iter().find_map(host::path_variable);
    named.unwrap_or_else(|| "/etc/OpenCL/vendors".into())
}

/// Libraries, and `.icd` files that each name one.
fn registrations() -> Vec<PathBuf> {
    let vendors = vendors();
    let mut paths = folders::children(&vendors, "");
    paths.retain(|path| is_icd(path));
    if vendors.is_file() {
        paths.push(vendors);
    }
    paths.extend(env::var_os("OCL_ICD_FILENAMES").iter().filter(|names| !names.is_empty()).flat_map(env::split_paths));
    paths
}

fn is_icd(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "icd")
}

fn driver(registration: &Path) -> Finding {
    const SUBJECT: &str = "OpenCL driver";
    const HELP: &str = "reinstall that driver, or remove its registration";
    let shown = registration.display().to_string();
    let (path, what) = match is_icd(registration).then(|| fs::read_to_string(registration)) {
        None => (registration.into(), shown),
        Some(Ok(text)) => (PathBuf::from(text.trim()), format!("{}, which {shown} names,", text.trim())),
        Some(Err(error)) => {
            return Finding::faulty(KIND, SUBJECT, State::Broken, format!("{shown} cannot be read: {error}"), HELP);
        }
    };
    match library::load(&what, vec![path], HELP, |_| Ok(())) {
        Ok(_) => Finding::found(KIND, SUBJECT, format!("{what} loads")),
        Err(missing) => Finding::failed(KIND, SUBJECT, State::Broken, &(&missing).into()),
    }
}

fn platforms() -> Vec<Finding> {
    const SUBJECT: &str = "OpenCL platform";
    let platforms = match discover::survey() {
        Ok(survey) => &survey.platforms,
        Err(error) => {
            let finding = Finding::failed(KIND, SUBJECT, State::Missing, &error);
            return vec![Finding { tried: vec![vendors().display().to_string()], ..finding }];
        }
    };
    let mut findings = Vec::new();
    for platform in platforms {
        let name = format!("{} ({})", platform.name, platform.version);
        findings.push(match &platform.outcome {
            Ok(devices) if devices.is_empty() => {
                Finding::faulty(KIND, SUBJECT, State::Missing, format!("{name} has no device"), INSTALL_HELP)
            }
            Ok(devices) => Finding::found(KIND, SUBJECT, format!("{name}, with {}", devices.join(", "))),
            Err(error) => Finding::faulty(KIND, SUBJECT, State::Broken, format!("on {name}, {error}"), INSTALL_HELP),
        });
        if platform.name == pocl::PLATFORM_NAME {
            findings.extend([pocl_linker(), pocl_cache()]);
        }
    }
    findings
}

fn pocl_linker() -> Finding {
    const SUBJECT: &str = "PoCL's linker";
    match pocl::linker() {
        Some(path) => Finding::found(KIND, SUBJECT, path.display()),
        None => {
            let detail = "there is no `ld`, so PoCL will abort at its first new kernel";
            Finding {
                tried: host::tried_on_path(&["ld"]),
                ..Finding::faulty(KIND, SUBJECT, State::Broken, detail, pocl::LINKER_HELP)
            }
        }
    }
}

fn pocl_cache() -> Finding {
    const SUBJECT: &str = "PoCL's cache";
    match pocl::cache_problem() {
        None => Finding::found(KIND, SUBJECT, pocl::cache_folder().display()),
        Some(problem) => Finding::faulty(KIND, SUBJECT, State::Broken, problem, pocl::CACHE_HELP),
    }
}
