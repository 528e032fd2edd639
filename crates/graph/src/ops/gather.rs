//! Reading at positions that are data. A negative position counts from the end, and one outside fails the run.

use crate::error::{Result, ensure};
use crate::{Builder, Error, Kind, NodeId};
use tensmith_plan::Sym;

impl Builder {
    /// Replaces one axis of `x` by the axes of `positions`, as NumPy's `take` does.
    pub fn gather(&mut self, x: NodeId, positions: NodeId, axis: usize) -> Result<NodeId> {
        let extent = self.extent(x, axis)?;
        let looked_up = axis..axis + self.rank(positions);
        let mut shape = self.shape(x);
        shape.splice(axis..=axis, self.shape(positions));
        let mut index = Sym::vars(&shape);
        if let Some(position) = self.single_position(positions, &extent)? {
            index.splice(looked_up, [position]);
            return self.view(x, shape, index);
        }
        index.splice(looked_up.clone(), [Sym::var(shape.len(), &extent)]);
        let positions = self.place(positions, shape, looked_up)?;
        self.look_up(x, &[positions], index, vec![extent], true)
    }

    /// The position, counted from the start, if there is just one and it is known. Such a gather is only a view.
    fn single_position(&mut self, positions: NodeId, extent: &Sym) -> Result<Option<Sym>> {
        let single = self.dtype(positions).is_int() && self.shape(positions).iter().all(|extent| extent.is(1));
        let Some(position) = single.then(|| self.known_numbers(positions)).flatten() else { return Ok(None) };
        let position = position[0].as_int();
        // Both 2 and -3 need three elements.
        let needed = i64::try_from(position.max(-1 - position) + 1).unwrap_or(i64::MAX);
        if let Some(extent) = extent.as_const().filter(|&extent| extent < needed) {
            return Err(Error::out_of_range(position, extent as usize));
        }
        self.require(needed, extent, &|_| format!("read at index {position}"))?;
        Ok(Some(if position < 0 { extent - needed } else { (needed - 1).into() }))
    }

    /// Each element comes from its own index in `x`, but with the position on `axis` taken from `positions`.
    pub fn gather_elements(&mut self, x: NodeId, positions: NodeId, axis: usize) -> Result<NodeId> {
        self.extent(x, axis)?;
        let (old, shape) = (self.shape(x), self.shape(positions));
        let to = &|b: &Self| format!("index {} with positions of shape {}", b.describe(x), b.describe(positions));
        ensure!(old.len() == shape.len(), "cannot {}: they must have as many axes", to(self));
        for other in (0..old.len()).filter(|&other| other != axis) {
            self.require(&shape[other], &old[other], to)?;
        }
        self.look_up_along(x, positions, axis, true)
    }

    /// NumPy's `x[:, p, q]`: the positions broadcast, index the axes from `axis` on, and take their place.
    pub fn gather_at(&mut self, x: NodeId, positions: &[NodeId], axis: usize) -> Result<NodeId> {
        let (old, indexed) = (self.shape(x), axis..axis + positions.len());
        let fits = !indexed.is_empty() && indexed.end <= old.len();
        ensure!(fits, "cannot index the axes {indexed:?} of {}", self.describe(x));
        let listed = self.common_shape_of(positions)?;
        let (shape, end) = ([&old[..axis], &listed, &old[indexed.end..]].concat(), axis + listed.len());
        let spread = |&list: &NodeId| self.place(list, shape.clone(), end - self.rank(list)..end);
        let positions: Vec<_> = positions.iter().map(spread).collect::<Result<_>>()?;
        let vars = Sym::vars(&[&shape[..], &old[indexed.clone()]].concat());
        let index = [&vars[..axis], &vars[shape.len()..], &vars[end..shape.len()]].concat();
        self.look_up(x, &positions, index, old[indexed].to_vec(), true)
    }

    /// The last axis of `positions` holds an index into the axes of `x` that follow the `batch` axes that both share.
    pub fn gather_nd(&mut self, x: NodeId, positions: NodeId, batch: usize) -> Result<NodeId> {
        let (old, mut shape) = (self.shape(x), self.shape(positions));
        let to = &|b: &Self| format!("index {} with positions of shape {}", b.describe(x), b.describe(positions));
        let depth = shape.pop().and_then(|last| last.as_const()).unwrap_or(0) as usize;
        ensure!(
            depth > 0 && batch <= shape.len() && batch + depth <= old.len(),
            "cannot {}: their last extent must be fixed, from 1 to the number of axes after {batch} batch axes",
            to(self)
        );
        for axis in 0..batch {
            shape[axis] = self.unify(&shape[axis], &old[axis], to)?;
        }
        let listed = shape.len();
        shape.extend_from_slice(&old[batch + depth..]);
        let extents = old[batch..batch + depth].to_vec();
        let vars = Sym::vars(&[&shape[..], &extents].concat());
        let column = |j: usize| self.view(positions, shape.clone(), [&vars[..listed], &[j.into()]].concat());
        let columns: Vec<_> = (0..depth).map(column).collect::<Result<_>>()?;
        let index = [&vars[..batch], &vars[shape.len()..], &vars[listed..shape.len()]].concat();
        self.look_up(x, &columns, index, extents, true)
    }

    /// As [`Builder::gather_elements`], where the shapes are known to fit and every position to lie inside.
    pub(super) fn gather_inside(&mut self, x: NodeId, positions: NodeId, axis: usize) -> Result<NodeId> {
        self.look_up_along(x, positions, axis, false)
    }

    /// The elements of a vector at positions that are known to be inside.
    pub(super) fn entries(&mut self, table: NodeId, at: NodeId) -> Result<NodeId> {
        let extent = self.extent(table, 0)?;
        self.look_up(table, &[at], vec![Sym::var(self.rank(at), &extent)], vec![extent], false)
    }

    fn look_up_along(&mut self, x: NodeId, positions: NodeId, axis: usize, checked: bool) -> Result<NodeId> {
        let (extent, mut index) = (self.extent(x, axis)?, Sym::vars(&self.shape(positions)));
        index[axis] = Sym::var(index.len(), &extent);
        self.look_up(x, &[positions], index, vec![extent], checked)
    }

    /// One [`Kind::Gather`]. Each of `positions` already has the result's shape.
    pub(crate) fn look_up(
        &mut self,
        x: NodeId,
        positions: &[NodeId],
        index: Vec<Sym>,
        extents: Vec<Sym>,
        checked: bool,
    ) -> Result<NodeId> {
        let (dtype, shape) = (self.dtype(positions[0]), self.shape(positions[0]));
        ensure!(dtype.is_int(), "indices must be integers, not {dtype}");
        self.push(Kind::Gather { index, extents, checked }, &[&[x], positions].concat(), self.dtype(x), shape)
    }
}
