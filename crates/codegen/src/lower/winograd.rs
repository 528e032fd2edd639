//! Rewrites a 3x3 convolution by Winograd's method: transform tiles of the input, multiply each point of the transform
//! by transformed weights as a matrix product, and transform back. Tiles of 2x2 results take 2.25 times fewer
//! multiplications, and tiles of 4x4 take 4 times fewer.

use super::{push_constant, try_rewrite, view};
use crate::machine::Machine;
use crate::{Error, Precision};
use std::array::from_fn;
use tensmith_graph::{Access, Graph, Kind, Node, NodeId, Op, Reducer};
use tensmith_plan::{DType, Sym, Tensor, TensorError};

const TAPS: usize = 3;
/// Where the polynomials are evaluated, besides infinity. These round less than 0, ±1, ±2.
const POINTS: [f64; 5] = [0.0, 1.0, -1.0, 2.0, -0.5];
/// With fewer channels, the transforms cost more than the products save.
const MIN_CHANNELS: usize = 32;
/// With fewer tiles, the larger weights take longer to read than the products save.
const MIN_TILES: usize = 36;

/// The largest side of a tile that may be asked for. Larger tiles round too much for half precision.
pub fn largest_tile(machine: &Machine) -> usize {
    if machine.precision == Precision::F16 { 2 } else { 4 }
}

/// A desktop GPU multiplies so fast that two more launches seldom pay.
pub fn default_tile(machine: &Machine) -> usize {
    if machine.is_cpu() || machine.is_phone() { largest_tile(machine) } else { 0 }
}

/// The side of the tiles, at most `largest`, for a node that is a convolution that gains by them.
pub fn tile_for(graph: &Graph, node: &Node, machine: &Machine, largest: usize) -> Option<usize> {
    let Kind::Contract { extents, accesses: [window, filter] } = &node.kind else { return None };
    let [n, k, y, x, i, j, c] = <[Sym; 7]>::try_from(Sym::vars(&node.space())).ok()?;
    let slides = |axis: usize, stop: &Sym, tap: &Sym| (&window.index[axis] - stop - tap).as_const().is_some();
    let is_plain = node.dtype == DType::F32
        && matches!(&extents[..], [high, wide, _] if high.is(TAPS as i64) && wide.is(TAPS as i64))
        && matches!(graph[node.inputs[1]].kind, Kind::Constant(_))
        && graph[node.inputs[1]].shape == [node.shape[1].clone(), extents[2].clone(), TAPS.into(), TAPS.into()]
        && window.index.len() == 4
        && window.index[..2] == [n, c.clone()]
        && slides(2, &y, &i)
        && slides(3, &x, &j)
        && *filter == Access::inside(vec![k, c, i, j]);
    if !is_plain || machine.estimate(&node.shape[1]).min(machine.estimate(&extents[2])) < MIN_CHANNELS {
        return None;
    }
    let [samples, height, width] = [0, 2, 3].map(|axis| machine.estimate(&node.shape[axis]));
    let tiles = |side: usize| samples.saturating_mul(height.div_ceil(side)).saturating_mul(width.div_ceil(side));
    [4, 2].into_iter().find(|&side| side <= largest && side < height.min(width) && tiles(side) >= MIN_TILES)
}

pub fn transform_convolutions(graph: Graph, machine: &Machine, largest: usize) -> Result<Graph, Error> {
    let rewritten = try_rewrite(graph, |graph, _, node| {
        tile_for(graph, node, machine, largest).map(|side| rewrite(graph, node, side)).transpose()
    });
    rewritten.map_err(|error| Error(format!("cannot transform the model's weights: {error}")))
}

fn rewrite(graph: &mut Graph, conv: &Node, side: usize) -> Result<NodeId, TensorError> {
    let (Kind::Contract { extents, accesses }, Kind::Constant(filter)) = (&conv.kind, &graph[conv.inputs[1]].kind)
    else {
        unreachable!("only convolutions with constant weights get a tile")
    };
    let (span, matrices) = (side + TAPS - 1, Matrices::new(side));
    let weights = push_constant(graph, conv, transform_weights(&filter.clone(), &matrices.filter)?);
    let tiles =
        [span.into(), span.into(), conv.shape[0].clone(), conv.shape[2].ceil_div(side), conv.shape[3].ceil_div(side)];
    let with_channels = |channels: &Sym| [&tiles[..], std::slice::from_ref(channels)].concat();

    let spread = weigh(graph, conv, conv.inputs[0], with_channels(&extents[2]), &matrices.input, |v| {
        let (stops, taps) = ([&v[3] * side, &v[4] * side], [v[6].clone(), v[7].clone()]);
        let index = accesses[0].at(&[&[v[2].clone(), 0.into()], &stops[..], &taps, &v[5..6]].concat());
        (Access { index, padded: vec![2, 3] }, [v[0].clone(), v[1].clone()])
    })?;
    let (shape, extents) = (with_channels(&conv.shape[1]), vec![extents[2].clone()]);
    let v = Sym::vars(&[&shape[..], &extents].concat());
    let accesses = [[&v[..5], &v[6..]].concat(), [0, 1, 6, 5].map(|var| v[var].clone()).into()].map(Access::inside);
    let kind = Kind::Contract { extents, accesses };
    let products = graph.push(Node { kind, inputs: vec![spread, weights], shape, ..conv.clone() });
    weigh(graph, conv, products, conv.shape.clone(), &matrices.output, |v| {
        let index = vec![v[4].clone(), v[5].clone(), v[0].clone(), &v[2] / side, &v[3] / side, v[1].clone()];
        (Access::inside(index), [&v[2] % side, &v[3] % side])
    })
}

/// Sums a square window, weighed by a row of the matrix along each of its sides. `reach` gets the result's variables
/// and then the window's two, and gives the element of the input and the two rows.
fn weigh(
    graph: &mut Graph,
    like: &Node,
    input: NodeId,
    shape: Vec<Sym>,
    matrix: &[Vec<f64>],
    reach: impl Fn(&[Sym]) -> (Access, [Sym; 2]),
) -> Result<NodeId, TensorError> {
    let values: Vec<f32> = matrix.iter().flatten().map(|&value| value as f32).collect();
    let table = push_constant(graph, like, Tensor::from_slice(&[matrix.len(), matrix[0].len()], &values)?);
    let extents = vec![Sym::from(matrix[0].len()); 2];
    let space = [&shape[..], &extents].concat();
    let vars = Sym::vars(&space);
    let (access, rows) = reach(&vars);
    let mut push = |kind, inputs| graph.push(Node { kind, inputs, shape: space.clone(), ..like.clone() });
    let mut terms = push(view(access, like.dtype), vec![input]);
    for (row, tap) in rows.into_iter().zip(&vars[shape.len()..]) {
        let factor = push(view(Access::inside(vec![row, tap.clone()]), like.dtype), vec![table]);
        terms = push(Kind::Map(Op::Mul), vec![terms, factor]);
    }
    let kind = Kind::Reduce { reducer: Reducer::Sum, extents, access: Access::inside(vars) };
    Ok(graph.push(Node { kind, inputs: vec![terms], shape, ..like.clone() }))
}

/// From `[outputs, channels, 3, 3]` to `[span, span, channels, outputs]`.
fn transform_weights(filter: &Tensor, matrix: &[Vec<f64>]) -> Result<Tensor, TensorError> {
    let (outputs, channels, span) = (filter.shape()[0], filter.shape()[1], matrix.len());
    let mut result = Tensor::zeros(DType::F32, &[span, span, channels, outputs])?;
    let (windows, slots) = (filter.as_slice::<f32>().unwrap_or_default(), result.bytes_mut().as_chunks_mut::<4>().0);
    const TOGETHER: usize = 16;
    type Taps = [f64; TOGETHER];
    let dot =
        |row: &[f64], [a, b, c]: &[Taps; TAPS]| -> Taps { from_fn(|k| row[0] * a[k] + row[1] * b[k] + row[2] * c[k]) };
    // Several outputs at a time, which makes vectors of the arithmetic and whole cache lines of the stores.
    for (first, c) in (0..outputs).step_by(TOGETHER).flat_map(|first| (0..channels).map(move |c| (first, c))) {
        let count = TOGETHER.min(outputs - first);
        let tap =
            |tap: usize| from_fn(|k| windows[((first + k.min(count - 1)) * channels + c) * TAPS * TAPS + tap].into());
        let window: [[Taps; TAPS]; TAPS] = from_fn(|j| from_fn(|i| tap(i * TAPS + j)));
        for (y, down) in matrix.iter().enumerate() {
            let line = window.each_ref().map(|column| dot(down, column));
            for (x, across) in matrix.iter().enumerate() {
                let slots = &mut slots[((y * span + x) * channels + c) * outputs + first..][..count];
                slots.iter_mut().zip(dot(across, &line)).for_each(|(slot, value)| *slot = (value as f32).to_ne_bytes());
            }
        }
    }
    Ok(result)
}

/// In one dimension, the results are `output * ((filter * taps) . (input * window))`, where `.` is element by element.
struct Matrices {
    input: Vec<Vec<f64>>,
    filter: Vec<Vec<f64>>,
    output: Vec<Vec<f64>>,
}

impl Matrices {
    /// By Toom and Cook: evaluate at each point, and interpolate with Lagrange's polynomials.
    fn new(side: usize) -> Self {
        let points = &POINTS[..side + TAPS - 2];
        let others = |skipped: usize| points.iter().enumerate().filter(move |(i, _)| *i != skipped).map(|(_, &p)| p);
        // The coefficients, lowest first, of the product of `x - point`.
        let vanishing = |skipped: usize| {
            let mut product = vec![0.0; points.len() + 1];
            product[0] = 1.0;
            for point in others(skipped) {
                (0..product.len())
                    .rev()
                    .for_each(|i| product[i] = if i > 0 { product[i - 1] } else { 0.0 } - point * product[i]);
            }
            product
        };
        // The last row is for infinity, where only the highest power counts.
        let power = |row: usize, n: usize, count: usize| {
            points.get(row).map_or(f64::from(n == count - 1), |point| point.powi(n as i32))
        };
        let scale = |row: usize| points.get(row).map_or(1.0, |&point| others(row).map(|other| point - other).product());
        let rows = 0..=points.len();
        Self {
            input: rows.clone().map(vanishing).collect(),
            filter: rows.clone().map(|row| (0..TAPS).map(|n| power(row, n, TAPS) / scale(row)).collect()).collect(),
            output: (0..side).map(|n| rows.clone().map(|row| power(row, n, side)).collect()).collect(),
        }
    }
}
