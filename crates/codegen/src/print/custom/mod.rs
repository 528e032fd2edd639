//! Prints a custom operator's body as a function. The user's text keeps its own file name and line
//! numbers, and macros around it give the dialect's words their meaning.

mod divisors;
mod support;

use super::Dialect;
use super::dialect::int_word;
use crate::kernel::Array;
use divisors::{DIVISOR, with_tested_divisors};
use support::Support;
use tensmith_graph::custom::{Body, Custom};
use tensmith_plan::DType::{self, *};
use tensmith_plan::{Backend, Kernel};

/// The function's name. It takes each tensor, the status and the spare element if it is checked, each tensor's extents,
/// the grid's, and the item's index.
pub const NAME: &str = "@name_body";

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
}

fn numbered(stem: &str, count: usize) -> Vec<String> {
    (0..count).map(|i| format!("{stem}{i}")).collect()
}
