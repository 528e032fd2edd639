//! Recurrent networks.

use super::{Activation, Formula, of};
use crate::error::{Result, ensure};
use crate::{Builder, NodeId, Op, Turn};
use tensmith_plan::{DType, Sym};

/// The gates are in ONNX's order.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Cell {
    Plain,
    /// Update, reset and hidden.
    Gru {
        resets_after_product: bool,
    },
    /// Input, output, forget and cell. If `coupled`, the forget gate is one less the input gate.
    Lstm {
        coupled: bool,
    },
}

#[derive(Clone, Copy, Debug)]
pub enum Gate {
    Activation(Activation),
    /// `alpha * x + beta`.
    Affine(f64, f64),
    /// `alpha * tanh(beta * x)`.
    Tanh(f64, f64),
}

/// One direction of one layer. With `G` gates and `H` hidden units:
pub struct Recurrence<'a> {
    pub cell: Cell,
    /// `G*H x inputs`, and `G*H x H`.
    pub weights: [NodeId; 2],
    /// `2*G*H`: that of the input's product, then that of the state's.
    pub bias: Option<NodeId>,
    /// `3*H`: input, output and forget.
    pub peepholes: Option<NodeId>,
    /// One for each sequence of the batch. Past its length a sequence keeps its state, and gives zeros. An empty one
    /// ends in a state of zeros, as in onnxruntime.
    pub lengths: Option<NodeId>,
    /// As many as [`Cell::functions`].
    pub functions: &'a [Gate],
    /// A bound on what goes into each gate.
    pub clip: Option<f64>,
    pub is_backward: bool,
    /// Whether the input, and the state at each step, are quantised over their own range before they are multiplied.
    pub quantizes: bool,
}

impl Cell {
    fn gates(self) -> usize {
        match self {
            Self::Plain => 1,
            Self::Gru { .. } => 3,
            Self::Lstm { .. } => 4,
        }
    }

    /// The usual functions.
    pub fn functions(self) -> &'static [Gate] {
        const ALL: &[Gate] = &[Gate::Activation(Activation::Sigmoid), Gate::Tanh(1.0, 1.0), Gate::Tanh(1.0, 1.0)];
        match self {
            Self::Plain => &ALL[2..],
            Self::Gru { .. } => &ALL[..2],
            Self::Lstm { .. } => ALL,
        }
    }

    pub fn states(self) -> usize {
        1 + usize::from(matches!(self, Self::Lstm { .. }))
    }
}

impl Builder {
    /// `x` is `time x batch x inputs`, and each state `batch x H`. Answers with the last states, and then the hidden
    /// state at every time.
    pub fn recur(&mut self, layer: &Recurrence, x: NodeId, initial: &[NodeId]) -> Result<Vec<NodeId>> {
        let ([for_input, for_state], gates) = (layer.weights, layer.cell.gates());
        let are_ranks_right = self.rank(x) == 3 && layer.weights.iter().all(|&weights| self.rank(weights) == 2);
        ensure!(
            are_ranks_right,
            "cannot run a recurrence over {} with weights {}",
            self.describe(x),
            self.describe(for_input)
        );
        let (time, batch, hidden) = (self.extent(x, 0)?, self.extent(x, 1)?, self.extent(for_state, 1)?);
        let width = &hidden * gates;
        for weights in layer.weights {
            self.unify(&self.extent(weights, 0)?, &width, &|b| {
                format!("make {gates} gates from weights {}", b.describe(weights))
            })?;
        }
        let shape = [batch.clone(), hidden];
        let mut initial: Vec<_> = initial.iter().map(|&state| self.broadcast(state, &shape)).collect::<Result<_>>()?;
        let lengths = layer.lengths.map(|lengths| self.reshape(lengths, &[batch, 1.into()])).transpose()?;
        for (state, lengths) in initial.iter_mut().zip(lengths.iter().cycle()) {
            *state = self.compute(of(*lengths).above(0.0).select(*state, 0.0))?;
        }

        // All that does not wait for the state is one large product, before the loop.
        let mut from_input = self.by_weights(layer, x, for_input)?;
        let mut late_bias = None;
        if let Some(bias) = layer.bias {
            let [early, late] = self.parts(bias, 0)?;
            late_bias = (layer.cell == Cell::Gru { resets_after_product: true }).then_some(late);
            let bias = if late_bias.is_some() { of(early) } else { of(early) + late };
            from_input = self.compute(of(from_input) + bias)?;
        }
        let body = |builder: &mut Self, turn: &Sym, old: &[NodeId]| -> Result<Turn> {
            let now = if layer.is_backward { &time - 1 - turn } else { turn.clone() };
            let given = builder.row(from_input, &now)?;
            let mut carried = builder.cell_step(layer, given, late_bias, old)?;
            let mut output = carried[0];
            if let Some(lengths) = lengths {
                let now = builder.extent_value(&now, DType::I64)?;
                let is_inside = builder.compute(of(now).below(of(lengths).cast(DType::I64)))?;
                output = builder.compute(of(is_inside).select(output, 0.0))?;
                for (new, &old) in carried.iter_mut().zip(old) {
                    *new = builder.compute(of(is_inside).select(*new, old))?;
                }
            }
            Ok(Turn { more: None, carried, stacked: vec![output] })
        };
        // A model that streams takes one step a run, and needs no loop.
        if time.is(1) {
            let Turn { mut carried, stacked, .. } = body(self, &0.into(), &initial)?;
            carried.push(self.unsqueeze(stacked[0], &[0])?);
            return Ok(carried);
        }
        let mut results = Self::repeat(self, (Some(&time), &1.into()), &initial, body)?;
        if let Some(outputs) = results.last_mut().filter(|_| layer.is_backward) {
            *outputs = self.backwards(*outputs)?;
        }
        Ok(results)
    }

    fn cell_step(
        &mut self,
        layer: &Recurrence,
        given: NodeId,
        late_bias: Option<NodeId>,
        old: &[NodeId],
    ) -> Result<Vec<NodeId>> {
        let (weights, state) = (layer.weights[1], old[0]);
        let plus_product = |builder: &mut Self, sum, x, weights| -> Result<NodeId> {
            let product = builder.by_weights(layer, x, weights)?;
            builder.compute(of(product) + of(sum))
        };
        let (update, candidate) = match layer.cell {
            Cell::Plain => {
                let sum = plus_product(self, given, state, weights)?;
                return Ok(vec![self.gate(layer, 0, of(sum))?]);
            }
            Cell::Lstm { coupled } => {
                let sums = plus_product(self, given, state, weights)?;
                let [input, output, forget, cell] = self.parts(sums, 1)?;
                let peepholes: Option<[NodeId; 3]> = layer.peepholes.map(|all| self.parts(all, 0)).transpose()?;
                let peep =
                    |sum, i: usize, cell| peepholes.map_or(of(sum), |peepholes| of(sum) + of(peepholes[i]) * of(cell));
                let input = self.gate(layer, 0, peep(input, 0, old[1]))?;
                let forget =
                    if coupled { 1.0 - of(input) } else { of(self.gate(layer, 0, peep(forget, 2, old[1]))?) };
                let cell = self.gate(layer, 1, of(cell))?;
                let cell = self.compute(forget * old[1] + of(input) * cell)?;
                let output = self.gate(layer, 0, peep(output, 1, cell))?;
                let squashed = self.apply_gate(layer.functions[2], cell)?;
                return Ok(vec![self.compute(of(output) * squashed)?, cell]);
            }
            Cell::Gru { resets_after_product: true } => {
                let product = self.by_weights(layer, state, weights)?;
                let product = late_bias.map_or(Ok(product), |bias| self.compute(of(product) + bias))?;
                let ([z, r, h], [state_z, state_r, state_h]) = (self.parts(given, 1)?, self.parts(product, 1)?);
                let reset = self.gate(layer, 0, of(r) + state_r)?;
                (self.gate(layer, 0, of(z) + state_z)?, of(h) + of(reset) * state_h)
            }
            Cell::Gru { resets_after_product: false } => {
                let hidden = self.extent(state, 1)?;
                let extents = [&hidden * 2, hidden];
                let (given, weights) = (self.split(given, 1, &extents)?, self.split(weights, 0, &extents)?);
                let sums = plus_product(self, given[0], state, weights[0])?;
                let gates = self.gate(layer, 0, of(sums))?;
                let [update, reset] = self.parts(gates, 1)?;
                let reset = self.compute(of(reset) * state)?;
                (update, of(plus_product(self, given[1], reset, weights[1])?))
            }
        };
        let candidate = self.gate(layer, 1, candidate)?;
        Ok(vec![self.compute((1.0 - of(update)) * candidate + of(update) * state)?])
    }

    fn by_weights(&mut self, layer: &Recurrence, mut x: NodeId, weights: NodeId) -> Result<NodeId> {
        if layer.quantizes {
            let [levels, scale, zero] = self.quantize_dynamically(x)?;
            x = self.dequantize(levels, scale, Some(zero), self.dtype(x))?;
        }
        self.matmul_transposed(x, weights, [false, true])
    }

    fn gate(&mut self, layer: &Recurrence, function: usize, sum: Formula) -> Result<NodeId> {
        let sum = self.compute(if let Some(bound) = layer.clip { sum.clamp(-bound, bound) } else { sum })?;
        self.apply_gate(layer.functions[function], sum)
    }

    fn apply_gate(&mut self, function: Gate, x: NodeId) -> Result<NodeId> {
        match function {
            Gate::Activation(activation) => self.activate(activation, x),
            Gate::Affine(alpha, beta) => self.compute(of(x) * alpha + beta),
            Gate::Tanh(alpha, beta) => self.compute((of(x) * beta).then(Op::Tanh) * alpha),
        }
    }

    /// Equal parts of an axis.
    fn parts<const N: usize>(&mut self, x: NodeId, axis: usize) -> Result<[NodeId; N]> {
        let parts = self.split(x, axis, &vec![self.extent(x, axis)? / N; N])?;
        Ok(std::array::from_fn(|i| parts[i]))
    }
}
