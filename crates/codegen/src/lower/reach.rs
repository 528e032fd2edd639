//! Works out from a mask which keys attention has to visit. A causal mask then halves its work.
//!
//! The mask is looked at when the model runs, once for all the layers that share it, so it may be made in any way.
//! A key is passed over only if its mask is far below that of another key, and so a query that sees no key still
//! weighs them all alike.

use super::{push_number, view};
use crate::Error;
use crate::axes::Axes;
use crate::fuse::Attention;
use crate::machine::Machine;
use crate::order::{pick, put};
use crate::views::{Element, base, number};
use std::collections::{BTreeMap, HashMap};
use tensmith_graph::{Access, Graph, Kind, Node, NodeId, Op, Reducer};
use tensmith_plan::{DType, Scalar, Sym, TensorError};

/// No scaled products are this far apart, so a mask that is leaves a weight of zero.
const FAR: f64 = 1e30;
/// With fewer queries or keys, there is too little to save for two more launches.
const LONG: i64 = 512;
/// A mask must serve this many heads or layers. Otherwise looking at it costs what it saves, and may get it stored.
const SHARED: usize = 4;

/// For each attention that has one, by its second product.
pub type Reaches = BTreeMap<NodeId, Reach>;

#[derive(Clone)]
pub struct Reach {
    /// For each batch and each block of queries, two counts of keys: up to the last that matters, and from the first
    /// whose mask is not zero.
    pub node: NodeId,
    /// The second product's variables that number its batches.
    pub batch: Vec<usize>,
    /// The mask, in the same variables, if it is added to the scores.
    pub added: Option<Element>,
}

impl Reach {
    /// The queries in a block.
    pub const QUERIES: usize = 16;
}

/// A mask over some batches, the queries and the keys.
#[derive(Clone, PartialEq, Eq, Hash)]
struct Mask {
    source: NodeId,
    shape: Vec<Sym>,
    index: Vec<Sym>,
    /// If the source is a condition: the value of it that hides a key, and the bits of the `f32` score that then stands.
    hides: Option<(bool, u32)>,
}

/// It comes last, since nothing in the graph reads the nodes that it adds.
pub fn find_reaches(graph: Graph, machine: &Machine) -> Result<(Graph, Reaches), Error> {
    // Where there are loops and branches, two readers of one mask may not run together.
    let attentions = if graph.flow.is_empty() { Attention::all(&graph, &graph.users(), machine) } else { [].into() };
    let masks = attentions.iter().filter_map(|(&last, attention)| Some((last, mask_of(&graph, last, attention)?)));
    let (mut masks, mut scores) = (HashMap::<_, _>::from_iter(masks), HashMap::<Mask, usize>::new());
    for (last, (mask, ..)) in &masks {
        let count = scores.entry(mask.clone()).or_default();
        *count = count.saturating_add(machine.estimate(&graph[attentions[last].product].elements()));
    }
    masks.retain(|_, (mask, ..)| scores[mask] / SHARED >= machine.estimate(&Sym::product(&mask.shape)));
    if masks.is_empty() {
        return Ok((graph, Reaches::new()));
    }
    let (mut numbers, mut made, mut reaches, mut outcome) = (Vec::new(), HashMap::new(), Reaches::new(), Ok(()));
    let graph = graph.rewrite(|graph, old, node| {
        if let Some((mask, batch, element)) = masks.get(&old) {
            let mask = Mask { source: numbers[mask.source], ..mask.clone() };
            let added = mask.hides.is_none().then(|| Element { node: mask.source, ..element.clone() });
            let like = graph[numbers[attentions[&old].scores]].clone();
            match made.entry(mask).or_insert_with_key(|mask| mask.summarise(graph, &like)) {
                Ok(node) => drop(reaches.insert(graph.nodes.len(), Reach { node: *node, batch: batch.clone(), added })),
                Err(error) => outcome = Err(Error(format!("cannot make a constant: {error}"))),
            }
        }
        numbers.push(graph.push(node));
        numbers[old]
    });
    outcome.map(|()| (graph, reaches))
}

/// The last thing that is done to the scores, if it is a mask that differs by query and by key. With it come the batch
/// variables that it uses, and its element.
fn mask_of(graph: &Graph, last: NodeId, attention: &Attention) -> Option<(Mask, Vec<usize>, Element)> {
    let (Axes { batch, free: [queries, keys], .. }, space) = (&attention.axes, graph[last].space());
    let (&[query], &[key]) = (&queries[..], &keys[..]) else { return None };
    let is_cast = graph[attention.scores].kind == Kind::Map(Op::Cast);
    let masked = if is_cast { graph[attention.scores].inputs[0] } else { attention.scores };
    let scores = Some(&graph[masked]).filter(|_| is_only_mask(graph, attention, masked))?;
    let outside = |at: usize| Some(scores.inputs[at]).filter(|input| !attention.members.contains(input));
    let (source, hides) = match scores.kind {
        Kind::Map(Op::Add) => (outside(0).or(outside(1))?, None),
        Kind::Map(Op::Select) => {
            let (fill, when) = outside(1).map(|fill| (fill, true)).or(outside(2).map(|fill| (fill, false)))?;
            let value = number(graph, fill)?;
            (outside(0).filter(|_| value < -FAR)?, Some((when, (value as f32).to_bits())))
        }
        _ => return None,
    };
    let element = Element { node: source, index: attention.index.clone(), guards: Vec::new() };
    let element = element.beneath_views(graph, |node| graph.outputs.contains(&node));
    let uses = |var: &usize| element.index.iter().any(|i| i.uses(*var));
    let is_long = |var: &usize| uses(var) && space[*var].as_const().is_none_or(|extent| extent >= LONG);
    let is_narrow = matches!(scores.dtype, DType::F16 | DType::F32);
    if ![query, key].iter().all(is_long) || !element.guards.is_empty() || !is_narrow {
        return None;
    }
    let batch: Vec<usize> = batch.iter().copied().filter(uses).collect();
    let (order, mut vars) = ([&batch[..], &[query, key]].concat(), vec![Sym::default(); space.len()]);
    let shape = pick(&space, &order);
    put(&mut vars, &order, Sym::vars(&shape));
    let index = element.index.iter().map(|i| i.at(&vars)).collect();
    Some((Mask { source: element.node, shape, index, hides }, batch, element))
}

/// Whether nothing before this node could put a score far below another, and so make a hidden key count again.
fn is_only_mask(graph: &Graph, attention: &Attention, masked: NodeId) -> bool {
    attention.members.range(..masked).filter(|&&member| member != attention.product).all(|&member| {
        let Node { kind, inputs, .. } = &graph[member];
        let is_scale =
            |input| matches!(kind, Kind::Map(Op::Mul | Op::Div)) && graph[base(graph, input)].elements().is(1);
        let is_small = |input| number(graph, input).is_some_and(|value| value.abs() < FAR.sqrt());
        inputs.iter().all(|&input| attention.members.contains(&input) || is_scale(input) || is_small(input))
    })
}

impl Mask {
    /// Adds the nodes of a [`Reach`]. An axis of two, before the keys, tells its counts apart.
    fn summarise(&self, graph: &mut Graph, like: &Node) -> Result<NodeId, TensorError> {
        let (rank, keys) = (self.shape.len(), &self.shape[self.shape.len() - 1]);
        let rows = [&self.shape[..rank - 1], &[2.into()]].concat();
        let shape = [&rows[..], std::slice::from_ref(keys)].concat();
        let vars = Sym::vars(&shape);
        let (which, key) = (&vars[rank - 1], &vars[rank]);
        let node = |kind, inputs: &[NodeId], dtype, shape: &[Sym]| Node {
            kind,
            inputs: inputs.into(),
            dtype,
            shape: shape.into(),
            origin: like.origin.clone(),
        };
        let push = |graph: &mut Graph, kind, inputs: &[NodeId], dtype| graph.push(node(kind, inputs, dtype, &shape));
        let spread = |graph: &mut Graph, input: NodeId, index: Vec<Sym>| {
            let dtype = graph[input].dtype;
            push(graph, view(Access::inside(index), dtype), &[input], dtype)
        };
        let constant =
            |graph: &mut Graph, value| push_number(graph, &Node { shape: shape.clone(), ..like.clone() }, value);
        let counted = |graph: &mut Graph, value: Sym, dtype| {
            let count = push(graph, Kind::Iota(value), &[], DType::I64);
            push(graph, Kind::Map(Op::Cast), &[count], dtype)
        };
        let greatest = |graph: &mut Graph, input: NodeId| {
            let access = Access::inside(vars.clone());
            let kind = Kind::Reduce { reducer: Reducer::Max, extents: vec![keys.clone()], access };
            graph.push(node(kind, &[input], graph[input].dtype, &rows))
        };

        let own = [&vars[..rank - 1], std::slice::from_ref(key)].concat();
        let source = spread(graph, self.source, self.index.iter().map(|i| i.at(&own)).collect());
        let [zero, far] = [0.0, FAR].map(|value| constant(graph, Scalar::float(DType::F32, value)));
        let (zero, far, none) = (zero?, far?, constant(graph, Scalar::int(DType::I32, 0))?);
        let mask = match self.hides {
            None => push(graph, Kind::Map(Op::Cast), &[source], DType::F32),
            Some((when, fill)) => {
                let fill = constant(graph, Scalar::float(DType::F32, f32::from_bits(fill).into()))?;
                let inputs = if when { [source, fill, zero] } else { [source, zero, fill] };
                push(graph, Kind::Map(Op::Select), &inputs, DType::F32)
            }
        };
        let peak = greatest(graph, mask);
        let peak = spread(graph, peak, vars[..rank].into());
        let floor = push(graph, Kind::Map(Op::Sub), &[peak, far], DType::F32);
        let is_hidden = push(graph, Kind::Map(Op::Less), &[mask, floor], DType::Bool);
        let is_zero = push(graph, Kind::Map(Op::Equal), &[mask, zero], DType::Bool);
        let is_second = counted(graph, which.clone(), DType::Bool);
        let is_idle = push(graph, Kind::Map(Op::Select), &[is_second, is_zero, is_hidden], DType::Bool);
        let counts = [key + 1, keys - key].map(|count| counted(graph, count, DType::I32));
        let count = push(graph, Kind::Map(Op::Select), &[is_second, counts[1], counts[0]], DType::I32);
        let count = push(graph, Kind::Map(Op::Select), &[is_idle, none, count], DType::I32);
        let by_query = greatest(graph, count);

        let mut blocks = rows.clone();
        blocks[rank - 2] = rows[rank - 2].ceil_div(Reach::QUERIES);
        let mut index = Sym::vars(&blocks);
        index[rank - 2] = &index[rank - 2] * Reach::QUERIES + Sym::var(rank, Reach::QUERIES);
        let access = Access { index, padded: vec![rank - 2] };
        let kind = Kind::Reduce { reducer: Reducer::Max, extents: vec![Reach::QUERIES.into()], access };
        Ok(graph.push(node(kind, &[by_query], DType::I32, &blocks)))
    }
}
