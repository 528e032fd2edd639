//! The right-hand side of a definition. Operands are always names or literals, so precedence never arises.

use super::{Dialect, Printer};
use crate::kernel::{Expr, TEXEL, Type, Value};
use tensmith_graph::Op;
use tensmith_plan::{DType, Scalar};

impl Printer<'_> {
    pub(super) fn expr(&mut self, expr: &Expr, ty: Type) -> String {
        let name = self.type_name(ty);
        let args: Vec<String> = expr.operands().iter().map(|&value| self.name(value).to_owned()).collect();
        let is_mask = |ty: Type| ty.dtype == DType::Bool && self.dialect != Dialect::Cuda;
        match (expr, self.dialect) {
            (Expr::Const(scalar), dialect) => dialect.literal(*scalar),
            (Expr::Argument(i), _) => format!("dim{i}"),
            (Expr::GroupId, Dialect::C) => "group".into(),
            (Expr::GroupId, Dialect::OpenCl) => "get_group_id(0)".into(),
            (Expr::GroupId, Dialect::Cuda) => "blockIdx.x".into(),
            (Expr::ItemId, Dialect::C) => "0".into(),
            (Expr::ItemId, Dialect::OpenCl) => "get_local_id(0)".into(),
            (Expr::ItemId, Dialect::Cuda) => "threadIdx.x".into(),
            (Expr::Op(Op::Cast, values), _) => self.cast(values[0], ty),
            (Expr::Op(op, _), _) => self.op(*op, ty, &args),
            (Expr::Bitcast(_), Dialect::OpenCl) => format!("as_{name}({})", args[0]),
            (Expr::Bitcast(_), _) if ty.lanes > 1 => format!("({name}){}", args[0]),
            (Expr::Bitcast(from), Dialect::Cuda) => {
                let function = match (self.kernel.types[from.0].dtype, ty.dtype) {
                    (DType::F32, _) => "__float_as_int",
                    (_, DType::F32) => "__int_as_float",
                    (DType::F64, _) => "__double_as_longlong",
                    (_, DType::F64) => "__longlong_as_double",
                    _ => "",
                };
                format!("({name}){function}({})", args[0])
            }
            (Expr::Bitcast(from), _) => {
                let from = self.type_name(self.kernel.types[from.0]);
                format!("(union {{ {from} from; {name} to; }}){{{}}}.to", args[0])
            }
            (Expr::Pack(_), _) => format!("{}{}", if is_mask(ty) { "-" } else { "" }, self.vector(ty, &args)),
            (Expr::Lane(_, lane), dialect) => {
                let sign = if is_mask(ty) { "-" } else { "" };
                match dialect {
                    Dialect::C => format!("{sign}{}[{lane}]", args[0]),
                    Dialect::OpenCl => format!("{sign}{}.s{lane:x}", args[0]),
                    Dialect::Cuda => format!("{}.lane[{lane}]", args[0]),
                }
            }
            (Expr::Shuffle(_, sources), Dialect::C) => {
                let (lanes, sources) = (self.type_name(ty.of(DType::I32)), sources.iter().map(usize::to_string));
                let all: Vec<_> = args.into_iter().chain([lanes]).chain(sources).collect();
                format!("{}({})", self.prelude.call("shuffle"), all.join(", "))
            }
            (Expr::Shuffle(_, sources), _) => {
                let lane = |source: &usize| format!("{}.s{:x}", args[source / ty.lanes], source % ty.lanes);
                self.vector(ty, &Vec::from_iter(sources.iter().map(lane)))
            }
            (Expr::Load(place, guard), dialect) => {
                let load = self.lvalue(place, ty, "const ");
                let load = load.unwrap_or_else(|| format!("vload{}(0, {})", place.lanes, self.pointer(place)));
                let Some(guard) = guard else { return load };
                let zero = dialect.literal(Scalar::int(ty.dtype, 0));
                let zero = if ty.lanes == 1 { zero } else { self.vector(ty, &[zero]) };
                match dialect {
                    // A conditional on structures would copy them lane by lane.
                    Dialect::Cuda if ty.lanes > 1 => {
                        format!(
                            "{}<{name}>({}, {})",
                            self.prelude.call("load_if"),
                            self.pointer(place),
                            self.name(*guard)
                        )
                    }
                    _ => format!("{} ? {load} : {zero}", self.name(*guard)),
                }
            }
            (Expr::Gather(place, _), _) => {
                format!("{}({}, {})", self.prelude.gather(ty.lanes), self.pointer(place), args[1..].join(", "))
            }
            (Expr::Texel(array, at, guard), _) => {
                let function =
                    if ty.dtype == DType::F16 { self.prelude.call_on_halves("read_halves") } else { "read_imagef" };
                let at = if at.len() == 1 { args[0].clone() } else { format!("(int2)({}, {})", args[0], args[1]) };
                let read = format!("{function}({}, {at})", self.array_name(*array));
                guard.map_or(read.clone(), |guard| format!("{} ? {read} : ({name})(0)", self.name(guard)))
            }
            (Expr::HalfProducts(_), _) => {
                let from_zero = if args.len() == 1 + TEXEL { format!(", ({name})(0)") } else { String::new() };
                format!("{}({}{from_zero})", self.prelude.call_on_halves("half_products"), args.join(", "))
            }
            (Expr::Read(_), _) => args[0].clone(),
            (Expr::Exchange(_, mask), _) => format!("__shfl_xor_sync(0xffffffff, {}, {mask})", args[0]),
            (Expr::LoadBlocks(place, transposed), _) => {
                format!("{}<{transposed}>({})", self.prelude.call("load_blocks"), self.pointer(place))
            }
            (Expr::Call(helper, _), _) => format!("{}({})", self.prelude.call_for(helper, ty), args.join(", ")),
            (Expr::MatrixMultiply(_), _) => format!("{}({})", self.prelude.call("multiply_blocks"), args.join(", ")),
        }
    }

    /// A vector of these lanes, or of this one value in every lane.
    fn vector(&mut self, ty: Type, lanes: &[String]) -> String {
        let name = self.type_name(ty);
        match (self.dialect, lanes) {
            (Dialect::OpenCl, _) => format!("({name})({})", lanes.join(", ")),
            // Subtracting zero changes no value, not even minus zero, and compiles to a broadcast.
            (Dialect::C, [all]) => format!("({all} - ({name}){{0}})"),
            (Dialect::C, _) => format!("({name}){{{}}}", lanes.join(", ")),
            (Dialect::Cuda, [all]) => format!("{name}{{{{{}}}}}", vec![all.as_str(); ty.lanes].join(", ")),
            (Dialect::Cuda, _) => format!("{name}{{{{{}}}}}", lanes.join(", ")),
        }
    }

    fn cast(&mut self, value: Value, to: Type) -> String {
        let (from, name, x) = (self.kernel.types[value.0], self.type_name(to), self.name(value).to_owned());
        if from.dtype == DType::F16 || to.dtype == DType::F16 {
            return format!("{}({x})", self.prelude.half_conversion(to));
        }
        match self.dialect {
            _ if to.lanes == 1 => format!("({name}){x}"),
            Dialect::OpenCl => format!("convert_{name}({x})"),
            // gcc 12 converts between bytes and words a lane at a time, unless it is spelt in these ways.
            _ if from.dtype.is_byte() => self.vector(to, &Vec::from_iter((0..to.lanes).map(|i| format!("{x}[{i}]")))),
            _ if to.dtype.is_byte() => {
                let halves = self.type_name(to.of(DType::I16));
                format!("__builtin_convertvector(__builtin_convertvector({x}, {halves}), {name})")
            }
            _ => format!("__builtin_convertvector({x}, {name})"),
        }
    }

    fn op(&mut self, op: Op, ty: Type, args: &[String]) -> String {
        if op == Op::Neg && ty.dtype.is_int() {
            return format!("{}({})", self.prelude.call("negate"), args[0]);
        }
        let infix = |symbol: &str| args.join(&format!(" {symbol} "));
        let call = |name: &str| format!("{}({})", self.dialect.function(name, ty.dtype), args.join(", "));
        let is_condition = ty == Type::scalar(DType::Bool) && self.dialect != Dialect::C;
        match op {
            Op::Neg => format!("-{}", args[0]),
            Op::Not if ty == Type::scalar(DType::Bool) => format!("!{}", args[0]),
            Op::Not => format!("~{}", args[0]),
            Op::Add => infix("+"),
            Op::Sub => infix("-"),
            Op::Mul => infix("*"),
            Op::Div => infix("/"),
            Op::Rem if ty.dtype.is_int() => infix("%"),
            // CUDA 13.0 drops a guarded load whose guard is a bitwise AND of truth values, one of them known.
            Op::And if is_condition => infix("&&"),
            Op::Or if is_condition => infix("||"),
            Op::And => infix("&"),
            Op::Or => infix("|"),
            Op::Xor => infix("^"),
            Op::ShiftLeft => infix("<<"),
            Op::ShiftRight => infix(">>"),
            Op::Equal => infix("=="),
            Op::Less => infix("<"),
            Op::LessEqual => infix("<="),
            Op::Rem => call("fmod"),
            Op::Abs => call("fabs"),
            Op::Round => call("rint"),
            Op::Select if ty.lanes == 1 => format!("{} ? {} : {}", args[0], args[1], args[2]),
            Op::Select if self.dialect == Dialect::OpenCl => format!("select({}, {}, {})", args[2], args[1], args[0]),
            Op::Select => {
                let (name, bits) = (self.type_name(ty), self.type_name(ty.of(DType::I32)));
                format!("({name})((({bits}){1} & {0}) | (({bits}){2} & ~{0}))", args[0], args[1], args[2])
            }
            Op::Cast | Op::Bitcast | Op::Detach | Op::Min | Op::Max => {
                unreachable!("the builder writes {op:?} in other terms")
            }
            _ => call(&format!("{op:?}").to_lowercase()),
        }
    }
}
