//! Losses and optimisers.

use super::{MANY, Operator, row};
use crate::call::Call;
use crate::error::{Result, ensure};
use tensmith_graph::{Formula, NodeId, Op, Total, of};

const TRAINING: &str = "ai.onnx.preview.training";

pub const TABLE: &[Operator] = &[
    row("NegativeLogLikelihoodLoss", 3, "ignore_index reduction", |c| likelihood(c, c.input(0)?)),
    row("SoftmaxCrossEntropyLoss", 3, "ignore_index reduction", cross_entropy),
    row("Adagrad", MANY, "decay_factor epsilon norm_coefficient", adagrad).of(TRAINING),
    row("Adam", MANY, "alpha beta epsilon norm_coefficient norm_coefficient_post", adam).of(TRAINING),
    row("Momentum", MANY, "alpha beta mode norm_coefficient", momentum).of(TRAINING),
];

fn likelihood(c: &mut Call, scores: NodeId) -> Result<NodeId> {
    let total = c.node.choice("reduction", &[("mean", Total::Mean), ("sum", Total::Sum), ("none", Total::None)])?;
    Ok(c.graph.likelihood_loss([scores, c.input(1)?], c.optional(2), c.node.optional_int("ignore_index")?, total)?)
}

fn cross_entropy(c: &mut Call) -> Result<NodeId> {
    let (x, dtype) = (c.input(0)?, c.graph.dtype(c.input(0)?));
    let wide = c.graph.cast(x, c.graph.real_dtype(x))?;
    let logs = c.graph.log_softmax(wide, &[1])?;
    c.later = vec![c.graph.cast(logs, dtype)?];
    let loss = likelihood(c, logs)?;
    Ok(c.graph.cast(loss, dtype)?)
}

/// What an optimiser knows of one tensor.
struct Step<'a> {
    rate: NodeId,
    /// How many steps came before.
    count: NodeId,
    /// With the regulariser's added.
    gradient: NodeId,
    value: NodeId,
    states: &'a [NodeId],
}

/// The inputs are a rate and a count, then all the tensors, all their gradients, and all of each kind of state.
/// `rule` gives a tensor's new value and its new states, and the outputs are in the same order.
fn optimise(c: &mut Call, states: usize, rule: impl Fn(Step) -> Vec<Formula>) -> Result<NodeId> {
    let (inputs, each) = (c.all_inputs()?, 2 + states);
    ensure!(inputs.len() > 2 && (inputs.len() - 2) % each == 0, "it takes 2 inputs and then {each} for each tensor");
    let (tensors, decay) = ((inputs.len() - 2) / each, c.node.float("norm_coefficient", 0.0)?);
    let mut outputs = vec![Vec::new(); 1 + states];
    for first in 2..2 + tensors {
        let own: Vec<_> = inputs[first..].iter().copied().step_by(tensors).collect();
        let (value, dtype) = (own[0], c.graph.dtype(own[0]));
        let (rate, count) = (c.graph.cast(inputs[0], dtype)?, c.graph.cast(inputs[1], dtype)?);
        let gradient = c.graph.compute(of(value) * decay + own[1])?;
        for (list, new) in outputs.iter_mut().zip(rule(Step { rate, count, gradient, value, states: &own[2..] })) {
            list.push(c.graph.compute(new)?);
        }
    }
    c.later = outputs.concat();
    Ok(c.later.remove(0))
}

fn adagrad(c: &mut Call) -> Result<NodeId> {
    let (decay, epsilon) = (c.node.float("decay_factor", 0.0)?, c.node.float("epsilon", 1e-6)?);
    optimise(c, 1, |Step { rate, count, gradient, value, states }| {
        let squares = of(states[0]) + of(gradient) * gradient;
        let rate = of(rate) / (of(count) * decay + 1.0);
        vec![of(value) - rate * gradient / (squares.clone().then(Op::Sqrt) + epsilon), squares]
    })
}

fn adam(c: &mut Call) -> Result<NodeId> {
    let (alpha, beta) = (c.node.float("alpha", 0.9)?, c.node.float("beta", 0.999)?);
    let (epsilon, decay) = (c.node.float("epsilon", 1e-6)?, c.node.float("norm_coefficient_post", 0.0)?);
    optimise(c, 2, |Step { rate, count, gradient, value, states }| {
        let mean = of(states[0]) * alpha + of(gradient) * (1.0 - alpha);
        let squares = of(states[1]) * beta + of(gradient) * gradient * (1.0 - beta);
        let filled = |factor: f64| 1.0 - Formula::from(factor).with(Op::Pow, count);
        let rate = of(count).above(0.0).select(of(rate) * filled(beta).then(Op::Sqrt) / filled(alpha), rate);
        let moved = of(value) - rate * (mean.clone() / (squares.clone().then(Op::Sqrt) + epsilon));
        vec![moved * (1.0 - decay), mean, squares]
    })
}

fn momentum(c: &mut Call) -> Result<NodeId> {
    let (alpha, beta) = (c.node.float("alpha", 0.0)?, c.node.float("beta", 0.0)?);
    let nesterov = c.node.choice("mode", &[("standard", false), ("nesterov", true)])?;
    optimise(c, 1, |Step { rate, count, gradient, value, states }| {
        let velocity = of(states[0]) * alpha + of(count).above(0.0).select(of(gradient) * beta, gradient);
        let direction = if nesterov { of(gradient) + velocity.clone() * alpha } else { velocity.clone() };
        vec![of(value) - of(rate) * direction, velocity]
    })
}
