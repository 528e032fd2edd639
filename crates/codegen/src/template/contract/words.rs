//! A product of bytes as one of words. Each step of the depth is then a word of each operand, which holds several
//! neighbours, and the schedules move words about as they do floats.

use super::product::{A, B, Location, Product};
use crate::kernel::{Expr, Type, Value};
use crate::machine::Dot;
use crate::order::put;
use crate::template::{Argument, Emitter};
use crate::views::Element;
use tensmith_graph::{Kind, NodeId, Op};
use tensmith_plan::{Backend, DType, Isa, Scalar, Sym};

/// The quickest way for this contraction to multiply, if it is one of bytes.
pub fn dot_for(e: &Emitter, node: NodeId) -> Option<Dot> {
    let (node, general) = (&e.graph[node], e.machine.dot());
    let is_small = || {
        let Kind::Constant(weights) = &e.graph[node.inputs[B]].kind else { return false };
        general == Dot::Pairs
            && matches!(e.machine.target.backend, Backend::Cpu { isa: Isa::Avx2 | Isa::Avx512 })
            && e.graph[node.inputs[A]].dtype == DType::U8
            && weights.bytes().iter().all(|&byte| (byte as i8).unsigned_abs() <= Dot::SMALL)
    };
    (node.dtype == DType::I32).then(|| if is_small() { Dot::Small } else { general })
}

/// The extents that the depth is made of, in words. A word stays within the innermost axis where that divides evenly.
pub fn extents(mut bytes: Vec<Sym>, each: usize) -> Vec<Sym> {
    match bytes.last_mut() {
        Some(last) if last.is_multiple_of(each as i64) => *last = &*last / each,
        _ => bytes = vec![Sym::product(&bytes).ceil_div(each)],
    }
    bytes
}

/// `sum` plus, in each lane, the products of the parts of one word of A and that lane's word of B.
pub fn add_products(e: &mut Emitter, dot: Dot, a: Value, b: Value, sum: Value) -> Value {
    let lanes = e.type_of(sum).lanes;
    let helper = match dot {
        Dot::Pairs => "dot_pairs",
        Dot::Small => "dot_small",
        _ if e.machine.is_cpu() => "dot_bytes",
        _ => {
            let helper = if dot == Dot::Signed { "dot_signed" } else { "dot_mixed" };
            let in_lane = |lane| {
                let operands = [a, b, sum].map(|value| e.extract(value, lane)).to_vec();
                e.emit(Type::scalar(DType::I32), Expr::Call(helper, operands))
            };
            let sums = (0..lanes).map(in_lane).collect();
            return e.pack(sums);
        }
    };
    let operands = [a, b, sum].map(|value| e.splat(value, lanes)).to_vec();
    e.emit(Type { dtype: DType::I32, lanes }, Expr::Call(helper, operands))
}

impl Product<'_> {
    /// Word `k` of a row or column as `I32`, or zero where a guard fails. The parts of a pair have 16 bits each.
    pub(super) fn read_word(&self, e: &mut Emitter, side: usize, [x, k]: [&Sym; 2], guards: &[Sym]) -> Value {
        if let Some(location) = self.locate(e, side, x, k) {
            let word = e.fetch(location.argument, &location.address, guards);
            return widened(e, word, DType::I8);
        }
        let bytes = self.bytes(e, side, [x, k]);
        let dtype = e.graph[bytes[0].node].dtype;
        if let Some(location) = self.locate_bytes(e, &bytes) {
            let array = e.words_of(location.argument, location.dtype);
            let word = e.load(array, &location.address, &[guards, &location.guards].concat());
            return widened(e, word, dtype);
        }
        let bits = 32 / self.each as i64;
        let (mut word, mask) = (e.int(DType::I32, 0), e.int(DType::I32, (1 << bits) - 1));
        for (i, mut byte) in (0..).zip(bytes) {
            byte.guards.extend_from_slice(guards);
            let part = e.value_or(&byte, &[], Scalar::int(dtype, 0));
            let (part, place) = (e.cast(part, DType::I32), e.int(DType::I32, 1 << (i * bits)));
            let part = e.op(Op::And, &[part, mask]);
            let part = e.op(Op::Mul, &[part, place]);
            word = e.op(Op::Or, &[word, part]);
        }
        word
    }

    /// Where a word lies, counted in words, if a tensor holds its bytes side by side.
    pub(super) fn locate_word(&self, e: &Emitter, side: usize, at: [&Sym; 2]) -> Option<Location> {
        self.locate_bytes(e, &self.bytes(e, side, at))
    }

    fn locate_bytes(&self, e: &Emitter, bytes: &[Element]) -> Option<Location> {
        let Element { node, index, guards } = bytes[0].clone();
        let first = e.address(node, &index);
        let follows = |i: usize| bytes[i].guards == guards && e.address(node, &bytes[i].index) == &first + i;
        let is_whole = e.is_loaded(node) && first.is_multiple_of(self.each as i64) && (1..self.each).all(follows);
        let dtype = if self.each == 2 { DType::I16 } else { DType::I32 };
        is_whole.then(|| Location { argument: Argument::Tensor(node), dtype, address: first / self.each, guards })
    }

    /// The parts of a word. Those past the end of the depth are padding.
    fn bytes(&self, e: &Emitter, side: usize, [x, k]: [&Sym; 2]) -> Vec<Element> {
        let (mut vars, summed) = (self.vars_of(side, x, &Sym::default()), self.axes.extents(&self.axes.summed));
        let is_whole = summed.last().is_some_and(|last| last.is_multiple_of(self.each as i64));
        let byte = |i: usize| {
            let position = k * self.each + i;
            let mut at = if is_whole { k.unflatten(&self.depth_extents()) } else { position.unflatten(&summed) };
            if let Some(last) = at.last_mut().filter(|_| is_whole) {
                *last = &*last * self.each + i;
            }
            put(&mut vars, &self.axes.summed, at);
            let mut element = self.element_at(e, side, &vars);
            element.guards.extend((!is_whole).then(|| Sym::product(&summed) - 1 - position));
            element
        };
        (0..self.each).map(byte).collect()
    }
}

/// Two bytes of that dtype as the halves of an `I32`. Four are one already.
fn widened(e: &mut Emitter, word: Value, bytes: DType) -> Value {
    let ty = e.type_of(word);
    if ty.dtype == DType::I32 {
        return word;
    }
    let lanes = ty.lanes.max(4);
    let helper = if bytes == DType::I8 { "widen_signed" } else { "widen_unsigned" };
    let word = e.splat(word, lanes);
    let wide = e.emit(Type { dtype: DType::I32, lanes }, Expr::Call(helper, vec![word]));
    if ty.lanes == 1 { e.extract(wide, 0) } else { wide }
}
