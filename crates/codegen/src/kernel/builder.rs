//! Emits statements. A pure value is computed once, in the outermost scope that has its operands, so templates get
//! common subexpressions and loop-invariant motion without asking.

use super::{Array, Expr, Kernel, Register, Signal, Stmt, Type, Value};
use crate::machine::Machine;
use std::collections::HashMap;
use tensmith_graph::Op;
use tensmith_plan::{DType, Hopper, Scalar, Sym};

#[derive(Clone)]
pub struct Builder<'a> {
    pub machine: &'a Machine,
    pub(super) kernel: Kernel,
    /// Where the next local array starts.
    pub(super) local_top: usize,
    scopes: Vec<Scope>,
    values: Vec<Definition>,
    known: HashMap<(Expr, Type), Value>,
    /// For each value that names an index, what it likely is in the first group. Others count as zero.
    pub(super) likely: Vec<i64>,
    /// Whether results will be rounded to halves, so that a division may multiply by the reciprocal.
    pub(super) is_coarse: bool,
    /// The array whose vectors are written around the caches.
    pub(super) streamed: Option<Array>,
    /// The vector that each index with a value for each lane was made from, by its variable.
    pub(super) spread: HashMap<usize, Value>,
    /// Estimated statements that one item executes.
    work: f64,
}

#[derive(Clone)]
struct Definition {
    expr: Option<Expr>,
    depth: usize,
    /// False once its scope has closed.
    live: bool,
}

#[derive(Clone)]
struct Scope {
    /// The loop or condition, with its body still empty.
    header: Option<Stmt>,
    body: Vec<Stmt>,
    defined: Vec<Value>,
    /// The outermost depth from which this scope is certain to be entered. A load may move no further out.
    reached_from: usize,
    /// Estimated executions for each item.
    trips: f64,
}

impl<'a> Builder<'a> {
    pub fn new(machine: &'a Machine, wide: bool) -> Self {
        let top = Scope { header: None, body: Vec::new(), defined: Vec::new(), reached_from: 0, trips: 1.0 };
        let hopper = Hopper { starts_early: machine.sm() >= Some(90), tile_maps: Vec::new() };
        Self {
            machine,
            kernel: Kernel { wide, groups: 1.into(), group_size: 1, hopper, ..Kernel::default() },
            local_top: 0,
            scopes: vec![top],
            values: Vec::new(),
            known: HashMap::new(),
            likely: Vec::new(),
            is_coarse: false,
            streamed: None,
            spread: HashMap::new(),
            work: 0.0,
        }
    }

    pub fn finish(mut self) -> Kernel {
        if self.streamed.is_some() {
            self.push(Stmt::Call("end_streams", Vec::new()));
        }
        self.kernel.body = std::mem::take(&mut self.scopes[0].body);
        super::prune::prune(&mut self.kernel);
        self.kernel
    }

    /// Estimated statements that the whole launch executes, for comparing two ways to emit one kernel.
    pub fn work(&self) -> f64 {
        self.work * self.machine.estimate(&self.kernel.groups) as f64 * self.kernel.group_size as f64
    }

    pub fn type_of(&self, value: Value) -> Type {
        self.kernel.types[value.0]
    }

    pub fn is_live(&self, value: Value) -> bool {
        self.values[value.0].live
    }

    pub(super) fn depth_of(&self, value: Value) -> usize {
        self.values[value.0].depth
    }

    pub(super) fn expr_of(&self, value: Value) -> Option<&Expr> {
        self.values[value.0].expr.as_ref()
    }

    pub fn as_constant(&self, value: Value) -> Option<Scalar> {
        if let Some(Expr::Const(scalar)) = self.expr_of(value) { Some(*scalar) } else { None }
    }

    fn depth(&self) -> usize {
        self.scopes.len() - 1
    }

    fn define(&mut self, ty: Type, expr: Option<Expr>, depth: usize) -> Value {
        let value = Value(self.values.len());
        self.kernel.types.push(ty);
        self.likely.push(0);
        self.values.push(Definition { expr, depth, live: true });
        self.scopes[depth].defined.push(value);
        value
    }

    fn push_at(&mut self, depth: usize, stmt: Stmt) {
        if !matches!(stmt, Stmt::Let(_, Expr::Const(_))) {
            self.work += self.scopes[depth].trips;
        }
        self.scopes[depth].body.push(stmt);
    }

    pub fn push(&mut self, stmt: Stmt) {
        self.push_at(self.depth(), stmt);
    }

    pub fn signal(&mut self, signal: Signal) {
        self.push(Stmt::Signal(signal));
    }

    /// Keeps these registers' reads and writes on their side of the signals around them.
    pub fn pin(&mut self, registers: &[Register]) {
        registers.iter().for_each(|register| self.push(Stmt::Call("pin", vec![super::Operand::Value(register.0)])));
    }

    pub fn set_coarse(&mut self, is_coarse: bool) {
        self.is_coarse = is_coarse;
    }

    pub fn emit(&mut self, ty: Type, expr: Expr) -> Value {
        let outermost = match &expr {
            Expr::Load(place, _) | Expr::Gather(place, _) => match place.array {
                Array::Global(i) if !self.kernel.globals[i].written => Some(self.scopes[self.depth()].reached_from),
                _ => None,
            },
            Expr::Texel(..) => Some(self.scopes[self.depth()].reached_from),
            Expr::Read(_) | Expr::Exchange(..) | Expr::LoadBlocks(..) | Expr::MatrixMultiply(_) => None,
            // The compiler knows what it means only in the branch right after it.
            Expr::Call("is_elected", _) => None,
            _ => Some(0),
        };
        let key = (expr, ty);
        if let Some(&value) = self.known.get(&key).filter(|&&value| self.is_live(value)) {
            return value;
        }
        let operands = key.0.operands().into_iter().map(|operand| self.depth_of(operand));
        let depth = operands.fold(outermost.unwrap_or(self.depth()), usize::max);
        let value = self.define(ty, Some(key.0.clone()), depth);
        self.push_at(depth, Stmt::Let(value, key.0.clone()));
        if outermost.is_some() {
            self.known.insert(key, value);
        }
        value
    }

    /// Copies of these values, numbered in a row from the one given back.
    pub(super) fn renumber(&mut self, values: &[Value]) -> Value {
        let first = Value(self.values.len());
        for &value in values {
            let depth = self.depth_of(value);
            let copy = self.define(self.type_of(value), None, depth);
            self.scopes[depth].body.push(Stmt::Let(copy, Expr::Op(Op::Cast, vec![value])));
        }
        first
    }

    pub fn constant(&mut self, scalar: Scalar) -> Value {
        self.emit(Type::scalar(scalar.dtype()), Expr::Const(scalar))
    }

    pub fn int(&mut self, dtype: DType, value: i64) -> Value {
        self.constant(Scalar::int(dtype, value.into()))
    }

    /// A vector of these scalars, or the one scalar.
    pub fn pack(&mut self, lanes: Vec<Value>) -> Value {
        let ty = Type { lanes: lanes.len(), ..self.type_of(lanes[0]) };
        if lanes.iter().all(|&lane| lane == lanes[0]) {
            return self.splat(lanes[0], ty.lanes);
        }
        self.emit(ty, Expr::Pack(lanes))
    }

    /// A scalar in every lane. A vector stays as it is.
    pub fn splat(&mut self, value: Value, lanes: usize) -> Value {
        let ty = self.type_of(value);
        if ty.lanes >= lanes { value } else { self.emit(Type { lanes, ..ty }, Expr::Pack(vec![value])) }
    }

    /// One lane of a vector. A scalar is the same in every lane.
    pub fn extract(&mut self, value: Value, lane: usize) -> Value {
        let ty = self.type_of(value);
        match self.expr_of(value) {
            _ if ty.lanes == 1 => value,
            Some(Expr::Pack(lanes)) => lanes[lane % lanes.len()],
            _ => self.emit(Type::scalar(ty.dtype), Expr::Lane(value, lane)),
        }
    }

    /// Combines one or more values pairwise, which is shallower and rounds less than a chain.
    pub fn fold(&mut self, op: Op, values: &[Value]) -> Value {
        self.fold_with(values, &|b, both| b.op(op, &both))
    }

    pub fn fold_with(&mut self, values: &[Value], combine: &impl Fn(&mut Self, [Value; 2]) -> Value) -> Value {
        let (left, right) = values.split_at(values.len() / 2);
        if left.is_empty() {
            return right[0];
        }
        let both = [self.fold_with(left, combine), self.fold_with(right, combine)];
        combine(self, both)
    }

    /// The value in the item of this warp whose number differs by this mask. Only CUDA has it.
    pub fn exchange(&mut self, value: Value, mask: usize) -> Value {
        self.emit(self.type_of(value), Expr::Exchange(value, mask))
    }

    pub fn register(&mut self, initial: Value) -> Register {
        let register = Register(self.define(self.type_of(initial), None, self.depth()));
        self.push(Stmt::Declare(register, initial));
        register
    }

    /// A register that starts with this constant in every lane.
    pub fn register_of(&mut self, initial: Scalar, lanes: usize) -> Register {
        let initial = self.constant(initial);
        let initial = self.splat(initial, lanes);
        self.register(initial)
    }

    pub fn read(&mut self, register: Register) -> Value {
        self.emit(self.type_of(register.0), Expr::Read(register))
    }

    pub fn assign(&mut self, register: Register, value: Value) {
        let value = self.splat(value, self.type_of(register.0).lanes);
        self.push(Stmt::Assign(register, value));
    }

    fn open(&mut self, header: Option<Stmt>, certain: bool, trips: f64) {
        let outer = &self.scopes[self.depth()];
        let reached_from = if certain { outer.reached_from } else { self.depth() + 1 };
        self.scopes.push(Scope {
            header,
            body: Vec::new(),
            defined: Vec::new(),
            reached_from,
            trips: outer.trips * trips,
        });
    }

    /// Opens a loop, to be ended by [`Builder::close`], and gives its index.
    pub fn open_loop(&mut self, extent: &Sym, unroll: Option<usize>) -> Sym {
        let (least, trips) = (extent.range().0, self.machine.estimate_at(extent, &self.likely));
        let limit = self.index(extent);
        self.open(None, least > 0, trips as f64);
        let depth = self.depth();
        let index = self.define(Type::scalar(self.kernel.index_dtype()), None, depth);
        self.scopes[depth].header = Some(Stmt::Loop { index, extent: limit, unroll, body: Vec::new() });
        Sym::var(index.0, extent)
    }

    /// Opens a branch, to be ended by [`Builder::close`].
    pub fn open_if(&mut self, condition: Value) {
        self.open(Some(Stmt::If(condition, Vec::new())), false, 1.0);
    }

    pub fn close(&mut self) {
        let Some(Scope { header: Some(mut header), body: statements, defined, .. }) = self.scopes.pop() else {
            unreachable!("a template closed a scope that it did not open");
        };
        defined.iter().for_each(|value| self.values[value.0].live = false);
        if let Stmt::Loop { body, .. } | Stmt::If(_, body) = &mut header {
            *body = statements;
        }
        self.push(header);
    }
}
