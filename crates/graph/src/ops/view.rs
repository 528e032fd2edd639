//! Operators that only move elements: each step is one `View`.

use crate::builder::syms;
use crate::error::{Result, ensure};
use crate::{Access, Builder, Kind, NodeId};
use tensmith_plan::{Scalar, Sym};

impl Builder {
    /// Element `i` of the result is element `index(i)` of `x`, which must lie inside.
    pub fn view(&mut self, x: NodeId, shape: Vec<Sym>, index: Vec<Sym>) -> Result<NodeId> {
        self.padded_view(x, shape, Access::inside(index), Scalar::int(self.dtype(x), 0))
    }

    pub(crate) fn padded_view(&mut self, x: NodeId, shape: Vec<Sym>, access: Access, fill: Scalar) -> Result<NodeId> {
        if shape == self.shape(x) && access.index == Sym::vars(&shape) {
            return Ok(x);
        }
        self.push(Kind::View { access, fill }, &[x], self.dtype(x), shape)
    }

    /// A view that differs from `x` on one axis, where `position` maps the new index to the old.
    pub(crate) fn remap(
        &mut self,
        x: NodeId,
        axis: usize,
        extent: Sym,
        position: impl FnOnce(&Sym) -> Sym,
    ) -> Result<NodeId> {
        let mut shape = self.shape(x);
        shape[axis] = extent;
        let mut index = Sym::vars(&shape);
        index[axis] = position(&index[axis]);
        self.view(x, shape, index)
    }

    /// Drops the axes whose extents are fixed at one. Ranks are static, so a run fails where a free one is one too.
    pub fn squeeze_ones(&mut self, x: NodeId) -> Result<NodeId> {
        let shape = self.shape(x);
        for extent in shape.iter().filter(|extent| extent.as_const().is_none()) {
            let distance = (extent - 1).greater(Sym::from(1) - extent);
            self.require(1, distance, &|builder| {
                format!("keep an axis of {}, so that is not 1", builder.text(extent))
            })?;
        }
        self.squeeze(x, &Vec::from_iter((0..shape.len()).filter(|&axis| shape[axis].is(1))))
    }

    /// The same elements in row-major order. One extent may be -1, and is then what the others leave.
    pub fn reshape(&mut self, x: NodeId, shape: &[impl Clone + Into<Sym>]) -> Result<NodeId> {
        let (old, asked) = (self.shape(x), syms(shape));
        let to = &|builder: &Self| format!("reshape {} to {}", builder.shape_text(&old), builder.shape_text(&asked));
        let given: Vec<_> = asked.iter().filter(|extent| !extent.is(-1)).cloned().collect();
        ensure!(given.len() + 1 >= asked.len(), "cannot {}: only one extent may be -1", to(self));
        self.check_size(self.dtype(x), &given)?;
        given.iter().try_for_each(|extent| self.require(0, extent, to))?;

        let (total, mut new) = (Sym::product(&old), asked.clone());
        if let Some(open) = new.iter_mut().find(|extent| extent.is(-1)) {
            ensure!(!Sym::product(&given).is(0), "cannot {}: beside an empty axis, -1 could be anything", to(self));
            // Equal extents cancel first, since dividing one long product by another is not always seen to be exact.
            let (mut above, mut below) = (old.clone(), given);
            below.retain(|extent| above.iter().position(|other| other == extent).map(|i| above.remove(i)).is_none());
            *open = Sym::product(&above) / Sym::product(&below);
            self.check_size(self.dtype(x), &new)?;
        }
        self.unify(&total, &Sym::product(&new), to)?;
        let index = if total.is(0) { vec![Sym::default(); old.len()] } else { reshape_index(&old, &new) };
        self.view(x, new, index)
    }

    /// A tensor of one element, with no axes.
    pub fn without_axes(&mut self, x: NodeId) -> Result<NodeId> {
        self.reshape(x, &[0; 0])
    }

    /// The index of the opposite reshape, if a view from one shape to the other is a reshape.
    pub(crate) fn reshaped_back(&self, access: &Access, from: &[Sym], to: &[Sym]) -> Option<Vec<Sym>> {
        let [before, after] = [from, to].map(Sym::product);
        let is_whole = !before.is(0) && self.proves(&before, &after) && self.proves(&after, &before);
        (is_whole && access.padded.is_empty() && access.index == reshape_index(from, to))
            .then(|| reshape_index(to, from))
    }

    /// Axis `i` of the result is axis `order[i]` of `x`.
    pub fn transpose(&mut self, x: NodeId, order: &[usize]) -> Result<NodeId> {
        let old = self.shape(x);
        let places: Vec<_> = (0..old.len()).filter_map(|axis| order.iter().position(|&from| from == axis)).collect();
        ensure!(
            order.len() == old.len() && places.len() == old.len(),
            "{order:?} is not an order of the axes of a tensor of shape {}",
            self.describe(x)
        );
        self.place(x, order.iter().map(|&axis| old[axis].clone()).collect(), places)
    }

    /// Lays axis `i` of `x` along axis `axes[i]` of `shape`, and repeats it along the rest and along its axes of one.
    pub(crate) fn place(
        &mut self,
        x: NodeId,
        shape: Vec<Sym>,
        axes: impl IntoIterator<Item = usize>,
    ) -> Result<NodeId> {
        let vars = Sym::vars(&shape);
        let index = broadcast_index(&self.shape(x), axes.into_iter().map(|axis| &vars[axis]));
        self.view(x, shape, index)
    }

    /// Repeats `x` to fill exactly that shape, by NumPy's rules.
    pub fn broadcast(&mut self, x: NodeId, shape: &[impl Clone + Into<Sym>]) -> Result<NodeId> {
        let (old, new) = (self.shape(x), syms(shape));
        if old == new {
            return Ok(x);
        }
        let to = &|builder: &Self| format!("broadcast {} to {}", builder.shape_text(&old), builder.shape_text(&new));
        ensure!(old.len() <= new.len(), "cannot {}: that has fewer axes", to(self));
        self.check_size(self.dtype(x), &new)?;
        let first = new.len() - old.len();
        for (from, extent) in old.iter().zip(&new[first..]).filter(|(from, _)| !from.is(1)) {
            self.unify(from, extent, to)?;
        }
        new.iter().try_for_each(|extent| self.require(0, extent, to))?;
        self.place(x, new.clone(), first..new.len())
    }

    /// The shape that both broadcast to. A free extent is never taken to be a one that stretches.
    pub fn common_shape(&mut self, a: &[Sym], b: &[Sym]) -> Result<Vec<Sym>> {
        let to = &|builder: &Self| format!("broadcast {} with {}", builder.shape_text(a), builder.shape_text(b));
        let (long, short) = if a.len() >= b.len() { (a, b) } else { (b, a) };
        let mut shape = long.to_vec();
        for (extent, other) in shape.iter_mut().rev().zip(short.iter().rev()).filter(|(_, other)| !other.is(1)) {
            *extent = if extent.is(1) { other.clone() } else { self.unify(extent, other, to)? };
        }
        Ok(shape)
    }

    /// The shape that all of these broadcast to.
    pub(super) fn common_shape_of(&mut self, all: &[NodeId]) -> Result<Vec<Sym>> {
        all.iter().try_fold(Vec::new(), |shape, &x| self.common_shape(&shape, &self.shape(x)))
    }

    /// Adds axes of one, at these places of the result.
    pub fn unsqueeze(&mut self, x: NodeId, axes: &[usize]) -> Result<NodeId> {
        let mut shape = self.shape(x);
        for axis in sorted_axes(axes, shape.len() + axes.len())? {
            shape.insert(axis, 1.into());
        }
        self.reshape(x, &shape)
    }

    /// Removes axes of one.
    pub fn squeeze(&mut self, x: NodeId, axes: &[usize]) -> Result<NodeId> {
        let mut shape = self.shape(x);
        for axis in sorted_axes(axes, shape.len())?.into_iter().rev() {
            let to = &|builder: &Self| format!("remove axis {axis} of {}", builder.describe(x));
            self.unify(&shape.remove(axis), &1.into(), to)?;
        }
        let mut index = Sym::vars(&shape);
        sorted_axes(axes, self.rank(x))?.into_iter().for_each(|axis| index.insert(axis, 0.into()));
        self.view(x, shape, index)
    }

    /// Repeats the whole of each axis that many times.
    pub fn tile(&mut self, x: NodeId, repeats: &[Sym]) -> Result<NodeId> {
        let old = self.shape(x);
        let to = &|builder: &Self| format!("tile {} by {}", builder.shape_text(&old), builder.shape_text(repeats));
        ensure!(repeats.len() == old.len(), "cannot {}: each axis needs one count", to(self));
        repeats.iter().try_for_each(|count| self.require(0, count, to))?;
        let shape: Vec<_> = old.iter().zip(repeats).map(|(extent, count)| extent * count).collect();
        self.check_size(self.dtype(x), &shape)?;
        let index = Sym::vars(&shape).iter().zip(&old).map(|(var, extent)| var % extent).collect();
        self.view(x, shape, index)
    }
}

/// The index into a tensor whose axes run with these variables, but for those of one, which stretch.
pub(super) fn broadcast_index<'a>(shape: &[Sym], vars: impl IntoIterator<Item = &'a Sym>) -> Vec<Sym> {
    shape.iter().zip(vars).map(|(extent, var)| if extent.is(1) { 0.into() } else { var.clone() }).collect()
}

/// The axes in order, once they are seen to be distinct and below `rank`.
pub(super) fn sorted_axes(axes: &[usize], rank: usize) -> Result<Vec<usize>> {
    let mut sorted = axes.to_vec();
    sorted.sort_unstable();
    ensure!(sorted.last().is_none_or(|&last| last < rank), "the axes {axes:?} must be below {rank}");
    ensure!(sorted.windows(2).all(|pair| pair[0] != pair[1]), "the axes {axes:?} name one axis twice");
    Ok(sorted)
}

/// Cuts both shapes wherever the extents so far have equal products, and flattens only within those groups, so that an
/// axis which the reshape leaves alone keeps a plain variable.
fn reshape_index(old: &[Sym], new: &[Sym]) -> Vec<Sym> {
    let vars = Sym::vars(new);
    let (mut index, mut done) = (Vec::new(), 0);
    for end in 1..=old.len() {
        let group = &old[index.len()..end];
        let size = Sym::product(group);
        let matching = (done..=new.len()).find(|&stop| Sym::product(&new[done..stop]) == size);
        if let Some(stop) = if end == old.len() { Some(new.len()) } else { matching } {
            index.extend(Sym::flatten(&vars[done..stop], &new[done..stop]).unflatten(group));
            done = stop;
        }
    }
    index
}
