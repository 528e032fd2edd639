//! The template for matrix products and convolutions.
//!
//! [`Product`] hides everything but three things: read an element of A, read one of B, and finish an element of the
//! result. A convolution is only an index map behind those, and fused producers and consumers only more code. The
//! schedules differ in how operands are staged and multiplied:
//!
//! | Device | Staging | Multiply |
//! |---|---|---|
//! | CPU, and OpenCL on a CPU | `panels` | vector FMA |
//! | GPU with local memory on chip | `stages` | `fma` |
//! | CUDA with half operands | `stages`, copied asynchronously | `tensor_cores`, by `mma` |
//! | The same on Hopper | a `ring`, filled by `tile_copy` | `hopper`, by `wgmma` |
//! | Phone GPU, or local memory in RAM | none (`direct`) | vector FMA |
//!
//! A product of bytes takes the same schedules, in `words`, with the device's dot product in place of FMA.

pub mod attention;
mod blocking;
mod direct;
mod fma;
mod hopper;
mod mma;
mod panels;
mod product;
mod results;
mod ring;
mod stages;
mod tensor_cores;
mod tile_copy;
mod wgmma;
mod words;

use super::Emitter;
use crate::kernel::{Register, Value};
use crate::machine::Dot;
use product::Product;
use tensmith_graph::{Access, Op};
use tensmith_plan::{DType, Processor};

pub fn emit<'a>(e: &mut Emitter<'a>, accesses: &'a [Access; 2]) -> Option<String> {
    let mut product = Product::new(e, accesses);
    let on_chip = match e.machine.target.processor {
        Processor::Cpu { registers, l2_bytes, .. } => {
            return panels::emit(e, product, registers as usize, l2_bytes as usize);
        }
        Processor::Gpu { local_on_chip, .. } => local_on_chip,
    };
    if let Some(default) =
        e.machine.uses_tensor_cores(product.dtype).then(|| tensor_cores::default(e, &product)).flatten()
    {
        return tensor_cores::emit(e, &mut product, default);
    }
    let staging = on_chip.then(|| fma::Shape::default(e, &product)).flatten();
    match staging.filter(|_| e.switch("staged", true, !e.machine.is_phone())) {
        Some(default) => fma::emit(e, &mut product, default),
        None => direct::emit(e, product),
    }
}

/// The dtype of the sums, and of operands on their way to being multiplied.
fn held(e: &Emitter) -> DType {
    if e.graph[e.group.anchors[0]].dtype == DType::I32 { DType::I32 } else { DType::F32 }
}

/// A tile of sums in registers: rows of vectors.
struct Sums(Vec<Vec<Register>>);

impl Sums {
    fn zeros(e: &mut Emitter, rows: usize, vectors: usize, lanes: usize) -> Self {
        let dtype = held(e);
        let zero = e.int(dtype, 0);
        let zero = e.splat(zero, lanes);
        Self((0..rows).map(|_| (0..vectors).map(|_| e.register(zero)).collect()).collect())
    }

    /// Adds the outer product of a scalar for each row and these vectors. Each scalar is asked for just before its use.
    fn add<'a>(&self, e: &mut Emitter<'a>, scalar: impl Fn(&mut Emitter<'a>, usize) -> Value, vectors: &[Value]) {
        let dot = (held(e) == DType::I32).then(|| e.machine.dot());
        self.add_by(e, dot, scalar, vectors);
    }

    /// The same, where words of bytes are multiplied in this way.
    fn add_by<'a>(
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
    fn scale<'a>(&self, e: &mut Emitter<'a>, factor: impl Fn(&mut Emitter<'a>, usize) -> Value) {
        self.each(e, |e, row, vector, sum| {
            let factor = factor(e, row);
            let scaled = e.op(Op::Mul, &[sum, factor]);
            e.assign(self.0[row][vector], scaled);
        });
    }

    /// Each sum, with its row and vector.
    fn each<'a>(&self, e: &mut Emitter<'a>, visit: impl Fn(&mut Emitter<'a>, usize, usize, Value)) {
        for (row, sums) in self.0.iter().enumerate() {
            for (vector, &sum) in sums.iter().enumerate() {
                let value = e.read(sum);
                visit(e, row, vector, value);
            }
        }
    }
}
