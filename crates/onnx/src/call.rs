//! One node as an operator's lowering sees it: inputs, lists and axes, each checked as it is read.

use crate::error::{Error, Result, ensure};
use crate::file::proto::NodeProto;
use crate::limits::{MAX_LIST, MAX_MEASURED};
use tensmith_graph::{Builder, NodeId, Op};
use tensmith_plan::sym::MAX_DIM;
use tensmith_plan::{DType, Scalar, Sym, Tensor};

pub struct Call<'a> {
    pub graph: &'a mut Builder,
    pub node: &'a NodeProto,
    pub inputs: Vec<Option<NodeId>>,
    /// The tensors among its attributes, as constants.
    pub tensors: Vec<(String, NodeId)>,
    /// The turn of each loop that it is in, outermost first.
    pub turns: &'a [Sym],
    /// The outputs after the first, which the lowering returns.
    pub later: Vec<NodeId>,
}

impl Call<'_> {
    pub fn optional(&self, i: usize) -> Option<NodeId> {
        self.inputs.get(i).copied().flatten()
    }

    pub fn input(&self, i: usize) -> Result<NodeId> {
        self.optional(i).ok_or_else(|| Error::new(format!("input {i} is missing")))
    }

    /// Every input of an operator that takes one or more.
    pub fn all_inputs(&self) -> Result<Vec<NodeId>> {
        (0..self.inputs.len().max(1)).map(|i| self.input(i)).collect()
    }

    pub fn tensor(&self, name: &str) -> Option<NodeId> {
        self.tensors.iter().find(|(own, _)| own == name).map(|(_, tensor)| *tensor)
    }

    /// A constant vector.
    pub fn table(&mut self, dtype: DType, values: &[f64]) -> Result<NodeId> {
        Ok(self.graph.constant(Tensor::from_fn(dtype, &[values.len()], |i| Scalar::float(dtype, values[i]))?)?)
    }

    /// `x` plus input `i`, if that is given.
    pub fn plus_input(&mut self, x: NodeId, i: usize) -> Result<NodeId> {
        let Some(other) = self.optional(i) else { return Ok(x) };
        Ok(self.graph.map(Op::Add, &[x, other])?)
    }

    /// The shape of the first input.
    pub fn shape(&self) -> Result<Vec<Sym>> {
        Ok(self.graph.shape(self.input(0)?))
    }

    /// The `axis` attribute, as an axis of the first input.
    pub fn axis(&self, default: i64) -> Result<usize> {
        axis(self.node.int("axis", default)?, self.shape()?.len())
    }

    /// A list of integers that early opsets give as an attribute, and later ones as input `i`.
    pub fn list(&self, name: &str, i: usize) -> Result<Option<Vec<Sym>>> {
        if let Some(values) = self.node.ints(name)? {
            return Ok(Some(values.iter().map(|&value| value.into()).collect()));
        }
        let Some(x) = self.optional(i) else { return Ok(None) };
        ensure!(self.graph.dtype(x).is_int(), "its {name} must be integers, not {}", self.graph.dtype(x));
        self.check_length(x, name)?;
        self.graph.known_integers(x).map(Some).ok_or_else(|| Error::unknown(Some(x), name))
    }

    /// Input `i`, if it is a short list that only a run can tell.
    pub fn data_list(&self, i: usize) -> Option<NodeId> {
        let is_short = |x| Sym::product(&self.graph.shape(x)).as_const().is_some_and(|len| len <= MAX_MEASURED as i64);
        let is_data = |x| self.graph.known_integers(x).is_none() && self.graph.check_followed(x).is_ok();
        self.optional(i).filter(|&x| self.graph.dtype(x).is_int() && is_short(x) && is_data(x))
    }

    /// Like [`Call::list`], for extents, which may be data.
    pub fn sizes(&mut self, name: &str, i: usize) -> Result<Option<Vec<Sym>>> {
        match self.data_list(i) {
            Some(list) => Ok(Some(self.graph.sizes(list)?)),
            None => self.list(name, i),
        }
    }

    pub fn required_sizes(&mut self, name: &str, i: usize) -> Result<Vec<Sym>> {
        self.sizes(name, i)?.ok_or_else(|| Error::new(format!("no {name} is given")))
    }

    pub fn required_list(&self, name: &str, i: usize) -> Result<Vec<Sym>> {
        self.list(name, i)?.ok_or_else(|| Error::new(format!("no {name} is given")))
    }

    /// Like [`Call::list`], for integers that must not depend on the free dimensions either.
    pub fn fixed_list(&self, name: &str, i: usize) -> Result<Option<Vec<i64>>> {
        let fixed = |values: Vec<Sym>| {
            values.iter().map(|value| value.as_const().ok_or_else(|| Error::unknown(self.optional(i), name))).collect()
        };
        self.list(name, i)?.map(fixed).transpose()
    }

    /// The `axes` attribute or input `i`, as axes of a tensor of that rank.
    pub fn axes(&self, i: usize, rank: usize) -> Result<Option<Vec<usize>>> {
        let Some(values) = self.fixed_list("axes", i)? else { return Ok(None) };
        ensure!(values.len() <= rank, "it names {} axes of a tensor that has {rank}", values.len());
        let axes = axes(&values, rank)?;
        ensure!((0..axes.len()).all(|i| !axes[..i].contains(&axes[i])), "the axes {values:?} name one axis twice");
        Ok(Some(axes))
    }

    /// The values of input `i`, which must be constant. One that is left out has none.
    pub fn numbers(&self, name: &str, i: usize) -> Result<Vec<f64>> {
        let Some(x) = self.optional(i) else { return Ok(Vec::new()) };
        self.check_length(x, name)?;
        Ok(self
            .graph
            .known_numbers(x)
            .ok_or_else(|| Error::unknown(Some(x), name))?
            .iter()
            .map(|value| value.as_f64())
            .collect())
    }

    /// The one value of input `i`, which must be constant.
    pub fn number(&self, name: &str, i: usize) -> Result<Option<f64>> {
        self.optional(i).map(|_| only(name, self.numbers(name, i)?)).transpose()
    }

    pub fn integer(&self, name: &str, i: usize) -> Result<Option<i64>> {
        Ok(self.number(name, i)?.map(|value| value as i64))
    }

    /// The one value of input `i`, as an extent. It may come from the free dimensions.
    pub fn count(&self, name: &str, i: usize) -> Result<Sym> {
        let x = self.input(i)?;
        self.check_length(x, name)?;
        let count = match self.graph.known_integers(x) {
            Some(values) => only(name, values)?,
            None => self.integer(name, i)?.unwrap_or_default().into(),
        };
        ensure!(count.as_const().is_none_or(|n| (0..=MAX_DIM).contains(&n)), "its {name} must be from 0 to {MAX_DIM}");
        Ok(count)
    }

    fn check_length(&self, x: NodeId, name: &str) -> Result<()> {
        let len = Sym::product(&self.graph.shape(x)).as_const().ok_or_else(|| Error::unknown(Some(x), name))?;
        ensure!(len <= MAX_LIST as i64, "its {name} has {len} values, but the limit is {MAX_LIST}");
        Ok(self.graph.check_followed(x)?)
    }
}

fn only<T>(name: &str, mut values: Vec<T>) -> Result<T> {
    ensure!(values.len() == 1, "its {name} must be one value, not {}", values.len());
    Ok(values.remove(0))
}

/// An axis that may count from the end, as one that does not.
pub fn axis(value: i64, rank: usize) -> Result<usize> {
    let rank = rank as i64;
    ensure!((-rank..rank).contains(&value), "axis {value} is out of range for a tensor of {rank} axes");
    Ok(value.rem_euclid(rank) as usize)
}

/// The same for several.
pub fn axes(values: &[i64], rank: usize) -> Result<Vec<usize>> {
    values.iter().map(|&value| axis(value, rank)).collect()
}
