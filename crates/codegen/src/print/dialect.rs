//! How each language spells types, literals and the functions of its maths library.

use crate::kernel::{Array, Type};
use tensmith_plan::{Backend, DType, Scalar};

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    C,
    OpenCl,
    Cuda,
}

impl Dialect {
    pub fn of(backend: Backend) -> Self {
        match backend {
            Backend::Cpu { .. } => Self::C,
            Backend::OpenCl => Self::OpenCl,
            Backend::Cuda { .. } => Self::Cuda,
        }
    }

    /// `F16` is held as its bits, so no half extension is needed. A `Bool` is 0 or 1 alone, and 0 or -1 in a vector.
    pub fn type_name(self, ty: Type) -> String {
        let dtype = held_as(ty.dtype);
        let element = match (self, dtype) {
            (Self::OpenCl, DType::F32) => "float".into(),
            (Self::OpenCl, DType::F64) => "double".into(),
            (Self::OpenCl, _) => format!("{}{}", if dtype.is_signed_int() { "" } else { "u" }, int_word(dtype)),
            _ => dtype.to_string(),
        };
        match self {
            _ if ty.lanes == 1 => element,
            Self::OpenCl => format!("{element}{}", ty.lanes),
            _ => format!("{element}x{}", ty.lanes),
        }
    }

    /// The qualifier of a pointer into the array.
    pub fn space(self, array: Array) -> &'static str {
        match (self, array) {
            (Self::OpenCl, Array::Global(_)) => "global ",
            (Self::OpenCl, Array::Local(_)) => "local ",
            _ => "",
        }
    }

    /// The maths library's function of that name, for this dtype.
    pub fn function(self, name: &str, dtype: DType) -> String {
        let prefix = if self == Self::C { "__builtin_" } else { "" };
        let suffix = if self != Self::OpenCl && dtype == DType::F32 { "f" } else { "" };
        format!("{prefix}{name}{suffix}")
    }

    /// A literal of exactly the scalar's type and value, safe beside any operator.
    pub fn literal(self, scalar: Scalar) -> String {
        let (dtype, bits) = (scalar.dtype(), scalar.bits());
        let long = if self == Self::OpenCl { "L" } else { "LL" };
        let name = self.type_name(Type::scalar(dtype));
        let text = match dtype {
            DType::F32 | DType::F64 if !scalar.as_f64().is_finite() => {
                let value = scalar.as_f64();
                let special = match (self, value.is_nan()) {
                    (Self::C, true) => "__builtin_nanf(\"\")",
                    (Self::C, false) => "__builtin_inff()",
                    (Self::OpenCl, true) => "NAN",
                    (Self::OpenCl, false) => "INFINITY",
                    (Self::Cuda, true) => "__int_as_float(0x7fc00000)",
                    (Self::Cuda, false) => "__int_as_float(0x7f800000)",
                };
                return format!("(({name}){}{special})", if value < 0.0 { "-" } else { "" });
            }
            DType::F32 => format!("{scalar}f"),
            DType::F64 => scalar.to_string(),
            DType::Bool => bits.to_string(),
            // The least integer has no literal: its magnitude does not fit.
            DType::I32 | DType::I64 if scalar == Scalar::lowest(dtype) => {
                format!("{}{} - 1", scalar.as_int() + 1, if dtype == DType::I64 { long } else { "" })
            }
            DType::I32 => scalar.to_string(),
            DType::I64 => format!("{scalar}{long}"),
            DType::U32 => format!("{bits}U"),
            DType::U64 => format!("{bits}U{long}"),
            DType::F16 => return format!("(({name}){bits:#06x})"),
            DType::U8 | DType::I8 | DType::U16 | DType::I16 => return format!("(({name}){scalar})"),
            _ => unreachable!("{dtype} was lowered to its bits"),
        };
        if text.starts_with('-') { format!("({text})") } else { text }
    }
}

/// The dtype whose C type holds this one.
pub fn held_as(dtype: DType) -> DType {
    match dtype {
        DType::Bool => DType::I32,
        DType::F16 => DType::U16,
        other => other,
    }
}

pub fn int_word(dtype: DType) -> &'static str {
    match dtype.size() {
        1 => "char",
        2 => "short",
        4 => "int",
        _ => "long",
    }
}
