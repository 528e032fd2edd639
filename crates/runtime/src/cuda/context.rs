//! A device's primary context, and the objects that live in it.

use super::api::{Api, DRIVER};
use crate::Result;
use crate::library::{Handle, call};
use std::marker::PhantomData;
use std::sync::Arc;

/// The primary context is the one that other CUDA libraries in the process use too.
pub(super) struct Context {
    pub api: &'static Api,
    device: i32,
    handle: Handle,
}

impl Context {
    pub fn retain(api: &'static Api, device: i32) -> Result<Arc<Self>> {
        let mut handle = Handle::NULL;
        // SAFETY: there is room for one handle.
        unsafe { call!(api, cuDevicePrimaryCtxRetain(&mut handle, device))? };
        Ok(Arc::new(Self { api, device, handle }))
    }

    /// Makes this the thread's context until the guard is dropped, and then puts back the one that the thread had.
    pub fn enter(&self) -> Result<Current> {
        DRIVER.check()?;
        // SAFETY: the context is retained.
        unsafe { call!(self.api, cuCtxPushCurrent_v2(self.handle))? };
        Ok(Current { api: self.api, _on_this_thread: PhantomData })
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        if DRIVER.is_inherited() {
            return;
        }
        // SAFETY: this balances `retain`, and each object in the context holds an `Arc` of it.
        unsafe { (self.api.cuDevicePrimaryCtxRelease_v2)(self.device) };
    }
}

#[must_use]
pub(super) struct Current {
    api: &'static Api,
    _on_this_thread: PhantomData<*const ()>,
}

impl Drop for Current {
    fn drop(&mut self) {
        let mut popped = Handle::NULL;
        // SAFETY: this balances the push in `enter`, on the same thread.
        unsafe { (self.api.cuCtxPopCurrent_v2)(&mut popped) };
    }
}

/// A stream, module, graph or event, or an allocation's address.
pub(super) struct Object<T: Copy = Handle> {
    pub handle: T,
    destroy: unsafe extern "C" fn(T) -> i32,
    context: Arc<Context>,
}

impl<T: Copy> Object<T> {
    /// # Safety
    /// `handle` must be the caller's own, in this context, and of the kind that `destroy` takes.
    pub unsafe fn new(context: &Arc<Context>, handle: T, destroy: unsafe extern "C" fn(T) -> i32) -> Self {
        Self { handle, destroy, context: context.clone() }
    }
}

impl<T: Copy> Drop for Object<T> {
    fn drop(&mut self) {
        if let Ok(_current) = self.context.enter() {
            // SAFETY: `new` was given this object to destroy. Nothing can be done about a failure.
            unsafe { (self.destroy)(self.handle) };
        }
    }
}

/// Calls a function whose first argument receives a new handle, and owns the result. The context must be current.
macro_rules! create {
    ($context:expr, $name:ident($($argument:expr),*), $destroy:ident) => {{
        let (api, mut handle) = ($context.api, $crate::library::Handle::NULL);
        $crate::library::call!(api, $name(&mut handle, $($argument),*))
            .map(|()| $crate::cuda::context::Object::new($context, handle, api.$destroy))
    }};
}
pub(super) use create;
