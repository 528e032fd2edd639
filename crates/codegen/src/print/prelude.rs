//! The types and helper functions that a kernel uses. There are no headers, which keeps builds short and lets NVRTC
//! work with no toolkit. Each helper has an include guard, so that kernels can be joined into one program.

use super::Dialect;
use super::dialect::{held_as, int_word};
use super::helpers::{Helper, family, multiply_name, on_words, suffix};
use crate::kernel::{TEXEL, Type};
use std::collections::BTreeSet;
use tensmith_plan::DType;

#[derive(Default)]
pub struct Prelude {
    pub types: BTreeSet<Type>,
    helpers: BTreeSet<Helper>,
}

impl Prelude {
    /// Notes that a helper is needed, and gives back its name.
    pub fn call(&mut self, helper: &'static str) -> &'static str {
        self.helpers.extend(family(helper).map(Helper::Plain));
        helper
    }

    /// The same, for a helper that works on texels of halves.
    pub fn call_on_halves(&mut self, helper: &'static str) -> &'static str {
        self.helpers.insert(Helper::Conversion(TEXEL));
        self.call(helper)
    }

    /// The function that gives this type from the other of `F16` and `F32`.
    pub fn half_conversion(&mut self, to: Type) -> String {
        self.helpers.insert(Helper::Conversion(to.lanes));
        self.types.extend([to.of(DType::F16), to.of(DType::F32)]);
        format!("{}{}", if to.dtype == DType::F16 { "to_half" } else { "from_half" }, suffix(to.lanes))
    }

    /// As [`Prelude::call`], for a helper that gives this type. Those on words of bytes have a form for each width.
    pub fn call_for(&mut self, helper: &'static str, ty: Type) -> String {
        if on_words(helper).is_none() {
            return self.call(helper).into();
        }
        self.helpers.insert(Helper::Words(helper, ty.lanes));
        format!("{helper}{}", ty.lanes)
    }

    pub fn gather(&mut self, lanes: usize) -> String {
        self.helpers.insert(Helper::Gather(lanes));
        format!("gather{lanes}")
    }

    pub fn multiply_async(&mut self, blocks: usize, held: bool) -> String {
        self.helpers.insert(Helper::MultiplyAsync(blocks, held));
        multiply_name(blocks, held)
    }

    pub fn text(&self, dialect: Dialect) -> String {
        let mut text = self.type_definitions(dialect);
        for &needed in &self.helpers {
            let (name, body) = needed.definition(dialect);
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
