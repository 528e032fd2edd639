//! The source of each helper function that a kernel may call. Most are files in `helpers/`, where `$` marks what is
//! filled in here.

use super::Dialect;
use crate::kernel::{Array, Type};
use tensmith_plan::DType;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Helper {
    /// Between half and single precision, with this many lanes. It comes first, as other helpers use it.
    Conversion(usize),
    Plain(&'static str),
    Gather(usize),
    /// On words of bytes, with this many lanes.
    Words(&'static str, usize),
    /// With this many 16x8 blocks of sums, and whether its first operand is held in registers.
    MultiplyAsync(usize, bool),
}

impl Helper {
    /// The name of its include guard, and its text.
    pub fn definition(self, dialect: Dialect) -> (String, String) {
        match self {
            Self::Plain(name @ ("one_u8" | "one_i8")) => (name.to_owned(), bytes(dialect, name == "one_i8")),
            Self::Plain(name) => (name.to_owned(), helper(dialect, name).to_owned()),
            Self::Conversion(lanes) => (format!("half{lanes}"), conversion(dialect, lanes)),
            Self::Words(name, lanes) => (format!("{name}{lanes}"), for_words(dialect, name, lanes)),
            Self::Gather(lanes) => (format!("gather{lanes}"), gather(dialect, lanes)),
            Self::MultiplyAsync(blocks, held) => (multiply_name(blocks, held), multiply_async(blocks, held)),
        }
    }
}

pub fn suffix(lanes: usize) -> String {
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

fn bytes(dialect: Dialect, is_signed: bool) -> String {
    let text =
        if dialect == Dialect::Cuda { include_str!("helpers/bytes.cu") } else { include_str!("helpers/bytes.cl") };
    let [byte, in_ptx, in_opencl] = if is_signed { ["i8", "s8", "char"] } else { ["u8", "u8", "uchar"] };
    text.replace("$BYTE", byte).replace("$PTX", in_ptx).replace("$CHAR", in_opencl)
}

pub fn on_words(helper: &str) -> Option<&'static str> {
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
    template.replace("$VECTOR", &vector).replace("$GLOBAL ", dialect.space(Array::Global(0)))
}

pub fn multiply_name(blocks: usize, held: bool) -> String {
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
pub fn family(name: &'static str) -> Option<&'static str> {
    match name {
        "fmaxf" => None,
        _ if name.starts_with("atomic") || name == super::custom::NAME => None,
        "four_u8" => Some("one_u8"),
        "four_i8" => Some("one_i8"),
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
