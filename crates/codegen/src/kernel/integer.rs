//! Shifts by any count, powers and random hashes of 32-bit and 64-bit integers.

use super::{Builder, Value};
use tensmith_graph::{Op, threefry};
use tensmith_plan::{DType, Sym};

impl threefry::Words for Builder<'_> {
    type Word = Value;

    fn word(&mut self, value: u32) -> Value {
        self.int(DType::U32, value.into())
    }

    fn combine(&mut self, op: Op, a: Value, b: Value) -> Value {
        self.plain(op, &[a, b])
    }
}

impl Builder<'_> {
    /// C leaves a count outside the width undefined, and OpenCL takes it modulo the width.
    pub(super) fn shift(&mut self, op: Op, x: Value, count: Value) -> Value {
        let dtype = self.type_of(x).dtype;
        let width = 8 * dtype.size() as i64;
        let within = |b: &mut Self, count| match op {
            Op::ShiftLeft => b.unsigned(op, x, count),
            _ => b.plain(op, &[x, count]),
        };
        if self.as_constant(count).is_some_and(|count| (0..width.into()).contains(&count.as_int())) {
            return within(self, count);
        }
        let unsigned = if width == 64 { DType::U64 } else { DType::U32 };
        let bounds = [self.cast(count, unsigned), self.int(unsigned, width)];
        let (inside, most) = (self.plain(Op::Less, &bounds), self.int(dtype, width - 1));
        let count = self.plain(Op::Select, &[inside, count, most]);
        let shifted = within(self, count);
        if op == Op::ShiftRight && dtype.is_signed_int() {
            return shifted;
        }
        let zero = self.int(dtype, 0);
        self.plain(Op::Select, &[inside, shifted, zero])
    }

    /// By repeated squaring.
    pub(super) fn integer_power(&mut self, base: Value, exponent: Value) -> Value {
        let dtype = self.type_of(base).dtype;
        let [zero, one] = [0, 1].map(|n| self.int(dtype, n));
        if let Some(known) = self.as_constant(exponent).and_then(|known| u64::try_from(known.as_int()).ok()) {
            return (0..u64::BITS - known.leading_zeros()).rev().fold(one, |power, bit| {
                let square = self.op(Op::Mul, &[power, power]);
                if (known >> bit) & 1 == 1 { self.op(Op::Mul, &[square, base]) } else { square }
            });
        }
        let lanes = self.type_of(base).lanes.max(self.type_of(exponent).lanes);
        let registers = [one, base, exponent].map(|initial| {
            let initial = self.splat(initial, lanes);
            self.register(initial)
        });
        self.open_loop(&Sym::from(8 * dtype.size()), Some(1));
        let [power, square, rest] = registers.map(|register| self.read(register));
        let (bit, product) = (self.op(Op::And, &[rest, one]), self.op(Op::Mul, &[power, square]));
        let skipped = self.op(Op::Equal, &[bit, zero]);
        let next = [
            self.op(Op::Select, &[skipped, power, product]),
            self.op(Op::Mul, &[square, square]),
            self.op(Op::ShiftRight, &[rest, one]),
        ];
        registers.into_iter().zip(next).for_each(|(register, value)| self.assign(register, value));
        self.close();
        let power = self.read(registers[0]);
        if !dtype.is_signed_int() {
            return power;
        }
        let magnitude = self.op(Op::Abs, &[base]);
        let (is_unit, is_whole) = (self.op(Op::Equal, &[magnitude, one]), self.op(Op::LessEqual, &[zero, exponent]));
        let kept = self.op(Op::Or, &[is_unit, is_whole]);
        self.op(Op::Select, &[kept, power, zero])
    }
}
