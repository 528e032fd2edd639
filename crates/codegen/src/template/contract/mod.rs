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
mod sums;
mod tensor_cores;
mod tile_copy;
mod wgmma;
mod words;

use super::Emitter;
use product::Product;
use sums::{Sums, held};
use tensmith_graph::Access;
use tensmith_plan::Processor;

pub fn emit<'a>(e: &mut Emitter<'a>, accesses: &'a [Access; 2]) -> Option<String> {
    let product = Product::new(e, accesses);
    let is_long = product.takes_long(e);
    let schedule = multiply(e, product)?;
    if is_long {
        e.start_evenly();
    }
    Some(schedule)
}

fn multiply<'a>(e: &mut Emitter<'a>, mut product: Product<'a>) -> Option<String> {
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
