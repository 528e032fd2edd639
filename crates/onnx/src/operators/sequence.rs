//! Sequences and optionals. Their lengths and positions are known at import, so none reaches the graph.

use super::{MANY, Operator, nested};
use crate::call::axis;
use crate::error::{Error, Result, ensure};
use crate::limits::MAX_SEQUENCE;
use crate::nested::Nested;
use crate::scope::Value;
use tensmith_graph::NodeId;
use tensmith_plan::{DType, Scalar, Sym};

const POSITION: &str = "The position must be known before the model runs.";

pub const TABLE: &[Operator] = &[
    nested("SequenceEmpty", 0, "dtype", |_| sequence(Vec::new())),
    nested("SequenceConstruct", MANY, "", |n| {
        sequence(n.inputs_from(0)?.iter().map(Value::tensor).collect::<Result<_>>()?)
    }),
    nested("SequenceLength", 1, "", |n| scalar(n, DType::I64, n.input(0)?.sequence()?.len())),
    nested("SequenceAt", 2, "", |n| Ok(vec![Value::Tensor(n.input(0)?.sequence()?[position(n, 1, 0)?])]))
        .limits(POSITION),
    nested("SequenceInsert", 3, "", insert).limits(POSITION),
    nested("SequenceErase", 2, "", erase).limits(POSITION),
    nested("SplitToSequence", 2, "axis keepdims", split)
        .limits("The number of parts must be known before the model runs."),
    nested("ConcatFromSequence", 1, "axis new_axis", concat),
    nested("SequenceMap", MANY, "body", map),
    nested("Optional", 1, "type", |n| Ok(vec![n.optional(0).cloned().unwrap_or(Value::Nothing)])),
    nested("OptionalHasElement", 1, "", |n| scalar(n, DType::Bool, has_element(n).into())),
    nested("OptionalGetElement", 1, "", |n| {
        if has_element(n) { n.inputs_from(0) } else { Err(Error::new("the optional is empty")) }
    }),
];

fn sequence(items: Vec<NodeId>) -> Result<Vec<Value>> {
    ensure!(items.len() <= MAX_SEQUENCE, "a sequence has {} tensors, but the limit is {MAX_SEQUENCE}", items.len());
    Ok(vec![Value::Sequence(items.into())])
}

fn scalar(n: &mut Nested, dtype: DType, value: usize) -> Result<Vec<Value>> {
    Ok(vec![Value::Tensor(n.as_mut().scalar(Scalar::int(dtype, value as i128))?)])
}

fn has_element(n: &Nested) -> bool {
    !matches!(n.optional(0), None | Some(Value::Nothing))
}

/// Input `i` as a place in the sequence, which may be `spare` past the last. It is the furthest, if it is left out.
fn position(n: &Nested, i: usize, spare: usize) -> Result<usize> {
    let len = n.input(0)?.sequence()?.len() as i128;
    let given = match n.optional_tensor(i)?.map(|x| n.importer.builder.known_numbers(x)).as_ref().map(Option::as_deref)
    {
        None => len + spare as i128 - 1,
        Some(Some([value])) => value.as_int(),
        Some(Some(_)) => return Err(Error::new("its position must be one number")),
        Some(None) => return Err(n.unknown(i, "position")),
    };
    ensure!((-len..len + spare as i128).contains(&given), "position {given} is out of range for a sequence of {len}");
    Ok(if given < 0 { given + len } else { given } as usize)
}

fn insert(n: &mut Nested) -> Result<Vec<Value>> {
    let mut items = n.input(0)?.sequence()?.to_vec();
    items.insert(position(n, 2, 1)?, n.input(1)?.tensor()?);
    sequence(items)
}

fn erase(n: &mut Nested) -> Result<Vec<Value>> {
    let mut items = n.input(0)?.sequence()?.to_vec();
    items.remove(position(n, 1, 0)?);
    sequence(items)
}

fn split(n: &mut Nested) -> Result<Vec<Value>> {
    let (x, given, graph) = (n.input(0)?.tensor()?, n.optional_tensor(1)?, &n.importer.builder);
    let axis = axis(n.node.int("axis", 0)?, graph.rank(x))?;
    let free_count = || Error::free_extent("the number of its parts depends on the run");
    let extents = match given {
        Some(given)
            if graph.shape(given).iter().any(|count| count.as_const().is_none() && !graph.is_measured(count)) =>
        {
            return Err(free_count());
        }
        Some(given) if graph.rank(given) > 0 => n.as_mut().sizes(given)?,
        _ => {
            let part = given.map_or(Some(1), |part| Some(graph.known_numbers(part)?[0].as_int() as i64));
            let part = part.ok_or_else(|| n.unknown(1, "split"))?;
            ensure!(part > 0, "its split must be positive, not {part}");
            let extent = graph.shape(x)[axis].as_const().ok_or_else(free_count)?;
            ensure!(extent / part <= MAX_SEQUENCE as i64, "it makes more parts than the limit of {MAX_SEQUENCE}");
            (0..extent).step_by(part as usize).map(|start| Sym::from(part.min(extent - start))).collect()
        }
    };
    let drops_axis = given.is_none() && n.node.int("keepdims", 1)? == 0;
    let graph = n.as_mut();
    let parts = graph.split(x, axis, &extents)?.into_iter();
    sequence(
        parts.map(|part| if drops_axis { graph.squeeze(part, &[axis]) } else { Ok(part) }).collect::<Result<_, _>>()?,
    )
}

fn concat(n: &mut Nested) -> Result<Vec<Value>> {
    let (mut parts, node) = (n.input(0)?.sequence()?.to_vec(), n.node);
    let (graph, is_new) = (n.as_mut(), node.flag("new_axis")?);
    let first = *parts.first().ok_or_else(|| Error::new("the sequence is empty"))?;
    let axis = axis(node.required_int("axis")?, graph.rank(first) + usize::from(is_new))?;
    for part in parts.iter_mut().filter(|_| is_new) {
        *part = graph.unsqueeze(*part, &[axis])?;
    }
    Ok(vec![Value::Tensor(graph.concat(&parts, axis)?)])
}

fn map(n: &mut Nested) -> Result<Vec<Value>> {
    let (inputs, len) = (n.inputs_from(0)?, n.input(0)?.sequence()?.len());
    let is_even = inputs.iter().all(|input| input.sequence().map_or(true, |items| items.len() == len));
    ensure!(is_even, "its sequences differ in length");
    let mut results = vec![Vec::new(); n.node.graph("body")?.output.len()];
    for i in 0..len {
        let item = |input: &Value| input.sequence().map_or_else(|_| input.clone(), |items| Value::Tensor(items[i]));
        for (result, output) in results.iter_mut().zip(n.subgraph("body", inputs.iter().map(item).collect())?) {
            result.push(output.tensor()?);
        }
    }
    Ok(results.into_iter().map(|items| Value::Sequence(items.into())).collect())
}
