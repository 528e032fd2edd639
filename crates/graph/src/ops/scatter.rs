//! Writing at positions that are data, turned into reading: each element of the result searches the updates for its own.
//!
//! So nothing is ever stored through a position, and the result is the same on every device and in every run. The cost
//! is the product of destinations and updates, which [`MAX_SCATTER_PAIRS`] bounds.

use super::{Formula, PadMode, of};
use crate::builder::check_terms;
use crate::error::{Result, ensure};
use crate::limits::MAX_SCATTER_PAIRS;
use crate::{Builder, NodeId, Op, Reducer};
use tensmith_plan::{DType, Scalar, Sym};

/// What becomes of an element and the updates that are sent to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scatter {
    /// The last update wins.
    Replace,
    /// For bools, a sum is "or" and a product is "and".
    Combine(Reducer),
    /// The mean of the element and its updates. Integers round down.
    Mean,
}

/// Where each update goes on one axis.
struct Routes {
    /// `I64`, and inside the axis or else negative. On other axes it has the updates' extent, or one.
    positions: NodeId,
    axis: usize,
}

impl Builder {
    /// The inverse of [`Builder::gather_elements`], on a copy of `x`. A position outside fails the run.
    pub fn scatter_elements(
        &mut self,
        [x, positions, updates]: [NodeId; 3],
        axis: usize,
        how: Scatter,
    ) -> Result<NodeId> {
        let to = &|b: &Self| scattering(b, [x, positions, updates]);
        let (shape, extent, given) = (self.shape(x), self.extent(x, axis)?, self.shape(updates));
        ensure!(
            [self.rank(positions), given.len()] == [shape.len(); 2],
            "cannot {}: they must have as many axes",
            to(self)
        );
        let positions = self.conform(positions, &given, to)?;
        self.require(Sym::product(&given).lesser(1), &extent, to)?;
        let mut pads = vec![[Sym::default(), Sym::default()]; shape.len()];
        for other in (0..shape.len()).filter(|&other| other != axis) {
            self.require(&given[other], &shape[other], to)?;
            pads[other][1] = &shape[other] - &given[other];
        }
        let places = self.iota(&[extent], |i| i[0].clone())?;
        let positions = self.gather(places, positions, 0)?;
        let nowhere = PadMode::Constant(Scalar::int(DType::I64, -1));
        let (positions, updates) = (self.pad(positions, &pads, nowhere)?, self.pad(updates, &pads, nowhere)?);
        self.scatter(x, &Routes { positions, axis }, updates, how)
    }

    /// The inverse of [`Builder::gather_nd`], on a copy of `x`. A position outside fails the run.
    pub fn scatter_nd(&mut self, [x, positions, updates]: [NodeId; 3], how: Scatter) -> Result<NodeId> {
        let to = &|b: &Self| scattering(b, [x, positions, updates]);
        let (shape, mut listed) = (self.shape(x), self.shape(positions));
        let depth = listed.pop().and_then(|last| last.as_const()).map_or(usize::MAX, |depth| depth as usize);
        ensure!(
            depth <= shape.len(),
            "cannot {}: the last extent of the indices must be fixed, and at most {}",
            to(self),
            shape.len()
        );
        let (indexed, slice) = shape.split_at(depth);
        let expected = [&listed[..], slice].concat();
        ensure!(
            self.rank(updates) == expected.len(),
            "cannot {}: the updates must have shape {}",
            to(self),
            self.shape_text(&expected)
        );
        let updates = self.conform(updates, &expected, to)?;
        let [count, destinations, width] = [&listed[..], indexed, slice].map(Sym::product);
        self.require(count.lesser(1), &destinations, to)?;
        let places = self.iota(indexed, |i| Sym::flatten(i, indexed))?;
        let offsets = if depth == 0 { self.broadcast(places, &listed)? } else { self.gather_nd(places, positions, 0)? };
        let routes = Routes { positions: self.reshape(offsets, &[count.clone(), 1.into()])?, axis: 0 };
        let (rows, updates) = (self.reshape(x, &[&destinations, &width])?, self.reshape(updates, &[count, width])?);
        let result = self.scatter(rows, &routes, updates, how)?;
        self.reshape(result, &shape)
    }

    /// `x`, whose extents must equal those of `shape`, with exactly that shape.
    fn conform(&mut self, x: NodeId, shape: &[Sym], to: &dyn Fn(&Self) -> String) -> Result<NodeId> {
        for (own, extent) in self.shape(x).iter().zip(shape) {
            self.unify(own, extent, to)?;
        }
        self.view(x, shape.to_vec(), Sym::vars(shape))
    }

    /// The updates have the shape of `x` on all axes but that of the routes.
    fn scatter(&mut self, x: NodeId, routes: &Routes, updates: NodeId, how: Scatter) -> Result<NodeId> {
        let dtype = self.dtype(x);
        ensure!(self.dtype(updates) == dtype, "cannot scatter {} into {dtype}", self.dtype(updates));
        ensure!(how != Scatter::Mean || dtype != DType::Bool, "bools have no mean");
        let wide = match (dtype, how) {
            (_, Scatter::Replace) => dtype,
            (DType::F16, _) => DType::F32,
            (DType::Bool, _) => DType::U8,
            (_, Scatter::Mean) if dtype.is_int() && dtype != DType::U64 => DType::I64,
            _ => dtype,
        };
        let (x, updates) = (self.cast(x, wide)?, self.cast(updates, wide)?);
        let result = match how {
            Scatter::Replace => self.replace(x, routes, updates),
            Scatter::Combine(Reducer::Sum) if dtype == DType::Bool => self.combine(x, routes, updates, Reducer::Max),
            Scatter::Combine(reducer) => self.combine(x, routes, updates, reducer),
            Scatter::Mean => self.average(x, routes, updates),
        }?;
        self.cast(result, dtype)
    }

    fn replace(&mut self, x: NodeId, routes: &Routes, updates: NodeId) -> Result<NodeId> {
        let (shape, axis) = (self.shape(x), routes.axis);
        // Updates are numbered from one, after a dummy that is read where there is none.
        let numbers = self.iota(&self.shape(routes.positions), |i| &i[axis] + 1)?;
        let last = self.over_matches(x, routes, numbers, Reducer::Max, of)?;
        let last = self.compute(of(last).with(Op::Max, 0.0))?;
        let last = self.broadcast(last, &shape)?;
        let mut pads = vec![[0, 0]; shape.len()];
        pads[axis][0] = 1;
        let updates = self.pad(updates, &pads, PadMode::Constant(Scalar::int(self.dtype(x), 0)))?;
        let (extent, mut index) = (self.extent(updates, axis)?, Sym::vars(&shape));
        index[axis] = Sym::var(shape.len(), &extent);
        let chosen = self.look_up(updates, &[last], index, vec![extent], false)?;
        self.compute(of(last).equals(0.0).select(x, chosen))
    }

    fn combine(&mut self, x: NodeId, routes: &Routes, updates: NodeId, reducer: Reducer) -> Result<NodeId> {
        let total = self.over_matches(x, routes, updates, reducer, of)?;
        let mut result = of(x).with(reducer.op(), total);
        if reducer == Reducer::Sum && self.dtype(x).is_float() {
            // Adding an empty sum would turn -0 into +0.
            result = of(total).equals(0.0).select(x, result);
        }
        self.compute(result)
    }

    fn average(&mut self, x: NodeId, routes: &Routes, updates: NodeId) -> Result<NodeId> {
        let dtype = self.dtype(x);
        let ones = self.iota(&self.shape(routes.positions), |_| 1.into())?;
        let count = self.over_matches(x, routes, ones, Reducer::Sum, of)?;
        let count = self.compute((of(count) + 1.0).cast(dtype))?;
        let beside = self.unsqueeze(count, &[self.rank(x)])?;
        let mut sum_of = |op: Op| {
            let parts = self.over_matches(x, routes, updates, Reducer::Sum, |value| of(value).with(op, beside))?;
            self.compute(of(x).with(op, count) + parts)
        };
        // Each value is divided first, since their sum may overflow where their mean does not.
        let shares = sum_of(Op::Div)?;
        if dtype.is_float() {
            let sum = self.combine(x, routes, updates, Reducer::Sum)?;
            return self.compute(of(sum).then(Op::Abs).below(f64::INFINITY).select(of(sum) / count, shares));
        }
        let rests = sum_of(Op::Rem)?;
        let excess = self.modulo(rests, count)?;
        self.compute(of(shares) + (of(rests) - excess) / count)
    }

    /// For each position of `x` on the routes' axis, reduces a `term` of the `values` whose route ends there.
    /// The term sees them along a new last axis.
    fn over_matches(
        &mut self,
        x: NodeId,
        routes: &Routes,
        values: NodeId,
        reducer: Reducer,
        term: impl FnOnce(NodeId) -> Formula,
    ) -> Result<NodeId> {
        let (mut pairs, rank, axis) = (self.shape(values), self.rank(values), routes.axis);
        let count = std::mem::replace(&mut pairs[axis], self.extent(x, axis)?);
        pairs.push(count);
        self.bound_pairs(&pairs)?;
        let axes = (0..rank).map(|other| if other == axis { rank } else { other });
        let (ends, values) =
            (self.place(routes.positions, pairs.clone(), axes.clone())?, self.place(values, pairs.clone(), axes)?);
        let here = self.iota(&pairs, |i| i[axis].clone())?;
        let nothing = self.scalar(reducer.identity(self.dtype(values)))?;
        let terms = self.compute(of(ends).equals(here).select(term(values), nothing))?;
        self.reduce(reducer, terms, &[rank], false)
    }

    fn bound_pairs(&mut self, pairs: &[Sym]) -> Result<()> {
        check_terms(pairs)?;
        let (updates, destinations) = (&pairs[pairs.len() - 1], Sym::product(&pairs[..pairs.len() - 1]));
        self.require(&destinations * updates, MAX_SCATTER_PAIRS, &|b| {
            let (updates, destinations) = (b.text(updates), b.text(&destinations));
            format!("compare {updates} updates with each of {destinations} destinations within the limit on a scatter")
        })
    }
}

fn scattering(builder: &Builder, operands: [NodeId; 3]) -> String {
    let [x, positions, updates] = operands.map(|operand| builder.describe(operand));
    format!("scatter {updates} into {x} at indices of shape {positions}")
}
