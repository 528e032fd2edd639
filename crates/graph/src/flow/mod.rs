//! Branches, loops, and sizes that are data.
//!
//! Nodes stay pure, and the nodes of every arm and body share the graph's one list, so rewrites and fusion need not
//! know of any of this. Beside them is a list of statements, which gives values to [variables](crate::Kind::Variable)
//! and to the dimensions that no input has. A node is computed when a statement or an output first needs it.

mod schedule;

pub use schedule::Schedule;

use crate::error::{Result, ensure};
use crate::{Graph, Kind, NodeId};
use std::fmt;
use tensmith_plan::{DType, Requirement, Sym};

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

impl Graph {
    /// Which nodes an output or a size needs. Statements that serve none of them are dropped.
    pub(crate) fn keep_live(&mut self) -> Vec<bool> {
        let (mut pending, mut written) = (self.outputs.clone(), std::collections::HashMap::<_, Vec<_>>::new());
        for statement in &self.flow {
            match statement {
                Statement::Measure { value, .. } => pending.push(*value),
                Statement::Assign(all) => {
                    all.iter().for_each(|one| written.entry(one.variable).or_default().push(one.value))
                }
                _ => {}
            }
        }
        let mut live = vec![false; self.nodes.len()];
        while let Some(id) = pending.pop() {
            if !std::mem::replace(&mut live[id], true) {
                pending.extend(self.nodes[id].inputs.iter().chain(written.get(&id).into_iter().flatten()));
            }
        }
        self.flow.retain_mut(|statement| match statement {
            Statement::Keep(values) => {
                values.retain(|&value| live[value]);
                !values.is_empty()
            }
            Statement::Assign(assignments) => {
                assignments.retain(|assignment| live[assignment.variable]);
                !assignments.is_empty()
            }
            _ => true,
        });
        live
    }

    pub(crate) fn verify_flow(&self) -> Result<()> {
        let mut open = Vec::new();
        for (at, statement) in self.flow.iter().enumerate() {
            ensure!(statement.values().iter().all(|&id| id < self.nodes.len()), "statement {at} names no node");
            let is_dim = |dim: &usize| *dim < self.signature.dims.len();
            let is_sound = match statement {
                Statement::Measure { value, dims } => {
                    let node = &self[*value];
                    node.dtype == DType::I64 && node.elements().is(dims.len() as i64) && dims.iter().all(is_dim)
                }
                Statement::Assign(assignments) => assignments.iter().all(|&Assignment { variable, value, .. }| {
                    let variable = self.nodes.get(variable);
                    variable
                        .is_some_and(|node| matches!(node.kind, Kind::Variable(_)) && node.dtype == self[value].dtype)
                }),
                Statement::Set(values) => values.iter().all(|(dim, _)| is_dim(dim)),
                Statement::If(_) | Statement::While(_) => {
                    open.push(statement);
                    true
                }
                Statement::Else => {
                    matches!(open.last_mut().map(|last| std::mem::replace(last, statement)), Some(Statement::If(_)))
                }
                Statement::End => open.pop().is_some(),
                Statement::Keep(_) | Statement::Require(_) => true,
            };
            ensure!(is_sound, "statement {at} is malformed");
        }
        ensure!(open.is_empty(), "a branch or a loop has no end");
        Ok(())
    }

    pub(crate) fn write_flow(&self, f: &mut fmt::Formatter, dims: &[String]) -> fmt::Result {
        fn list<T>(items: &[T], text: impl Fn(&T) -> String) -> String {
            items.iter().map(text).collect::<Vec<_>>().join(", ")
        }
        let mut depth = 0usize;
        for statement in &self.flow {
            let text = match statement {
                Statement::Keep(values) => format!("keep {}", list(values, |id| format!("%{id}"))),
                Statement::Measure { value, dims: read } => {
                    format!("read {} from %{value}", list(read, |&dim| Sym::dim(dim).text(dims)))
                }
                Statement::Assign(assignments) => {
                    list(assignments, |Assignment { variable, value, slot }| match slot.is(0) {
                        true => format!("%{variable} := %{value}"),
                        false => format!("%{variable}[{}] := %{value}", slot.text(dims)),
                    })
                }
                Statement::Set(values) => {
                    list(values, |(dim, value)| format!("{} := {}", Sym::dim(*dim).text(dims), value.text(dims)))
                }
                Statement::Require(need) => format!("require {} <= {}", need.low.text(dims), need.high.text(dims)),
                Statement::If(condition) => format!("if {} > 0", condition.text(dims)),
                Statement::While(condition) => format!("while {} > 0", condition.text(dims)),
                Statement::Else => "else".into(),
                Statement::End => "end".into(),
            };
            depth = depth.saturating_sub(matches!(statement, Statement::Else | Statement::End).into());
            writeln!(f, "{}{text}", "  ".repeat(depth))?;
            depth += usize::from(matches!(statement, Statement::If(_) | Statement::While(_) | Statement::Else));
        }
        Ok(())
    }
}
