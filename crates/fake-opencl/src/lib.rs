//! An OpenCL library that fails on request, for tests. All else goes to the real loader, so results are real.
//!
//! Give [`FakeOpenCl::library`] to a process as `TENSMITH_OPENCL`. Requests are files beside the library, so they take
//! effect in a process that is already running, and "once" means once among all the processes that load it.
//!
//! ```no_run
//! use tensmith_fake_opencl::{FakeOpenCl, Fault, Site};
//!
//! let Some(fake) = FakeOpenCl::build() else { return };
//! fake.once(Site::Launch, Fault::Abort);
//! let output = std::process::Command::new("tensmith").env("TENSMITH_OPENCL", fake.library()).arg("doctor").output();
//! assert_eq!(fake.injected(), 1);
//! ```

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use tempfile::TempDir;

/// What the library prints on stderr before it aborts, crashes, exits or hangs.
pub const LAST_WORDS: &str = "fake OpenCL: this is the end";

/// The log of a [`Fault::BuildFailure`], in the form that Clang gives.
pub const BUILD_LOG: &str = "<source>:2:3: error: the fake compiler refuses this line\n1 error generated.\n";

/// The status of a [`Fault::Exit`].
pub const EXIT_STATUS: i32 = 3;

/// The call that a fault strikes.
#[derive(Clone, Copy, Debug)]
pub enum Site {
    /// `clGetPlatformIDs`, the first call that a process makes.
    Start,
    /// `clBuildProgram`, from source or from a cached binary.
    Build,
    /// `clCreateBuffer`.
    Allocate,
    /// `clEnqueueNDRangeKernel`.
    Launch,
    /// `clCreateImage`.
    Image,
    /// `clEnqueueMapBuffer`.
    Map,
    /// `clCreateCommandBufferKHR`.
    Record,
    /// `clEnqueueCommandBufferKHR`.
    Replay,
}

/// The calls that are traced.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Call {
    /// A queue is made with profiling on.
    ProfilingQueue,
    /// A buffer is made with `CL_MEM_ALLOC_HOST_PTR`.
    HostBuffer,
    Image,
    Map,
    Unmap,
    /// A buffer is read or written.
    Copy,
    /// A program is made from source.
    Source,
    /// A kernel object is made.
    Kernel,
    /// A program's binary is fetched.
    Binary,
    Launch,
    Flush,
    /// For an event.
    Wait,
    Record,
    Replay,
}

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    Abort,
    Segfault,
    Exit,
    Hang,
    /// The call returns this status and does nothing.
    Status(i32),
    /// At [`Site::Launch`] or [`Site::Replay`]: nothing runs, `clFinish` succeeds, and only the event's status says -5.
    FailedEvent,
    /// At [`Site::Build`]: the build fails with [`BUILD_LOG`].
    BuildFailure,
}

impl Fault {
    /// `CL_MEM_OBJECT_ALLOCATION_FAILURE`. Drivers give it at [`Site::Allocate`], or as late as [`Site::Launch`].
    pub const OUT_OF_MEMORY: Self = Self::Status(-4);
    pub const OUT_OF_RESOURCES: Self = Self::Status(-5);
    pub const OUT_OF_HOST_MEMORY: Self = Self::Status(-6);
    pub const INVALID_WORK_GROUP_SIZE: Self = Self::Status(-54);
}

/// One copy of the library, with its own requests. Each method panics if its files cannot be written.
pub struct FakeOpenCl {
    folder: TempDir,
}

impl FakeOpenCl {
    /// Builds the library with `cc`. If that or the real loader is missing, it says so and gives `None`, or panics
    /// under CI.
    pub fn build() -> Option<Self> {
        let fake = Self { folder: TempDir::new().expect("a temporary folder") };
        fake.write("fake.c", include_str!("fake.c"));
        let built = Command::new("cc")
            .current_dir(fake.folder.path())
            .args(["-shared", "-fPIC", "fake.c", "-o"])
            .arg(fake.library())
            .args([format!("-DLAST_WORDS={LAST_WORDS:?}"), format!("-DBUILD_LOG={BUILD_LOG:?}")])
            .arg(format!("-DEXIT_STATUS={EXIT_STATUS}"))
            // `dlsym` searches a library's dependencies, so whatever the fake does not define is the loader's.
            .args(["-Wl,--no-as-needed", "-l:libOpenCL.so.1", "-ldl"])
            .output();
        let why = match built {
            Ok(output) if output.status.success() => return Some(fake),
            Ok(output) => String::from_utf8_lossy(&output.stderr).into_owned(),
            Err(error) => error.to_string(),
        };
        assert!(std::env::var_os("CI").is_none(), "the fake OpenCL library could not be built: {why}");
        eprintln!("skipped: the fake OpenCL library needs cc and libOpenCL.so.1: {why}");
        None
    }

    /// Builds a library at `path` that hands out this one's functions, as Google's for Pixels and cars do.
    pub fn build_shim(&self, path: &Path) {
        self.write("shim.c", include_str!("shim.c"));
        let mut cc = Command::new("cc");
        cc.args(["-shared", "-fPIC", "-o"]).arg(path).arg(self.folder.path().join("shim.c"));
        assert!(cc.arg(format!("-DDRIVER={:?}", self.library())).arg("-ldl").status().is_ok_and(|it| it.success()));
    }

    /// The value for `TENSMITH_OPENCL`.
    pub fn library(&self) -> PathBuf {
        self.folder.path().join("libFakeOpenCL.so")
    }

    /// The next such call fails.
    pub fn once(&self, site: Site, fault: Fault) {
        self.request(site, "once", fault);
    }

    /// Every such call fails, until [`FakeOpenCl::mend`].
    pub fn always(&self, site: Site, fault: Fault) {
        self.request(site, "always", fault);
    }

    /// Withdraws what [`FakeOpenCl::once`] or [`FakeOpenCl::always`] asked for.
    pub fn mend(&self, site: Site) {
        self.write(&format!("{site:?}"), "");
    }

    /// The device says that it is a GPU with groups of up to `max_group`, and 32 KiB of local memory on its chip.
    /// It must be asked for before the device is opened.
    pub fn pose_as_gpu(&self, max_group: u32) {
        self.write("gpu", &format!("{max_group} 0 Fake GPU"));
    }

    /// The same, for a GPU of this name that has groups of 256 and shares the host's memory.
    pub fn pose_as_phone(&self, name: &str) {
        self.write("gpu", &format!("256 1 {name}"));
    }

    /// The device's `CL_DEVICE_VERSION`. It must be asked for before the device is opened.
    pub fn claim_version(&self, version: &str) {
        self.write("version", version);
    }

    /// The device's largest 2D image and longest image over a buffer. With a side of zero, it has no images.
    /// It must be asked for before the device is opened.
    pub fn limit_images(&self, side: u32, line: u32) {
        self.write("images", &format!("{side} {line}"));
    }

    /// An event says that it is still running, even after `clFinish`, until it is waited for.
    pub fn mark_events_late(&self) {
        self.write("late", "1");
    }

    /// A launch with a larger group returns `status`, such as -54 or -5, though the driver gave no sign of that limit.
    pub fn refuse_groups_above(&self, limit: u32, status: i32) {
        self.write("groups", &format!("{limit} {status} 0"));
    }

    /// Every kernel says that it takes this much local memory. PoCL 5 would say none, whatever it declares.
    pub fn claim_local_bytes(&self, bytes: usize) {
        self.write("local", &bytes.to_string());
    }

    /// A launch with a larger group returns -54, and `CL_KERNEL_WORK_GROUP_SIZE` admits to the limit.
    pub fn limit_kernel_groups(&self, limit: u32) {
        self.write("groups", &format!("{limit} -54 1"));
    }

    /// A launch with a larger group meets a [`Fault::FailedEvent`], as if a watchdog had ended it.
    pub fn end_groups_above(&self, limit: u32) {
        self.refuse_groups_above(limit, 1);
    }

    /// How many calls have been made to fail.
    pub fn injected(&self) -> usize {
        self.read("injected").lines().count()
    }

    /// The group size of each launch that reached the real driver, in order.
    pub fn launched_groups(&self) -> Vec<usize> {
        self.read("launched").lines().map(|line| line.parse().expect("a group size")).collect()
    }

    /// Those of `kinds` among the calls since this was last asked, in order. No call may be under way.
    pub fn take_calls(&self, kinds: &[Call]) -> Vec<Call> {
        let wanted = |name: &str| kinds.iter().copied().find(|kind| format!("{kind:?}") == name);
        let calls = self.read("calls").lines().filter_map(wanted).collect();
        self.write("calls", "");
        calls
    }

    fn request(&self, site: Site, how_often: &str, fault: Fault) {
        let (action, status) = match fault {
            Fault::Status(status) => ("Status".into(), status),
            fault => (format!("{fault:?}"), 0),
        };
        self.write(&format!("{site:?}"), &format!("{how_often} {action} {status}"));
    }

    /// Atomic, as a process may be reading it.
    fn write(&self, name: &str, text: &str) {
        let (draft, path) = (self.folder.path().join(format!("{name}.new")), self.folder.path().join(name));
        fs::write(&draft, text).and_then(|()| fs::rename(draft, path)).expect("the temporary folder is writable");
    }

    fn read(&self, name: &str) -> String {
        fs::read_to_string(self.folder.path().join(name)).unwrap_or_default()
    }
}
