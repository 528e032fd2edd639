//! The operators that onnxruntime's optimisers fuse. Here they are taken apart again, and fusion does its own work.

pub mod attention;
pub mod grouped;
pub mod norm;

use super::{MICROSOFT, Operator, row};
use crate::call::Call;
use crate::error::{Result, ensure};
use tensmith_graph::{Activation, NodeId, Op, of};

const CONV: &str = "activation activation_params auto_pad dilations group kernel_shape pads strides";
const GEMM: &str = "activation activation_alpha activation_beta activation_gamma alpha beta transA transB";

pub const TABLE: &[Operator] = &[
    row("Gelu", 1, "", |c| with_bias(c, Activation::Gelu)).of(MICROSOFT),
    row("BiasGelu", 2, "", |c| with_bias(c, Activation::Gelu)).of(MICROSOFT),
    row("FastGelu", 2, "", |c| with_bias(c, Activation::GeluTanh)).of(MICROSOFT),
    row("QuickGelu", 1, "alpha", |c| with_bias(c, Activation::Swish { alpha: c.node.float("alpha", 1.702)? }))
        .of(MICROSOFT),
    row("BiasSplitGelu", 2, "", split_gelu).of(MICROSOFT),
    row("BiasAdd", 3, "", |c| {
        let sum = c.plus_input(c.input(0)?, 1)?;
        c.plus_input(sum, 2)
    })
    .of(MICROSOFT),
    row("FusedMatMul", 2, "alpha transA transB transBatchA transBatchB", matmul).of(MICROSOFT),
    row("FusedGemm", 3, GEMM, |c| {
        let product = c.standard("Gemm", &[0, 1, 2].map(|i| c.optional(i)))?;
        let given = ["activation_alpha", "activation_beta"].map(|name| c.node.optional_float(name));
        let [alpha, beta] = given;
        activate(c, product, [alpha?, beta?])
    })
    .of(MICROSOFT),
    row("FusedConv", 4, CONV, |c| {
        let product = c.standard("Conv", &[0, 1, 2].map(|i| c.optional(i)))?;
        let (sum, given) = (c.plus_input(product, 3)?, c.node.floats("activation_params")?.unwrap_or_default());
        activate(c, sum, [0, 1].map(|i| given.get(i).map(|&value| value.into())))
    })
    .of(MICROSOFT),
];

fn with_bias(c: &mut Call, activation: Activation) -> Result<NodeId> {
    let x = c.plus_input(c.input(0)?, 1)?;
    Ok(c.graph.activate(activation, x)?)
}

fn split_gelu(c: &mut Call) -> Result<NodeId> {
    let (x, axis) = (c.plus_input(c.input(0)?, 1)?, c.axis(-1)?);
    let half = &c.graph.shape(x)[axis] / 2;
    let halves = c.graph.split(x, axis, &[half.clone(), half])?;
    let gate = c.graph.activate(Activation::Gelu, halves[1])?;
    Ok(c.graph.map(Op::Mul, &[halves[0], gate])?)
}

fn matmul(c: &mut Call) -> Result<NodeId> {
    let mut operands = [c.input(0)?, c.input(1)?];
    for (operand, attribute) in operands.iter_mut().zip(["transBatchA", "transBatchB"]) {
        let rank = c.graph.rank(*operand);
        if c.node.flag(attribute)? {
            ensure!(rank >= 3, "{attribute} needs three axes or more, not {}", c.graph.describe(*operand));
            *operand = c.graph.transpose(*operand, &Vec::from_iter((1..rank - 1).chain([0, rank - 1])))?;
        }
    }
    let [a, b] = operands;
    let transposed = [c.node.flag("transA")? && c.graph.rank(a) > 1, c.node.flag("transB")? && c.graph.rank(b) > 1];
    let product = c.graph.matmul_transposed(a, b, transposed)?;
    Ok(c.graph.compute(of(product) * c.node.float("alpha", 1.0)?)?)
}

/// The activation that the node names, with its first and second parameters.
fn activate(c: &mut Call, x: NodeId, [first, second]: [Option<f64>; 2]) -> Result<NodeId> {
    let named = [
        ("", None),
        ("Tanh", Some(of(x).then(Op::Tanh))),
        ("Clip", Some(of(x).clamp(first.unwrap_or(f64::NEG_INFINITY), second.unwrap_or(f64::INFINITY)))),
    ];
    if let Ok(formula) = c.node.choice("activation", &named) {
        return Ok(c.graph.compute(formula.unwrap_or(of(x)))?);
    }
    let activations = [
        ("Relu", Activation::Relu),
        ("Sigmoid", Activation::Sigmoid),
        ("HardSwish", Activation::HardSwish),
        ("Softplus", Activation::Softplus),
        ("Softsign", Activation::Softsign),
        ("LeakyRelu", Activation::LeakyRelu { alpha: first.unwrap_or(0.01) }),
        ("ThresholdedRelu", Activation::ThresholdedRelu { alpha: first.unwrap_or(1.0) }),
        ("Elu", Activation::Selu { alpha: first.unwrap_or(1.0), gamma: 1.0 }),
        ("HardSigmoid", Activation::HardSigmoid { alpha: first.unwrap_or(0.2), beta: second.unwrap_or(0.5) }),
    ];
    Ok(c.graph.activate(c.node.choice("activation", &activations)?, x)?)
}
