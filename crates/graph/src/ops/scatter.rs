//! Writing at positions that are data, into a copy. Every form becomes one list of rows and their updates.

use super::of;
use crate::error::{Result, ensure};
use crate::{Builder, Kind, NodeId, Op, Reducer};
use tensmith_plan::{DType, Sym};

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

/// What becomes of a position outside its axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outside {
    /// A negative one counts from the end, and one still outside fails the run.
    Fail,
    /// Its update is dropped, as is that of any negative one.
    Skip,
}

impl Builder {
    /// The inverse of [`Builder::gather_elements`]. A position outside fails the run.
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
        for other in (0..shape.len()).filter(|&other| other != axis) {
            self.require(&given[other], &shape[other], to)?;
        }
        let places = self.iota(&shape, |i| Sym::flatten(i, &shape))?;
        let offsets = self.gather_elements(places, positions, axis)?;
        self.scatter_rows(x, offsets, updates, how)
    }

    /// The inverse of [`Builder::gather_nd`]. A position outside fails the run.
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
        self.require(Sym::product(&listed).lesser(1), Sym::product(indexed), to)?;
        let places = self.iota(indexed, |i| Sym::flatten(i, indexed))?;
        let offsets = if depth == 0 { self.broadcast(places, &listed)? } else { self.gather_nd(places, positions, 0)? };
        self.scatter_rows(x, offsets, updates, how)
    }

    /// NumPy's `x[:, p, q] = updates`, with `axis` whole axes before the positions. Those broadcast with each other,
    /// and the updates broadcast to the shape of what they pick.
    pub fn scatter_at(
        &mut self,
        x: NodeId,
        positions: &[NodeId],
        updates: NodeId,
        axis: usize,
        how: Scatter,
        outside: Outside,
    ) -> Result<NodeId> {
        let (shape, depth) = (self.shape(x), axis + positions.len());
        ensure!(depth <= shape.len(), "cannot index {depth} axes of a tensor of shape {}", self.describe(x));
        for &position in positions {
            ensure!(self.dtype(position).is_int(), "indices must be integers, not {}", self.dtype(position));
        }
        let listed = [&shape[..axis], &self.common_shape_of(positions)?].concat();
        let updates = self.broadcast(updates, &[&listed[..], &shape[depth..]].concat())?;
        let mut offsets = self.iota(&listed, |i| Sym::flatten(&i[..axis], &shape[..axis]))?;
        for (&position, extent) in positions.iter().zip(&shape[axis..]) {
            let length = self.extent_value(extent, DType::I64)?;
            let start = of(offsets) * length;
            offsets = if outside == Outside::Fail {
                let places = self.positions(extent)?;
                let position = self.gather(places, position, 0)?;
                self.compute(start + position)?
            } else {
                let position = self.cast(position, DType::I64)?;
                let inside = of(position).cast(DType::U64).below(of(length).cast(DType::U64));
                // An offset that is negative stays so, as the position added is less than the factor.
                self.compute(inside.select(start + position, -1.0))?
            };
        }
        self.scatter_rows(x, offsets, updates, how)
    }

    /// The updates have the axes of `positions`, and then some trailing axes of `x`. A position is a row-major offset
    /// among the other axes of `x`, and one outside them is skipped.
    pub fn scatter_rows(&mut self, x: NodeId, positions: NodeId, updates: NodeId, how: Scatter) -> Result<NodeId> {
        let to = &|b: &Self| scattering(b, [x, positions, updates]);
        let (dtype, shape, listed) = (self.dtype(x), self.shape(x), self.shape(positions));
        ensure!(self.dtype(positions).is_int(), "indices must be integers, not {}", self.dtype(positions));
        ensure!(self.dtype(updates) == dtype, "cannot scatter {} into {dtype}", self.dtype(updates));
        ensure!(how != Scatter::Mean || dtype != DType::Bool, "bools have no mean");
        let trailing = self.rank(updates).wrapping_sub(listed.len());
        ensure!(trailing <= shape.len(), "cannot {}: the updates have too many or too few axes", to(self));
        let (count, row) = ([Sym::product(&listed)], &shape[shape.len() - trailing..]);
        let updates = self.conform(updates, &[&listed, row].concat(), to)?;
        let (positions, updates) = (self.reshape(positions, &count)?, self.reshape(updates, &[&count, row].concat())?);
        let wide = match (dtype, how) {
            (_, Scatter::Replace) => dtype,
            _ if dtype.is_float() && dtype.size() < 4 => DType::F32,
            (DType::Bool, _) => DType::U8,
            (_, Scatter::Mean) if dtype.is_int() && dtype != DType::U64 => DType::I64,
            _ => dtype,
        };
        let operands = [self.cast(x, wide)?, self.cast(positions, DType::I64)?, self.cast(updates, wide)?];
        let result = match how {
            Scatter::Replace => self.scatter(operands, None),
            Scatter::Combine(Reducer::Sum) if dtype == DType::Bool => self.scatter(operands, Some(Reducer::Max)),
            Scatter::Combine(reducer) => self.scatter(operands, Some(reducer)),
            Scatter::Mean => self.average(operands),
        }?;
        self.cast(result, dtype)
    }

    /// `x`, whose extents must equal those of `shape`, with exactly that shape.
    fn conform(&mut self, x: NodeId, shape: &[Sym], to: &dyn Fn(&Self) -> String) -> Result<NodeId> {
        for (own, extent) in self.shape(x).iter().zip(shape) {
            self.unify(own, extent, to)?;
        }
        self.view(x, shape.to_vec(), Sym::vars(shape))
    }

    fn scatter(&mut self, operands: [NodeId; 3], reducer: Option<Reducer>) -> Result<NodeId> {
        self.push(Kind::Scatter { reducer }, &operands, self.dtype(operands[0]), self.shape(operands[0]))
    }

    fn average(&mut self, [x, positions, updates]: [NodeId; 3]) -> Result<NodeId> {
        let (dtype, shape, sent) = (self.dtype(x), self.shape(x), self.shape(updates));
        let (rows, sum) = (&shape[..shape.len() + 1 - sent.len()], Some(Reducer::Sum));
        let (own, each) = (self.iota(rows, |_| 1.into())?, self.iota(&sent[..1], |_| 1.into())?);
        let counts = self.scatter([own, positions, each], sum)?;
        let (flat, last) = (self.reshape(counts, &[Sym::product(rows)])?, Sym::product(rows) - 1);
        let last = self.extent_value(&last, DType::I64)?;
        let nearest = self.compute(of(positions).clamp(0.0, last))?;
        let beside = self.gather(flat, nearest, 0)?;
        let (count, beside) = (self.place(counts, shape.clone(), 0..rows.len())?, self.place(beside, sent, [0])?);
        let (count, beside) = (self.cast(count, dtype)?, self.cast(beside, dtype)?);
        let mut sum_of = |op: Op| {
            let operands = [self.map(op, &[x, count])?, positions, self.map(op, &[updates, beside])?];
            self.scatter(operands, sum)
        };
        // Each value is divided first, since their sum may overflow where their mean does not.
        let shares = sum_of(Op::Div)?;
        if dtype.is_float() {
            let sum = self.scatter([x, positions, updates], sum)?;
            return self.compute(of(sum).then(Op::Abs).below(f64::INFINITY).select(of(sum) / count, shares));
        }
        let rests = sum_of(Op::Rem)?;
        let excess = self.floor_divide(rests, count)?;
        self.map(Op::Add, &[shares, excess])
    }
}

fn scattering(builder: &Builder, operands: [NodeId; 3]) -> String {
    let [x, positions, updates] = operands.map(|operand| builder.describe(operand));
    format!("scatter {updates} into {x} at indices of shape {positions}")
}
