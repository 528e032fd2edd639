//! The types and helper functions that a kernel uses. There are no headers, which keeps builds short and lets NVRTC
//! work with no toolkit. Each helper has an include guard, so that kernels can be joined into one program.

use super::Dialect;
use super::dialect::{held_as, int_word};
use crate::kernel::Type;
use std::collections::BTreeSet;
use tensmith_plan::DType;

#[derive(Default)]
pub struct Prelude {
    pub types: BTreeSet<Type>,
    /// The lanes of each conversion between half and single precision.
    conversions: BTreeSet<usize>,
    helpers: BTreeSet<&'static str>,
}

impl Prelude {
    /// Notes that a helper is needed, and gives back its name.
    pub fn call(&mut self, helper: &'static str) -> &'static str {
        self.helpers.insert(helper);
        helper
    }

    /// The function that gives this type from the other of `F16` and `F32`.
    pub fn half_conversion(&mut self, to: Type) -> String {
        self.conversions.insert(to.lanes);
        self.types.extend([to.of(DType::F16), to.of(DType::F32)]);
        format!("{}{}", if to.dtype == DType::F16 { "to_half" } else { "from_half" }, suffix(to.lanes))
    }

    pub fn text(&self, dialect: Dialect) -> String {
        let mut text = self.type_definitions(dialect);
        let conversions = self.conversions.iter().map(|&lanes| (format!("half{lanes}"), conversion(dialect, lanes)));
        let helpers = self.helpers.iter().map(|&name| (name.to_owned(), helper(dialect, name).to_owned()));
        for (name, body) in conversions.chain(helpers) {
            text += &format!("#ifndef HAS_{0}\n#define HAS_{0}\n{body}#endif\n", name.to_uppercase());
        }
        text
    }

    fn type_definitions(&self, dialect: Dialect) -> String {
        if dialect == Dialect::OpenCl {
            let doubles = self.types.iter().any(|ty| ty.dtype == DType::F64);
            return if doubles { "#pragma OPENCL EXTENSION cl_khr_fp64 : enable\n".into() } else { String::new() };
        }
        let held = self.types.iter().map(|ty| ty.of(held_as(ty.dtype)));
        let types: BTreeSet<Type> = held.flat_map(|ty| [Type::scalar(ty.dtype), ty]).collect();
        let mut text = String::new();
        if dialect == Dialect::Cuda && types.iter().any(|ty| ty.lanes > 1) {
            text += include_str!("helpers/vector.cu");
        }
        for ty in types {
            let (name, element, size) = (dialect.type_name(ty), ty.dtype, ty.dtype.size());
            text += &match element {
                _ if ty.lanes > 1 && dialect == Dialect::Cuda => {
                    format!("typedef Vector<{element}, {}> {name};\n", ty.lanes)
                }
                _ if ty.lanes > 1 => {
                    format!(
                        "typedef {element} {name} __attribute__((vector_size({}), aligned({size})));\n",
                        size * ty.lanes
                    )
                }
                DType::F32 => "typedef float f32;\n".into(),
                DType::F64 => "typedef double f64;\n".into(),
                _ => {
                    let sign = if element.is_signed_int() { "signed" } else { "unsigned" };
                    format!("typedef {sign} {}{} {name};\n", int_word(element), if size == 8 { " long" } else { "" })
                }
            };
        }
        text
    }
}

fn suffix(lanes: usize) -> String {
    if lanes == 1 { String::new() } else { lanes.to_string() }
}

fn conversion(dialect: Dialect, lanes: usize) -> String {
    let template = match dialect {
        Dialect::C if lanes == 1 => include_str!("helpers/half.c"),
        Dialect::C => include_str!("helpers/half_vector.c"),
        Dialect::OpenCl => include_str!("helpers/half.cl"),
        Dialect::Cuda => include_str!("helpers/half.cu"),
    };
    template.replace("$N", &suffix(lanes))
}

fn helper(dialect: Dialect, name: &str) -> &'static str {
    match name {
        "fetch_soon" if dialect == Dialect::OpenCl => include_str!("helpers/fetch_soon.cl"),
        "fetch_soon" => "#define fetch_soon(address) __builtin_prefetch(address, 0, 2)\n",
        "negate" => include_str!("helpers/negate.cu"),
        "load_if" => include_str!("helpers/load_if.cu"),
        "copy_async" => include_str!("helpers/copy_async.cu"),
        "load_blocks" => include_str!("helpers/load_blocks.cu"),
        "multiply_blocks" => include_str!("helpers/multiply_blocks.cu"),
        _ => unreachable!("no helper is named {name}"),
    }
}
