//! Branches and loops. What can be decided at import is, and leaves no trace in the graph.

use super::{MANY, Operator, nested};
use crate::call::axis;
use crate::error::{Error, Result, ensure};
use crate::nested::Nested;
use crate::scope::Value;
use tensmith_graph::{Builder, NodeId, Turn, of};
use tensmith_plan::sym::MAX_DIM;
use tensmith_plan::{DType, Scalar, Sym};

/// A loop is written out if its turns are known and are no more than this, with no more nodes than this in all.
const UNROLLED_TURNS: i64 = 8;
const UNROLLED_NODES: usize = 256;
/// One that carries a sequence or an optional has to be written out, and may have this many turns.
const MAX_UNROLLED_TURNS: i64 = 1024;

const SCAN: &str =
    "body num_scan_inputs directions scan_input_axes scan_input_directions scan_output_axes scan_output_directions";

pub const TABLE: &[Operator] = &[
    nested("If", 1, "then_branch else_branch", branch).on_host().limits(
        "Branches may differ in rank only where the inputs' shapes decide. The second is then compiled for each size.",
    ),
    nested("Loop", MANY, "body", repeat).on_host().limits(
        "What is carried must keep its dtype and rank. To carry a sequence, the turns must be known, and at most 1,024.",
    ),
    nested("Scan", MANY, SCAN, scan).since(8).limits("Opset 8's `sequence_lens` is not supported."),
];

fn branch(n: &mut Nested) -> Result<Vec<Value>> {
    let condition = n.input(0)?.tensor()?;
    let condition = n.as_mut().truth(condition)?;
    let mut first: Option<Vec<Value>> = None;
    let tensors = Builder::branch(n, &condition, |n, taken| {
        let values = n.subgraph(if taken { "then_branch" } else { "else_branch" }, Vec::new())?;
        let first = first.get_or_insert_with(|| values.clone());
        let is_alike = first.len() == values.len() && first.iter().zip(&values).all(|(a, b)| a.is_like(b));
        if !is_alike {
            return Err(n.unknown(0, "condition, on which the kind or the length of a result depends,"));
        }
        Ok(values.iter().flat_map(Value::tensors).copied().collect())
    })?;
    let tensors = &mut tensors.into_iter();
    Ok(first.iter().flatten().map(|value| value.refilled(tensors)).collect())
}

fn repeat(n: &mut Nested) -> Result<Vec<Value>> {
    let (trips, start, initial) = (n.optional_tensor(0)?, n.optional_tensor(1)?, n.inputs_from(2)?);
    let count = initial.len();
    let needs_unrolling = initial.iter().any(|value| value.tensor().is_err());
    let graph = n.as_mut();
    let trips = trips.map(|trips| trip_count(graph, trips)).transpose()?;
    let start = start.map_or(Ok(1.into()), |start| graph.truth(start))?;
    if needs_unrolling && trips.as_ref().is_some_and(|trips| trips.as_const().is_none()) {
        return Err(n.unknown(0, "number of turns, which a sequence or an optional needs,"));
    }
    if needs_unrolling && start.as_const().is_none() {
        return Err(n.unknown(1, "condition, which a sequence or an optional needs,"));
    }
    iterate(n, (trips.as_ref(), &start), initial, &mut |n, turn, carried| {
        let graph = n.as_mut();
        let own = [graph.extent_value(turn, DType::I64)?, graph.scalar(Scalar::int(DType::Bool, 1))?];
        let mut outputs = n.subgraph("body", own.map(Value::Tensor).into_iter().chain(carried).collect())?;
        ensure!(outputs.len() > count, "its body gives {} outputs; expected at least {}", outputs.len(), count + 1);
        let more = outputs.remove(0).tensor()?;
        Ok((Some(more), outputs))
    })
}

fn trip_count(graph: &mut Builder, trips: NodeId) -> Result<Sym> {
    let trips = graph.cast(trips, DType::I64)?;
    let trips = graph.without_axes(trips)?;
    match graph.known_integers(trips).and_then(|mut known| known.pop()) {
        Some(known) => Ok(known.greater(0)),
        None => {
            let trips = graph.compute(of(trips).clamp(0.0, MAX_DIM as f64))?;
            Ok(graph.measure_one(trips)?)
        }
    }
}

/// Given the number of a turn and what is carried: whether to go on, and what is carried and then what is stacked.
type Body<'a> = &'a mut dyn FnMut(&mut Nested, &Sym, Vec<Value>) -> Result<(Option<NodeId>, Vec<Value>)>;

fn iterate(
    n: &mut Nested,
    (trips, start): (Option<&Sym>, &Sym),
    initial: Vec<Value>,
    body: Body,
) -> Result<Vec<Value>> {
    let body: Body = &mut |n, turn, carried| {
        n.importer.turns.push(turn.clone());
        let result = body(n, turn, carried);
        n.importer.turns.pop();
        result
    };
    let tensors = |values: &[Value]| values.iter().map(Value::tensor).collect::<Result<Vec<_>>>();
    let (count, nodes) = (initial.len(), n.node.graph("body")?.node.len());
    let is_short = |turns: i64| (1..=UNROLLED_TURNS).contains(&turns) && turns as usize * nodes <= UNROLLED_NODES;
    let (fixed, must_unroll) = (trips.map_or(Some(i64::MAX), Sym::as_const), tensors(&initial).is_err());
    if let Some(turns) = fixed.filter(|&turns| must_unroll || (is_short(turns) && start.is(1)))
        && let Some(results) = unroll(n, if start.is(0) { 0 } else { turns }, initial.clone(), body)?
    {
        return Ok(results);
    }
    ensure!(!must_unroll, "it carries a sequence or an optional, so its turns must be known before the model runs");
    let results = Builder::repeat(n, (trips, start), &tensors(&initial)?, |n, turn, carried| -> Result<_> {
        let (more, outputs) = body(n, turn, carried.iter().copied().map(Value::Tensor).collect())?;
        Ok(Turn { more, carried: tensors(&outputs[..count])?, stacked: tensors(&outputs[count..])? })
    })?;
    Ok(results.into_iter().map(Value::Tensor).collect())
}

/// `None` if data decides when it stops.
fn unroll(n: &mut Nested, turns: i64, mut carried: Vec<Value>, body: Body) -> Result<Option<Vec<Value>>> {
    let mut stacks: Vec<Vec<NodeId>> = Vec::new();
    for turn in 0..turns {
        ensure!(
            turn < MAX_UNROLLED_TURNS,
            "it carries a sequence through more turns than the limit of {MAX_UNROLLED_TURNS}"
        );
        let count = carried.len();
        let (more, outputs) = body(n, &turn.into(), carried)?;
        carried = outputs;
        let (slices, graph) = (carried.split_off(count), n.as_mut());
        stacks.resize(slices.len(), Vec::new());
        for (stack, slice) in stacks.iter_mut().zip(slices) {
            stack.push(graph.unsqueeze(slice.tensor()?, &[0])?);
        }
        match more.map(|more| graph.known_numbers(more)).as_ref().map(Option::as_deref) {
            Some(Some([more])) if more.as_f64() == 0.0 => break,
            None | Some(Some([_])) => {}
            Some(_) => return Ok(None),
        }
    }
    for stack in stacks {
        carried.push(Value::Tensor(n.as_mut().concat(&stack, 0)?));
    }
    Ok(Some(carried))
}

fn scan(n: &mut Nested) -> Result<Vec<Value>> {
    let is_batched = n.importer.opset < 9;
    ensure!(!is_batched || n.optional(0).is_none(), "sequence_lens is not supported");
    let inputs = n.inputs_from(is_batched.into())?;
    if !is_batched {
        return scan_one(n, inputs);
    }
    let all = inputs.iter().map(Value::tensor).collect::<Result<Vec<_>>>()?;
    let batch = n.as_mut().common_length(&all)?;
    iterate(n, (Some(&batch), &1.into()), Vec::new(), &mut |n, turn, _| {
        let rows = all.iter().map(|&x| Ok(Value::Tensor(n.as_mut().row(x, turn)?))).collect::<Result<_>>()?;
        Ok((None, scan_one(n, rows)?))
    })
}

fn scan_one(n: &mut Nested, mut states: Vec<Value>) -> Result<Vec<Value>> {
    let node = n.node;
    let scanned =
        usize::try_from(node.required_int("num_scan_inputs")?).ok().filter(|m| (1..=states.len()).contains(m));
    let count =
        states.len() - scanned.ok_or_else(|| Error::new("num_scan_inputs must be from 1 to the number of inputs"))?;
    let setting = |name: &str, i: usize| match node.ints(name)? {
        Some(values) => values.get(i).copied().ok_or_else(|| Error::new(format!("its {name} has too few values"))),
        None => Ok(0),
    };
    let (graph, mut sources) = (n.as_mut(), Vec::new());
    for (i, x) in states.split_off(count).iter().enumerate() {
        let x = x.tensor()?;
        let mut order = Vec::from_iter(0..graph.rank(x));
        order[..=axis(setting("scan_input_axes", i)?, graph.rank(x))?].rotate_right(1);
        let x = graph.transpose(x, &order)?;
        let is_backward = setting("scan_input_directions", i)? != 0 || setting("directions", i)? != 0;
        sources.push(if is_backward { graph.backwards(x)? } else { x });
    }
    let length = graph.common_length(&sources)?;
    let mut results = iterate(n, (Some(&length), &1.into()), states, &mut |n, turn, mut inputs| {
        for &source in &sources {
            inputs.push(Value::Tensor(n.as_mut().row(source, turn)?));
        }
        let outputs = n.subgraph("body", inputs)?;
        ensure!(outputs.len() >= count, "its body gives {} outputs; expected at least {count}", outputs.len());
        Ok((None, outputs))
    })?;
    let graph = n.as_mut();
    for (i, result) in results.iter_mut().skip(count).enumerate() {
        let y = result.tensor()?;
        let y = if setting("scan_output_directions", i)? != 0 { graph.backwards(y)? } else { y };
        let mut order = Vec::from_iter(0..graph.rank(y));
        order[..=axis(setting("scan_output_axes", i)?, graph.rank(y))?].rotate_left(1);
        *result = Value::Tensor(graph.transpose(y, &order)?);
    }
    Ok(results)
}
