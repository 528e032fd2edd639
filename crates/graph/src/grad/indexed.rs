//! Gathers and scatters, each of which is the other's gradient.

use crate::error::Result;
use crate::{Access, Builder, Kind, NodeId, Op, Reducer, Scatter, of};
use tensmith_plan::{DType, Scalar, Sym};

/// The positions that a gather looks up, with the extent of each and whether they are checked.
pub struct Lookup<'a> {
    pub positions: &'a [NodeId],
    pub extents: &'a [Sym],
    pub checked: bool,
}

impl Builder {
    /// A tensor of that `shape` that is the sum of `terms`, each added where a view or a gather reads at its index.
    pub(super) fn scattered(
        &mut self,
        terms: NodeId,
        access: &Access,
        lookup: Option<Lookup>,
        shape: &[Sym],
    ) -> Result<NodeId> {
        let (space, dtype) = (self.shape(terms), self.dtype(terms));
        let positions = lookup.iter().flat_map(|lookup| lookup.positions);
        let positions: Vec<_> = positions.map(|&position| self.beneath_view(position)).collect();
        // An axis that is only carried along becomes part of a row, and whole rows are added at a time.
        let carrier = |axis: usize| {
            let var = access.index[axis].as_var().filter(|&var| space.get(var) == Some(&shape[axis]))?;
            let is_alone = access.index.iter().filter(|index| index.uses(var)).count() == 1;
            (is_alone && !positions.iter().any(|(_, access)| access.uses(var))).then_some(var)
        };
        let (carried, found): (Vec<usize>, Vec<usize>) = (0..shape.len()).partition(|&axis| carrier(axis).is_some());
        let along: Vec<usize> = carried.iter().filter_map(|&axis| carrier(axis)).collect();
        let across: Vec<usize> = (0..space.len()).filter(|var| !along.contains(var)).collect();
        let (table, list, row) = (pick(shape, &found), pick(&space, &across), pick(shape, &carried));

        // Reading a table of row numbers in the same way says which row each term goes to.
        let numbers = self.iota(&table, |index| Sym::flatten(index, &table))?;
        let looked_up = lookup.as_ref().map_or(&[][..], |lookup| lookup.extents);
        let mut renamed = vec![Sym::default(); space.len() + looked_up.len()];
        let old = across.iter().copied().chain(space.len()..renamed.len());
        old.zip(Sym::vars(&[&list[..], looked_up].concat())).for_each(|(var, new)| renamed[var] = new);
        let index = pick(&access.at(&renamed), &found);
        let targets = if let Some(Lookup { extents, checked, .. }) = lookup {
            let mut inputs = vec![numbers];
            for (node, access) in positions {
                inputs.push(self.view(node, list.clone(), access.at(&renamed))?);
            }
            self.push(Kind::Gather { index, extents: extents.to_vec(), checked }, &inputs, DType::I64, list.clone())?
        } else {
            let padded = (0..found.len()).filter(|&axis| access.padded.contains(&found[axis])).collect();
            self.padded_view(numbers, list.clone(), Access { index, padded }, Scalar::int(DType::I64, -1))?
        };

        let updates = self.transpose(terms, &[across, along].concat())?;
        let zeros = self.filled(dtype, &[table, row].concat(), 0.0)?;
        let sums = self.combine_rows(Reducer::Sum, [zeros, targets, updates])?;
        self.place(sums, shape.to_vec(), [found, carried].concat())
    }

    /// The gradient of the base (operand 0) or of the updates (operand 2) of the scatter `y`.
    pub(super) fn scatter_gradient(
        &mut self,
        reducer: Option<Reducer>,
        y: NodeId,
        operand: usize,
        g: NodeId,
    ) -> Result<NodeId> {
        let [base, targets, updates] = [0, 1, 2].map(|input| self.node(y).inputs[input]);
        // A value of the result, for each element of the operand that went into it.
        let leading = self.shape(base)[..self.rank(base) + 1 - self.rank(updates)].to_vec();
        let back = |b: &mut Self, x: NodeId| if operand == 0 { Ok(x) } else { b.rows_at(x, leading.len(), targets) };
        let (dtype, wide) = (self.dtype(y), self.real_dtype(y));
        let own = operand / 2;
        let terms = match reducer {
            Some(Reducer::Sum) => back(self, g)?,
            None => {
                let writers =
                    [self.iota(&leading, |_| (-1).into())?, self.iota(&self.shape(targets), |i| i[0].clone())?];
                let last = self.combine_rows(Reducer::Max, [writers[0], targets, writers[1]])?;
                let (last, g) = (back(self, last)?, back(self, g)?);
                let is_last = self.map(Op::Equal, &[last, writers[own]])?;
                let is_last = self.place(is_last, self.shape(g), 0..self.rank(is_last))?;
                self.compute(of(is_last).select(g, 0.0))?
            }
            Some(Reducer::Product) => {
                let (base, updates) = (self.cast(base, wide)?, self.cast(updates, wide)?);
                let parts = [self.split_zeros(base)?, self.split_zeros(updates)?];
                let mut wholes = [0; 3];
                for (part, reducer) in super::reduce::ZERO_SPLIT.into_iter().enumerate() {
                    let whole = self.combine_rows(reducer, [parts[0][part], targets, parts[1][part]])?;
                    wholes[part] = back(self, whole)?;
                }
                let g = back(self, g)?;
                self.times_others(g, wholes, parts[own])?
            }
            Some(reducer @ (Reducer::Min | Reducer::Max)) => {
                let values = [self.cast(base, wide)?, self.cast(updates, wide)?];
                let best = self.combine_rows(reducer, [values[0], targets, values[1]])?;
                let peaks = [best, self.rows_at(best, leading.len(), targets)?];
                let wins = [self.wins(reducer, values[0], peaks[0])?, self.wins(reducer, values[1], peaks[1])?];
                let counts = [self.cast(wins[0], wide)?, targets, self.cast(wins[1], wide)?];
                let winners = self.combine_rows(Reducer::Sum, counts)?;
                let share = self.compute(of(g).cast(wide) / of(winners).with(Op::Max, 1.0))?;
                let share = back(self, share)?;
                self.compute(of(wins[own]).select(share, 0.0))?
            }
        };
        self.cast(terms, dtype)
    }

    fn combine_rows(&mut self, reducer: Reducer, [base, targets, updates]: [NodeId; 3]) -> Result<NodeId> {
        self.scatter_rows(base, targets, updates, Scatter::Combine(reducer))
    }

    /// What `x` has at these offsets among its `leading` axes, with zeros for an offset outside.
    fn rows_at(&mut self, x: NodeId, leading: usize, offsets: NodeId) -> Result<NodeId> {
        let mut shape = self.shape(x);
        let rows = Sym::product(&shape.drain(..leading).collect::<Vec<_>>());
        shape.insert(0, rows.clone());
        let x = self.reshape(x, &shape)?;
        shape[0] = &rows + 1;
        let access = Access { index: Sym::vars(&shape), padded: vec![0] };
        let x = self.padded_view(x, shape, access, Scalar::int(self.dtype(x), 0))?;
        let end = self.extent_value(&rows, DType::I64)?;
        let offsets = self.compute(of(offsets).below(0.0).select(end, of(offsets).with(Op::Min, end)))?;
        self.gather(x, offsets, 0)
    }

    /// What a node is a view of, and how it reads that. Any other node is a view of itself.
    fn beneath_view(&self, x: NodeId) -> (NodeId, Access) {
        match &self.node(x).kind {
            Kind::View { access, .. } if access.padded.is_empty() => (self.node(x).inputs[0], access.clone()),
            _ => (x, self.leading(x).access),
        }
    }
}

fn pick(items: &[Sym], positions: &[usize]) -> Vec<Sym> {
    positions.iter().map(|&position| items[position].clone()).collect()
}
