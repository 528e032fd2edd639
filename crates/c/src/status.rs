//! Failures, as they cross to C.

use std::cell::RefCell;
use std::ffi::{CStr, CString, c_char};
use std::panic::{AssertUnwindSafe, catch_unwind};
use tensmith_runtime::Error as RuntimeError;

/// What a call came to. Later releases may add values, and each but zero is a failure.
#[derive(Clone, Copy, Debug)]
#[repr(C)]
pub enum TensmithStatus {
    Ok = 0,
    /// An argument is null or malformed, or calls came in the wrong order.
    Usage = 1,
    /// The artifact is missing or damaged, or is in a newer format.
    Artifact = 2,
    /// The artifact has no code for this device.
    Mismatch = 3,
    /// The device is absent, or its driver failed.
    Device = 4,
    /// The driver could not build a kernel.
    Build = 5,
    /// The inputs do not fit the model, or hold bad data such as an index out of range.
    Input = 6,
    /// Something is too large, or memory ran out.
    Limit = 7,
    /// The device can no longer be used in this process.
    Lost = 8,
    /// A fault in Tensmith. Close the model.
    Internal = 9,
}

#[derive(Debug)]
pub(crate) struct Failure {
    status: TensmithStatus,
    message: String,
}

pub(crate) type Result<T> = std::result::Result<T, Failure>;

impl Failure {
    pub fn new(status: TensmithStatus, cause: impl ToString, help: Option<&str>) -> Self {
        let help = help.map(|help| format!("\n  help: {help}")).unwrap_or_default();
        Self { status, message: cause.to_string() + &help }
    }

    pub fn usage(cause: impl ToString) -> Self {
        Self::new(TensmithStatus::Usage, cause, None)
    }

    pub fn null(argument: &str) -> Self {
        Self::usage(format!("the argument `{argument}` is null"))
    }

    pub fn artifact(status: TensmithStatus, error: tensmith_artifact::Error) -> Self {
        Self::new(status, error.cause, error.help.as_deref())
    }
}

impl From<RuntimeError> for Failure {
    fn from(error: RuntimeError) -> Self {
        let status = match error {
            RuntimeError::Usage(_) => TensmithStatus::Usage,
            RuntimeError::Plan(_) => TensmithStatus::Artifact,
            RuntimeError::Build(_) => TensmithStatus::Build,
            RuntimeError::Input(_) | RuntimeError::Fault(_) => TensmithStatus::Input,
            RuntimeError::Limit(_) => TensmithStatus::Limit,
            RuntimeError::Lost { .. } => TensmithStatus::Lost,
            _ => TensmithStatus::Device,
        };
        Self::new(status, &error, error.help())
    }
}

thread_local! {
    static LAST_ERROR: RefCell<CString> = RefCell::default();
}

/// Runs the body of an exported function, so that no panic reaches the caller.
pub(crate) fn guard(body: impl FnOnce() -> Result<()>) -> TensmithStatus {
    let outcome = catch_unwind(AssertUnwindSafe(body)).unwrap_or_else(|panic| {
        let text = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
        let cause = format!("Tensmith failed within itself: {}", text.unwrap_or("there is no message"));
        Err(Failure::new(TensmithStatus::Internal, cause, Some("please report this")))
    });
    let Err(Failure { status, message }) = outcome else { return TensmithStatus::Ok };
    // A thread that is ending may have lost its slot, and then the status alone must do.
    let _ = LAST_ERROR.try_with(|last| last.replace(c_string(&message)));
    status
}

/// Explains this thread's latest failure, in UTF-8: the cause and, where there is any, a line of advice.
///
/// It is never null, and is valid until this thread's next failure.
#[unsafe(no_mangle)]
pub extern "C" fn tensmith_last_error() -> *const c_char {
    LAST_ERROR.try_with(|last| last.borrow().as_ptr()).unwrap_or(c"".as_ptr())
}

/// A model's names may hold a NUL, which would cut the text short.
pub(crate) fn c_string(text: &str) -> CString {
    CString::new(text.replace('\0', "\\0")).unwrap_or_default()
}

/// # Safety
/// `text` must be null, or a C string that outlives the result.
pub(crate) unsafe fn c_str<'a>(text: *const c_char) -> Option<&'a CStr> {
    // SAFETY: the caller's promise.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) })
}

/// Stores what `make` gives at `place`, which is null after a failure.
///
/// # Safety
/// `place` must be null or writable.
pub(crate) unsafe fn create<T>(name: &str, place: *mut *mut T, make: impl FnOnce() -> Result<T>) -> TensmithStatus {
    guard(|| {
        if place.is_null() {
            return Err(Failure::null(name));
        }
        // SAFETY: the caller's promise.
        let store = |value| unsafe { place.write(value) };
        store(std::ptr::null_mut());
        store(Box::into_raw(Box::new(make()?)));
        Ok(())
    })
}

/// # Safety
/// `value` must be null, or have come from [`create`] and be used no more.
pub(crate) unsafe fn destroy<T>(value: *mut T) {
    guard(|| {
        // SAFETY: the caller's promise.
        drop((!value.is_null()).then(|| unsafe { Box::from_raw(value) }));
        Ok(())
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_becomes_a_status_with_its_whole_message() {
        assert!(matches!(guard(|| panic!("a name with a {} in it", '\0')), TensmithStatus::Internal));
        let message = LAST_ERROR.with_borrow(|last| last.to_string_lossy().into_owned());
        assert!(message.ends_with("a name with a \\0 in it\n  help: please report this"), "{message}");
    }
}
