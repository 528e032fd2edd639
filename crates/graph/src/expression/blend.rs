//! Finds enlargements that are written in index arithmetic, as in `x[i // 8]` blended with `x[i // 8 + 1]`.
//!
//! As views, every tap would be worked out for every element of the result. As lookups in tables, each axis is blended
//! on its own, as in the built-in resize. A single tap stays a view, which has the cheaper gradient.

use super::{Expr, Form, axes_in};
use crate::simplify::SMALL_ELEMENTS;
use crate::{Builder, NodeId};
use std::collections::{HashMap, HashSet};
use tensmith_plan::Sym;
use tensmith_plan::sym::{Atom, Binary};

/// A tensor, one of its axes, and a position on that.
pub type Tap = (NodeId, usize, Sym);

/// The positions that enlarge an axis of a tensor together with some other.
pub fn blended_taps<S>(builder: &Builder, body: &Expr<S>, node_of: &dyn Fn(&S) -> NodeId) -> HashSet<Tap> {
    let mut groups: HashMap<_, HashSet<Tap>> = HashMap::new();
    for read in body.reads() {
        let (Form::Read(tensor), positions) = (&read.0.form, &read.0.operands) else { continue };
        let node = node_of(tensor);
        for (axis, (position, old)) in positions.iter().zip(builder.shape(node)).enumerate() {
            let Some(index) = position.as_index() else { continue };
            let [along] = &axes_in([&index])[..] else { continue };
            let Some((old, new)) = old.as_const().zip(along.extent.as_const()) else { continue };
            let is_alone = positions.iter().filter(|other| other.0.axes.contains(along)).count() == 1;
            // A longer table would not be folded.
            if divides(&index) && is_alone && old < new && new <= SMALL_ELEMENTS as i64 {
                groups.entry((node, axis, along.id)).or_default().insert((node, axis, index));
            }
        }
    }
    groups.into_values().filter(|taps| taps.len() > 1).flatten().collect()
}

fn divides(index: &Sym) -> bool {
    let mut atoms = index.terms().iter().flat_map(|term| &term.factors);
    atoms.any(|atom| matches!(atom, Atom::Binary(op, pair) if *op == Binary::Div || pair.iter().any(divides)))
}
