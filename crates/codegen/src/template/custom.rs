//! The template for custom operators: a launch to clear each output, and then one that calls the user's body for each
//! index of the grid.

use super::grid::Grid;
use super::{Argument, Emitter};
use crate::kernel::{Array, Operand, Stmt};
use crate::print::custom::{self, Tensor};
use tensmith_graph::custom::{Custom, Division};
use tensmith_graph::{Graph, Kind, Node, NodeId};
use tensmith_plan::{DType, Sym};

/// A guess at the steps that a body takes.
const WEIGHT: usize = 16;
/// The most indices along the last axis in one task of a CPU.
const ROW: usize = 1024;

pub fn stages(custom: &Custom) -> usize {
    1 + if custom.zeroed { custom.results.len() } else { 0 }
}

/// What the checked bodies among these nodes may report. They come after all other faults.
pub fn faults(nodes: &[Node]) -> impl Iterator<Item = String> {
    nodes.iter().flat_map(|node| if let Kind::Custom(custom) = &node.kind { faults_of(custom) } else { Vec::new() })
}

/// One for each line that names each argument, and then one for each division.
fn faults_of(custom: &Custom) -> Vec<String> {
    let (body, file, operator) = (&custom.body, &custom.body.file, &custom.body.name);
    let of_argument = |(number, name): (usize, &String)| {
        let (verb, role) = if number < body.inputs { ("read", "input") } else { ("wrote or read", "output") };
        let text = |line| format!("{file}:{line}: the operator {operator} {verb} outside its {role} {name}");
        body.words.get(name).into_iter().flatten().map(text).collect::<Vec<_>>()
    };
    let of_division = |it: &Division| format!("{file}:{}: the operator {operator} divided an integer by zero", it.line);
    let all = body.arguments.iter().enumerate().flat_map(of_argument).chain(body.divisions.iter().map(of_division));
    all.filter(|_| custom.checked).collect()
}

/// Where a result goes. One that nothing reads still needs a place.
fn result(graph: &Graph, root: NodeId, custom: &Custom, number: usize) -> Argument {
    let is_it = |&id: &NodeId| graph[id].kind == Kind::Sibling(number) && graph[id].inputs == [root];
    let node = if number == 0 { Some(root) } else { (root..graph.nodes.len()).find(is_it) };
    let (dtype, shape) = &custom.results[number];
    node.map_or(Argument::Scratch { slot: number, dtype: *dtype, len: Sym::product(shape) }, Argument::Tensor)
}

pub fn emit(e: &mut Emitter, custom: &Custom, stage: usize) -> Option<String> {
    if stage + 1 == stages(custom) {
        return Some(call(e, custom).into());
    }
    let output = e.argument_for(result(e.graph, e.group.root, custom, stage), true);
    let (shape, lanes) = ([Sym::product(&custom.results[stage].1)], e.machine.lanes());
    let grid = Grid { shape: &shape, order: vec![0], transposed: None, lanes, weight: 1, merges: true };
    let schedule = grid.emit(e, &|e, index| {
        let zero = e.int(DType::I32, 0);
        e.store(output, &index[0], &[], zero);
    })?;
    Some(format!("clearing, {schedule}"))
}

fn call(e: &mut Emitter, custom: &Custom) -> &'static str {
    let (graph, root, grid) = (e.graph, e.group.root, &custom.grid[..]);
    let (mut arrays, mut shapes): (Vec<Array>, Vec<&[Sym]>) = Default::default();
    for &input in &graph[root].inputs {
        arrays.push(e.argument(Argument::Tensor(input)));
        shapes.push(&graph[input].shape);
    }
    for (number, (_, shape)) in custom.results.iter().enumerate() {
        arrays.push(e.argument_for(result(graph, root, custom, number), true));
        shapes.push(shape);
    }
    let tensor = |(&array, shape): (&Array, &&[Sym])| Tensor { dtype: e.dtype_of(array), rank: shape.len() };
    let tensors: Vec<_> = arrays.iter().zip(&shapes).map(tensor).collect();
    if custom.checked {
        // An access that is out of range goes to the spare element.
        let spare = Argument::Scratch { slot: 0, dtype: DType::U64, len: 1.into() };
        arrays.extend([e.argument(Argument::Status), e.argument_for(spare, true)]);
    }
    let place = |array| e.place(array, &Sym::default(), &[]).map(Operand::Place);
    let mut operands: Vec<_> = arrays.into_iter().filter_map(place).collect();
    operands.extend(shapes.into_iter().flatten().chain(grid).map(|extent| Operand::Value(e.index(extent))));

    // A CPU adds faster on one thread than it does atomically on several, and then in a fixed order.
    let is_serial = e.machine.is_cpu() && !custom.body.added.is_empty();
    let first_fault = 1 + e.faulting.len() + faults(&graph.nodes[..root]).count();
    let backend = e.machine.target.backend;
    let function = custom::Function { custom, tensors, backend, index: e.index_dtype(), is_serial, first_fault };
    e.add_function(function.text());
    let visit = |e: &mut Emitter, index: &[Sym]| {
        let index: Vec<_> = index.iter().map(|i| Operand::Value(e.index(i))).collect();
        e.push(Stmt::Call(custom::NAME, [&operands[..], &index].concat()));
    };
    match grid.split_last() {
        _ if is_serial => {
            e.launch(Sym::product(grid).lesser(1), 1);
            e.nest(grid, &[], 0, Some(1), &visit);
            return "one item after another";
        }
        Some((last, outer)) if e.machine.is_cpu() => {
            let weight = WEIGHT * e.machine.estimate(last).min(ROW);
            e.spread(&[outer, &[last.ceil_div(ROW)]].concat(), weight, |e, at| {
                let (row, block) = (&at[..outer.len()], &at[outer.len()]);
                let length = e.block_length(last, ROW, block);
                e.repeat(&length, None, |e, i| visit(e, &[row, &[block * ROW + i]].concat()));
            });
        }
        _ => e.spread(grid, WEIGHT, visit),
    }
    "items side by side"
}
