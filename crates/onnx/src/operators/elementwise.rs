//! Arithmetic, logic and activations.

use super::{MANY, Operator, nested, row};
use crate::call::Call;
use crate::error::{Error, Result, ensure};
use tensmith_graph::{Activation, NodeId, Op, of};
use tensmith_plan::DType;

pub const TABLE: &[Operator] = &[
    row("Abs", 1, "", |c| map(c, Op::Abs)),
    row("Neg", 1, "", |c| map(c, Op::Neg)),
    row("Floor", 1, "", |c| map(c, Op::Floor)),
    row("Ceil", 1, "", |c| map(c, Op::Ceil)),
    row("Round", 1, "", |c| map(c, Op::Round)),
    row("Sqrt", 1, "", |c| map(c, Op::Sqrt)),
    row("Exp", 1, "", |c| map(c, Op::Exp)),
    row("Log", 1, "", |c| Ok(c.graph.log(c.input(0)?)?)),
    row("Tanh", 1, "", |c| map(c, Op::Tanh)),
    row("Erf", 1, "", |c| map(c, Op::Erf)),
    row("Sin", 1, "", |c| map(c, Op::Sin)),
    row("Cos", 1, "", |c| map(c, Op::Cos)),
    row("Expm1", 1, "", |c| map(c, Op::Expm1)),
    row("Log1p", 1, "", |c| map(c, Op::Log1p)),
    row("Asin", 1, "", |c| map(c, Op::Asin)),
    row("Acos", 1, "", |c| map(c, Op::Acos)),
    row("Atan", 1, "", |c| map(c, Op::Atan)),
    row("Asinh", 1, "", |c| map(c, Op::Asinh)),
    row("Acosh", 1, "", |c| map(c, Op::Acosh)),
    row("Atanh", 1, "", |c| map(c, Op::Atanh)),
    row("Add", 2, "", |c| map(c, Op::Add)),
    row("Sub", 2, "", |c| map(c, Op::Sub)),
    row("Mul", 2, "", |c| map(c, Op::Mul)),
    row("Div", 2, "", |c| map(c, Op::Div)),
    row("Pow", 2, "", |c| Ok(c.graph.power(c.input(0)?, c.input(1)?)?)),
    row("Mod", 2, "fmod", modulo),
    row("Sign", 1, "", |c| Ok(c.graph.sign(c.input(0)?)?)),
    row("Sum", MANY, "", |c| fold(c, Op::Add)),
    row("Min", MANY, "", |c| fold(c, Op::Min)),
    row("Max", MANY, "", |c| fold(c, Op::Max)),
    row("Mean", MANY, "", mean),
    row("Clip", 3, "", clip),
    row("Not", 1, "", |c| map(c, Op::Not)),
    row("And", 2, "", |c| map(c, Op::And)),
    row("Or", 2, "", |c| map(c, Op::Or)),
    row("Xor", 2, "", |c| map(c, Op::Xor)),
    row("BitwiseNot", 1, "", |c| map(c, Op::Not)),
    row("BitwiseAnd", 2, "", |c| map(c, Op::And)),
    row("BitwiseOr", 2, "", |c| map(c, Op::Or)),
    row("BitwiseXor", 2, "", |c| map(c, Op::Xor)),
    row("BitShift", 2, "direction", |c| {
        ensure!(!c.node.attribute.is_empty(), "the attribute direction is missing");
        map(c, c.node.choice("direction", &[("LEFT", Op::ShiftLeft), ("RIGHT", Op::ShiftRight)])?)
    }),
    row("Equal", 2, "", |c| map(c, Op::Equal)),
    row("Less", 2, "", |c| map(c, Op::Less)),
    row("LessOrEqual", 2, "", |c| map(c, Op::LessEqual)),
    row("Greater", 2, "", |c| Ok(c.graph.map(Op::Less, &[c.input(1)?, c.input(0)?])?)),
    row("GreaterOrEqual", 2, "", |c| Ok(c.graph.map(Op::LessEqual, &[c.input(1)?, c.input(0)?])?)),
    row("Where", 3, "", |c| map(c, Op::Select)),
    row("IsNaN", 1, "", |c| Ok(c.graph.is_nan(c.input(0)?)?)),
    row("IsInf", 1, "detect_negative detect_positive", is_inf),
    row("Reciprocal", 1, "", |c| activate(c, Activation::Reciprocal)),
    row("Tan", 1, "", |c| map(c, Op::Tan)),
    row("Sinh", 1, "", |c| map(c, Op::Sinh)),
    row("Cosh", 1, "", |c| map(c, Op::Cosh)),
    row("Relu", 1, "", |c| activate(c, Activation::Relu)),
    row("LeakyRelu", 1, "alpha", |c| activate(c, Activation::LeakyRelu { alpha: alpha(c, 0.01)? })),
    row("ThresholdedRelu", 1, "alpha", |c| activate(c, Activation::ThresholdedRelu { alpha: alpha(c, 1.0)? })),
    row("PRelu", 2, "", prelu),
    row("Sigmoid", 1, "", |c| activate(c, Activation::Sigmoid)),
    row("HardSigmoid", 1, "alpha beta", |c| {
        activate(c, Activation::HardSigmoid { alpha: alpha(c, 0.2)?, beta: c.node.float("beta", 0.5)? })
    }),
    row("Swish", 1, "alpha", |c| activate(c, Activation::Swish { alpha: alpha(c, 1.0)? })),
    row("HardSwish", 1, "", |c| activate(c, Activation::HardSwish)),
    row("Elu", 1, "alpha", |c| activate(c, Activation::Selu { alpha: alpha(c, 1.0)?, gamma: 1.0 })),
    row("Selu", 1, "alpha gamma", |c| {
        activate(c, Activation::Selu { alpha: alpha(c, 1.673_263_2)?, gamma: c.node.float("gamma", 1.050_701)? })
    }),
    row("Celu", 1, "alpha", |c| activate(c, Activation::Celu { alpha: alpha(c, 1.0)? })),
    row("Gelu", 1, "approximate", |c| activate(c, gelu(c)?)),
    row("GeGLU", 2, "approximate", |c| gate(c, gelu(c)?)),
    row("SwiGLU", 2, "alpha", |c| gate(c, Activation::Swish { alpha: alpha(c, 1.0)? })),
    row("Softplus", 1, "", |c| activate(c, Activation::Softplus)),
    row("Softsign", 1, "", |c| activate(c, Activation::Softsign)),
    row("Mish", 1, "", |c| activate(c, Activation::Mish)),
    row("Shrink", 1, "bias lambd", shrink),
    // It takes sequences and optionals too.
    nested("Identity", 1, "", |n| Ok(vec![n.input(0)?.clone()])),
];

fn map(c: &mut Call, op: Op) -> Result<NodeId> {
    let operands: Vec<_> = (0..op.arity()).map(|i| c.input(i)).collect::<Result<_>>()?;
    Ok(c.graph.map(op, &operands)?)
}

fn activate(c: &mut Call, activation: Activation) -> Result<NodeId> {
    Ok(c.graph.activate(activation, c.input(0)?)?)
}

fn alpha(c: &Call, default: f32) -> Result<f64> {
    c.node.float("alpha", default)
}

fn gelu(c: &Call) -> Result<Activation> {
    c.node.choice("approximate", &[("none", Activation::Gelu), ("tanh", Activation::GeluTanh)])
}

fn gate(c: &mut Call, activation: Activation) -> Result<NodeId> {
    let value = c.graph.broadcast(c.input(1)?, &c.shape()?)?;
    Ok(c.graph.widened(c.input(0)?, |graph, x| {
        let gate = graph.activate(activation, x)?;
        graph.compute(of(gate) * of(value).cast(graph.dtype(x)))
    })?)
}

fn fold(c: &mut Call, op: Op) -> Result<NodeId> {
    let inputs = c.all_inputs()?;
    Ok(inputs[1..].iter().try_fold(inputs[0], |total, &x| c.graph.map(op, &[total, x]))?)
}

fn mean(c: &mut Call) -> Result<NodeId> {
    let sum = fold(c, Op::Add)?;
    Ok(c.graph.compute(of(sum) / c.inputs.len() as f64)?)
}

fn modulo(c: &mut Call) -> Result<NodeId> {
    if c.node.flag("fmod")? { map(c, Op::Rem) } else { Ok(c.graph.modulo(c.input(0)?, c.input(1)?)?) }
}

fn clip(c: &mut Call) -> Result<NodeId> {
    let bounds = [(Op::Max, c.optional(1)), (Op::Min, c.optional(2))].into_iter();
    let value =
        bounds.fold(of(c.input(0)?), |value, (op, bound)| bound.into_iter().fold(value, |x, by| x.with(op, by)));
    Ok(c.graph.compute(value)?)
}

fn is_inf(c: &mut Call) -> Result<NodeId> {
    let x = c.input(0)?;
    // Nothing equals NaN.
    let sought = |name, infinity| Ok::<_, Error>(if c.node.int(name, 1)? != 0 { infinity } else { f64::NAN });
    let (low, high) = (sought("detect_negative", f64::NEG_INFINITY)?, sought("detect_positive", f64::INFINITY)?);
    ensure!(c.graph.dtype(x).is_float(), "it takes floats, not {}", c.graph.dtype(x));
    // Its own dtype may have no infinity to compare with.
    let x = c.graph.cast(x, c.graph.dtype(x).computed())?;
    Ok(c.graph.compute(of(x).equals(low).with(Op::Or, of(x).equals(high)))?)
}

fn prelu(c: &mut Call) -> Result<NodeId> {
    let x = c.input(0)?;
    let slope = c.graph.broadcast(c.input(1)?, &c.shape()?)?;
    Ok(c.graph.compute(of(x).below(0.0).select(of(x) * slope, x))?)
}

fn shrink(c: &mut Call) -> Result<NodeId> {
    let (x, bias, limit) = (c.input(0)?, c.node.float("bias", 0.0)?, c.node.float("lambd", 0.5)?);
    let dtype = c.graph.dtype(x);
    let x = c.graph.cast(x, if dtype.is_float() { dtype } else { DType::F32 })?;
    let shrunk = of(x).below(-limit).select(of(x) + bias, of(x).above(limit).select(of(x) - bias, 0.0));
    Ok(c.graph.compute(shrunk.cast(dtype))?)
}
