//! Elementwise arithmetic written as arithmetic: `builder.compute(of(x) * 0.5 + y)`.

use crate::error::Result;
use crate::{Builder, NodeId, Op};
use tensmith_plan::{DType, Scalar};

/// A tree of operations on nodes and numbers. A number takes the dtype of the operand beside it.
#[derive(Clone, Debug)]
pub enum Formula {
    Node(NodeId),
    Number(f64),
    Map(Op, Vec<Formula>),
    Cast(Box<Formula>, DType),
}

/// Starts a formula from a node.
pub fn of(x: NodeId) -> Formula {
    Formula::Node(x)
}

impl Formula {
    /// Applies an operation of one operand.
    pub fn then(self, op: Op) -> Self {
        Self::Map(op, vec![self])
    }

    /// Applies an operation of two operands.
    pub fn with(self, op: Op, other: impl Into<Self>) -> Self {
        Self::Map(op, vec![self, other.into()])
    }

    pub fn clamp(self, low: impl Into<Self>, high: impl Into<Self>) -> Self {
        self.with(Op::Max, low).with(Op::Min, high)
    }

    pub fn below(self, other: impl Into<Self>) -> Self {
        self.with(Op::Less, other)
    }

    pub fn above(self, other: impl Into<Self>) -> Self {
        other.into().below(self)
    }

    pub fn equals(self, other: impl Into<Self>) -> Self {
        self.with(Op::Equal, other)
    }

    /// Chooses by this condition.
    pub fn select(self, yes: impl Into<Self>, no: impl Into<Self>) -> Self {
        Self::Map(Op::Select, vec![self, yes.into(), no.into()])
    }

    pub fn cast(self, dtype: DType) -> Self {
        Self::Cast(Box::new(self), dtype)
    }
}

impl From<NodeId> for Formula {
    fn from(x: NodeId) -> Self {
        Self::Node(x)
    }
}

impl From<f64> for Formula {
    fn from(value: f64) -> Self {
        Self::Number(value)
    }
}

macro_rules! operators {
    ($($name:ident $method:ident),*) => {$(
        impl<T: Into<Formula>> std::ops::$name<T> for Formula {
            type Output = Formula;
            fn $method(self, other: T) -> Formula {
                self.with(Op::$name, other)
            }
        }
        impl std::ops::$name<Formula> for f64 {
            type Output = Formula;
            fn $method(self, other: Formula) -> Formula {
                Formula::Number(self).with(Op::$name, other)
            }
        }
    )*};
}
operators!(Add add, Sub sub, Mul mul, Div div);

impl Builder {
    /// Adds the formula's nodes, with NumPy's broadcasting. A number with no node beside it is an `F32`.
    pub fn compute(&mut self, formula: Formula) -> Result<NodeId> {
        self.compute_beside(formula, DType::F32)
    }

    fn compute_beside(&mut self, formula: Formula, mut dtype: DType) -> Result<NodeId> {
        match formula {
            Formula::Node(x) => Ok(x),
            Formula::Number(value) => self.scalar(Scalar::float(dtype, value)),
            Formula::Cast(value, dtype) => {
                let value = self.compute_beside(*value, dtype)?;
                self.cast(value, dtype)
            }
            Formula::Map(op, operands) => {
                let mut nodes = vec![0; operands.len()];
                let mut operands: Vec<_> = operands.into_iter().enumerate().collect();
                operands.sort_by_key(|(_, operand)| matches!(operand, Formula::Number(_)));
                for (position, operand) in operands {
                    nodes[position] = self.compute_beside(operand, dtype)?;
                    if (op, position) != (Op::Select, 0) {
                        dtype = self.dtype(nodes[position]);
                    }
                }
                self.map(op, &nodes)
            }
        }
    }
}
