//! The exported functions on a model.

use crate::dlpack::DLTensor;
use crate::loaded::{Loaded, SharedNotes};
use crate::options::TensmithOptions;
use crate::port::{Described, TensmithPort};
use crate::status::{Failure, Result, TensmithStatus, c_str, c_string, create, destroy, guard};
use std::ffi::{CString, OsStr, c_char, c_void};
use std::os::unix::ffi::OsStrExt;
use std::ptr::null;
use std::slice;
use std::sync::{Arc, Mutex, MutexGuard, TryLockError};
use tensmith_artifact::{ALIGNMENT, Artifact};

const MAX_TIMED_RUNS: usize = 1_000_000;

/// An artifact on a device. Its strings and ports are valid until it is closed.
pub struct TensmithModel {
    device: CString,
    device_name: CString,
    inputs: Vec<Described>,
    outputs: Vec<Described>,
    notes: SharedNotes,
    loaded: Mutex<Loaded>,
}

impl TensmithModel {
    /// # Safety
    /// `options` must be null or live.
    unsafe fn new(artifact: tensmith_artifact::Result<Artifact>, options: *const TensmithOptions) -> Result<Self> {
        let artifact = artifact.map_err(|error| Failure::artifact(TensmithStatus::Artifact, error))?;
        // SAFETY: the caller's promise.
        let loaded = Loaded::new(artifact, &unsafe { options.as_ref() }.cloned().unwrap_or_default())?;
        let (signature, device) = (loaded.artifact.signature(), loaded.device.info());
        let describe = |port| Described::new(port, &signature.dims);
        Ok(Self {
            device: c_string(&device.id),
            device_name: c_string(&device.target.name),
            inputs: signature.inputs.iter().map(describe).collect(),
            outputs: signature.outputs.iter().map(describe).collect(),
            notes: loaded.notes.clone(),
            loaded: Mutex::new(loaded),
        })
    }
}

/// # Safety
/// `model` must be null, or stay open while the result lives.
unsafe fn lock<'a>(model: *mut TensmithModel) -> Result<MutexGuard<'a, Loaded>> {
    // SAFETY: the caller's promise.
    let model = unsafe { model.as_ref() }.ok_or_else(|| Failure::null("model"))?;
    model.loaded.try_lock().map_err(|error| match error {
        TryLockError::WouldBlock => {
            let help = "take turns, or open the artifact once for each thread";
            Failure::new(TensmithStatus::Usage, "another thread is running this model", Some(help))
        }
        TryLockError::Poisoned(_) => {
            Failure::new(TensmithStatus::Internal, "an earlier fault left this model unusable", Some("open it again"))
        }
    })
}

/// The caller's memory.
struct Borrowed(*const u8, usize);

// SAFETY: it is only read, and the caller leaves it unchanged.
unsafe impl Send for Borrowed {}
// SAFETY: as above.
unsafe impl Sync for Borrowed {}

impl Borrowed {
    /// # Safety
    /// `bytes` must be null, or hold `size` bytes that stay as they are while the result lives.
    unsafe fn new(bytes: *const c_void, size: usize) -> Result<Self> {
        match (bytes.is_null(), isize::try_from(size)) {
            (true, _) => Err(Failure::null("bytes")),
            (_, Err(_)) => Err(Failure::usage(format!("a size of {size} bytes is impossible"))),
            _ => Ok(Self(bytes.cast(), size)),
        }
    }
}

impl AsRef<[u8]> for Borrowed {
    fn as_ref(&self) -> &[u8] {
        // SAFETY: it was promised to `new`.
        unsafe { slice::from_raw_parts(self.0, self.1) }
    }
}

/// Maps an artifact, checks every byte, and loads the best of its targets on the device. After a failure `*model` is null.
///
/// The file must not be written to until the model is closed. It may be deleted, or have another renamed over it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensmith_model_open(
    path: *const c_char,
    options: *const TensmithOptions,
    model: *mut *mut TensmithModel,
) -> TensmithStatus {
    // SAFETY: the header asks for a C string, for live options or null, and for a place to write to.
    unsafe {
        create("model", model, || {
            let path = OsStr::from_bytes(c_str(path).ok_or_else(|| Failure::null("path"))?.to_bytes());
            TensmithModel::new(Artifact::open(path.as_ref()), options)
        })
    }
}

/// The same for an artifact in memory. It takes a copy, so `bytes` may be freed once this returns.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensmith_model_open_memory(
    bytes: *const c_void,
    size: usize,
    options: *const TensmithOptions,
    model: *mut *mut TensmithModel,
) -> TensmithStatus {
    // SAFETY: the header asks for `size` bytes, for live options or null, and for a place to write to.
    unsafe {
        create("model", model, || {
            TensmithModel::new(Artifact::from_bytes(Borrowed::new(bytes, size)?.as_ref()), options)
        })
    }
}

/// The same with no copy. `bytes` must start at a multiple of 64, and stay as they are until the model is closed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensmith_model_open_in_place(
    bytes: *const c_void,
    size: usize,
    options: *const TensmithOptions,
    model: *mut *mut TensmithModel,
) -> TensmithStatus {
    // SAFETY: as above, and the header asks that the bytes outlive the model.
    unsafe {
        create("model", model, || {
            if !bytes.addr().is_multiple_of(ALIGNMENT) {
                let cause = format!("the address in `bytes` is not a multiple of {ALIGNMENT}");
                let help = "align the memory, or use tensmith_model_open_memory, which takes a copy";
                return Err(Failure::new(TensmithStatus::Usage, cause, Some(help)));
            }
            TensmithModel::new(Artifact::parse(Arc::new(Borrowed::new(bytes, size)?)), options)
        })
    }
}

/// Frees the model, its outputs and its threads. Does nothing to null.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensmith_model_close(model: *mut TensmithModel) {
    // SAFETY: the header asks for an open model that no other thread uses.
    unsafe { destroy(model) }
}

/// The device that it is on, such as "opencl:0". Given a null model, this and the functions like it give null or zero.
#[unsafe(no_mangle)]
pub extern "C" fn tensmith_model_device(model: Option<&TensmithModel>) -> *const c_char {
    model.map_or(null(), |model| model.device.as_ptr())
}

/// What that device calls itself.
#[unsafe(no_mangle)]
pub extern "C" fn tensmith_model_device_name(model: Option<&TensmithModel>) -> *const c_char {
    model.map_or(null(), |model| model.device_name.as_ptr())
}

/// The artifact's target that is in use, such as "mali-g52". It changes if the driver refuses a kernel in a run.
#[unsafe(no_mangle)]
pub extern "C" fn tensmith_model_target(model: Option<&TensmithModel>) -> *const c_char {
    model.and_then(|model| Some(model.notes.get().targets.last()?.as_ptr())).unwrap_or(null())
}

/// The model's warnings so far, oldest first, and null past the last. Each says why it may be slow, and what to do.
#[unsafe(no_mangle)]
pub extern "C" fn tensmith_model_warning(model: Option<&TensmithModel>, index: usize) -> *const c_char {
    model.and_then(|model| Some(model.notes.get().warnings.get(index)?.as_ptr())).unwrap_or(null())
}

#[unsafe(no_mangle)]
pub extern "C" fn tensmith_model_input_count(model: Option<&TensmithModel>) -> usize {
    model.map_or(0, |model| model.inputs.len())
}

/// Null past the last.
#[unsafe(no_mangle)]
pub extern "C" fn tensmith_model_input(model: Option<&TensmithModel>, index: usize) -> Option<&TensmithPort> {
    Some(&model?.inputs.get(index)?.port)
}

#[unsafe(no_mangle)]
pub extern "C" fn tensmith_model_output_count(model: Option<&TensmithModel>) -> usize {
    model.map_or(0, |model| model.outputs.len())
}

/// Null past the last.
#[unsafe(no_mangle)]
pub extern "C" fn tensmith_model_output(model: Option<&TensmithModel>, index: usize) -> Option<&TensmithPort> {
    Some(&model?.outputs.get(index)?.port)
}

/// Runs the model once, and waits for it. It stays usable after bad inputs.
///
/// `inputs` has a tensor for each input, in order, in host memory, with any strides and any alignment. Free dimensions
/// are taken from their shapes. They may be this model's last outputs.
///
/// `*outputs` is set to a dense tensor in host memory for each output, or to null after a failure. They belong to the
/// model, and are valid until its next tensmith_model_run or until it is closed.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensmith_model_run(
    model: *mut TensmithModel,
    inputs: *const DLTensor,
    input_count: usize,
    outputs: *mut *const DLTensor,
) -> TensmithStatus {
    guard(|| {
        if outputs.is_null() {
            return Err(Failure::null("outputs"));
        }
        // SAFETY: the header asks for an open model, for that many sound tensors, and for a place to write to.
        unsafe {
            outputs.write(null());
            outputs.write(lock(model)?.run(inputs, input_count)?.as_ptr());
        }
        Ok(())
    })
}

/// Runs the model `runs` more times (1 to 1,000,000) on the last run's inputs, and writes each time to `seconds`.
///
/// As in `tensmith bench`, a time is from the first launch to the end of the last, with the tensors on the device.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn tensmith_model_time(
    model: *mut TensmithModel,
    runs: usize,
    seconds: *mut f64,
) -> TensmithStatus {
    guard(|| {
        if !(1..=MAX_TIMED_RUNS).contains(&runs) {
            return Err(Failure::usage(format!("{runs} runs were asked for; expected 1 to {MAX_TIMED_RUNS}")));
        }
        if seconds.is_null() {
            return Err(Failure::null("seconds"));
        }
        // SAFETY: the header asks for an open model.
        for (run, time) in (0..runs).zip(unsafe { lock(model) }?.time(runs)?) {
            // SAFETY: the header asks for room for `runs` values.
            unsafe { seconds.add(run).write(time.as_secs_f64()) };
        }
        Ok(())
    })
}
