//! Moves values of 32 bits between the lanes of a CPU's vectors.

use super::{Builder, Expr, Value};
use tensmith_graph::Op;

impl Builder<'_> {
    /// Lane `i` comes from lane `source(i)` of the two vectors, end to end.
    fn shuffle(&mut self, both: [Value; 2], source: impl Fn(usize) -> usize) -> Value {
        let ty = self.type_of(both[0]);
        self.emit(ty, Expr::Shuffle(both, (0..ty.lanes).map(source).collect()))
    }

    /// Combines a vector's lanes pairwise, into a scalar.
    pub fn fold_lanes(&mut self, op: Op, mut value: Value) -> Value {
        for bit in (0..self.type_of(value).lanes.ilog2()).rev() {
            let other = self.shuffle([value; 2], |lane| lane ^ 1 << bit);
            value = self.op(op, &[value, other]);
        }
        self.extract(value, 0)
    }

    /// The columns of a square, given its rows. Each round swaps the blocks of one size that lie off the diagonal.
    pub fn transposed(&mut self, mut rows: Vec<Value>) -> Vec<Value> {
        let side = rows.len();
        for size in (0..side.ilog2()).map(|bit| 1 << bit) {
            for upper in (0..side).filter(|row| row & size == 0) {
                let both = [rows[upper], rows[upper + size]];
                let from_upper = |lane: usize| if lane & size == 0 { lane } else { side + lane - size };
                rows[upper] = self.shuffle(both, from_upper);
                rows[upper + size] = self.shuffle(both, |lane| from_upper(lane) + size);
            }
        }
        rows
    }
}
