//! The types and helper functions that a kernel uses. There are no headers, which keeps builds short and lets NVRTC
//! work with no toolkit. Each helper has an include guard, so that kernels can be joined into one program.

use super::Dialect;
use super::dialect::{held_as, int_word};
use crate::kernel::{TEXEL, Type};
use std::collections::BTreeSet;
use tensmith_plan::DType;

#[derive(Default)]
pub struct Prelude {
    pub types: BTreeSet<Type>,
    helpers: BTreeSet<Helper>,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Helper {
    /// Between half and single precision, with this many lanes. It comes first, as other helpers use it.
    Conversion(usize),
    Plain(&'static str),
    Gather(usize),
    /// On words of bytes, with this many lanes.
    Words(&'static str, usize),
    /// With this many 16x8 blocks of sums, and whether its first operand is held in registers.
    MultiplyAsync(usize, bool),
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
            let (name, body) = match needed {
                Helper::Plain(name) => (name.to_owned(), helper(dialect, name).to_owned()),
                Helper::Conversion(lanes) => (format!("half{lanes}"), conversion(dialect, lanes)),
                Helper::Words(name, lanes) => (format!("{name}{lanes}"), for_words(dialect, name, lanes)),
                Helper::Gather(lanes) => (format!("gather{lanes}"), gather(dialect, lanes)),
                Helper::MultiplyAsync(blocks, held) => (multiply_name(blocks, held), multiply_async(blocks, held)),
            };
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

fn on_words(helper: &str) -> Option<&'static str> {
    match helper {
        "dot_bytes" => Some(include_str!("helpers/dot_bytes.c")),
        "dot_small" => Some(include_str!("helpers/dot_small.c")),
        "dot_pairs" => Some(include_str!("helpers/dot_pairs.c")),
        "widen_signed" | "widen_unsigned" => Some(include_str!("helpers/widen.c")),
        _ => None,
    }
}

fn for_words(dialect: Dialect, helper: &str, lanes: usize) -> String {
    let [words, pairs] = [DType::I32, DType::I16].map(|dtype| dialect.type_name(Type { dtype, lanes }));
    let [extend, sign, is_signed] = if helper == "widen_signed" { ["s", "s", "1"] } else { ["z", "u", "0"] };
    let (name, lanes) = (format!("{helper}{lanes}"), lanes.to_string());
    let names = [("$NAME", &*name), ("$N", &lanes), ("$WORDS", &words), ("$PAIRS", &pairs)];
    let signs = [("$EXTEND", extend), ("$SIGN", sign), ("$IS_SIGNED", is_signed)];
    let text = on_words(helper).unwrap_or_default().to_owned();
    names.iter().chain(&signs).fold(text, |text, (from, to)| text.replace(from, to))
}

/// C and OpenCL C share the text.
fn gather(dialect: Dialect, lanes: usize) -> String {
    let template = include_str!("helpers/gather.c").replace("$N", &lanes.to_string());
    let vector = dialect.type_name(Type { dtype: DType::I32, lanes });
    template.replace("$VECTOR", &vector).replace("$GLOBAL ", dialect.space(crate::kernel::Array::Global(0)))
}

fn multiply_name(blocks: usize, held: bool) -> String {
    format!("multiply_{}{blocks}", if held { "held" } else { "async" })
}

/// The instruction names every register of the sums, so there is a function for each width.
fn multiply_async(blocks: usize, held: bool) -> String {
    let list = |count: usize, item: &dyn Fn(usize) -> String| (0..count).map(item).collect::<Vec<_>>().join(", ");
    let text = if held { include_str!("helpers/multiply_held.cu") } else { include_str!("helpers/multiply_async.cu") };
    // The operands that follow the sums.
    (0..6)
        .fold(text.to_owned(), |text, i| text.replace(&format!("${i}"), &(4 * blocks + i).to_string()))
        .replace("$BLOCKS", &blocks.to_string())
        .replace("$COLUMNS", &(8 * blocks).to_string())
        .replace("$PARAMETERS", &list(blocks, &|i| format!("f32x4 &c{i}")))
        .replace("$ADDRESSES", &list(blocks, &|i| format!("&c{i}")))
        .replace("$REGISTERS", &list(4 * blocks, &|i| format!("%{i}")))
        .replace("$OPERANDS", &list(4 * blocks, &|i| format!(r#""+f"(c{}.lane[{}])"#, i / 4, i % 4)))
}

/// The helper whose text defines this one. The language's own functions need none.
fn family(name: &'static str) -> Option<&'static str> {
    match name {
        "fmaxf" => None,
        _ if name.starts_with("atomic") || name == super::custom::NAME => None,
        "end_streams" => Some("stream"),
        "quick_exp" | "two_halves" => Some("quick"),
        "warp_number" | "is_elected" => Some("uniform"),
        "count_arrivals" | "await_phase" | "arrive" | "arrive_in_group" | "expect_bytes" | "expect_copies"
        | "prefetch_map" | "copy_tile" | "copy_tile_to_pair" => Some("arrivals"),
        _ => Some(name),
    }
}

fn helper(dialect: Dialect, name: &str) -> &'static str {
    match name {
        "fetch_soon" if dialect == Dialect::OpenCl => include_str!("helpers/fetch_soon.cl"),
        "fetch_soon" => "#define fetch_soon(address) __builtin_prefetch(address, 0, 2)\n",
        "read_halves" => include_str!("helpers/read_halves.cl"),
        "half_products" => include_str!("helpers/half_products.cl"),
        "arrivals" => include_str!("helpers/arrivals.cu"),
        "uniform" => include_str!("helpers/uniform.cu"),
        "shuffle" => include_str!("helpers/shuffle.c"),
        "stream" => include_str!("helpers/stream.c"),
        "pin" => include_str!("helpers/pin.cu"),
        "quick" => include_str!("helpers/quick.cu"),
        "dot_mixed" if dialect == Dialect::Cuda => include_str!("helpers/dot_mixed.cu"),
        "dot_mixed" => include_str!("helpers/dot_mixed.cl"),
        "dot_signed" => include_str!("helpers/dot_signed.cl"),
        "negate" => include_str!("helpers/negate.cu"),
        "on_hopper" => include_str!("helpers/on_hopper.cu"),
        "load_if" => include_str!("helpers/load_if.cu"),
        "copy_async" => include_str!("helpers/copy_async.cu"),
        "load_blocks" => include_str!("helpers/load_blocks.cu"),
        "multiply_blocks" => include_str!("helpers/multiply_blocks.cu"),
        _ => unreachable!("no helper is named {name}"),
    }
}
