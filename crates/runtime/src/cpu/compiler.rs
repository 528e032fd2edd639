//! The system's C compiler.

use crate::cache::Store;
use crate::doctor::{Finding, State};
use crate::failure::Recipe;
use crate::{Error, Result, host};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fmt, fs, io};
use tempfile::TempDir;
use tensmith_plan::{Isa, Kernel};

const OBJECT: &str = "kernel.so";
const INSTALL_HELP: &str = "install gcc or clang (on Debian, `apt install gcc libc6-dev`), or name one in TENSMITH_CC";
/// What gcc and clang say where their assembler, their linker or the C library's own files are missing.
const LACKS_A_PART: [&str; 4] =
    ["cannot execute", "cannot find 'ld'", "cannot find crti.o", "Executable \"ld\" doesn't exist"];

/// What gcc or clang needs to build a kernel as a shared object. `-lm` goes after the source file.
pub fn cc_flags(isa: Isa) -> Vec<&'static str> {
    let output =
        ["-O2", "-std=gnu11", "-shared", "-fPIC", "-pipe", "-Wno-psabi", "-Werror=implicit-function-declaration"];
    let semantics = ["-ffp-contract=fast", "-fno-math-errno", "-fno-trapping-math", "-fwrapv", "-fno-strict-aliasing"];
    // Kernels come vectorised, so the loop vectoriser only costs build time. Both compilers take this spelling.
    let vectorisers = ["-fno-tree-vectorize", "-ftree-slp-vectorize"];
    // Spelled out, as `-march=x86-64-v3` needs gcc 11 or clang 12.
    let v3 = ["-mavx2", "-mfma", "-mf16c", "-mbmi", "-mbmi2", "-mlzcnt", "-mmovbe", "-mpopcnt"];
    let v4 = ["-mavx512f", "-mavx512bw", "-mavx512cd", "-mavx512dq", "-mavx512vl", "-mprefer-vector-width=512"];

    let mut flags = [&output[..], &semantics, &vectorisers].concat();
    match isa {
        Isa::Baseline | Isa::Neon => {}
        Isa::Avx2 => flags.extend(v3),
        Isa::Avx512 => flags.extend(v3.into_iter().chain(v4)),
    }
    flags
}

pub(super) struct Compiler {
    program: PathBuf,
    arguments: Vec<String>,
}

impl Compiler {
    pub fn new(program: PathBuf, arguments: Vec<String>) -> Self {
        Self { program, arguments }
    }

    /// `None` if the variable is unset or blank.
    pub fn named_in(variable: &str, help: &str) -> Option<Result<Self>> {
        let command = env::var_os(variable)?.to_string_lossy().into_owned();
        let missing = || Error::unavailable(format!("{variable} is {command:?}, but there is no such program"), help);
        (!command.trim().is_empty()).then(|| Self::parse(&command).ok_or_else(missing))
    }

    fn named() -> Option<Result<Self>> {
        ["TENSMITH_CC", "CC"].iter().find_map(|variable| Self::named_in(variable, INSTALL_HELP))
    }

    pub fn find() -> Result<Self> {
        if let Some(named) = Self::named() {
            return named;
        }
        let names = ["cc", "gcc", "clang"];
        names.into_iter().find_map(Self::parse).ok_or_else(|| {
            let tried = host::tried_on_path(&names).join("\n  ");
            Error::unavailable(format!("no C compiler was found; tried:\n  {tried}"), INSTALL_HELP)
        })
    }

    /// A path, which may have spaces in it, or a command with arguments such as `ccache gcc`.
    fn parse(command: &str) -> Option<Self> {
        if let Some(program) = host::find_program(command) {
            return Some(Self { program, arguments: Vec::new() });
        }
        let mut words = command.split_whitespace();
        Some(Self { program: host::find_program(words.next()?)?, arguments: words.map(Into::into).collect() })
    }

    /// Changes when the compiler does. A wrapper's arguments may name the real one.
    pub fn identity(&self) -> String {
        let wrapped = self.arguments.iter().filter_map(|argument| host::find_program(argument));
        let programs = [self.program.clone()].into_iter().chain(wrapped);
        programs.fold(self.to_string(), |identity, program| identity + "\n" + &host::file_identity(&program))
    }

    /// Gives the bytes of a shared object.
    pub fn compile(&self, kernel: &Kernel, flags: &[&str], store: &Store) -> Result<Vec<u8>> {
        self.invoke(&kernel.name, &kernel.source, &[], flags, &["-lm"], store)
    }

    /// Runs on the C in `code` and on `objects`, each a file's name and its bytes. Gives the file that it wrote.
    pub fn invoke(
        &self,
        name: &str,
        code: &str,
        objects: &[(String, Vec<u8>)],
        flags: &[&str],
        libraries: &[&str],
        store: &Store,
    ) -> Result<Vec<u8>> {
        // A file rather than a pipe, so that the log can quote the failing line.
        let source = format!("{name}.c");
        let (folder, ()) = in_private_folder(store, |folder| {
            fs::write(folder.join(&source), code)?;
            objects.iter().try_for_each(|(name, bytes)| fs::write(folder.join(name), bytes))
        })?;
        let output = Command::new(&self.program)
            .args(&self.arguments)
            .args(flags)
            .args([&source, "-o", OBJECT])
            .args(objects.iter().map(|(name, _)| name))
            .args(libraries)
            .current_dir(&folder)
            .env("TMPDIR", folder.path())
            .output()
            .map_err(|error| Error::unavailable(format!("{self} could not be started: {error}"), INSTALL_HELP))?;

        let outcome = match fs::read(folder.path().join(OBJECT)) {
            Ok(built) if output.status.success() => return Ok(built),
            _ if output.status.success() => "it reported success, but wrote no output".into(),
            _ => output.status.to_string(),
        };
        let log = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
        if let Some(line) = log.lines().find(|line| LACKS_A_PART.iter().any(|words| line.contains(words))) {
            return Err(Error::unavailable(format!("{self} is not installed whole: {line}"), INSTALL_HELP));
        }
        Err(Error::build(self.to_string(), name, code, format!("{log}({outcome})")))
    }

    pub fn recipe(&self, flags: &[&str]) -> Recipe {
        let command = [self.program.display().to_string()].into_iter().chain(self.arguments.clone());
        let options = flags.iter().chain(&["-o", OBJECT, "-lm"]).map(ToString::to_string);
        Recipe { command: command.collect(), options: options.collect(), helper: None }
    }

    /// The first line that it prints when asked, or why there is none.
    fn version(&self) -> std::result::Result<String, String> {
        let output = Command::new(&self.program).args(&self.arguments).arg("--version").output();
        let output = output.map_err(|error| error.to_string())?;
        let first_line = |bytes| String::from_utf8_lossy(bytes).lines().next().unwrap_or_default().to_owned();
        if output.status.success() {
            Ok(first_line(&output.stdout))
        } else {
            Err(format!("{} ({})", first_line(&output.stderr), output.status))
        }
    }
}

/// Whether one is on `PATH` or is named. One that is named wrongly counts, so that the mistake is reported.
pub fn has_c_compiler() -> bool {
    Compiler::named().is_some() || Compiler::find().is_ok()
}

pub(crate) fn examine() -> Finding {
    let (kind, subject) = ("cpu", "C compiler");
    match Compiler::find().map(|compiler| (compiler.version(), compiler)) {
        Ok((Ok(version), compiler)) => Finding::found(kind, subject, format!("{version}, at {compiler}")),
        Ok((Err(why), compiler)) => {
            Finding::faulty(kind, subject, State::Broken, format!("`{compiler} --version` failed: {why}"), INSTALL_HELP)
        }
        Err(error) => Finding::failed(kind, subject, State::Missing, &error),
    }
}

impl fmt::Display for Compiler {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}", self.program.display())?;
        self.arguments.iter().try_for_each(|argument| write!(f, " {argument}"))
    }
}

/// Acts in a new folder under the temporary one or, as that may be full or forbid running code, under the cache.
pub(super) fn in_private_folder<T>(store: &Store, action: impl Fn(&Path) -> io::Result<T>) -> Result<(TempDir, T)> {
    let under = |parent: &Path| -> io::Result<_> {
        let folder = tempfile::Builder::new().prefix("tensmith-").tempdir_in(parent)?;
        let value = action(folder.path())?;
        Ok((folder, value))
    };
    let temporary = env::temp_dir();
    under(&temporary).or_else(|error| {
        store.make_folder().and_then(|cache| under(cache).ok()).ok_or_else(|| {
            Error::unavailable(
                format!("a kernel could not be built or loaded in {}: {error}", temporary.display()),
                "set TMPDIR to a writable folder that is not mounted noexec",
            )
        })
    })
}
