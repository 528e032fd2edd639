//! The rules that a well-formed graph keeps.

use crate::error::{Result, ensure};
use crate::points::fixed;
use crate::{Access, Assignment, Error, Graph, Kind, Node, Op, Statement};
use tensmith_plan::sym::Atom;
use tensmith_plan::{DType, MAX_RANK, Port, Sym};

impl Graph {
    /// Checks order, dtypes, shapes and the use of variables. That an access stays inside its input cannot always be
    /// proved, so the reference interpreter checks that as it runs.
    pub fn verify(&self) -> Result<()> {
        for (id, node) in self.nodes.iter().enumerate() {
            ensure!(node.inputs.iter().all(|&input| input < id), "node %{id} does not follow its inputs");
            self.verify_node(node).map_err(|error| Error(format!("node %{id} is malformed: {error}")))?;
        }
        let (ports, nodes) = (self.signature.outputs.len(), self.outputs.len());
        ensure!(ports == nodes, "the signature has {ports} outputs, but the graph has {nodes}");
        for (port, &id) in self.signature.outputs.iter().zip(&self.outputs) {
            let agrees = self.nodes.get(id).is_some_and(|node| fits(port, node));
            ensure!(agrees, "output {:?} does not have the dtype and shape of node %{id}", port.name);
        }
        if !self.flow.is_empty() {
            return self.verify_flow();
        }
        let given = || self.signature.inputs.iter().flat_map(|port| &port.shape);
        for (dim, name) in self.signature.dims.iter().enumerate() {
            ensure!(given().any(|extent| extent.as_dim() == Some(dim)), "no input gives dimension {name:?} its value");
        }
        Ok(())
    }

    fn verify_flow(&self) -> Result<()> {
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

    fn verify_node(&self, node: &Node) -> Result<()> {
        ensure!(node.shape.len() <= MAX_RANK, "it has more than {MAX_RANK} axes");
        let space = node.space();
        for extent in &space {
            self.verify_sym(extent, &[])?;
            ensure!(extent.range().1 >= 0, "the extent {extent} is negative");
        }
        let inputs: Vec<&Node> = node.inputs.iter().map(|&id| &self[id]).collect();
        let arity = match &node.kind {
            Kind::Input(_) | Kind::Variable(_) | Kind::Constant(_) | Kind::Iota(_) => 0,
            Kind::Map(op) => op.arity(),
            Kind::View { .. } | Kind::Reduce { .. } | Kind::Scan { .. } | Kind::Sort | Kind::Sibling(_) => 1,
            Kind::Custom(custom) => custom.body.inputs,
            Kind::Scatter { .. } => 3,
            Kind::Concat { .. } => inputs.len().max(1),
            Kind::Gather { extents, .. } => 1 + extents.len(),
            Kind::Contract { .. } => 2,
        };
        ensure!(inputs.len() == arity, "it has {} inputs, but takes {arity}", inputs.len());
        if matches!(node.kind, Kind::Reduce { .. } | Kind::Contract { .. }) {
            ensure!(node.dtype != DType::Bool, "it combines bools");
        }
        match &node.kind {
            Kind::Input(number) => {
                let agrees = self.signature.inputs.get(*number).is_some_and(|port| fits(port, node));
                ensure!(agrees, "it differs from input {number} of the signature");
            }
            Kind::Variable(_) => {}
            Kind::Constant(tensor) => {
                let agrees = tensor.dtype() == node.dtype && fixed(&node.shape).as_deref() == Some(tensor.shape());
                ensure!(agrees, "its tensor has another dtype or shape");
            }
            Kind::Iota(value) => {
                ensure!(node.dtype == DType::I64, "an iota is i64");
                self.verify_sym(value, &space)?;
            }
            Kind::Map(op) => {
                ensure!(inputs.iter().all(|input| input.shape == node.shape), "an input has another shape");
                let dtype = result_dtype(*op, &inputs.iter().map(|input| input.dtype).collect::<Vec<_>>())?;
                let fits = match op {
                    Op::Cast => true,
                    Op::Bitcast => dtype.size() == node.dtype.size() && dtype.is_float() != node.dtype.is_float(),
                    _ => dtype == node.dtype,
                };
                ensure!(fits, "{op:?} cannot give {} here", node.dtype);
            }
            Kind::View { access, fill } => {
                ensure!(fill.dtype() == node.dtype, "its fill has another dtype");
                self.verify_access(node, inputs[0], access, &space)?;
            }
            Kind::Concat { axis } => verify_concat(node, &inputs, *axis)?,
            Kind::Gather { index, .. } => {
                let fit = inputs[1..].iter().all(|input| input.dtype.is_int() && input.shape == node.shape);
                ensure!(fit, "its positions are not integers of its own shape");
                self.verify_access(node, inputs[0], &Access::inside(index.clone()), &space)?;
            }
            Kind::Reduce { access, .. } => self.verify_access(node, inputs[0], access, &space)?,
            Kind::Contract { accesses, .. } => {
                self.verify_access(node, inputs[0], &accesses[0], &space)?;
                self.verify_access(node, inputs[1], &accesses[1], &space)?;
            }
            Kind::Scan { axis, .. } => {
                let fits = (inputs[0].dtype, &inputs[0].shape) == (node.dtype, &node.shape) && *axis < node.shape.len();
                ensure!(fits, "it lacks axis {axis}, or its input has another dtype or shape");
                ensure!(!matches!(node.dtype, DType::Bool | DType::F16), "it scans {}", node.dtype);
            }
            Kind::Sort => {
                let fits = matches!(inputs[0].dtype, DType::U32 | DType::U64) && inputs[0].shape == node.shape;
                ensure!(fits && !node.shape.is_empty(), "its keys are not rows of u32 or u64 in its own shape");
                ensure!(node.dtype == DType::I64, "a sort is i64");
            }
            Kind::Custom(custom) => {
                let mut extents = custom.results.iter().flat_map(|(_, shape)| shape).chain(&custom.grid);
                extents.try_for_each(|extent| self.verify_sym(extent, &[]))?;
                ensure!(
                    custom.results.first() == Some(&(node.dtype, node.shape.clone())),
                    "it is not its first result"
                );
            }
            Kind::Sibling(number) => {
                let result =
                    if let Kind::Custom(custom) = &inputs[0].kind { custom.results.get(*number) } else { None };
                ensure!(
                    *number > 0 && result == Some(&(node.dtype, node.shape.clone())),
                    "its input has no such result"
                );
            }
            Kind::Scatter { reducer } => verify_scatter(node, &inputs, reducer.is_some())?,
        }
        Ok(())
    }

    fn verify_access(&self, node: &Node, input: &Node, access: &Access, space: &[Sym]) -> Result<()> {
        let rank = input.shape.len();
        let multiplies_bytes =
            matches!(node.kind, Kind::Contract { .. }) && node.dtype == DType::I32 && input.dtype.is_byte();
        ensure!(input.dtype == node.dtype || multiplies_bytes, "it is {} but reads {}", node.dtype, input.dtype);
        ensure!(access.index.len() == rank, "it reads {rank} axes with {} indices", access.index.len());
        ensure!(access.padded.iter().all(|&axis| axis < rank), "it pads an axis that its input lacks");
        access.index.iter().try_for_each(|index| self.verify_sym(index, space))
    }

    fn verify_sym(&self, sym: &Sym, space: &[Sym]) -> Result<()> {
        let stray = |atom: &Atom| match atom {
            Atom::Dim(id) => *id >= self.signature.dims.len(),
            Atom::Var(id, extent) => space.get(*id) != Some(extent),
            Atom::Binary(..) => false,
        };
        ensure!(!sym.mentions(&stray), "{sym} has an unknown dimension or variable, or a variable of another extent");
        Ok(())
    }
}

fn fits(port: &Port, node: &Node) -> bool {
    [port.dtype, port.dtype.stored()].contains(&node.dtype) && port.shape == node.shape
}

fn verify_concat(node: &Node, inputs: &[&Node], axis: usize) -> Result<()> {
    let rank = node.shape.len();
    ensure!(axis < rank, "it has no axis {axis}");
    let fit = |input: &&Node| {
        let same = |other: usize| other == axis || input.shape[other] == node.shape[other];
        input.dtype == node.dtype && input.shape.len() == rank && (0..rank).all(same)
    };
    ensure!(inputs.iter().all(fit), "an input differs in dtype or on another axis");
    let total = inputs.iter().fold(Sym::default(), |total, input| total + &input.shape[axis]);
    ensure!(total == node.shape[axis], "its inputs add up to {total}");
    Ok(())
}

fn verify_scatter(node: &Node, inputs: &[&Node], combines: bool) -> Result<()> {
    let (base, positions, updates) = (inputs[0], inputs[1], inputs[2]);
    ensure!([base.dtype, updates.dtype] == [node.dtype; 2] && base.shape == node.shape, "an input is unlike it");
    ensure!(positions.dtype == DType::I64 && positions.shape.len() == 1, "its positions are not a vector of i64");
    let fits = updates.shape.starts_with(&positions.shape) && node.shape.ends_with(&updates.shape[1..]);
    ensure!(fits, "it does not have one row of updates for each position");
    ensure!(!combines || !matches!(node.dtype, DType::Bool | DType::F16), "it combines {}", node.dtype);
    Ok(())
}

/// The dtype that an operation gives for these operands. For a cast, which may give any, it is the operand's.
pub(crate) fn result_dtype(op: Op, operands: &[DType]) -> Result<DType> {
    use Op::*;
    ensure!(operands.len() == op.arity(), "{op:?} takes {} operands, not {}", op.arity(), operands.len());
    let (condition, values) = operands.split_at(usize::from(op == Select));
    if let [condition] = condition {
        ensure!(*condition == DType::Bool, "a condition must be bool, not {condition}");
    }
    let (dtype, last) = (values[0], values[values.len() - 1]);
    ensure!(dtype == last, "{op:?} takes operands of one dtype, not {dtype} and {last}");
    let (allowed, takes) = match op {
        Cast | Detach | Equal | Less | LessEqual | Select => (true, ""),
        Not | And | Or | Xor => (!dtype.is_float(), "bools or integers"),
        Threefry(word) => (word < 2 && values.iter().all(|&dtype| dtype == DType::U32), "u32"),
        ShiftLeft | ShiftRight => (dtype.is_int(), "integers"),
        Bitcast | Neg | Abs | Add | Sub | Mul | Div | Rem | Min | Max | Pow => {
            (dtype != DType::Bool, "integers or floats")
        }
        _ => (dtype.is_float(), "floats"),
    };
    ensure!(allowed, "{op:?} takes {takes}, not {dtype}");
    Ok(if op.is_comparison() { DType::Bool } else { dtype })
}
