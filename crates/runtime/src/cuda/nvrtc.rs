//! NVIDIA's run-time compiler. It needs no GPU and no driver.

pub use super::handwritten::parameters;

use super::search::{paths, toolkits};
use crate::cache::{Key, Store};
use crate::failure::{self, Recipe};
use crate::folders::children;
use crate::library::{self, Find, Handle, Missing, call, symbols, text, text_at};
use crate::parallel::build_each;
use crate::watch::Watcher;
use crate::{Error, Progress, Result, host};
use std::ffi::{CString, c_char};
use std::path::PathBuf;
use std::ptr::null;
use tensmith_plan::{CodeKind, Kernel};

pub(super) const INSTALL_HELP: &str = "install it with `pip install nvidia-cuda-nvrtc` (`nvidia-cuda-nvrtc-cu12` for a CUDA 12 \
    driver), as the package's `cuda` and `cuda12` extras do, or install the CUDA toolkit, or set TENSMITH_NVRTC to the library";
const UNSUITED_HELP: &str = "install a release that knows this GPU and is no later than its driver, with `pip install \
    --upgrade nvidia-cuda-nvrtc` (`nvidia-cuda-nvrtc-cu12` for a CUDA 12 driver), or set TENSMITH_NVRTC to one; an artifact can \
    instead be built for an earlier target, whose code later GPUs also run";

symbols! {
    struct Api {
        fn nvrtcVersion(major: *mut i32, minor: *mut i32) -> i32;
        fn nvrtcGetNumSupportedArchs(count: *mut i32) -> i32;
        fn nvrtcGetSupportedArchs(architectures: *mut i32) -> i32;
        fn nvrtcGetErrorString(status: i32) -> *const c_char;
        fn nvrtcCreateProgram(
            program: *mut Handle, source: *const c_char, name: *const c_char,
            count: i32, headers: *const *const c_char, header_names: *const *const c_char
        ) -> i32;
        fn nvrtcDestroyProgram(program: *mut Handle) -> i32;
        fn nvrtcAddNameExpression(program: Handle, expression: *const c_char) -> i32;
        fn nvrtcGetLoweredName(program: Handle, expression: *const c_char, symbol: *mut *const c_char) -> i32;
        fn nvrtcCompileProgram(program: Handle, count: i32, options: *const *const c_char) -> i32;
        fn nvrtcGetProgramLogSize(program: Handle, size: *mut usize) -> i32;
        fn nvrtcGetProgramLog(program: Handle, log: *mut u8) -> i32;
        fn nvrtcGetCUBINSize(program: Handle, size: *mut usize) -> i32;
        fn nvrtcGetCUBIN(program: Handle, cubin: *mut u8) -> i32;
        fn nvrtcGetPTXSize(program: Handle, size: *mut usize) -> i32;
        fn nvrtcGetPTX(program: Handle, ptx: *mut u8) -> i32;
    }
}

impl Api {
    fn check(&self, what: &str, status: i32) -> Result<()> {
        if status == 0 {
            return Ok(());
        }
        // SAFETY: it gives a static C string for any status.
        let name = unsafe { text_at((self.nvrtcGetErrorString)(status)) }.unwrap_or_default();
        Err(Error::Driver(format!("{what} failed with {name} ({status})")))
    }

    /// Its major and minor release, and the compute capabilities that it builds for, from the oldest.
    fn describe(&self) -> Result<([i32; 2], Vec<i32>)> {
        let (mut major, mut minor, mut count) = (0, 0, 0);
        // SAFETY: each pointer takes one `int`.
        unsafe {
            call!(self, nvrtcVersion(&mut major, &mut minor))?;
            call!(self, nvrtcGetNumSupportedArchs(&mut count))?;
        }
        let mut architectures = vec![0; count.max(0) as usize];
        // SAFETY: there is room for as many as it counted.
        unsafe { call!(self, nvrtcGetSupportedArchs(architectures.as_mut_ptr()))? };
        Ok(([major, minor], architectures))
    }
}

/// What an NVRTC's code must run on.
#[derive(Clone, Copy)]
pub(super) struct Gpu {
    pub sm: u32,
    /// The major release of CUDA that its driver is for, if it is on this machine.
    pub driver: Option<i32>,
}

impl Gpu {
    pub fn elsewhere(sm: u32) -> Self {
        Self { sm, driver: None }
    }

    /// Why an NVRTC of this major release, which builds for these compute capabilities, will not do.
    fn objection(self, major: i32, architectures: &[i32]) -> Option<String> {
        if let Some(driver) = self.driver.filter(|&driver| driver < major) {
            return Some(format!("whose code a CUDA {driver} driver cannot load"));
        }
        let known: Vec<_> = architectures.iter().map(i32::to_string).collect();
        let is_known = known.contains(&self.sm.to_string());
        (!is_known).then(|| format!("which builds for sm_{}, but not for sm_{}", known.join(", "), self.sm))
    }
}

/// Compiles CUDA C to a cubin for compute capability `sm`, such as 90. Without NVRTC, the error is `Unavailable`.
pub fn compile(source: &str, sm: u32) -> Result<Vec<u8>> {
    Nvrtc::find(Some(Gpu::elsewhere(sm)))?.compile("source", source, sm)
}

/// A cubin for each kernel, and PTX for the GPUs that come after `sm`.
pub(crate) fn build_all(
    kernels: &[Kernel],
    sm: u32,
    store: &Store,
    progress: Progress,
) -> Result<Vec<(CodeKind, Vec<u8>)>> {
    let nvrtc = Nvrtc::find(Some(Gpu::elsewhere(sm)))?;
    let identity = nvrtc.identity(sm);
    let (built, _) = build_each(kernels, progress, &Watcher(None), |Kernel { name, source, .. }| {
        let (cubin_key, ptx_key) = (Key::new(&["cuda", &identity, source]), Key::new(&["ptx", &identity, source]));
        let keep = |code: &[u8]| Ok(code.to_vec());
        let (cubin, origin) = store.load_or_build(&cubin_key, || nvrtc.compile(name, source, sm), keep)?;
        let (ptx, _) = store.load_or_build(&ptx_key, || nvrtc.compile_to_ptx(name, source, sm), keep)?;
        Ok(((cubin, ptx), origin))
    })?;
    let label = |(index, (cubin, ptx))| [(CodeKind::Cubin(index), cubin), (CodeKind::Ptx(index), ptx)];
    Ok(built.into_iter().enumerate().flat_map(label).collect())
}

pub(super) struct Nvrtc {
    api: Api,
    pub path: PathBuf,
    /// Such as "NVRTC 13.0".
    pub name: String,
}

impl Nvrtc {
    /// The first that suits `gpu`, or the first of all. Those passed over are named in the error, with the reason.
    pub fn find(gpu: Option<Gpu>) -> std::result::Result<Self, Missing> {
        let mut was_any_found = false;
        let resolve = |find: Find| {
            let api = Api::resolve(find)?;
            let ([major, minor], architectures) = api.describe().map_err(|error| error.to_string())?;
            let name = format!("NVRTC {major}.{minor}");
            was_any_found = true;
            match gpu.and_then(|gpu| gpu.objection(major, &architectures)) {
                Some(objection) => Err(format!("{name}, {objection}")),
                None => Ok((api, name)),
            }
        };
        let ((api, name), path) = library::first_of(paths(), resolve).map_err(|tried| match was_any_found {
            true => tried.because("no NVRTC that is installed suits this GPU", UNSUITED_HELP),
            false => tried.because("NVRTC, the CUDA compiler, could not be loaded", INSTALL_HELP),
        })?;
        // A bare name does not say where its headers are, and it also matches a library that an earlier search opened.
        let path = library::file_of(api.nvrtcVersion as *const _).unwrap_or(path);
        // NVRTC opens its builtins by name, and only some releases look beside themselves. One already open is found.
        // If none opens here, the log of the first build says so.
        for builtins in path.parent().into_iter().flat_map(|folder| children(folder, "libnvrtc-builtins.so.")) {
            let _ = library::open_forever(&builtins);
        }
        Ok(Self { api, path, name })
    }

    /// All but the source that a cubin depends on.
    pub fn identity(&self, sm: u32) -> String {
        format!("{}\n{}\n{}", self.name, host::file_identity(&self.path), option(sm))
    }

    pub fn recipe(&self, sm: u32) -> Recipe {
        Recipe::python(include_str!("build.py"), &[self.path.display().to_string()], vec![option(sm)])
    }

    pub fn compile(&self, kernel: &str, source: &str, sm: u32) -> Result<Vec<u8>> {
        self.program(kernel, source, sm, &option(sm))?.cubin()
    }

    /// A compile of its own, since the PTX behind a cubin for `sm_90a` runs on no other GPU.
    fn compile_to_ptx(&self, kernel: &str, source: &str, sm: u32) -> Result<Vec<u8>> {
        self.program(kernel, source, sm, &format!("--gpu-architecture=compute_{sm}"))?.ptx()
    }

    fn program(&self, kernel: &str, source: &str, sm: u32, option: &str) -> Result<Program<'_>> {
        self.try_program(kernel, source, &[option.into()], &[])?.map_err(|log| match failure::lacks_resources(&log) {
            true => Error::refused(kernel, log, None),
            false => Error::build(format!("{} for sm_{sm}", self.name), kernel, source, log),
        })
    }

    /// The inner error is the log. Each of `expressions` names a kernel, whose symbol can then be asked for.
    pub fn try_program(
        &self,
        name: &str,
        source: &str,
        options: &[String],
        expressions: &[String],
    ) -> Result<std::result::Result<Program<'_>, String>> {
        let c_strings =
            |texts: &[String]| texts.iter().map(|text| CString::new(&text[..]).ok()).collect::<Option<Vec<_>>>();
        let (api, file) = (&self.api, CString::new(format!("{name}.cu")));
        let (Ok(source), Ok(file), Some(options), Some(expressions)) =
            (CString::new(source), file, c_strings(options), c_strings(expressions))
        else {
            return Ok(Err("the source has a NUL in it".into()));
        };
        let mut handle = Handle::NULL;
        // SAFETY: both strings end in NUL, and there are no headers.
        unsafe { call!(api, nvrtcCreateProgram(&mut handle, source.as_ptr(), file.as_ptr(), 0, null(), null()))? };
        let program = Program { api, handle };
        for expression in &expressions {
            // SAFETY: the program is alive and not yet compiled, and this is a C string.
            unsafe { call!(api, nvrtcAddNameExpression(handle, expression.as_ptr()))? };
        }
        let options: Vec<_> = options.iter().map(|option| option.as_ptr()).collect();
        // SAFETY: there are that many options, all C strings. Distinct programs may be compiled on several threads at once.
        let Err(error) = (unsafe { call!(api, nvrtcCompileProgram(handle, options.len() as i32, options.as_ptr())) })
        else {
            return Ok(Ok(program));
        };
        let log = program.read("nvrtcGetProgramLog", api.nvrtcGetProgramLogSize, api.nvrtcGetProgramLog)?;
        Ok(Err(format!("{}\n({error})", text(&log))))
    }

    /// Where a toolkit or NVIDIA's wheels keep headers such as `cuda_fp16.h`, as far as those are installed.
    pub fn header_folders(&self) -> impl Iterator<Item = PathBuf> {
        let beside = self
            .path
            .parent()
            .into_iter()
            .flat_map(|lib| ["../include", "../../cuda_runtime/include"].map(|it| lib.join(it)));
        let toolkits = toolkits().map(|toolkit| toolkit.join("include"));
        beside.filter(|folder| folder.is_absolute()).chain(toolkits).filter(|folder| folder.is_dir())
    }
}

/// The defaults are otherwise right: IEEE division and square root, denormals kept, and multiply-adds fused.
pub(super) fn option(sm: u32) -> String {
    // Hopper's own instructions need its own target.
    format!("--gpu-architecture=sm_{sm}{}", if sm == 90 { "a" } else { "" })
}

pub(super) struct Program<'a> {
    api: &'a Api,
    handle: Handle,
}

impl Program<'_> {
    pub fn cubin(&self) -> Result<Vec<u8>> {
        self.read("nvrtcGetCUBIN", self.api.nvrtcGetCUBINSize, self.api.nvrtcGetCUBIN)
    }

    pub fn ptx(&self) -> Result<Vec<u8>> {
        self.read("nvrtcGetPTX", self.api.nvrtcGetPTXSize, self.api.nvrtcGetPTX)
    }

    /// The symbol of one of the expressions that it was compiled with.
    pub fn lowered(&self, expression: &str) -> Result<String> {
        let (expression, mut symbol) = (CString::new(expression).unwrap_or_default(), null());
        // SAFETY: the program is compiled, and on success gives a C string that lasts as long as it does.
        unsafe {
            call!(self.api, nvrtcGetLoweredName(self.handle, expression.as_ptr(), &mut symbol))?;
            Ok(text_at(symbol).unwrap_or_default())
        }
    }

    /// `measure` and `get` are the pair of functions for one result.
    fn read(
        &self,
        what: &str,
        measure: unsafe extern "C" fn(Handle, *mut usize) -> i32,
        get: unsafe extern "C" fn(Handle, *mut u8) -> i32,
    ) -> Result<Vec<u8>> {
        let mut size = 0;
        // SAFETY: the program is alive, and this writes one `size_t`.
        self.api.check(what, unsafe { measure(self.handle, &mut size) })?;
        let mut bytes = vec![0; size];
        // SAFETY: there is as much room as it asked for.
        self.api.check(what, unsafe { get(self.handle, bytes.as_mut_ptr()) })?;
        Ok(bytes)
    }
}

impl Drop for Program<'_> {
    fn drop(&mut self) {
        // SAFETY: the program is alive, and is not used again.
        unsafe { (self.api.nvrtcDestroyProgram)(&mut self.handle) };
    }
}
