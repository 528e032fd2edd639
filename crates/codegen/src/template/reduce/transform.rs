//! The template for a small window weighed by two constant matrices, as in Winograd's transforms.
//!
//! As a plain reduction, each result would load the whole window and multiply by every zero. Here one item computes all
//! the results that share a window, so the weights are literals, and each row's sums are computed once.

use crate::kernel::Value;
use crate::order::innermost;
use crate::template::Emitter;
use crate::template::grid::Grid;
use crate::views::Element;
use std::collections::HashMap;
use tensmith_graph::{Access, Kind, NodeId, Op, Reducer};
use tensmith_plan::{DType, Sym, Tensor};

/// The largest side of a matrix.
const MAX_SIDE: usize = 8;

/// The sum over `i` and `j` of `data * first[y, i] * second[x, j]`.
pub struct Transform<'a> {
    data: NodeId,
    matrices: [Matrix<'a>; 2],
}

struct Matrix<'a> {
    weights: &'a Tensor,
    /// The result's axis whose position, modulo the number of rows, picks the row.
    axis: usize,
}

impl<'a> Transform<'a> {
    pub fn of(e: &Emitter<'a>) -> Option<Self> {
        let (graph, &[anchor]) = (e.graph, &e.group.anchors[..]) else { return None };
        let Kind::Reduce { reducer: Reducer::Sum, extents, access } = &graph[anchor].kind else { return None };
        let (rank, vars) = (graph[anchor].shape.len(), Sym::vars(&graph[anchor].space()));
        let writes_rows = e.group.writes_along(&[rank, rank + 1]);
        if extents.len() != 2 || *access != Access::inside(vars.clone()) || writes_rows {
            return None;
        }
        let factors = |node: NodeId| {
            (graph[node].kind == Kind::Map(Op::Mul) && !e.is_loaded(node))
                .then(|| [0, 1].map(|i| graph[node].inputs[i]))
        };
        let matrix = |view: NodeId, tap: &Sym| {
            let element = Element { node: view, index: vars.clone(), guards: Vec::new() };
            let Element { node, index, guards } = element.beneath_views(graph, |node| e.is_loaded(node));
            let Kind::Constant(weights) = &graph[node].kind else { return None };
            let (&[rows, columns], [row, column]) = (weights.shape(), &index[..]) else { return None };
            let axis = (0..rank).find(|&axis| !vars[axis].is(0) && &vars[axis] % rows == *row)?;
            let is_small = rows.max(columns) <= MAX_SIDE && weights.dtype() == DType::F32;
            let is_whole = column == tap && tap.range() == (0, columns as i64 - 1) && guards.is_empty();
            (is_small && is_whole).then_some(Matrix { weights, axis })
        };
        let [rest, second] = factors(graph[anchor].inputs[0])?;
        let [data, first] = factors(rest)?;
        let matrices = [matrix(first, &vars[rank])?, matrix(second, &vars[rank + 1])?];
        // The results of one block must share their window.
        let mut within = vars.clone();
        for (fresh, matrix) in (vars.len()..).zip(&matrices) {
            within[matrix.axis] = Sym::var(matrix.axis, graph[anchor].shape[matrix.axis].ceil_div(matrix.rows()))
                * matrix.rows()
                + Sym::var(fresh, matrix.rows());
        }
        let window =
            Element { node: data, index: within, guards: Vec::new() }.beneath_views(graph, |node| e.is_loaded(node));
        let moves = window.index.iter().chain(&window.guards).any(|i| i.uses(vars.len()) || i.uses(vars.len() + 1));
        (matrices[0].axis != matrices[1].axis && !moves).then_some(Self { data, matrices })
    }

    pub fn emit(&self, e: &mut Emitter<'a>) -> Option<String> {
        let (anchor, [first, second]) = (e.group.anchors[0], &self.matrices);
        let whole = &e.graph[anchor].shape;
        let mut shape = whole.clone();
        self.matrices.iter().for_each(|matrix| shape[matrix.axis] = whole[matrix.axis].ceil_div(matrix.rows()));
        let (order, weight) = (e.storage.layouts.reading_orders[anchor].clone(), first.taps() * second.taps());
        // Lanes along an axis that is cut into blocks would each need their own guard.
        let lanes = if innermost(&order, &shape).is_some_and(|axis| shape[axis] == whole[axis]) {
            e.machine.lanes()
        } else {
            1
        };
        let grid = Grid { shape: &shape, order, transposed: None, lanes, weight, merges: false };
        let schedule = grid.emit(e, &|e, block| {
            let vars = |[y, x]: [usize; 2], [i, j]: [usize; 2]| {
                let mut vars = [block, &[i.into(), j.into()]].concat();
                vars[first.axis] = &block[first.axis] * first.rows() + y;
                vars[second.axis] = &block[second.axis] * second.rows() + x;
                vars
            };
            let (mut results, mut window) = (Vec::new(), HashMap::new());
            for (y, x) in (0..first.rows()).flat_map(|y| (0..second.rows()).map(move |x| (y, x))) {
                let mut inside = |e: &mut Emitter<'a>, taps| {
                    *window.entry(taps).or_insert_with(|| e.value(self.data, &vars([0, 0], taps), &[]))
                };
                let sum = first.weigh(e, y, |e, i| second.weigh(e, x, |e, j| inside(e, [i, j])));
                results.push((vars([y, x], [0, 0]), sum));
            }
            for (vars, sum) in results {
                let overhanging = self.matrices.iter().filter(|m| !whole[m.axis].is_multiple_of(m.rows() as i64));
                let inside: Vec<_> = overhanging.map(|matrix| &whole[matrix.axis] - 1 - &vars[matrix.axis]).collect();
                e.when(&inside, |e| {
                    e.set_anchor(anchor, sum);
                    e.store_root(&vars, &[]);
                });
            }
        })?;
        Some(format!("{}x{} results a window, {schedule}", first.rows(), second.rows()))
    }
}

impl Matrix<'_> {
    fn rows(&self) -> usize {
        self.weights.shape()[0]
    }

    fn taps(&self) -> usize {
        self.weights.shape()[1]
    }

    /// The sum of the terms, each times its weight in this row.
    fn weigh<'a>(
        &self,
        e: &mut Emitter<'a>,
        row: usize,
        mut term: impl FnMut(&mut Emitter<'a>, usize) -> Value,
    ) -> Value {
        let mut sum = None;
        for tap in 0..self.taps() {
            let weight = self.weights.get(row * self.taps() + tap);
            if weight.as_f64() != 0.0 {
                let (value, factor) = (term(e, tap), e.constant(weight));
                let product = if weight.as_f64() == 1.0 { value } else { e.op(Op::Mul, &[value, factor]) };
                sum = Some(sum.map_or(product, |sum| e.op(Op::Add, &[sum, product])));
            }
        }
        sum.unwrap_or_else(|| e.int(DType::F32, 0))
    }
}
