//! `--input`, `--output` and `--output-dir`: which file stands for which of the model's tensors.

use crate::args::TensorArgs;
use crate::failure::{Failure, Result};
use crate::terminal;
use std::collections::{BTreeSet, HashSet};
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};
use tensmith::{Extent, Port, Tensors};

/// Leaves room for a suffix within the 255 bytes that file systems allow.
const MAX_STEM_BYTES: usize = 200;

pub fn read_inputs(files: &[OsString], ports: &[Port]) -> Result<Tensors> {
    let mut inputs = Tensors::new();
    for arg in files {
        let (ports, path) = split(arg, ports, "input")?;
        for (name, tensor) in Tensors::read(path, ports)?.iter() {
            if inputs.insert(name, tensor.clone()).is_some() {
                return Err(Failure::new(format!("input {name:?} was given twice; expected it once")));
            }
        }
    }
    Ok(inputs)
}

/// Says which free dimensions no given input has.
pub fn note_assumed_dims<'a>(ports: &'a [Port], given: &Tensors) {
    let free = |were_given: bool| -> BTreeSet<&str> {
        let ports = ports.iter().filter(|port| given.get(&port.name).is_some() == were_given);
        let name = |extent: &'a Extent| if let Extent::Free(name) = extent { Some(name.as_str()) } else { None };
        ports.flat_map(|port| port.shape.iter()).filter_map(name).collect()
    };
    for name in free(false).difference(&free(true)) {
        terminal::tell(&format!("note: free dimension {name:?} is taken as 1; --dim NAME=N or --input sets it"));
    }
}

/// Each file to write, and the outputs that go in it.
pub struct Destinations(Vec<(PathBuf, Vec<Port>)>);

impl Destinations {
    /// Fails now for a file that could not be written after the run.
    pub fn check(args: &TensorArgs, ports: &[Port], model: &Path) -> Result<Self> {
        let mut files = Self(Vec::new());
        for arg in &args.outputs {
            let (ports, path) = split(arg, ports, "output")?;
            files.add(path, ports);
        }
        if let Some(folder) = &args.output_dir {
            std::fs::create_dir_all(folder)
                .map_err(|error| Failure::new(format!("cannot make the folder {}: {error}", folder.display())))?;
            let names: Vec<_> = ports.iter().map(|port| port.name.as_str()).collect();
            for (port, stem) in ports.iter().zip(file_stems(&names)) {
                files.add(&folder.join(stem + ".npy"), std::slice::from_ref(port));
            }
        }
        for (path, ports) in &files.0 {
            Tensors::check_write(path, ports)?;
            check_destination(path, model)?;
        }
        Ok(files)
    }

    fn add(&mut self, path: &Path, ports: &[Port]) {
        let wanted = identity(path);
        let position = self.0.iter().position(|(held, _)| identity(held) == wanted).unwrap_or_else(|| {
            self.0.push((path.into(), Vec::new()));
            self.0.len() - 1
        });
        let held = &mut self.0[position].1;
        for port in ports {
            if !held.contains(port) {
                held.push(port.clone());
            }
        }
    }

    /// Writes the files, and gives a line for each output written.
    pub fn write(&self, outputs: &Tensors) -> Result<Vec<String>> {
        let mut lines = Vec::new();
        for (path, ports) in &self.0 {
            ports.iter().map(|port| (&port.name, outputs[&port.name].clone())).collect::<Tensors>().write(path)?;
            let line = |port: &Port| format!("{}: {} {} -> {}", port.name, port.shape, port.dtype, path.display());
            lines.extend(ports.iter().map(line));
        }
        Ok(lines)
    }
}

/// Fails before the work for a file that has no folder, or that is the model.
pub fn check_destination(path: &Path, model: &Path) -> Result {
    if identity(path) == identity(model) {
        return Err(Failure::usage(format!("{} is the model itself; expected another file to write", path.display())));
    }
    if !identity(path).parent().is_some_and(Path::is_dir) {
        return Err(Failure::new(format!("cannot write {}: its folder does not exist", path.display())));
    }
    Ok(())
}

/// The same for two spellings of one file, even before it exists.
fn identity(path: &Path) -> PathBuf {
    let in_folder = || Some(std::path::absolute(path).ok()?.parent()?.canonicalize().ok()?.join(path.file_name()?));
    path.canonicalize().ok().or_else(in_folder).unwrap_or_else(|| path.into())
}

/// Splits `[NAME=]FILE` into the ports that it stands for and its file. Either half may hold `=`, so the longest of
/// the model's names that fits is taken.
fn split<'a>(arg: &'a OsStr, ports: &'a [Port], kind: &str) -> Result<(&'a [Port], &'a Path)> {
    let named = |port: &'a Port| {
        let file = arg.as_encoded_bytes().strip_prefix(port.name.as_bytes())?.strip_prefix(b"=")?;
        // SAFETY: these bytes are the end of an `OsStr`, split just after the UTF-8 text "=", which is allowed.
        Some((port, Path::new(unsafe { OsStr::from_encoded_bytes_unchecked(file) })))
    };
    if let Some((port, path)) = ports.iter().filter_map(named).max_by_key(|(port, _)| port.name.len()) {
        if path.as_os_str().is_empty() {
            return Err(Failure::usage(format!("--{kind} names {:?} but no file; expected NAME=FILE", port.name)));
        }
        return Ok((std::slice::from_ref(port), path));
    }
    let (path, text) = (Path::new(arg), arg.to_string_lossy());
    let only_its_folder_has_one = || {
        path.parent().is_some_and(Path::is_dir)
            && !path.file_name().unwrap_or_default().as_encoded_bytes().contains(&b'=')
    };
    match text.rsplit_once('=') {
        Some((name, _)) if !(text.starts_with("./") || path.is_file() || only_its_folder_has_one()) => {
            let names: Vec<_> = ports.iter().map(|port| format!("{:?}", port.name)).collect();
            let names = if names.is_empty() { "none".into() } else { names.join(", ") };
            Err(Failure::new(format!("the model has no {kind} {name:?}; its {kind}s are {names}"))
                .with_help("`tensmith inspect MODEL` shows their shapes and dtypes"))
        }
        _ => Ok((ports, path)),
    }
}

/// A file name for each name that is safe, and distinct even where case is ignored. A safe name keeps itself.
fn file_stems(names: &[&str]) -> Vec<String> {
    let mut stems: Vec<_> = names.iter().map(|name| safe_stem(name)).collect();
    let mut order: Vec<_> = (0..names.len()).collect();
    order.sort_by_key(|&i| stems[i] != names[i]);
    let mut taken = HashSet::new();
    for i in order {
        let (stem, mut copy) = (stems[i].clone(), 1);
        while !taken.insert(stems[i].to_lowercase()) {
            copy += 1;
            stems[i] = format!("{stem}-{copy}");
        }
    }
    stems
}

fn safe_stem(name: &str) -> String {
    let safe = |(at, c): (usize, char)| if c.is_alphanumeric() || (at > 0 && "-.".contains(c)) { c } else { '_' };
    let stem: String = name.char_indices().take_while(|(at, _)| *at < MAX_STEM_BYTES).map(safe).collect();
    if stem.is_empty() { "_".into() } else { stem }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn file_names_are_safe_and_distinct_and_a_safe_name_keeps_itself() {
        let stems = file_stems(&["a:0", "a_0", "A_0", "../up", "", "naïve.v1"]);
        assert_eq!(stems, ["a_0-3", "a_0", "A_0-2", "_._up", "_", "naïve.v1"]);
    }

    #[test]
    fn a_long_name_fits_a_file_name() {
        assert!(safe_stem(&"é".repeat(500)).len() < 240);
    }
}
