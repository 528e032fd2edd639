//! Proves that a float fits the byte that it is cast to. A cast wraps, as NumPy's does; one that cannot overflow may
//! saturate instead, which a GPU does in fewer and quicker instructions.

use std::collections::HashMap;
use tensmith_graph::{Graph, Kind, NodeId, Op};
use tensmith_plan::{DType, Scalar};

/// The most nodes that a proof goes through, one behind another. Each axis of a resize adds two.
const MAX_DEPTH: usize = 10;
/// The longest table of weights that is read.
const MAX_TABLE: usize = 1 << 16;

/// Where a node's elements lie, other than NaN, which becomes zero either way.
#[derive(Clone, Copy)]
struct Bounds(f64, f64);

const ANY: Bounds = Bounds(f64::NEG_INFINITY, f64::INFINITY);
const FRACTION: Bounds = Bounds(0.0, 1.0);
/// A blend of such values is rounded by far less than the one that truncation forgives.
const SMALL: Bounds = Bounds(-256.0, 256.0);

impl Bounds {
    fn of_byte(dtype: DType) -> Self {
        Self(Scalar::lowest(dtype).as_f64(), Scalar::highest(dtype).as_f64())
    }

    fn with(self, other: Self) -> Self {
        Self(self.0.min(other.0), self.1.max(other.1))
    }

    fn with_value(self, value: Scalar) -> Self {
        self.with(Self(value.as_f64(), value.as_f64()))
    }

    fn is_within(self, other: Self) -> bool {
        other.0 <= self.0 && self.1 <= other.1
    }
}

pub fn fits_byte(graph: &Graph, node: NodeId, byte: DType) -> bool {
    byte.is_byte() && bounds(graph, node, MAX_DEPTH, &mut HashMap::new()).is_within(Bounds::of_byte(byte))
}

fn bounds(graph: &Graph, id: NodeId, depth: usize, known: &mut HashMap<NodeId, Bounds>) -> Bounds {
    let node = &graph[id];
    if let Some(&found) = known.get(&id) {
        return found;
    }
    if node.dtype.is_byte() {
        return Bounds::of_byte(node.dtype);
    }
    if depth == 0 || !node.dtype.is_float() {
        return ANY;
    }
    let mut of = |input| bounds(graph, input, depth - 1, known);
    let found = match (&node.kind, &node.inputs[..]) {
        (Kind::Constant(table), _) if table.len() <= MAX_TABLE => {
            (0..table.len()).map(|i| table.get(i)).fold(Bounds(ANY.1, ANY.0), Bounds::with_value)
        }
        (Kind::View { fill, .. }, &[x]) => of(x).with_value(*fill),
        (Kind::Gather { .. } | Kind::Map(Op::Cast), &[x, ..]) => of(x),
        (Kind::Map(op @ (Op::Min | Op::Max)), &[a, b]) => {
            let (a, b, pick) = (of(a), of(b), if *op == Op::Min { f64::min } else { f64::max });
            Bounds(pick(a.0, b.0), pick(a.1, b.1))
        }
        (Kind::Map(Op::Sub), &[x, floor]) if operands(graph, floor, Op::Floor) == Some([x]) => FRACTION,
        _ => blend(graph, id)
            .and_then(|[from, to, weight]| of(weight).is_within(FRACTION).then(|| of(from).with(of(to))))
            .filter(|ends| ends.is_within(SMALL))
            .unwrap_or(ANY),
    };
    known.insert(id, found);
    found
}

/// The parts of `from + weight * (to - from)`, as `[from, to, weight]`.
fn blend(graph: &Graph, id: NodeId) -> Option<[NodeId; 3]> {
    let [from, step] = operands(graph, id, Op::Add)?;
    let [weight, span] = operands(graph, step, Op::Mul)?;
    let [to, start] = operands(graph, span, Op::Sub)?;
    (start == from).then_some([from, to, weight])
}

fn operands<const N: usize>(graph: &Graph, id: NodeId, op: Op) -> Option<[NodeId; N]> {
    graph[id].inputs[..].try_into().ok().filter(|_| graph[id].kind == Kind::Map(op))
}
