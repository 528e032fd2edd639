//! The macros and functions that give a body's words their meaning: its arguments, its parameters and the built-ins.

use super::{Function, NAME, Tensor, numbered};
use crate::print::Dialect;
use tensmith_graph::custom::dialect::{FUNCTIONS, TAKEN};
use tensmith_plan::DType::{self, *};
use tensmith_plan::Scalar;

/// The functions that the body calls, and its macros. Each macro is a name, with any parameters, and its text.
#[derive(Default)]
pub struct Support {
    pub functions: String,
    pub macros: Vec<(String, String)>,
}

impl Function<'_> {
    /// All that does not depend on one argument.
    pub(super) fn define_words(&self, support: &mut Support) {
        let (dialect, rank) = (self.dialect(), self.custom.grid.len());
        let (item, items) = (numbered("ts_item", rank), numbered("ts_items", rank));
        let mut macros = Vec::from(
            [
                ("extent(x, axis)", "ts_extent_##x(axis)"),
                ("size(x)", "ts_size_##x"),
                ("rank(x)", "ts_rank_##x"),
                ("type(x)", "ts_type_##x"),
                ("flat(x, i)", "ts_flat_##x(i)"),
                ("add_to(element, value)", "ts_adder_##element(&element, value)"),
                ("min(a, b)", "((b) < (a) ? (b) : (a))"),
                ("max(a, b)", "((a) < (b) ? (b) : (a))"),
                ("abs(a)", "((a) < 0 ? -(a) : (a) + 0)"),
                ("clamp(a, low, high)", "((a) < (low) ? (low) : (high) < (a) ? (high) : (a))"),
                ("isnan(a)", "((a) != (a))"),
                ("isinf(a)", "((a) == (a) && (a) - (a) != 0)"),
            ]
            .map(|(head, text)| (head.to_owned(), text.to_owned())),
        );
        macros.push(("item(axis)".into(), by_axis(&item, 0)));
        macros.push(("items(axis)".into(), by_axis(&items, 1)));
        macros.push(("item_number()".into(), offset(&item, &items)));
        if dialect == Dialect::C {
            macros.extend([("bool", "_Bool"), ("true", "1"), ("false", "0")].map(|(a, b)| (a.into(), b.into())));
        }
        if dialect != Dialect::OpenCl {
            let special = |value| dialect.literal(Scalar::float(F32, value)).replace("(f32)", "");
            macros.extend([("INFINITY".into(), special(f64::INFINITY)), ("NAN".into(), special(f64::NAN))]);
        }
        for (name, value) in &self.custom.parameters {
            let narrowest = if i32::try_from(value.as_int()).is_ok() { I32 } else { I64 };
            let dtype = if value.dtype().is_float() { self.real() } else { narrowest };
            let literal = dialect.literal(value.cast(dtype));
            macros
                .push((name.clone(), literal.replace(&format!("({dtype})"), &format!("({})", self.type_name(dtype)))));
        }
        let body = &self.custom.body;
        let is_given = |word: &str| {
            body.arguments.iter().chain(self.custom.parameters.iter().map(|(name, _)| name)).any(|name| name == word)
        };
        macros.extend(TAKEN.iter().filter(|word| !is_given(word)).map(|&word| (word.into(), format!("ts_own_{word}"))));
        macros.retain(|(head, _)| body.words.contains_key(head.split('(').next().unwrap_or(head)));
        support.macros.extend(macros);
        support.macros.extend((!body.added.is_empty()).then(|| ("ts_adder_flat(x, i)".into(), "ts_add_##x".into())));
    }

    /// Through functions of one type, since the languages resolve mixed operands differently.
    pub(super) fn define_maths(&self, support: &mut Support) {
        let (real, dialect) = (self.type_name(self.real()), self.dialect());
        for (arity, names) in (1..).zip(FUNCTIONS) {
            for name in names.iter().filter(|&&name| self.custom.body.words.contains_key(name)) {
                let (own, list) = (format!("{NAME}_{name}"), numbered("a", arity).join(", "));
                let head = self.head(&real, &own, &numbered(&format!("{real} a"), arity));
                support.functions += &format!("{head} {{ return {}({list}); }}\n", dialect.function(name, self.real()));
                support.macros.push((format!("{name}({list})"), format!("{own}({list})")));
            }
        }
    }

    pub(super) fn define_argument(&self, support: &mut Support, number: usize, fault: &str) {
        let (body, Tensor { dtype, rank }) = (&self.custom.body, &self.tensors[number]);
        let (name, extents) = (&body.arguments[number], self.extents(number));
        let size = if extents.is_empty() { "1".into() } else { format!("({})", extents.join(" * ")) };
        let mut access = |head: &str, kind: &str, extents: &[String]| {
            let (function, index) = (format!("{NAME}_{kind}{number}"), numbered("i", extents.len()));
            support.functions += &self.locator(&function, number, extents.len());
            let mut list = [&[format!("ts_data{number}")], extents, &index].concat();
            list.extend(self.reporting().into_iter().map(|(_, name)| name.to_owned()));
            list.extend(self.custom.checked.then(|| fault.to_owned()));
            support
                .macros
                .push((format!("{head}({})", index.join(", ")), format!("(*{function}({}))", list.join(", "))));
        };
        access(name, "at", &extents);
        if body.words.contains_key("flat") {
            access(&format!("ts_flat_{name}"), "flat", std::slice::from_ref(&size));
        }
        support.macros.extend([
            (format!("ts_extent_{name}(axis)"), by_axis(&extents, 1)),
            (format!("ts_size_{name}"), size),
            (format!("ts_rank_{name}"), rank.to_string()),
            (format!("ts_type_{name}"), self.type_name(*dtype)),
        ]);
        if body.added.contains(&number) {
            let function = format!("{NAME}_add{number}");
            support.functions += &self.adder(&function, *dtype);
            support.macros.push((format!("ts_adder_{name}({})", numbered("i", *rank).join(", ")), function.clone()));
            support.macros.push((format!("ts_add_{name}"), function));
        }
    }

    /// A function that gives the address of an element of that argument, taken to have that many axes.
    fn locator(&self, name: &str, number: usize, rank: usize) -> String {
        let pointer = self.pointer(self.tensors[number].dtype, number >= self.custom.body.inputs);
        let (narrow, checked) = (self.type_name(self.index), self.custom.checked);
        // A checked index keeps all its bits until it has been tested.
        let (wide, unsigned) = (self.type_name(if checked { I64 } else { self.index }), self.type_name(U64));
        let (extents, index) = (numbered(&format!("{narrow} n"), rank), numbered(&format!("{wide} i"), rank));
        let mut parameters = [vec![format!("{pointer}data")], extents, index].concat();
        parameters.extend(self.reporting().into_iter().map(|(pointer, name)| pointer + name));
        parameters.extend(checked.then(|| "int fault".into()));
        let outside: Vec<_> = (0..rank).map(|axis| format!("({unsigned})i{axis} >= ({unsigned})n{axis}")).collect();
        let guard = match checked && rank > 0 {
            true => format!("  if ({}) {{ *ts_status = fault; return ({pointer})ts_spare; }}\n", outside.join(" || ")),
            false => String::new(),
        };
        let offset = offset(&numbered(&format!("({narrow})i"), rank), &numbered("n", rank));
        format!("{} {{\n{guard}  return data + {offset};\n}}\n", self.head(&pointer, name, &parameters))
    }

    fn adder(&self, name: &str, dtype: DType) -> String {
        let (real, word) = (self.type_name(dtype), if dtype.size() == 8 { U64 } else { U32 });
        let (family, bits) = if word == U64 { ("atom", "ulong") } else { ("atomic", "uint") };
        let text = match self.dialect() {
            _ if self.is_serial => "*to += value;".into(),
            Dialect::Cuda if dtype == I64 => format!("atomicAdd(({})to, value);", self.pointer(U64, true)),
            Dialect::Cuda => "atomicAdd(to, value);".into(),
            _ if dtype.is_int() => format!("{family}_add(to, value);"),
            // The first exchange only reads, unless it happens to find the zero that it guesses.
            _ => format!(
                "{bits} old, seen = 0;\n  do {{\n    old = seen;\n    \
                 seen = {family}_cmpxchg((global {bits} *)to, old, as_{bits}(as_{real}(old) + value));\n  \
                 }} while (seen != old);"
            ),
        };
        let is_extension = word == U64 && !self.is_serial && self.dialect() == Dialect::OpenCl;
        let pragma = if is_extension { "#pragma OPENCL EXTENSION cl_khr_int64_base_atomics : enable\n" } else { "" };
        let head = self.head("void", name, &[format!("{}to", self.pointer(dtype, true)), format!("{real} value")]);
        format!("{pragma}{head} {{\n  {text}\n}}\n")
    }
}

fn offset(index: &[String], extents: &[String]) -> String {
    let first = index.first().map_or("0".into(), String::clone);
    index.iter().zip(extents).skip(1).fold(first, |offset, (i, extent)| format!("({offset} * {extent} + {i})"))
}

/// The value that a macro's `axis` picks. A negative one counts from the end.
fn by_axis(values: &[String], absent: i32) -> String {
    let case = |(i, value): (usize, &String)| format!("(axis) == {i} || (axis) == -{} ? {value} : ", values.len() - i);
    format!("({}{absent})", values.iter().enumerate().map(case).collect::<String>())
}
