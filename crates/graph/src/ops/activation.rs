//! Activations, and other functions of one value that are made of several operations.

use super::{Formula, of};
use crate::error::Result;
use crate::{Builder, NodeId, Op};
use std::f64::consts::{FRAC_1_SQRT_2, FRAC_2_PI};

/// Each is as ONNX defines it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Activation {
    Relu,
    LeakyRelu {
        alpha: f64,
    },
    ThresholdedRelu {
        alpha: f64,
    },
    Sigmoid,
    HardSigmoid {
        alpha: f64,
        beta: f64,
    },
    Swish {
        alpha: f64,
    },
    HardSwish,
    /// `Elu` is this with a `gamma` of one.
    Selu {
        alpha: f64,
        gamma: f64,
    },
    Celu {
        alpha: f64,
    },
    Gelu,
    GeluTanh,
    Softplus,
    Softsign,
    Mish,
    Reciprocal,
}

impl Builder {
    pub fn activate(&mut self, activation: Activation, x: NodeId) -> Result<NodeId> {
        if activation == Activation::Relu {
            return self.compute(of(x).with(Op::Max, 0.0));
        }
        self.expect_float(x, "this function")?;
        self.widened(x, |builder, x| {
            let formula = builder.activation_formula(activation, x)?;
            builder.compute(formula)
        })
    }

    fn activation_formula(&mut self, activation: Activation, x: NodeId) -> Result<Formula> {
        use Activation::*;
        let exp = |value: Formula| value.then(Op::Exp);
        let logistic_divisor = |value: Formula| exp(value.then(Op::Neg)) + 1.0;
        Ok(match activation {
            Relu => of(x).with(Op::Max, 0.0),
            LeakyRelu { alpha } => of(x).below(0.0).select(of(x) * alpha, x),
            ThresholdedRelu { alpha } => of(x).above(alpha).select(x, 0.0),
            Sigmoid => 1.0 / logistic_divisor(of(x)),
            HardSigmoid { alpha, beta } => (of(x) * alpha + beta).clamp(0.0, 1.0),
            Swish { alpha } => of(x) / logistic_divisor(of(x) * alpha),
            HardSwish => of(x) * (of(x) * (1.0 / 6.0) + 0.5).clamp(0.0, 1.0),
            Selu { alpha, gamma } => of(x).above(0.0).select(x, (exp(of(x)) - 1.0) * alpha) * gamma,
            Celu { alpha } => of(x).above(0.0).select(x, (exp(of(x) / alpha) - 1.0) * alpha),
            Gelu => of(x) * 0.5 * ((of(x) * FRAC_1_SQRT_2).then(Op::Erf) + 1.0),
            GeluTanh => {
                let inner = (of(x) * x * x * 0.044715 + x) * FRAC_2_PI.sqrt();
                of(x) * 0.5 * (inner.then(Op::Tanh) + 1.0)
            }
            Softplus => self.softplus(x)?,
            Softsign => of(x) / (of(x).then(Op::Abs) + 1.0),
            Mish => of(x) * self.softplus(x)?.then(Op::Tanh),
            Reciprocal => 1.0 / of(x),
        })
    }

    /// `max(x, 0) + log(1 + exp(-|x|))`, which cannot overflow. Both halves take the same side at zero, so that every
    /// derivative is right there.
    fn softplus(&mut self, x: NodeId) -> Result<Formula> {
        let is_positive = self.compute(of(x).above(0.0))?;
        let small = self.compute(of(is_positive).select(of(x).then(Op::Neg), x).then(Op::Exp))?;
        let sum = self.compute(of(small) + 1.0)?;
        // The last term puts back the digits of `small` that the sum rounded away.
        Ok(of(is_positive).select(x, 0.0) + (of(sum).then(Op::Log) + (of(small) - (of(sum) - 1.0)) / sum))
    }
}
