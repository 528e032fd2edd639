//! The plain interpreter that every back end is tested against. Sums of floats are taken in `f64`.

mod element;
mod flow;
mod footprint;
mod ordered;
mod reader;

pub(crate) use element::apply;

use crate::error::Result;
use crate::points::{advance, count, offset, wrapped};
use crate::{Access, Error, Graph, Kind, Node, NodeId, Reducer};
use reader::{OUTSIDE, Reader, zeros};
use std::num::Wrapping;
use std::ops::{Add, Mul};
use tensmith_plan::{DType, Scalar, Sym, Tensor};

/// A view is read in runs of at least this many elements, where it has them.
const VIEW_RUN: usize = 64;

/// The outputs for these inputs, both in the order of the signature.
pub fn run(graph: &Graph, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
    run_with(graph, inputs, |_, _| {})
}

/// The same, showing each node's value to `observe`, in order. To keep a value, clone it: that shares its data.
pub fn run_with(graph: &Graph, inputs: &[Tensor], mut observe: impl FnMut(NodeId, &Tensor)) -> Result<Vec<Tensor>> {
    graph.verify()?;
    let given: Vec<_> = inputs.iter().map(|input| (input.dtype(), input.shape())).collect();
    let dims = graph.signature.bind(&given)?;
    if !graph.flow.is_empty() {
        return flow::run(graph, inputs, dims, &mut observe);
    }
    footprint::check(graph, &dims)?;
    let mut uses = graph.use_counts();
    let mut values: Vec<Option<Tensor>> = vec![None; graph.nodes.len()];
    let value = |values: &[Option<Tensor>], id: usize| values[id].clone().expect("a value is kept until its last use");
    for (id, node) in graph.nodes.iter().enumerate() {
        let operands: Vec<_> = match node.kind {
            Kind::Input(number) => vec![inputs[number].clone()],
            _ => node.inputs.iter().map(|&input| value(&values, input)).collect(),
        };
        let result =
            evaluate(node, &operands, &dims).map_err(|error| Error(format!("{} failed: {error}", name(graph, id))))?;
        observe(id, &result);
        values[id] = (uses[id] > 0).then_some(result);
        for &input in &node.inputs {
            uses[input] -= 1;
            values[input].take_if(|_| uses[input] == 0);
        }
    }
    Ok(graph.outputs.iter().map(|&output| value(&values, output)).collect())
}

/// A node as messages call it.
fn name(graph: &Graph, id: NodeId) -> String {
    match &graph[id].origin {
        Some(origin) if origin.name.is_empty() => origin.operator.escape_debug().to_string(),
        Some(origin) => origin.to_string(),
        None => format!("node %{id}"),
    }
}

fn space(node: &Node, dims: &[i64]) -> Vec<usize> {
    node.space().iter().map(|extent| extent.eval(dims).max(0) as usize).collect()
}

/// The first of the trailing axes of a view that are read as one run.
fn run_start(shape: &[usize]) -> usize {
    (0..shape.len()).rfind(|&axis| count(&shape[axis..]) >= VIEW_RUN).unwrap_or(0)
}

/// The value of one well-formed node. The operand of an `Input` is the tensor given for it.
pub(crate) fn evaluate(node: &Node, operands: &[Tensor], dims: &[i64]) -> Result<Tensor> {
    let space = space(node, dims);
    let (shape, extents) = space.split_at(node.shape.len());
    let step = Step { dtype: node.dtype, shape, extents, operands, dims };
    match &node.kind {
        Kind::Input(_) | Kind::Variable(_) => Ok(operands[0].clone()),
        Kind::Constant(tensor) => Ok(tensor.clone()),
        Kind::Custom(_) | Kind::Sibling(_) => Err(Error("the reference cannot run a custom operator".into())),
        _ if count(shape) == 0 => Ok(Tensor::zeros(node.dtype, shape)?),
        Kind::Iota(value) => step.each(|_, point| Ok(Scalar::int(DType::I64, value.eval_at(dims, point).into()))),
        Kind::Map(op) => {
            let mut values = Vec::new();
            step.each(|i, _| {
                values.clear();
                values.extend(operands.iter().map(|operand| operand.get(i)));
                Ok(apply(*op, &values, node.dtype))
            })
        }
        Kind::View { access, fill } => step.view(access, *fill),
        Kind::Concat { axis } => step.concat(*axis),
        Kind::Gather { index, checked, .. } => step.gather(index, *checked),
        Kind::Reduce { reducer, access, .. } => step.reduce(*reducer, access),
        Kind::Scan { reducer, axis, reverse, exclusive } => step.scan(*reducer, *axis, *reverse, *exclusive),
        Kind::Sort => step.sort(),
        Kind::Scatter { reducer } => step.scatter(*reducer),
        Kind::Contract { accesses, .. } if node.dtype.is_float() => {
            step.contract(accesses, Scalar::as_f64, |sum| Scalar::float(node.dtype, sum))
        }
        Kind::Contract { accesses, .. } => step.contract(
            accesses,
            |value| Wrapping(value.as_int() as i64),
            |sum| Scalar::int(node.dtype, sum.0.into()),
        ),
    }
}

/// A node that has elements, with its extents and operands known.
struct Step<'a> {
    dtype: DType,
    shape: &'a [usize],
    extents: &'a [usize],
    operands: &'a [Tensor],
    dims: &'a [i64],
}

impl Step<'_> {
    /// Builds the result in order from each element's offset and index.
    fn each(&self, mut element: impl FnMut(usize, &[i64]) -> Result<Scalar>) -> Result<Tensor> {
        let mut result = Tensor::zeros(self.dtype, self.shape)?;
        let mut point = vec![0; self.shape.len()];
        for (i, bytes) in result.bytes_mut().chunks_exact_mut(self.dtype.size()).enumerate() {
            bytes.copy_from_slice(&element(i, &point)?.bits().to_le_bytes()[..bytes.len()]);
            advance(&mut point, self.shape);
        }
        Ok(result)
    }

    fn view(&self, access: &Access, fill: Scalar) -> Result<Tensor> {
        let input = &self.operands[0];
        let outer = run_start(self.shape);
        let mut reader = Reader::new(access, input.shape(), self.dims, outer, &self.shape[outer..])?;
        let run = reader.offsets().len();
        self.each(|i, point| {
            if i % run == 0 {
                reader.seek(&point[..outer])?;
            }
            let offset = reader.offsets()[i % run];
            Ok(if offset == OUTSIDE { fill } else { input.get(offset) })
        })
    }

    fn concat(&self, axis: usize) -> Result<Tensor> {
        let mut result = Tensor::zeros(self.dtype, self.shape)?;
        let rows = count(&self.shape[..axis]);
        let mut rest = result.bytes_mut();
        for row in 0..rows {
            for part in self.operands {
                let len = part.bytes().len() / rows;
                let (head, tail) = rest.split_at_mut(len);
                head.copy_from_slice(&part.bytes()[row * len..][..len]);
                rest = tail;
            }
        }
        Ok(result)
    }

    fn gather(&self, index: &[Sym], checked: bool) -> Result<Tensor> {
        let input = &self.operands[0];
        let mut vars = Vec::new();
        self.each(|i, point| {
            vars.clear();
            vars.extend(point);
            for (positions, &extent) in self.operands[1..].iter().zip(self.extents) {
                let position = positions.get(i).as_int();
                let inside = wrapped(position, extent).filter(|_| checked || position >= 0);
                vars.push(inside.ok_or_else(|| Error::out_of_range(position, extent))?);
            }
            let offset = offset(index.iter().map(|index| index.eval_at(self.dims, &vars)), input.shape());
            offset.map(|offset| input.get(offset)).ok_or_else(|| Error("it reads outside its input".into()))
        })
    }

    fn reader<'a>(&'a self, operand: usize, access: &'a Access) -> Result<Reader<'a>> {
        Reader::new(access, self.operands[operand].shape(), self.dims, self.shape.len(), self.extents)
    }

    fn reduce(&self, reducer: Reducer, access: &Access) -> Result<Tensor> {
        let wide = if self.dtype.is_float() { DType::F64 } else { self.dtype };
        let mut reader = self.reader(0, access)?;
        self.each(|_, point| {
            reader.seek(point)?;
            let inside = reader.offsets().iter().filter(|&&offset| offset != OUTSIDE);
            let values = inside.map(|&offset| self.operands[0].get(offset).cast(wide));
            let total = values.fold(reducer.identity(wide), |total, value| apply(reducer.op(), &[total, value], wide));
            Ok(total.cast(self.dtype))
        })
    }

    fn contract<T: Copy + Default + Add<Output = T> + Mul<Output = T>>(
        &self,
        accesses: &[Access; 2],
        widen: impl Fn(Scalar) -> T,
        narrow: impl Fn(T) -> Scalar,
    ) -> Result<Tensor> {
        let widened = |tensor: &Tensor| -> Result<Vec<T>> {
            let mut values = zeros(tensor.len())?;
            values.iter_mut().enumerate().for_each(|(i, value)| *value = widen(tensor.get(i)));
            Ok(values)
        };
        let (a, b) = (widened(&self.operands[0])?, widened(&self.operands[1])?);
        let (mut in_a, mut in_b) = (self.reader(0, &accesses[0])?, self.reader(1, &accesses[1])?);
        let or_zero = |values: &[T], offset: usize| values.get(offset).copied().unwrap_or_default();
        self.each(|_, point| {
            in_a.seek(point)?;
            in_b.seek(point)?;
            let pairs = in_a.offsets().iter().zip(in_b.offsets());
            Ok(narrow(pairs.fold(T::default(), |sum, (&i, &j)| sum + or_zero(&a, i) * or_zero(&b, j))))
        })
    }
}
