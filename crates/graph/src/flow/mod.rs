//! Branches, loops, and sizes that are data.
//!
//! Nodes stay pure, and the nodes of every arm and body share the graph's one list, so rewrites and fusion need not
//! know of any of this. Beside them is a list of statements, which gives values to [variables](crate::Kind::Variable)
//! and to the dimensions that no input has. A node is computed when a statement or an output first needs it.

mod schedule;

pub use schedule::Schedule;

use crate::NodeId;
use tensmith_plan::{Requirement, Sym};

/// The list is flat: `If` and `While` each open a block that an `End` closes.
#[derive(Clone, Debug, PartialEq)]
pub enum Statement {
    /// Computes these nodes now. It keeps work out of a loop, and joins what would be several runs of launches.
    Keep(Vec<NodeId>),
    /// Gives each dimension an element of an `I64` tensor.
    Measure {
        value: NodeId,
        dims: Vec<usize>,
    },
    /// Computes all the values, then writes each to its variable.
    Assign(Vec<Assignment>),
    /// Sets these dimensions, all at once.
    Set(Vec<(usize, Sym)>),
    Require(Requirement),
    /// A condition holds where it is positive.
    If(Sym),
    Else,
    While(Sym),
    End,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Assignment {
    pub variable: NodeId,
    pub value: NodeId,
    /// Zero, unless the variable is a stack of such values.
    pub slot: Sym,
}

impl Statement {
    /// The nodes that it needs computed.
    pub fn values(&self) -> Vec<NodeId> {
        match self {
            Self::Keep(values) => values.clone(),
            Self::Measure { value, .. } => vec![*value],
            Self::Assign(assignments) => assignments.iter().map(|assignment| assignment.value).collect(),
            _ => Vec::new(),
        }
    }

    pub(crate) fn renumber(&mut self, numbers: &[NodeId]) {
        match self {
            Self::Keep(values) => values.iter_mut().for_each(|value| *value = numbers[*value]),
            Self::Measure { value, .. } => *value = numbers[*value],
            Self::Assign(assignments) => {
                for Assignment { variable, value, .. } in assignments {
                    (*variable, *value) = (numbers[*variable], numbers[*value]);
                }
            }
            _ => {}
        }
    }
}
