//! Checks a kernel's scopes and types, so that a template's mistake is named here and not by a driver.

use super::{Array, Expr, Form, Kernel, Place, Stmt, TEXEL, Type, Value};
use tensmith_graph::Op;
use tensmith_plan::DType;

impl Kernel {
    /// The error is the first statement that is wrong.
    pub fn verify(&self) -> Result<(), String> {
        self.verify_block(&self.body, &mut vec![false; self.types.len()])
    }

    fn verify_block(&self, block: &[Stmt], visible: &mut [bool]) -> Result<(), String> {
        let mut defined = Vec::new();
        for stmt in block {
            if let Some(value) = stmt.operands().iter().find(|value| !visible[value.0]) {
                return Err(format!("{value:?} is used outside its scope"));
            }
            if !self.is_well_typed(stmt) {
                let types: Vec<_> = stmt.operands().iter().map(|value| self.types[value.0]).collect();
                return Err(format!("{:.200} has operands of the wrong types, {types:?}", format!("{stmt:?}")));
            }
            match stmt {
                Stmt::Let(value, _) | Stmt::Declare(super::Register(value), _) => {
                    visible[value.0] = true;
                    defined.push(*value);
                }
                Stmt::Loop { index, body, .. } => {
                    visible[index.0] = true;
                    self.verify_block(body, visible)?;
                    visible[index.0] = false;
                }
                Stmt::If(_, body) => self.verify_block(body, visible)?,
                _ => {}
            }
        }
        defined.iter().for_each(|value| visible[value.0] = false);
        Ok(())
    }

    fn is_well_typed(&self, stmt: &Stmt) -> bool {
        let ty = |value: &Value| self.types[value.0];
        let is_index = |value: &Value| ty(value) == Type::scalar(self.index_dtype());
        let is_flag = |value: &Value| ty(value) == Type::scalar(DType::Bool);
        let holds = |place: &Place, held: Type| {
            let is_image = matches!(place.array, Array::Global(i) if self.globals[i].form != Form::Buffer);
            !is_image
                && is_index(&place.offset)
                && held == Type { dtype: self.dtype_of(place.array), lanes: place.lanes }
        };
        match stmt {
            Stmt::Let(result, Expr::Op(op, args)) => {
                let (result, operand) = (ty(result), ty(&args[args.len() - 1]));
                let (flags, data) = args.split_at(usize::from(*op == Op::Select));
                let gives = if op.is_comparison() { operand.of(DType::Bool) } else { operand };
                args.len() == op.arity()
                    && flags.iter().all(|flag| ty(flag) == result.of(DType::Bool))
                    && data.iter().all(|arg| ty(arg) == operand)
                    && (result == gives || (*op == Op::Cast && result.lanes == operand.lanes))
            }
            Stmt::Let(result, Expr::Pack(lanes)) => {
                [1, ty(result).lanes].contains(&lanes.len())
                    && lanes.iter().all(|lane| ty(lane) == Type::scalar(ty(result).dtype))
            }
            Stmt::Let(result, Expr::Shuffle(both, _)) => {
                ty(result).dtype.size() == 4 && both.iter().all(|vector| ty(vector) == ty(result))
            }
            Stmt::Let(_, Expr::Lane(vector, lane)) => *lane < ty(vector).lanes,
            Stmt::Let(result, Expr::Load(place, guard)) => holds(place, ty(result)) && guard.iter().all(is_flag),
            Stmt::Let(result, Expr::Texel(_, at, guard)) => {
                let is_coordinate = |value| ty(value) == Type::scalar(DType::I32);
                ty(result).lanes == TEXEL && at.iter().all(is_coordinate) && guard.iter().all(is_flag)
            }
            Stmt::Let(_, Expr::HalfProducts(operands)) => {
                operands.iter().all(|operand| ty(operand) == Type { dtype: DType::F16, lanes: TEXEL })
            }
            Stmt::Declare(register, value) | Stmt::Assign(register, value) => ty(&register.0) == ty(value),
            Stmt::Store(place, value) => {
                let Type { dtype, lanes } = ty(value);
                let bytes = Type { dtype: self.dtype_of(place.array), lanes: 4 * lanes };
                let is_words = dtype == DType::U32 && bytes.dtype.is_byte() && place.aligned;
                holds(place, if is_words { bytes } else { ty(value) })
                    && !matches!(place.array, Array::Global(i) if !self.globals[i].written)
            }
            Stmt::Loop { extent, .. } => is_index(extent),
            Stmt::If(condition, _) => is_flag(condition),
            Stmt::CopyAsync { to, from, guard } => {
                holds(to, Type { dtype: self.dtype_of(from.array), lanes: from.lanes })
                    && to.lanes * self.dtype_of(to.array).size() == 16
                    && to.aligned
                    && from.aligned
                    && guard.iter().all(is_flag)
            }
            _ => true,
        }
    }
}
