//! Prints a kernel as C, OpenCL C or CUDA C: one operation a line, in ASCII, with generated names only.

mod cuda;
pub mod custom;
mod dialect;
mod expr;
mod helpers;
mod prelude;

use crate::kernel::{Array, Expr, Form, Kernel, Operand, Place, Stmt, Type, Value};
use dialect::Dialect;
use prelude::Prelude;
use std::fmt::Write;
use tensmith_plan::Backend;

/// Stands for the kernel's name, which is chosen only once equal kernels have been found.
pub const NAME: &str = "@name";

/// A kernel's source in two parts, so that a comment can go between them.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Source {
    pub prelude: String,
    pub function: String,
}

pub fn print(kernel: &Kernel, backend: Backend) -> Source {
    let mut printer = Printer {
        kernel,
        dialect: Dialect::of(backend),
        prelude: Prelude::default(),
        names: vec![String::new(); kernel.types.len()],
        named: 0,
        text: kernel.functions.clone(),
        indent: 0,
    };
    printer.function();
    Source { prelude: printer.prelude.text(printer.dialect), function: printer.text }
}

struct Printer<'a> {
    kernel: &'a Kernel,
    dialect: Dialect,
    prelude: Prelude,
    /// How each value is written: a variable, or a literal.
    names: Vec<String>,
    named: usize,
    text: String,
    indent: usize,
}

impl Printer<'_> {
    fn line(&mut self, text: impl std::fmt::Display) {
        // Writing to a string cannot fail.
        let _ = writeln!(self.text, "{:width$}{text}", "", width = 2 * self.indent);
    }

    fn type_name(&mut self, ty: Type) -> String {
        self.prelude.types.insert(ty);
        self.dialect.type_name(ty)
    }

    fn name(&self, value: Value) -> &str {
        &self.names[value.0]
    }

    /// Names the value, and gives its declaration.
    fn declare(&mut self, value: Value, prefix: char) -> String {
        self.names[value.0] = format!("{prefix}{}", self.named);
        self.named += 1;
        format!("{} {}", self.type_name(self.kernel.types[value.0]), self.name(value))
    }

    fn array_name(&self, array: Array) -> String {
        match array {
            Array::Global(i) if self.kernel.globals[i].written => format!("out{i}"),
            Array::Global(i) => format!("in{i}"),
            Array::Local(i) => format!("tile{i}"),
        }
    }

    fn pointer(&self, place: &Place) -> String {
        format!("{} + {}", self.array_name(place.array), self.name(place.offset))
    }

    /// The function's head, its arguments and its local arrays.
    fn function(&mut self) {
        let kernel = self.kernel;
        let index = self.type_name(Type::scalar(kernel.index_dtype()));
        let mut arguments = Vec::new();
        for (i, global) in kernel.globals.iter().enumerate() {
            let (element, name) = (self.type_name(Type::scalar(global.dtype)), self.array_name(Array::Global(i)));
            let (space, access) = (self.dialect.space(Array::Global(i)), if global.written { "" } else { "const " });
            let restrict = match self.dialect {
                Dialect::OpenCl => "restrict ",
                // Loads through a restricted pointer could move above the wait for the kernel that writes them.
                _ if kernel.hopper.starts_early && !global.written => "",
                _ => "__restrict__ ",
            };
            arguments.push(match global.form {
                Form::Buffer => format!("{space}{access}{element} *{restrict}{name}"),
                Form::Line => format!("read_only image1d_buffer_t {name}"),
                Form::Plane(_) => format!("read_only image2d_t {name}"),
            });
        }
        arguments.extend((0..kernel.dims.len()).map(|i| format!("{index} dim{i}")));
        arguments.extend((0..kernel.hopper.tile_maps.len()).map(|i| format!("const __grid_constant__ TileMap map{i}")));
        let size = kernel.group_size;
        let head = match self.dialect {
            // C honours `restrict` only on parameters, so the entry point unpacks its arguments into a call.
            Dialect::C => {
                arguments.extend([format!("{index} group"), "char *__restrict__ scratch".into()]);
                format!("static inline void {NAME}_group")
            }
            Dialect::OpenCl => format!("__attribute__((reqd_work_group_size({size}, 1, 1)))\nkernel void {NAME}"),
            Dialect::Cuda => {
                let resident = kernel.resident_groups.map(|groups| format!(", {groups}")).unwrap_or_default();
                let pairs = if kernel.paired { " __cluster_dims__(2, 1, 1)" } else { "" };
                format!("extern \"C\" __global__ void __launch_bounds__({size}{resident}){pairs}\n{NAME}")
            }
        };
        self.line(format!("{head}({}) {{", arguments.join(", ")));
        self.indent += 1;
        self.local_arrays();
        self.opening();
        self.indent -= 1;
        self.block(&kernel.body);
        if self.dialect == Dialect::C {
            let buffers = (0..kernel.globals.len()).map(|i| format!("buffers[{i}], "));
            let unpacked: String = buffers.chain((0..kernel.dims.len()).map(|i| format!("dims[{i}], "))).collect();
            self.line(format!("\nvoid {NAME}(void *const *buffers, const i64 *dims, i64 group, void *scratch) {{"));
            self.line(format!("  {NAME}_group({unpacked}group, scratch);\n}}"));
        }
    }

    fn local_arrays(&mut self) {
        if self.dialect == Dialect::Cuda && !self.kernel.locals.is_empty() {
            self.line("extern __shared__ __align__(1024) char scratch[];");
        }
        for (i, local) in self.kernel.locals.iter().enumerate() {
            let (element, name) = (self.type_name(Type::scalar(local.dtype)), self.array_name(Array::Local(i)));
            self.line(match self.dialect {
                Dialect::OpenCl => format!("local {element} {name}[{}] __attribute__((aligned(64)));", local.len),
                _ => format!("{element} *const {name} = ({element} *)(scratch + {});", local.start),
            });
        }
    }

    /// The statements, and the brace that closes them.
    fn block(&mut self, body: &[Stmt]) {
        self.indent += 1;
        body.iter().for_each(|stmt| self.statement(stmt));
        self.indent -= 1;
        self.line("}");
    }

    fn statement(&mut self, stmt: &Stmt) {
        let text = match stmt {
            Stmt::Let(value, Expr::Const(scalar)) => {
                self.prelude.types.insert(Type::scalar(scalar.dtype()));
                self.names[value.0] = self.dialect.literal(*scalar);
                return;
            }
            Stmt::Let(value, expr) => {
                let text = self.expr(expr, self.kernel.types[value.0]);
                format!("const {} = {text};", self.declare(*value, 'v'))
            }
            Stmt::Declare(register, value) => format!("{} = {};", self.declare(register.0, 'r'), self.name(*value)),
            Stmt::Assign(register, value) => format!("{} = {};", self.name(register.0), self.name(*value)),
            Stmt::Store(place, value) => match self.lvalue(place, self.kernel.types[value.0], "") {
                Some(target) => format!("{target} = {};", self.name(*value)),
                None => format!("vstore{}({}, 0, {});", place.lanes, self.name(*value), self.pointer(place)),
            },
            Stmt::Loop { index, extent, unroll, body } => {
                if let Some(times) = unroll {
                    self.line(format!(
                        "#pragma {}unroll {times}",
                        if self.dialect == Dialect::C { "GCC " } else { "" }
                    ));
                }
                let declaration = self.declare(*index, 'n');
                self.line(format!(
                    "for ({declaration} = 0; {0} < {1}; {0}++) {{",
                    self.name(*index),
                    self.name(*extent)
                ));
                return self.block(body);
            }
            Stmt::If(condition, body) => {
                self.line(format!("if ({}) {{", self.name(*condition)));
                return self.block(body);
            }
            Stmt::Break => "break;".into(),
            Stmt::Barrier if self.dialect == Dialect::Cuda => "__syncthreads();".into(),
            Stmt::Barrier => "barrier(CLK_LOCAL_MEM_FENCE);".into(),
            Stmt::Prefetch(place) => format!("{}({});", self.prelude.call("fetch_soon"), self.pointer(place)),
            Stmt::CopyAsync { to, from, guard } => {
                let copy = self.prelude.call("copy_async");
                let guard = guard.map_or("1", |guard| self.name(guard));
                format!("{copy}({}, {}, {guard});", self.pointer(to), self.pointer(from))
            }
            Stmt::MultiplyAsync { sums, operands } => self.multiply_async(sums, operands),
            Stmt::Signal(signal) => self.signal(*signal),
            Stmt::Call(helper, operands) => self.call(helper, operands),
        };
        self.line(text);
    }

    fn operand(&self, operand: &Operand) -> String {
        match operand {
            Operand::Value(value) => self.name(*value).into(),
            Operand::Place(place) => self.pointer(place),
            Operand::TileMap(i) => format!("map{i}"),
        }
    }

    fn call(&mut self, helper: &'static str, operands: &[Operand]) -> String {
        let operands: Vec<_> = operands.iter().map(|operand| self.operand(operand)).collect();
        format!("{}({});", self.prelude.call(helper), operands.join(", "))
    }

    /// The place as something to read or assign. OpenCL's unaligned vectors have no such form.
    fn lvalue(&mut self, place: &Place, ty: Type, access: &str) -> Option<String> {
        if place.lanes == 1 {
            return Some(format!("{}[{}]", self.array_name(place.array), self.name(place.offset)));
        }
        let ty = self.type_name(ty);
        (place.aligned || self.dialect != Dialect::OpenCl)
            .then(|| format!("*({}{access}{ty} *)({})", self.dialect.space(place.array), self.pointer(place)))
    }
}
