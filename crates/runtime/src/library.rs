//! Loads drivers at run time, so that one binary starts on any machine.

use crate::Error;
use libloading::Library;
use std::ffi::{CStr, OsStr, c_char, c_void};
use std::mem::ManuallyDrop;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr::NonNull;

/// Ends the line for a place that was tried and held nothing.
pub(crate) const NOT_FOUND: &str = "not found";

/// Gives the address of a function in a library that is never unloaded, or says why there is none.
pub(crate) type Find<'a> = &'a dyn Fn(&CStr) -> Result<NonNull<c_void>, String>;

/// Declares a table of C functions, each of which is looked up under its field's name.
macro_rules! symbols {
    ($(#[$doc:meta])* struct $table:ident { $(fn $name:ident($($argument:ident: $type:ty),* $(,)?) -> $result:ty;)* }) => {
        $(#[$doc])*
        #[allow(non_snake_case)]
        pub(crate) struct $table {
            $(pub $name: unsafe extern "C" fn($($argument: $type),*) -> $result,)*
        }

        impl $table {
            pub(super) fn resolve(find: $crate::library::Find) -> std::result::Result<Self, String> {
                $(
                    let name = std::ffi::CStr::from_bytes_with_nul(concat!(stringify!($name), "\0").as_bytes());
                    let address = find(name.expect("an identifier has no NUL"))?.as_ptr();
                    // SAFETY: the type is the function's C prototype, and its library is never unloaded.
                    #[allow(non_snake_case)]
                    let $name = unsafe {
                        std::mem::transmute::<*mut std::ffi::c_void, unsafe extern "C" fn($($type),*) -> $result>(address)
                    };
                )*
                Ok(Self { $($name),* })
            }
        }
    };
}
pub(crate) use symbols;

/// Calls a function of a table, and hands its name and status to the table's `check`.
macro_rules! call {
    ($table:expr, $name:ident($($argument:expr),* $(,)?)) => {
        $table.check(stringify!($name), ($table.$name)($($argument),*))
    };
}
pub(crate) use call;

/// A driver's opaque pointer to one of its objects.
#[derive(Clone, Copy, PartialEq)]
#[repr(transparent)]
pub(crate) struct Handle(pub *mut c_void);

impl Handle {
    pub const NULL: Self = Self(std::ptr::null_mut());
}

// SAFETY: a handle is never dereferenced here, and OpenCL and CUDA objects belong to no thread.
unsafe impl Send for Handle {}
// SAFETY: as above. The calls that are not thread-safe (on one cl_kernel, or one CUDA graph) are behind `&mut`.
unsafe impl Sync for Handle {}

/// Why a driver cannot be used. It is found once and reported each time.
#[derive(Clone)]
pub(crate) struct Missing {
    pub cause: String,
    pub help: &'static str,
}

impl From<&Missing> for Error {
    fn from(missing: &Missing) -> Self {
        Self::unavailable(&missing.cause, missing.help)
    }
}

impl From<Missing> for Error {
    fn from(missing: Missing) -> Self {
        Self::from(&missing)
    }
}

/// Opens a library for the life of the process: drivers start threads and set exit handlers, so unloading one crashes.
pub(crate) fn open_forever(path: &Path) -> Result<ManuallyDrop<Library>, libloading::Error> {
    // SAFETY: this runs the initialisers of a driver that the user installed or named, which is trusted.
    unsafe { Library::new(path) }.map(ManuallyDrop::new)
}

fn address(library: &Library, name: &CStr) -> Result<NonNull<c_void>, String> {
    // SAFETY: any symbol's address can be taken as a pointer.
    let symbol = unsafe { library.get::<*mut c_void>(name.to_bytes_with_nul()) }.map_err(|error| error.to_string())?;
    NonNull::new(*symbol).ok_or_else(|| format!("{} is null", name.to_string_lossy()))
}

/// Whether the loader's `reason` is that there is no such file, in the words of glibc, musl or Android.
fn is_absent(path: &str, reason: &str) -> bool {
    reason.starts_with("cannot open shared object file: No such file")
        || reason == format!("Error loading shared library {path}: No such file or directory")
        || reason == format!("dlopen failed: library \"{path}\" not found")
}

/// The paths that would not do, a line for each with its reason.
pub(crate) struct Tried(String);

impl Tried {
    pub fn because(self, cause: &str, help: &'static str) -> Missing {
        Missing { cause: format!("{cause}; tried:{}", self.0), help }
    }
}

/// [`first_of`], for a library that is known by the name `what`.
pub(crate) fn load<Table>(
    what: &str,
    paths: Vec<PathBuf>,
    help: &'static str,
    resolve: impl Fn(Find) -> Result<Table, String>,
) -> Result<(Table, PathBuf), Missing> {
    first_of(paths, resolve).map_err(|tried| tried.because(&format!("{what} could not be loaded"), help))
}

/// The first of `paths` that opens and that `resolve` takes. A bare name is looked for on the system's library path.
pub(crate) fn first_of<Table>(
    paths: Vec<PathBuf>,
    mut resolve: impl FnMut(Find) -> Result<Table, String>,
) -> Result<(Table, PathBuf), Tried> {
    let mut lines = String::new();
    for path in paths {
        let library = open_forever(&path).map_err(|error| error.to_string());
        match library.and_then(|library| resolve(&|name| address(&library, name))) {
            Ok(table) => return Ok((table, path)),
            Err(error) => {
                let path = path.display().to_string();
                let reason = error.strip_prefix(&format!("{path}: ")).unwrap_or(&error);
                lines += &format!("\n  {path}: {}", if is_absent(&path, reason) { NOT_FOUND } else { reason });
            }
        }
    }
    Err(Tried(lines))
}

/// The program or library that holds a function, which must be this code's own or of a library that is never unloaded.
pub(crate) fn file_of(function: *const c_void) -> Option<PathBuf> {
    // SAFETY: `Dl_info` is pointers, for which zero is valid. On success, the name is null or a C string that lasts as
    // long as its file is loaded.
    unsafe {
        let mut info: libc::Dl_info = std::mem::zeroed();
        let is_found = libc::dladdr(function, &mut info) != 0 && !info.dli_fname.is_null();
        is_found.then(|| OsStr::from_bytes(CStr::from_ptr(info.dli_fname).to_bytes()).into())
    }
}

/// The text in a buffer that a driver filled, up to its NUL.
pub(crate) fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).trim_end().into()
}

/// # Safety
/// `pointer` must be null or a C string.
pub(crate) unsafe fn text_at(pointer: *const c_char) -> Option<String> {
    // SAFETY: the caller's promise.
    (!pointer.is_null()).then(|| text(unsafe { CStr::from_ptr(pointer) }.to_bytes()))
}
