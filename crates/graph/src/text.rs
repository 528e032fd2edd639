//! The text form: one node or statement a line. Names from the user are escaped, so none can break a line.

use crate::{Access, Assignment, Graph, Kind, Node, Origin, Statement};
use std::fmt;
use tensmith_plan::{Signature, Sym};

/// A constant with no more elements than this is written out.
const SHOWN_ELEMENTS: usize = 8;

impl fmt::Display for Origin {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{} {:?}", self.operator.escape_debug(), self.name)
    }
}

impl fmt::Display for Graph {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let dims = self.signature.dims.iter().map(|name| name.escape_debug().to_string()).collect();
        let escaped = Signature { dims, ..Signature::default() };
        for need in &self.signature.requirements {
            writeln!(f, "require {} <= {}", need.low.text(&escaped.dims), need.high.text(&escaped.dims))?;
        }
        for (id, node) in self.nodes.iter().enumerate() {
            let (text, shape) = (self.node_text(node, &escaped.dims), escaped.shape_text(&node.shape));
            write!(f, "%{id} = {text} : {shape} {}", node.dtype)?;
            match &node.origin {
                Some(origin) => writeln!(f, "  // {origin}")?,
                None => writeln!(f)?,
            }
        }
        self.write_flow(f, &escaped.dims)?;
        for (port, id) in self.signature.outputs.iter().zip(&self.outputs) {
            writeln!(f, "output {:?} = %{id}", port.name)?;
        }
        Ok(())
    }
}

impl Graph {
    fn node_text(&self, node: &Node, dims: &[String]) -> String {
        let names: Vec<_> = node.inputs.iter().map(|id| format!("%{id}")).collect();
        let inputs = names.join(" ");
        // A question mark follows an index that may fall outside.
        let read = |input: usize, access: &Access| {
            let mark = |axis| if access.padded.contains(&axis) { "?" } else { "" };
            let index: Vec<_> = access.index.iter().enumerate().map(|(axis, i)| i.text(dims) + mark(axis)).collect();
            format!("{}[{}]", names.get(input).map_or("", String::as_str), index.join(", "))
        };
        let bounds = |extents: &[Sym]| {
            let bound = |(j, extent): (usize, &Sym)| format!("i{} < {}", node.shape.len() + j, extent.text(dims));
            format!("({})", extents.iter().enumerate().map(bound).collect::<Vec<_>>().join(", "))
        };
        match &node.kind {
            Kind::Input(number) => format!("input {:?}", self.signature.inputs.get(*number).map_or("", |p| &p.name)),
            Kind::Variable(_) => "variable".into(),
            Kind::Constant(tensor) if tensor.len() > SHOWN_ELEMENTS => "constant".into(),
            Kind::Constant(tensor) => {
                let values: Vec<_> = (0..tensor.len()).map(|i| tensor.get(i).to_string()).collect();
                format!("constant [{}]", values.join(", "))
            }
            Kind::Iota(value) => format!("iota {}", value.text(dims)),
            Kind::Map(op) => format!("map {op:?} {inputs}"),
            Kind::View { access, .. } if access.padded.is_empty() => format!("view {}", read(0, access)),
            Kind::View { access, fill } => format!("view {} else {fill}", read(0, access)),
            Kind::Concat { axis } => format!("concat {inputs} along {axis}"),
            Kind::Gather { index, extents, checked } => format!(
                "gather {} with {} from {}{}",
                read(0, &Access::inside(index.clone())),
                bounds(extents),
                names.get(1..).unwrap_or_default().join(" "),
                if *checked { " checked" } else { "" }
            ),
            Kind::Reduce { reducer, extents, access } => {
                format!("reduce {reducer:?} {} over {}", read(0, access), bounds(extents))
            }
            Kind::Scan { reducer, axis, reverse, exclusive } => format!(
                "scan {reducer:?} {inputs} along {axis}{}{}",
                if *reverse { " reverse" } else { "" },
                if *exclusive { " exclusive" } else { "" }
            ),
            Kind::Custom(custom) => format!("custom {} {inputs} over {}", custom.body.name, bounds(&custom.grid)),
            Kind::Sibling(number) => format!("result {number} of {inputs}"),
            Kind::Sort => format!("sort {inputs}"),
            Kind::Scatter { reducer: Some(reducer) } => format!("scatter {reducer:?} {inputs}"),
            Kind::Scatter { reducer: None } => format!("scatter {inputs}"),
            Kind::Contract { extents, accesses: [a, b] } => {
                format!("contract {} {} over {}", read(0, a), read(1, b), bounds(extents))
            }
        }
    }

    fn write_flow(&self, f: &mut fmt::Formatter, dims: &[String]) -> fmt::Result {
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
