//! The derivative of each operation on single elements.

use crate::error::Result;
use crate::{Builder, Formula, NodeId, Op, of};
use std::f64::consts::{FRAC_2_SQRT_PI, LN_2, LN_10};

impl Builder {
    /// The gradient of one float operand of the map `y`, whose own gradient is `g`.
    pub(super) fn map_gradient(&mut self, op: Op, y: NodeId, operand: usize, g: NodeId) -> Result<Option<NodeId>> {
        use Op::*;
        let inputs = self.node(y).inputs.clone();
        let (a, b, x) = (inputs[0], inputs[inputs.len() - 1], inputs[operand]);
        let (first, other) = (operand == 0, if operand == 0 { b } else { a });
        let negated = || of(g).then(Neg);
        // Factored, this keeps its digits near one.
        let one_less_square = |value: NodeId| (1.0 - of(value)) * (of(value) + 1.0);
        let mut exact = |formula: Formula| self.compute(formula).map(Some);
        let scaled = match op {
            Detach | Bitcast | Floor | Ceil | Round => return Ok(None),
            Not | And | Or | Xor | ShiftLeft | ShiftRight | Equal | Less | LessEqual | Threefry(_) => return Ok(None),
            Cast => return self.cast(g, self.dtype(x)).map(Some),
            Add => return Ok(Some(g)),
            Sub | Rem if first => return Ok(Some(g)),
            Sub | Neg => return exact(negated()),
            Abs => return exact(of(x).above(0.0).select(g, of(x).below(0.0).select(negated(), 0.0))),
            Select if operand == 1 => return exact(of(a).select(g, 0.0)),
            Select => return exact(of(a).select(0.0, g)),
            Min | Max => {
                let loses = if op == Max { of(x).below(other) } else { of(x).above(other) };
                return exact(loses.select(0.0, of(x).equals(other).select(of(g) * 0.5, g)));
            }
            Mul => of(g) * other,
            Div if first => of(g) / b,
            Div => negated() * (of(y) / b),
            Rem => negated() * ((of(a) - y) / b).then(Round),
            // The power 0 is constant, and so is any positive power of 0. The formulas would give NaN there.
            Pow if first => {
                let lower = of(b).equals(0.0).select(of(a).equals(0.0).select(1.0, of(b) - 1.0), of(b) - 1.0);
                of(g) * (of(b) * of(a).with(Pow, lower))
            }
            Pow => of(g) * (of(y) * of(a).equals(0.0).select(1.0, a).then(Log)),
            Sqrt => of(g) * 0.5 / y,
            Exp => of(g) * y,
            Expm1 => of(g) * of(x).then(Exp),
            Log => of(g) / x,
            Log1p => of(g) / (of(x) + 1.0),
            Log2 => of(g) / (of(x) * LN_2),
            Log10 => of(g) / (of(x) * LN_10),
            Erf => of(g) * ((of(x) * x).then(Neg).then(Exp) * FRAC_2_SQRT_PI),
            Sin => of(g) * of(x).then(Cos),
            Cos => negated() * of(x).then(Sin),
            Tan => of(g) * (of(y) * y + 1.0),
            Asin => of(g) / one_less_square(x).then(Sqrt),
            Acos => negated() / one_less_square(x).then(Sqrt),
            Atan => of(g) / (of(x) * x + 1.0),
            Sinh => of(g) * of(x).then(Cosh),
            Cosh => of(g) * of(x).then(Sinh),
            Tanh => of(g) * one_less_square(y),
            Asinh => of(g) / of(x).with(Hypot, 1.0),
            Acosh => of(g) / ((of(x) - 1.0).then(Sqrt) * (of(x) + 1.0).then(Sqrt)),
            Atanh => of(g) / one_less_square(x),
            Hypot => of(g) * (of(x) / of(y).equals(0.0).select(1.0, y)),
            Atan2 => {
                let radius = self.map(Hypot, &[a, b])?;
                (if first { of(g) } else { negated() }) * (of(other) / radius / radius)
            }
        };
        let scaled = self.compute(scaled)?;
        if op == Mul && self.is_finite_constant(other) {
            Ok(Some(scaled))
        } else {
            self.keep_zeros(g, scaled).map(Some)
        }
    }

    /// `scaled` is `g` times a derivative. An element that has no effect on the result has a zero `g`, and that must stay
    /// zero even if its derivative is infinite or NaN, as it often is in the branch of a choice that was not taken.
    ///
    /// Only a NaN is replaced, so `scaled` still has a derivative with respect to a `g` that just happens to be zero.
    pub(super) fn keep_zeros(&mut self, g: NodeId, scaled: NodeId) -> Result<NodeId> {
        self.compute(of(g).equals(0.0).select(of(scaled).equals(scaled).select(scaled, 0.0), scaled))
    }

    fn is_finite_constant(&self, mut x: NodeId) -> bool {
        if matches!(&self.node(x).kind, crate::Kind::View { access, .. } if access.index.is_empty()) {
            x = self.node(x).inputs[0];
        }
        self.rank(x) == 0 && self.known_numbers(x).is_some_and(|values| values[0].as_f64().is_finite())
    }
}
