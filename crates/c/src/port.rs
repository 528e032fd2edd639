use crate::dlpack::DLDataType;
use crate::status::c_string;
use std::ffi::{CString, c_char};
use std::ptr::null;
use tensmith_plan::Port;

/// An input or an output. It belongs to its model. Later releases may add fields at the end.
#[repr(C)]
pub struct TensmithPort {
    pub name: *const c_char,
    pub dtype: DLDataType,
    pub ndim: i32,
    /// An extent for each axis, or -1 where that depends on the inputs.
    pub shape: *const i64,
    /// For each axis whose extent is -1, its name or formula, such as "4*height". Null for the others.
    pub shape_names: *const *const c_char,
}

/// A port, and the memory that it points to.
pub(crate) struct Described {
    pub port: TensmithPort,
    _memory: (CString, Vec<i64>, Vec<Option<CString>>, Vec<*const c_char>),
}

impl Described {
    pub fn new(port: &Port, dims: &[String]) -> Self {
        let shape: Vec<_> = port.shape.iter().map(|extent| extent.as_const().unwrap_or(-1)).collect();
        let names = port.shape.iter().map(|extent| extent.as_const().is_none().then(|| c_string(&extent.text(dims))));
        let names: Vec<_> = names.collect();
        let pointers: Vec<_> = names.iter().map(|name| name.as_ref().map_or(null(), |name| name.as_ptr())).collect();
        let memory = (c_string(&port.name), shape, names, pointers);
        let (name, shape, _, pointers) = &memory;
        let port = TensmithPort {
            name: name.as_ptr(),
            dtype: port.dtype.into(),
            ndim: shape.len() as i32,
            shape: shape.as_ptr(),
            shape_names: pointers.as_ptr(),
        };
        Self { port, _memory: memory }
    }
}
