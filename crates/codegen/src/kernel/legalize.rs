//! Builds the graph's operations from the few that mean the same in C, OpenCL C and CUDA C.
//!
//! Narrow types widen to 32 bits, integers wrap by going through unsigned types, and a vector operation that the
//! dialect lacks runs lane by lane.

use super::{Builder, Expr, Type, Value};
use tensmith_graph::{Op, threefry};
use tensmith_plan::{Backend, DType, Scalar};

impl Builder<'_> {
    /// An operation with the graph's meaning, on any mix of scalars and vectors of one width.
    pub fn op(&mut self, op: Op, args: &[Value]) -> Value {
        let last = args[args.len() - 1];
        let dtype = self.type_of(last).dtype;
        let logical = matches!(op, Op::Not | Op::And | Op::Or | Op::Xor);
        if dtype.size() < 4 && !(dtype == DType::Bool && logical) {
            return self.widened(op, args, dtype);
        }
        match op {
            Op::Min | Op::Max => self.extreme(op, args[0], last),
            Op::Abs if dtype.is_int() => {
                let negated = self.op(Op::Neg, args);
                if dtype.is_signed_int() { self.extreme(Op::Max, last, negated) } else { last }
            }
            Op::Neg if dtype.is_int() => self.negate(last),
            Op::Sub if dtype.is_int() && self.is_int(args[0], 0) => self.negate(last),
            Op::Mul if dtype.is_int() && self.is_int(args[0], -1) => self.negate(last),
            Op::Mul if dtype.is_int() && self.is_int(last, -1) => self.negate(args[0]),
            Op::Add | Op::Sub | Op::Mul if dtype.is_int() => self.unsigned(op, args[0], last),
            Op::Div if dtype == DType::F32 && self.has_reciprocal(last) => {
                let one = self.int(dtype, 1);
                let reciprocal = self.plain(op, &[one, last]);
                self.plain(Op::Mul, &[args[0], reciprocal])
            }
            Op::Div | Op::Rem if dtype.is_int() => self.divide_ints(op, args[0], last),
            Op::ShiftLeft | Op::ShiftRight => self.shift(op, args[0], last),
            Op::Threefry(word) => threefry::hash(self, args)[usize::from(word)],
            Op::Pow if dtype.is_int() => self.integer_power(args[0], last),
            Op::Exp | Op::Tanh | Op::Erf if dtype == DType::F32 && self.machine.is_cpu() => self.polynomial(op, last),
            Op::Select => match self.as_constant(args[0]) {
                Some(known) => args[if known.bits() == 0 { 2 } else { 1 }],
                None => self.plain(op, args),
            },
            _ => self.plain(op, args),
        }
    }

    /// Whether dividing by this may multiply instead.
    fn has_reciprocal(&self, divisor: Value) -> bool {
        self.is_coarse && self.as_constant(divisor).is_some_and(|known| (1e-30..1e30).contains(&known.as_f64().abs()))
    }

    fn is_int(&self, value: Value, n: i128) -> bool {
        self.as_constant(value).is_some_and(|constant| constant == Scalar::int(constant.dtype(), n))
    }

    fn negate(&mut self, x: Value) -> Value {
        let dtype = self.type_of(x).dtype;
        if self.machine.sm().is_some() && dtype.size() == 4 {
            // The printer has a form of this that CUDA 13.0's assembler does not miscompile.
            return self.plain(Op::Neg, &[x]);
        }
        let zero = self.int(dtype, 0);
        self.unsigned(Op::Sub, zero, x)
    }

    fn widened(&mut self, op: Op, args: &[Value], dtype: DType) -> Value {
        let wide = if dtype.is_float() { DType::F32 } else { DType::I32 };
        let mut args = args.to_vec();
        for arg in args.iter_mut().skip(usize::from(op == Op::Select)) {
            *arg = self.cast(*arg, wide);
        }
        let result = self.op(op, &args);
        if op.is_comparison() { result } else { self.cast(result, dtype) }
    }

    /// The operation on the same bits taken as unsigned, which cannot overflow and divides faster.
    pub(super) fn unsigned(&mut self, op: Op, a: Value, b: Value) -> Value {
        let dtype = self.type_of(a).dtype;
        let unsigned = if dtype.size() == 8 { DType::U64 } else { DType::U32 };
        let args = [self.cast(a, unsigned), self.cast(b, unsigned)];
        let result = self.plain(op, &args);
        self.cast(result, dtype)
    }

    fn extreme(&mut self, op: Op, a: Value, b: Value) -> Value {
        let (a, b) = if self.as_constant(a).is_some() { (b, a) } else { (a, b) };
        // A comparison with NaN is false and keeps `a`, so only a NaN in `b` needs a test.
        let mut take_b = self.plain(Op::Less, &if op == Op::Max { [a, b] } else { [b, a] });
        if self.type_of(b).dtype.is_float() && self.as_constant(b).is_none_or(|b| b.as_f64().is_nan()) {
            let is_number = self.plain(Op::Equal, &[b, b]);
            let is_nan = self.plain(Op::Not, &[is_number]);
            take_b = self.plain(Op::Or, &[take_b, is_nan]);
        }
        self.plain(Op::Select, &[take_b, b, a])
    }

    /// Dividing by zero, or the least integer by minus one, traps on x86. Both divide by one instead.
    fn divide_ints(&mut self, op: Op, a: Value, b: Value) -> Value {
        if self.as_constant(b).is_some_and(|b| b.as_int() > 0) {
            return self.plain(op, &[a, b]);
        }
        let dtype = self.type_of(a).dtype;
        let [zero, one, minus_one] = [0, 1, -1].map(|n| self.int(dtype, n));
        let by_zero = self.plain(Op::Equal, &[b, zero]);
        let by_minus_one = if dtype.is_signed_int() { self.plain(Op::Equal, &[b, minus_one]) } else { by_zero };
        let special = self.plain(Op::Or, &[by_zero, by_minus_one]);
        let divisor = self.plain(Op::Select, &[special, one, b]);
        let usual = self.plain(op, &[a, divisor]);
        if op == Op::Rem {
            return usual;
        }
        let otherwise = self.op(Op::Mul, &[a, b]);
        self.plain(Op::Select, &[special, otherwise, usual])
    }

    pub fn cast(&mut self, value: Value, to: DType) -> Value {
        let ty = self.type_of(value);
        let from = ty.dtype;
        if from == to {
            return value;
        }
        match self.expr_of(value) {
            Some(&Expr::Const(scalar)) => return self.constant(scalar.cast(to)),
            // The texture unit converts halves as it reads them.
            Some(texel @ &Expr::Texel(array, ..))
                if self.kernel.dtype_of(array) == DType::F16 && matches!(to, DType::F16 | DType::F32) =>
            {
                return self.emit(ty.of(to), texel.clone());
            }
            Some(Expr::Op(Op::Cast, source)) if self.type_of(source[0]).dtype == to && holds(from, to) => {
                return source[0];
            }
            _ => {}
        }
        // A round trip through an unsigned narrow type only clears the high bits.
        if let Some(Expr::Op(Op::Cast, source)) = self.expr_of(value)
            && (matches!(from, DType::U8 | DType::U16), self.type_of(source[0]).dtype, to)
                == (true, DType::I32, DType::I32)
        {
            let args = [source[0], self.int(to, Scalar::highest(from).bits() as i64)];
            return self.plain(Op::And, &args);
        }
        // Narrow types convert only to and from the 32-bit type of their own kind.
        let step = |narrow: DType| if narrow.is_float() { DType::F32 } else { DType::I32 };
        let between = match (from, to) {
            (DType::Bool, DType::I32) => {
                let [one, zero] = [1, 0].map(|n| self.int(to, n));
                return self.plain(Op::Select, &[value, one, zero]);
            }
            (_, DType::Bool) => {
                let zero = self.constant(Scalar::int(from, 0));
                let is_zero = self.op(Op::Equal, &[value, zero]);
                return self.plain(Op::Not, &[is_zero]);
            }
            _ if from.size() < 4 && to != step(from) => step(from),
            _ if to.size() < 4 && from != step(to) => step(to),
            _ => return self.instruction(to, Op::Cast, &[value]),
        };
        let value = self.cast(value, between);
        self.cast(value, to)
    }

    pub fn bitcast(&mut self, value: Value, to: DType) -> Value {
        let ty = self.type_of(value).of(to);
        if ty.lanes == 1 || self.machine.sm().is_none() {
            return self.emit(ty, Expr::Bitcast(value));
        }
        let in_lane = |lane| {
            let element = self.extract(value, lane);
            self.bitcast(element, to)
        };
        let lanes = (0..ty.lanes).map(in_lane).collect();
        self.pack(lanes)
    }

    /// The operation with C's meaning.
    pub(super) fn plain(&mut self, op: Op, args: &[Value]) -> Value {
        let dtype = if op.is_comparison() { DType::Bool } else { self.type_of(args[args.len() - 1]).dtype };
        self.instruction(dtype, op, args)
    }

    fn instruction(&mut self, dtype: DType, op: Op, args: &[Value]) -> Value {
        let lanes = args.iter().map(|&arg| self.type_of(arg).lanes).max().unwrap_or(1);
        let ty = Type { dtype, lanes };
        if lanes == 1 || self.has_vector_form(op, ty, self.type_of(args[args.len() - 1]).dtype) {
            let args = args.iter().map(|&arg| self.splat(arg, lanes)).collect();
            return self.emit(ty, Expr::Op(op, args));
        }
        let in_lane = |lane| {
            let args: Vec<_> = args.iter().map(|&arg| self.extract(arg, lane)).collect();
            self.instruction(dtype, op, &args)
        };
        let values = (0..lanes).map(in_lane).collect();
        self.pack(values)
    }

    fn has_vector_form(&self, op: Op, result: Type, operand: DType) -> bool {
        use Op::*;
        let in_c = match op {
            Cast if operand == DType::F16 || result.dtype == DType::F16 => result.lanes >= 8,
            Cast | Neg | Not | Add | Sub | Mul | Div | And | Or | Xor | Equal | Less | LessEqual | Select => true,
            ShiftLeft | ShiftRight => true,
            _ => false,
        };
        // Masks are vectors of 32-bit integers, which 64-bit operations neither give nor take.
        operand.size() < 8
            && result.dtype.size() < 8
            && match self.machine.target.backend {
                Backend::Cpu { .. } => in_c,
                Backend::OpenCl => true,
                Backend::Cuda { .. } => false,
            }
    }
}

/// Whether a value of `narrow` comes back unchanged from `wide`.
fn holds(wide: DType, narrow: DType) -> bool {
    wide.size() >= narrow.size() && ((wide.is_float() && narrow.is_float()) || (wide.is_int() && narrow.is_int()))
}
