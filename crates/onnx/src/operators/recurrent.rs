//! Recurrent layers.

use super::{MICROSOFT, Operator, row};
use crate::call::Call;
use crate::error::{Error, Result, ensure};
use crate::file::proto::NodeProto;
use tensmith_graph::{Activation, Cell, Gate, NodeId, Recurrence};
use tensmith_plan::Scalar;

macro_rules! attributes {
    ($own:literal) => {
        concat!("activation_alpha activation_beta activations clip direction hidden_size layout output_sequence", $own)
    };
}

pub const TABLE: &[Operator] = &[
    row("RNN", 6, attributes!(""), |c| layer(c, Cell::Plain, false)),
    row("GRU", 6, attributes!(" linear_before_reset"), |c| {
        layer(c, Cell::Gru { resets_after_product: c.node.flag("linear_before_reset")? }, false)
    }),
    row("LSTM", 8, attributes!(" input_forget"), |c| lstm(c, false)),
    row("DynamicQuantizeLSTM", 12, attributes!(" input_forget"), quantized_lstm).of(MICROSOFT),
];

fn lstm(c: &mut Call, quantizes: bool) -> Result<NodeId> {
    layer(c, Cell::Lstm { coupled: c.node.flag("input_forget")? }, quantizes)
}

/// Its weights are transposed, and have a scale and a zero point for each direction, or for each column of each.
fn quantized_lstm(c: &mut Call) -> Result<NodeId> {
    for (i, first) in [(1, 8), (2, 10)] {
        let levels = c.input(i)?;
        ensure!(c.graph.rank(levels) == 3, "its weights have shape {}, but need three axes", c.graph.describe(levels));
        let shape = [c.graph.shape(levels).swap_remove(0), 1.into(), (-1).into()];
        let (scale, zero) = (c.graph.reshape(c.input(first)?, &shape)?, c.graph.reshape(c.input(first + 1)?, &shape)?);
        let weights = c.graph.dequantize(levels, scale, Some(zero), c.graph.dtype(c.input(0)?))?;
        c.inputs[i] = Some(c.graph.transpose(weights, &[0, 2, 1])?);
    }
    lstm(c, true)
}

fn layer(c: &mut Call, cell: Cell, quantizes: bool) -> Result<NodeId> {
    let directions: [(_, &[bool]); 3] =
        [("forward", &[false]), ("reverse", &[true]), ("bidirectional", &[false, true])];
    let (directions, is_batch_first) = (c.node.choice("direction", &directions)?, c.node.flag("layout")?);
    let (functions, clip) = (functions(c.node, cell, directions.len())?, c.node.optional_float("clip")?);
    // Input 0, the states and the results swap their first two axes under the other layout.
    let mut inputs: Vec<_> = (0..8).map(|i| c.optional(i)).collect();
    for i in [0, 5, 6].into_iter().filter(|_| is_batch_first) {
        inputs[i] = inputs[i].map(|x| c.graph.transpose(x, &[1, 0, 2])).transpose()?;
    }
    let (x, lengths) = (inputs[0].map_or_else(|| c.input(0), Ok)?, inputs[4].take());
    [1, 2].into_iter().try_for_each(|i| c.input(i).map(drop))?;
    let zero = c.graph.scalar(Scalar::int(c.graph.dtype(x), 0))?;

    let mut results = vec![Vec::new(); cell.states() + 1];
    for (i, (&is_backward, functions)) in directions.iter().zip(functions.chunks(cell.functions().len())).enumerate() {
        let mut own = [None; 8];
        for (own, all) in own.iter_mut().zip(&inputs).skip(1) {
            let Some(all) = *all else { continue };
            *own = Some(
                c.graph
                    .split(all, 0, &vec![1.into(); directions.len()])
                    .and_then(|parts| c.graph.squeeze(parts[i], &[0]))?,
            );
        }
        let [_, for_input, for_state, bias, _, hidden, memory, peepholes] = own;
        let [weights, states] = [[for_input, for_state], [hidden, memory]].map(|pair| pair.map(|x| x.unwrap_or(zero)));
        let recurrence =
            Recurrence { cell, weights, bias, peepholes, lengths, functions, clip, is_backward, quantizes };
        for (all, one) in results.iter_mut().zip(c.graph.recur(&recurrence, x, &states[..cell.states()])?) {
            all.push(c.graph.unsqueeze(one, &[0])?);
        }
    }
    for all in results {
        let joined = c.graph.concat(&all, 0)?;
        let order: &[usize] = match (c.graph.rank(joined), is_batch_first) {
            (3, false) => &[0, 1, 2],
            (3, true) => &[1, 0, 2],
            (_, false) => &[1, 0, 2, 3],
            (_, true) => &[2, 1, 0, 3],
        };
        c.later.push(c.graph.transpose(joined, order)?);
    }
    Ok(c.later.remove(cell.states()))
}

/// Those of each direction in turn. Each takes the next alpha and beta if it has a use for one.
fn functions(node: &NodeProto, cell: Cell, directions: usize) -> Result<Vec<Gate>> {
    let usual = cell.functions().repeat(directions);
    let names = node.attribute.iter().find(|attribute| attribute.name == "activations").map(|names| &names.strings);
    let Some(names) = names.filter(|names| !names.is_empty()) else { return Ok(usual) };
    // RNN's default lists two whatever the direction, and exporters copy it.
    let is_complete = names.len() == usual.len() || (cell == Cell::Plain && names.len() == 2);
    ensure!(is_complete, "it names {} activations; expected {}", names.len(), usual.len());
    let mut alphas = node.floats("activation_alpha")?.unwrap_or_default().iter();
    let mut betas = node.floats("activation_beta")?.unwrap_or_default().iter();
    let mut alpha = |default: f32| f64::from(*alphas.next().unwrap_or(&default));
    let mut beta = |default: f32| f64::from(*betas.next().unwrap_or(&default));
    let function = |name: &Vec<u8>| {
        Ok(Gate::Activation(match String::from_utf8_lossy(name).to_lowercase().as_str() {
            "tanh" => return Ok(Gate::Tanh(1.0, 1.0)),
            "scaledtanh" => return Ok(Gate::Tanh(alpha(1.0), beta(1.0))),
            "affine" => return Ok(Gate::Affine(alpha(1.0), beta(0.0))),
            "sigmoid" => Activation::Sigmoid,
            "relu" => Activation::Relu,
            "leakyrelu" => Activation::LeakyRelu { alpha: alpha(0.01) },
            "thresholdedrelu" => Activation::ThresholdedRelu { alpha: alpha(1.0) },
            "hardsigmoid" => Activation::HardSigmoid { alpha: alpha(0.2), beta: beta(0.5) },
            "elu" => Activation::Selu { alpha: alpha(1.0), gamma: 1.0 },
            "softsign" => Activation::Softsign,
            "softplus" => Activation::Softplus,
            other => return Err(Error::new(format!("the activation {other:?} is not one that ONNX defines"))),
        }))
    };
    names.iter().map(function).collect()
}
