//! Hopper's tensor cores: four warps together multiply 64 rows straight from local memory, while they go on with
//! other work.

use super::Sums;
use super::mma::SQUARE;
use super::stages::Staged;
use crate::kernel::{Expr, Operand, Place, Signal, Stmt, Type, Value};
use crate::machine::WARP;
use crate::template::Emitter;
use tensmith_plan::{DType, Sym};

/// The items that multiply together, and their rows.
pub const CREW: usize = 4 * WARP;
pub const CREW_ROWS: usize = 4 * SQUARE;

pub enum First<'a> {
    Staged(&'a Staged),
    /// In registers, a square at a time.
    Held(&'a [Value]),
}

/// This item's warp, in a form that the compiler knows its whole warp to share.
pub fn warp(e: &mut Emitter) -> Sym {
    let (number, items) = (e.emit(Type::scalar(DType::I32), Expr::Call("warp_number", Vec::new())), e.item().1);
    e.as_index(number, items / WARP)
}

/// Runs the body in one item of that warp.
pub fn in_one_item<'a>(e: &mut Emitter<'a>, of_warp: usize, body: impl FnOnce(&mut Emitter<'a>)) {
    let distance = warp(e) - of_warp;
    e.when(&[distance.clone(), -distance], |e| {
        let elected = e.emit(Type::scalar(DType::Bool), Expr::Call("is_elected", Vec::new()));
        e.open_if(elected);
        body(e);
        e.close();
    });
}

/// Starts to multiply a stage. `from` is the first column and depth of `b`. It takes as many columns as there are sums,
/// and the depth that `a` has.
pub fn multiply(e: &mut Emitter, a: First, (b, from): (&Staged, [usize; 2]), stage: &Sym, sums: &Sums) {
    let rows = warp(e) / (CREW / WARP) * CREW_ROWS;
    let depth = if let First::Held(squares) = a { squares.len() * SQUARE } else { b.depth() };
    let staged = |e: &mut Emitter, operand: &Staged, x: &Sym, k: usize| {
        let offset = e.index(&operand.address_before_swizzle(stage, x, &k.into()));
        (Operand::Place(Place { array: operand.array, offset, lanes: 8, aligned: true }), !operand.along_depth)
    };
    let held = if let First::Held(squares) = a { squares.iter().map(|&x| e.register(x)).collect() } else { vec![] };
    e.pin(&[&held[..], &sums.0[0]].concat());
    e.signal(Signal::BeginMultiplies);
    for k in (0..depth).step_by(SQUARE) {
        let first = match a {
            First::Staged(a) => staged(e, a, &rows, k),
            First::Held(_) => (Operand::Value(held[k / SQUARE].0), false),
        };
        let operands = [first, staged(e, b, &from[0].into(), from[1] + k)];
        e.push(Stmt::MultiplyAsync { sums: sums.0[0].clone(), operands });
    }
    e.signal(Signal::CommitMultiplies);
}

/// Waits for all multiplies but the last `later`, after which the sums may be read.
pub fn wait(e: &mut Emitter, sums: &Sums, later: usize) {
    e.signal(Signal::WaitMultiplies(later));
    e.pin(&sums.0[0]);
}
