//! Prints a custom operator's body as a function. The user's text keeps its own file name and line
//! numbers, and macros around it give the dialect's words their meaning.

use super::Dialect;
use super::dialect::int_word;
use crate::kernel::Array;
use tensmith_graph::custom::dialect::{FUNCTIONS, TAKEN};
use tensmith_graph::custom::{Body, Custom, Division};
use tensmith_plan::DType::{self, *};
use tensmith_plan::{Backend, Kernel, Scalar};

/// The function's name. It takes each tensor, the status and the spare element if it is checked, each tensor's extents,
/// the grid's, and the item's index.
pub const NAME: &str = "@name_body";

/// The divisor `value`, whose text is `b`, of the dividend `a`. If both are integers, a zero is reported and becomes
/// one. A constant quotient, which the first test finds by its being a null pointer, must stay a constant.
const DIVISOR: &str = "__builtin_choose_expr(sizeof(*(1 ? (void *)((long)(a / b) * 0l) : (int *)8)) == sizeof(int) \
    || __builtin_classify_type(a / b) != 1, b, \
    ({ __auto_type ts_by = +value; if (!ts_by) { *ts_status = fault; ts_by = 1; } ts_by; }))";

pub struct Tensor {
    pub dtype: DType,
    pub rank: usize,
}

pub struct Function<'a> {
    pub custom: &'a Custom,
    /// One for each argument of the body.
    pub tensors: Vec<Tensor>,
    pub backend: Backend,
    pub index: DType,
    /// Whether no two items run at once.
    pub is_serial: bool,
    /// The status that stands for its first fault.
    pub first_fault: usize,
}

/// The functions that the body calls, and its macros. Each macro is a name, with any parameters, and its text.
#[derive(Default)]
struct Support {
    functions: String,
    macros: Vec<(String, String)>,
}

impl Function<'_> {
    pub fn text(&self) -> String {
        let (body, mut support) = (&self.custom.body, Support::default());
        self.define_words(&mut support);
        self.define_maths(&mut support);
        let mut fault = self.first_fault;
        for (number, name) in body.arguments.iter().enumerate() {
            let lines = Vec::from_iter(body.words.get(name).into_iter().flatten());
            if !lines.is_empty() {
                // A call may span lines, and compilers differ in which of them they name.
                let later: String = lines[1..].iter().map(|line| format!(" + (__LINE__ >= {line})")).collect();
                self.define_argument(&mut support, number, &format!("{fault}{later}"));
            }
            fault += lines.len();
        }
        let tests_divisors = self.custom.checked && self.dialect() == Dialect::C && !body.divisions.is_empty();
        support.macros.extend(tests_divisors.then(|| ("ts_divisor(a, b, fault, value)".into(), DIVISOR.into())));

        // Drivers have macros of their own, which the kernels that follow may need again.
        let (mut opening, mut closing) = (String::new(), String::new());
        for (head, text) in &support.macros {
            let name = head.split('(').next().unwrap_or(head);
            if name.starts_with("ts_") {
                opening += &format!("#define {head} {text}\n");
                closing += &format!("#undef {name}\n");
            } else {
                opening += &format!("#pragma push_macro(\"{name}\")\n#undef {name}\n#define {head} {text}\n");
                closing += &format!("#undef {name}\n#pragma pop_macro(\"{name}\")\n");
            }
        }
        if self.dialect() == Dialect::C {
            // The other two languages refuse these.
            opening += "#pragma GCC diagnostic push\n";
            opening += "#pragma GCC diagnostic error \"-Wvla\"\n#pragma GCC diagnostic error \"-Wreturn-type\"\n";
            closing += "#pragma GCC diagnostic pop\n";
        }
        let (head, types) = (self.head("void", NAME, &self.parameters()), self.types());
        let Body { first_line, file, text, .. } = &**body;
        let block = |text: &str| format!("{{\n#line {first_line} \"{file}\"\n{text}\n}}");
        let user = match tests_divisors {
            // The first copy never runs. It is there so that a mistake is shown in the user's own text.
            true => format!("if (0) {} else {}", block(text), block(&with_tested_divisors(body, fault))),
            false => block(text),
        };
        let generated = Kernel::GENERATED;
        format!("{}{head} {{\n{types}{opening}{user}}}\n#line 1 \"{generated}\"\n{closing}\n", support.functions)
    }

    fn dialect(&self) -> Dialect {
        Dialect::of(self.backend)
    }

    /// In keywords alone, which the body cannot have hidden.
    fn type_name(&self, dtype: DType) -> String {
        let is_opencl = self.dialect() == Dialect::OpenCl;
        match dtype {
            F32 => "float".into(),
            F64 => "double".into(),
            I8 if !is_opencl => "signed char".into(),
            _ => {
                let sign = if dtype.is_signed_int() { "" } else { "unsigned " };
                format!("{sign}{}{}", int_word(dtype), if dtype.size() == 8 && !is_opencl { " long" } else { "" })
            }
        }
    }

    fn pointer(&self, dtype: DType, is_written: bool) -> String {
        let space = self.dialect().space(Array::Global(0));
        format!("{space}{}{} *", if is_written { "" } else { "const " }, self.type_name(dtype))
    }

    fn head(&self, result: &str, name: &str, parameters: &[String]) -> String {
        let inline = if self.dialect() == Dialect::Cuda { "__device__ __forceinline__" } else { "inline" };
        format!("static {inline} {result} {name}({})", parameters.join(", "))
    }

    fn real(&self) -> DType {
        if self.tensors.iter().any(|tensor| tensor.dtype == F64) { F64 } else { F32 }
    }

    fn extents(&self, tensor: usize) -> Vec<String> {
        numbered(&format!("ts_extent{tensor}_"), self.tensors[tensor].rank)
    }

    /// The parameters through which a checked access reports, and those passed on as arguments.
    fn reporting(&self) -> Vec<(String, &'static str)> {
        let both = [(self.pointer(I32, true), "ts_status"), (self.pointer(U64, true), "ts_spare")];
        both.into_iter().filter(|_| self.custom.checked).collect()
    }

    fn parameters(&self) -> Vec<String> {
        let (count, rank, index) = (self.tensors.len(), self.custom.grid.len(), self.type_name(self.index));
        let data =
            |i: usize| format!("{}ts_data{i}", self.pointer(self.tensors[i].dtype, i >= self.custom.body.inputs));
        let reporting = self.reporting().into_iter().map(|(pointer, name)| pointer + name);
        let numbers = (0..count).flat_map(|i| self.extents(i)).chain(numbered("ts_items", rank));
        let numbers = numbers.chain(numbered("ts_item", rank)).map(|name| format!("const {index} {name}"));
        (0..count).map(data).chain(reporting).chain(numbers).collect()
    }

    fn types(&self) -> String {
        let sized = [U8, I8, U16, I16, U32, I32, U64, I64, F32, F64].map(|dtype| (dtype.to_string(), dtype));
        let all = sized.into_iter().chain([("real".into(), self.real()), ("isize".into(), self.index)]);
        let used = all.filter(|(name, _)| self.custom.body.words.contains_key(name));
        used.map(|(name, dtype)| format!("typedef {} {name};\n", self.type_name(dtype))).collect()
    }

    /// All that does not depend on one argument.
    fn define_words(&self, support: &mut Support) {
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
    fn define_maths(&self, support: &mut Support) {
        let (real, dialect) = (self.type_name(self.real()), self.dialect());
        let prefix = if dialect == Dialect::C { "__builtin_" } else { "" };
        let suffix = if dialect != Dialect::OpenCl && self.real() == F32 { "f" } else { "" };
        for (arity, names) in (1..).zip(FUNCTIONS) {
            for name in names.iter().filter(|&&name| self.custom.body.words.contains_key(name)) {
                let (own, list) = (format!("{NAME}_{name}"), numbered("a", arity).join(", "));
                let head = self.head(&real, &own, &numbered(&format!("{real} a"), arity));
                support.functions += &format!("{head} {{ return {prefix}{name}{suffix}({list}); }}\n");
                support.macros.push((format!("{name}({list})"), format!("{own}({list})")));
            }
        }
    }

    fn define_argument(&self, support: &mut Support, number: usize, fault: &str) {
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

/// Only a CPU traps on a division by zero. The first division reports that fault, and the others those that follow.
fn with_tested_divisors(body: &Body, fault: usize) -> String {
    let mut additions = Vec::new();
    for (fault, Division { operands: [a, b], divisor, .. }) in (fault..).zip(&body.divisions) {
        additions
            .extend([(divisor.start, format!(" ts_divisor(({a}), ({b}), {fault}, (")), (divisor.end, "))".into())]);
    }
    additions.sort_by_key(|(at, _)| *at);
    let (mut text, mut done) = (String::new(), 0);
    for (at, addition) in additions {
        text.extend([&body.text[done..at], &addition]);
        done = at;
    }
    text + &body.text[done..]
}

fn numbered(stem: &str, count: usize) -> Vec<String> {
    (0..count).map(|i| format!("{stem}{i}")).collect()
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
