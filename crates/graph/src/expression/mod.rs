//! Tensor expressions: the value of one element, written in terms of its index.
//!
//! An expression is a tree over named axes. It lowers to ordinary nodes, each over just the axes that it depends on.

mod blend;
mod facts;
mod fragment;
mod lower;
mod read;
mod reduce;
mod value;

pub use fragment::Fragment;

use crate::builder::atoms;
use crate::error::{Result, ensure};
use crate::limits::MAX_EXPRESSION_DEPTH;
use crate::verify::result_dtype;
use crate::{Builder, Error, Kind, NodeId, Op, Reducer};
use facts::Facts;
use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use tensmith_plan::sym::{Atom, Binary};
use tensmith_plan::{DType, Scalar, Sym};

/// The most variables and operations in an index that is followed symbolically.
const MAX_INDEX_PARTS: usize = 32;
/// What a free dimension is taken to be, when asking whether an index fits 32 bits.
const LARGE_DIM: i64 = 4096;

/// An index that runs over `0..extent`. Each one that is made is distinct from all others.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Axis {
    id: usize,
    pub extent: Sym,
}

impl Axis {
    pub fn new(extent: Sym) -> Self {
        static NEXT: AtomicUsize = AtomicUsize::new(0);
        Self { id: NEXT.fetch_add(1, Ordering::Relaxed), extent }
    }

    fn var(&self) -> Sym {
        Sym::var(self.id, &self.extent)
    }
}

/// One value for each point of its axes. `S` stands for a tensor that it reads.
pub struct Expr<S>(Arc<Term<S>>);

struct Term<S> {
    form: Form<S>,
    operands: Vec<Expr<S>>,
    dtype: DType,
    /// The axes that it is written with, and that no reduction inside it binds.
    axes: Vec<Axis>,
    depth: usize,
    /// Whether it reads a tensor.
    reads: bool,
    /// What its being false, and its being true, say about the axes.
    facts: [Facts; 2],
}

enum Form<S> {
    /// An `I64` that depends on axes or on free dimensions.
    Index(Sym),
    Number(Scalar),
    Map(Op),
    Read(S),
    Reduce(Reducer, Vec<Axis>),
}

impl<S> Clone for Expr<S> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<S> Expr<S> {
    fn new(form: Form<S>, dtype: DType, operands: Vec<Self>) -> Result<Self> {
        let depth = 1 + operands.iter().map(|operand| operand.0.depth).max().unwrap_or(0);
        ensure!(
            depth <= MAX_EXPRESSION_DEPTH,
            "an expression is nested deeper than the limit of {MAX_EXPRESSION_DEPTH}; write a long sum as a reduction"
        );
        let mut axes = free_axes(&operands);
        if let Form::Reduce(_, bound) = &form {
            axes.retain(|axis| !bound.contains(axis));
        }
        let reads = matches!(form, Form::Read(_)) || operands.iter().any(|operand| operand.0.reads);
        let facts = if let Form::Map(op) = form { facts::of(op, dtype, &operands) } else { Default::default() };
        Ok(Self(Arc::new(Term { form, operands, dtype, axes, depth, reads, facts })))
    }

    fn leaf(form: Form<S>, dtype: DType, axes: Vec<Axis>) -> Self {
        Self(Arc::new(Term {
            form,
            operands: Vec::new(),
            dtype,
            axes,
            depth: 0,
            reads: false,
            facts: Default::default(),
        }))
    }

    pub fn axis(axis: &Axis) -> Self {
        Self::leaf(Form::Index(axis.var()), DType::I64, vec![axis.clone()])
    }

    /// A number, or an expression of the free dimensions.
    pub fn extent(value: Sym) -> Self {
        Self::leaf(Form::Index(value), DType::I64, Vec::new())
    }

    pub fn number(value: Scalar) -> Self {
        Self::leaf(Form::Number(value), value.dtype(), Vec::new())
    }

    /// The element of a tensor of that dtype at one position for each of its axes.
    pub fn read(tensor: S, dtype: DType, index: Vec<Self>) -> Result<Self> {
        for position in &index {
            ensure!(position.dtype().is_int(), "an index must be an integer, not {}", position.dtype());
        }
        Self::new(Form::Read(tensor), dtype, index)
    }

    /// One operation. `dtype` is the result's, which only the casts take from there.
    pub fn map(op: Op, operands: Vec<Self>, dtype: DType) -> Result<Self> {
        let natural = result_dtype(op, &operands.iter().map(Self::dtype).collect::<Vec<_>>())?;
        let dtype = if matches!(op, Op::Cast | Op::Bitcast) { dtype } else { natural };
        if op == Op::Cast && natural == dtype {
            return Ok(operands[0].clone());
        }
        if let Some(numbers) = operands.iter().map(Self::as_number).collect::<Option<Vec<_>>>() {
            return Ok(Self::number(crate::reference::apply(op, &numbers, dtype)));
        }
        let exact = Self::arithmetic(&operands, |a, b| op.on_syms(a, b));
        exact.map_or_else(|| Self::new(Form::Map(op), dtype, operands), Ok)
    }

    /// An elementwise function of the operands, which `body` builds on tensors with no axes.
    pub fn elementwise(
        operands: &[Self],
        body: impl FnOnce(&mut Builder, &[NodeId]) -> Result<NodeId>,
    ) -> Result<Self> {
        let mut builder = Builder::new();
        let input = |(i, operand): (usize, &Self)| builder.push(Kind::Input(i), &[], operand.dtype(), Vec::new());
        let inputs: Vec<_> = operands.iter().enumerate().map(input).collect::<Result<_>>()?;
        let (result, mut values) = (body(&mut builder, &inputs)?, operands.to_vec());
        for node in (operands.len()..=result).map(|id| builder.node(id)) {
            values.push(match &node.kind {
                Kind::Map(op) => Self::map(*op, node.inputs.iter().map(|&x| values[x].clone()).collect(), node.dtype)?,
                Kind::Constant(tensor) if node.shape.is_empty() => Self::number(tensor.get(0)),
                _ => return Err(Error("it does not work on single elements".into())),
            });
        }
        Ok(values.swap_remove(result))
    }

    /// The quotient rounded down, or its remainder, if both are index arithmetic and so is the answer.
    pub fn divided(&self, op: Binary, divisor: &Self) -> Option<Self> {
        Self::arithmetic(&[self.clone(), divisor.clone()], |a, b| {
            (b.range().0 >= i64::from(!divisor.0.axes.is_empty())).then(|| a.apply(op, b))
        })
    }

    /// Combines the values as these axes run. Bools are combined as zeros and ones.
    pub fn reduce(&self, reducer: Reducer, axes: &[Axis]) -> Result<Self> {
        let is_repeated = (0..axes.len()).any(|i| axes[..i].contains(&axes[i]));
        ensure!(!is_repeated, "a reduction names one axis twice");
        if self.dtype() == DType::Bool {
            let bytes = Self::map(Op::Cast, vec![self.clone()], DType::U8)?;
            return Self::map(Op::Cast, vec![bytes.reduce(reducer, axes)?], DType::Bool);
        }
        match &self.0.form {
            Form::Reduce(same, inner) if *same == reducer && !inner.iter().any(|axis| axes.contains(axis)) => {
                Self::new(Form::Reduce(reducer, [axes, inner].concat()), self.dtype(), self.0.operands.clone())
            }
            _ => Self::new(Form::Reduce(reducer, axes.to_vec()), self.dtype(), vec![self.clone()]),
        }
    }

    pub fn dtype(&self) -> DType {
        self.0.dtype
    }

    /// The axis that it is, if it is nothing more.
    pub fn as_axis(&self) -> Option<&Axis> {
        match (&self.0.form, &self.0.axes[..]) {
            (Form::Index(index), [axis]) if *index == axis.var() => Some(axis),
            _ => None,
        }
    }

    /// Its value as index arithmetic, if it is that.
    pub fn as_index(&self) -> Option<Sym> {
        match &self.0.form {
            Form::Index(index) => Some(index.clone()),
            Form::Number(value) if value.dtype() == DType::I64 => Some((value.as_int() as i64).into()),
            _ => None,
        }
    }

    fn as_number(&self) -> Option<Scalar> {
        match &self.0.form {
            Form::Number(value) => Some(*value),
            Form::Index(index) if self.0.axes.is_empty() => Some(Scalar::int(DType::I64, index.as_const()?.into())),
            _ => None,
        }
    }

    /// The tensor of each read, in an order that depends only on how the expression is written.
    pub fn tensors(&self) -> Vec<&S> {
        let forms = self.reads().into_iter().map(|read| &read.0.form);
        forms.filter_map(|form| if let Form::Read(tensor) = form { Some(tensor) } else { None }).collect()
    }

    fn reads(&self) -> Vec<&Self> {
        let (mut seen, mut pending, mut found) = (HashSet::new(), vec![self], Vec::new());
        while let Some(next) = pending.pop() {
            if next.0.reads && seen.insert(next.address()) {
                found.extend(matches!(next.0.form, Form::Read(_)).then_some(next));
                pending.extend(&next.0.operands);
            }
        }
        found
    }

    fn address(&self) -> usize {
        Arc::as_ptr(&self.0).addr()
    }

    /// Arithmetic on the first and last operand, kept symbolic while it is short and a kernel's 32-bit indices hold it.
    fn arithmetic(operands: &[Self], rule: impl FnOnce(&Sym, &Sym) -> Option<Sym>) -> Option<Self> {
        fn enlarged(sym: &Sym) -> Sym {
            sym.replace(&|atom| match atom {
                Atom::Var(id, extent) => Some(Sym::var(*id, enlarged(extent))),
                _ => Some(LARGE_DIM.into()),
            })
        }
        let fits = |sym: &Sym| {
            let (low, high) = enlarged(sym).range();
            atoms(sym) <= MAX_INDEX_PARTS && i32::try_from(low).is_ok() && i32::try_from(high).is_ok()
        };
        let indices: Vec<_> = operands.iter().map(|operand| operand.as_index().filter(fits)).collect::<Option<_>>()?;
        let index = rule(&indices[0], &indices[indices.len() - 1]).filter(fits)?;
        Some(Self::leaf(Form::Index(index), DType::I64, free_axes(operands)))
    }
}

fn free_axes<S>(operands: &[Expr<S>]) -> Vec<Axis> {
    let mut axes: Vec<Axis> = operands.iter().flat_map(|operand| operand.0.axes.iter().cloned()).collect();
    axes.sort_by_key(|axis| axis.id);
    axes.dedup();
    axes
}

/// The axes whose variables these mention, by number.
fn axes_in<'a>(syms: impl IntoIterator<Item = &'a Sym>) -> Vec<Axis> {
    let found = std::cell::RefCell::new(std::collections::BTreeMap::new());
    for sym in syms {
        sym.mentions(&|atom| {
            if let Atom::Var(id, extent) = atom {
                found.borrow_mut().insert(*id, Sym::clone(extent));
            }
            false
        });
    }
    found.into_inner().into_iter().map(|(id, extent)| Axis { id, extent }).collect()
}

/// The same value, with each of these axes as the variable of its place in the list.
fn numbered(sym: &Sym, axes: &[Axis]) -> Sym {
    sym.replace(&|atom| {
        let Atom::Var(id, extent) = atom else { return None };
        Some(Sym::var(axes.iter().position(|axis| axis.id == *id)?, &**extent))
    })
}

fn extents(axes: &[Axis]) -> Vec<Sym> {
    axes.iter().map(|axis| axis.extent.clone()).collect()
}
