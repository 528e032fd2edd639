//! Saves a failed build, so that it can be repeated and reported without the model.

use super::BuildError;
use crate::{Cache, folders};
use std::path::{Path, PathBuf};
use std::{fs, io};

pub(super) const SCRIPT: &str = "reproduce.sh";
const PREFIX: &str = "failed-";
const KEPT: usize = 16;

/// How to build a source file by hand: `command`, the file, and then `options`.
pub(crate) struct Recipe {
    pub command: Vec<String>,
    pub options: Vec<String>,
    /// For a compiler that is a library, the text of the `build.py` that `command` runs.
    pub helper: Option<&'static str>,
}

impl Recipe {
    /// `helper` takes `arguments`, the file and the options.
    pub fn python(helper: &'static str, arguments: &[String], options: Vec<String>) -> Self {
        let command = [&["python3".into(), "build.py".into()], arguments].concat();
        Self { command, options, helper: Some(helper) }
    }
}

/// Saves under the cache, or else under the temporary folder.
pub(super) fn save(error: &BuildError, extension: &str, recipe: &Recipe, cache: &Cache) -> Option<PathBuf> {
    let source = format!("{}.{extension}", error.kernel);
    let words = recipe.command.iter().chain([&source]).chain(&recipe.options);
    let command = words.map(|word| shell_word(word)).collect::<Vec<_>>().join(" ");
    let script = format!("#!/bin/sh\ncd \"$(dirname \"$0\")\" && exec {command}\n");
    let options = recipe.options.join(" ") + "\n";
    let readme = format!(
        "Tensmith {}: {error}\n\n{source} is the source, options.txt the options and build.log the whole log.\n\
         `sh {SCRIPT}` repeats the build.\n",
        env!("CARGO_PKG_VERSION")
    );
    let mut files = vec![
        (source.as_str(), error.code.as_str()),
        ("options.txt", &options),
        ("build.log", &error.log),
        ("README.txt", &readme),
        (SCRIPT, &script),
    ];
    files.extend(recipe.helper.map(|helper| ("build.py", helper)));

    let under = |parent: PathBuf| write(&parent.join("failures"), &files).ok();
    cache.folder().and_then(under).or_else(|| folders::temporary().and_then(under))
}

/// A folder that could not be written whole is removed. Its name is known to nobody before then.
fn write(parent: &Path, files: &[(&str, &str)]) -> io::Result<PathBuf> {
    folders::make(parent)?;
    for (old, _) in folders::newest_first(parent, |name| name.starts_with(PREFIX)).iter().skip(KEPT - 1) {
        let _ = fs::remove_dir_all(old);
    }
    let folder = tempfile::Builder::new().prefix(PREFIX).tempdir_in(parent)?;
    files.iter().try_for_each(|(name, text)| fs::write(folder.path().join(name), text))?;
    Ok(folder.keep())
}

/// One word for the shell.
pub fn shell_word(word: &str) -> String {
    let plain = !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_=./+:".contains(c));
    if plain { word.into() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}
