//! A plan's kernels as one shared object, built on one machine and loaded on another.

use super::compiler::{cc_flags, in_private_folder};
use super::cross::compiler_for;
use super::imports;
use crate::cache::{Key, Store};
use crate::parallel::build_each;
use crate::watch::Watcher;
use crate::{Error, Progress, Result};
use libloading::os::unix::{Library, RTLD_LOCAL, RTLD_NOW};
use std::fs::{self, File};
use std::io;
use std::path::Path;
use tensmith_plan::{Arch, Isa, Kernel};

/// With `-z defs`, a call to a function that the runtime does not hand over fails here, and not on the device.
const LINK_FLAGS: [&str; 6] = [
    "-shared",
    "-nostdlib",
    "-fno-builtin",
    "-ffunction-sections",
    "-Wl,-z,defs,-z,noexecstack,--gc-sections,--hash-style=both,--build-id=none",
    // Android 15 has pages of 16 KiB, and some ARM servers of 64.
    "-Wl,-z,max-page-size=65536,-z,noseparate-code,-z,norelro",
];

pub(crate) fn build(kernels: &[Kernel], isa: Isa, store: &Store, progress: Progress) -> Result<Vec<u8>> {
    let arch = Arch::of(isa);
    let compiler = compiler_for(arch)?;
    let mut flags = cc_flags(isa);
    flags.retain(|&flag| flag != "-shared");
    // A stack protector needs the C library. Android keeps x18 for itself.
    flags.extend(["-fno-stack-protector", "-fno-ident"]);
    flags.push(match arch {
        Arch::X86_64 => "-march=x86-64",
        Arch::Aarch64 => "-ffixed-x18",
    });

    let (identity, compile) = (compiler.identity(), [&flags[..], &["-c"]].concat());
    let (objects, _) = build_each(kernels, progress, &Watcher(None), |kernel| {
        store.load_or_build(
            &Key::new(&["cpu object", &identity, &flags.join(" "), &kernel.source]),
            || compiler.invoke(&kernel.name, &kernel.source, &[], &compile, &[], store),
            |object| Ok((format!("{}.o", kernel.name), object.to_vec())),
        )
    })?;
    let link = [&flags[..], &LINK_FLAGS].concat();
    let object = compiler.invoke(imports::LINK, &imports::source(), &objects, &link, &[], store)?;
    if arch_of(&object) != Some(arch) {
        let cause = format!("{compiler} does not make ELF code for {arch}");
        return Err(Error::unavailable(cause, "name a compiler for that processor and for Linux or Android"));
    }
    Ok(object)
}

/// From the `e_machine` field of a 64-bit, little-endian ELF file.
fn arch_of(object: &[u8]) -> Option<Arch> {
    match object.strip_prefix(b"\x7fELF\x02\x01")?.get(12..14)? {
        [62, 0] => Some(Arch::X86_64),
        [183, 0] => Some(Arch::Aarch64),
        _ => None,
    }
}

/// A shared object in this process.
pub(super) struct Object {
    pub library: Library,
    /// Outlives the library, as the dynamic linker knows that by a name with this file's number in it.
    _memory: Option<File>,
}

impl Object {
    pub fn new(library: Library) -> Self {
        Self { library, _memory: None }
    }

    /// Loads from memory where the system allows it, so that no folder need be writable.
    pub fn load(arch: Arch, code: &[u8], store: &Store) -> Result<Self> {
        if Arch::HOST != Some(arch) {
            let host = std::env::consts::ARCH;
            return Err(Error::Plan(format!("its code was built for {arch}, but this processor is {host}")));
        }
        let from_file = |folder: &Path| {
            let path = folder.join("kernels.so");
            fs::write(&path, code)?;
            open(&path).map(Self::new)
        };
        let object = Self::from_memory(code).or_else(|_| in_private_folder(store, from_file).map(|(_, it)| it))?;
        // SAFETY: `build` gave it this prototype, and the table is static.
        unsafe {
            let link = object.library.get::<unsafe extern "C" fn(*const imports::Address)>(imports::LINK.as_bytes());
            link.map_err(|error| Error::Plan(format!("its code is incomplete: {error}")))?(imports::TABLE.as_ptr());
        }
        Ok(object)
    }

    #[cfg(any(target_os = "linux", target_os = "android"))]
    fn from_memory(code: &[u8]) -> io::Result<Self> {
        use std::io::Write;
        use std::os::fd::FromRawFd;

        // SAFETY: the name is a C string. The call is made directly, as older C libraries do not wrap it.
        let number = unsafe { libc::syscall(libc::SYS_memfd_create, c"tensmith".as_ptr(), libc::MFD_CLOEXEC) };
        if number < 0 {
            return Err(io::Error::last_os_error());
        }
        // SAFETY: the descriptor is new, so nothing else owns it.
        let mut memory = unsafe { File::from_raw_fd(number as i32) };
        memory.write_all(code)?;
        // The process's number rather than `self`, which a debugger would take to mean its own.
        let path = format!("/proc/{}/fd/{number}", fs::read_link("/proc/self")?.display());
        Ok(Self { library: open(Path::new(&path))?, _memory: Some(memory) })
    }

    #[cfg(not(any(target_os = "linux", target_os = "android")))]
    fn from_memory(_: &[u8]) -> io::Result<Self> {
        Err(io::ErrorKind::Unsupported.into())
    }
}

fn open(path: &Path) -> io::Result<Library> {
    // SAFETY: it is a plan's code, which is trusted as its kernels are.
    unsafe { Library::open(Some(path), RTLD_NOW | RTLD_LOCAL) }.map_err(io::Error::other)
}
