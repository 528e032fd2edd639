//! The register tile that every schedule of a product adds into.

use super::words;
use crate::kernel::{Register, Value};
use crate::machine::Dot;
use crate::template::Emitter;
use tensmith_graph::Op;
use tensmith_plan::{DType, Scalar};

/// The dtype of the sums, and of operands on their way to being multiplied.
pub fn held(e: &Emitter) -> DType {
    if e.graph[e.group.anchors[0]].dtype == DType::I32 { DType::I32 } else { DType::F32 }
}

/// A tile of sums in registers: rows of vectors.
pub struct Sums(pub Vec<Vec<Register>>);

impl Sums {
    pub fn zeros(e: &mut Emitter, rows: usize, vectors: usize, lanes: usize) -> Self {
        let zero = Scalar::int(held(e), 0);
        Self((0..rows).map(|_| (0..vectors).map(|_| e.register_of(zero, lanes)).collect()).collect())
    }

    /// Adds the outer product of a scalar for each row and these vectors. Each scalar is asked for just before its use.
    pub fn add<'a>(&self, e: &mut Emitter<'a>, scalar: impl Fn(&mut Emitter<'a>, usize) -> Value, vectors: &[Value]) {
        let dot = (held(e) == DType::I32).then(|| e.machine.dot());
        self.add_by(e, dot, scalar, vectors);
    }

    /// The same, where words of bytes are multiplied in this way.
    pub fn add_by<'a>(
        &self,
        e: &mut Emitter<'a>,
        dot: Option<Dot>,
        scalar: impl Fn(&mut Emitter<'a>, usize) -> Value,
        vectors: &[Value],
    ) {
        for (row, sums) in self.0.iter().enumerate() {
            let scalar = scalar(e, row);
            for (&sum, &vector) in sums.iter().zip(vectors) {
                let so_far = e.read(sum);
                let next = if let Some(dot) = dot {
                    words::add_products(e, dot, scalar, vector, so_far)
                } else {
                    let product = e.op(Op::Mul, &[scalar, vector]);
                    e.op(Op::Add, &[so_far, product])
                };
                e.assign(sum, next);
            }
        }
    }

    /// Multiplies each row by its factor.
    pub fn scale<'a>(&self, e: &mut Emitter<'a>, factor: impl Fn(&mut Emitter<'a>, usize) -> Value) {
        self.each(e, |e, row, vector, sum| {
            let factor = factor(e, row);
            let scaled = e.op(Op::Mul, &[sum, factor]);
            e.assign(self.0[row][vector], scaled);
        });
    }

    /// Each sum, with its row and vector.
    pub fn each<'a>(&self, e: &mut Emitter<'a>, visit: impl Fn(&mut Emitter<'a>, usize, usize, Value)) {
        for (row, sums) in self.0.iter().enumerate() {
            for (vector, &sum) in sums.iter().enumerate() {
                let value = e.read(sum);
                visit(e, row, vector, value);
            }
        }
    }
}
