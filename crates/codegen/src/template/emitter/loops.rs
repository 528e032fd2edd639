//! Loop shapes that templates share.

use super::Emitter;
use crate::kernel::{Stmt, Value, lane};
use tensmith_plan::Sym;

/// A run of `count` vectors of `lanes` elements from `start`.
pub struct Piece {
    pub start: Sym,
    pub count: Sym,
    pub lanes: usize,
}

/// Covers `0..extent` with whole vectors, then narrower ones. No access needs a mask.
pub fn pieces(extent: &Sym, lanes: usize) -> Vec<Piece> {
    // Each width is another copy of the loop's body, so an unknown extent gets few of them.
    let known = extent.as_const().is_some();
    let widths = [16, 8, 4, 1].into_iter().filter(|&width| {
        width == lanes || width == 1 || (width < lanes && (known || extent.is_multiple_of(width as i64)))
    });
    let (mut pieces, mut rest) = (Vec::new(), extent.clone());
    let mut start = Sym::default();
    for lanes in widths {
        let (count, left) = rest.divide(&lanes.into());
        if count.range().1 > 0 {
            pieces.push(Piece { start: start.clone(), count: count.clone(), lanes });
        }
        (start, rest) = (start + count * lanes, left);
    }
    pieces
}

impl Emitter<'_> {
    /// A loop, or nothing more than its body where it runs once.
    pub fn repeat(&mut self, extent: &Sym, unroll: Option<usize>, body: impl FnOnce(&mut Self, Sym)) {
        match extent.as_const() {
            Some(..=0) => {}
            Some(1) => body(self, Sym::default()),
            _ => {
                let index = self.open_loop(extent, unroll);
                body(self, index);
                self.close();
            }
        }
    }

    /// Runs the body where no guard is negative.
    pub fn when(&mut self, guards: &[Sym], body: impl FnOnce(&mut Self)) {
        match self.condition(guards) {
            None => body(self),
            Some(never) if self.as_constant(never).is_some() => {}
            Some(condition) => {
                self.open_if(condition);
                body(self);
                self.close();
            }
        }
    }

    /// Leaves the innermost loop where no guard is negative.
    pub fn leave_if(&mut self, guards: &[Sym]) {
        self.when(guards, |e| e.push(Stmt::Break));
    }

    pub fn leave_when(&mut self, condition: Value) {
        self.open_if(condition);
        self.push(Stmt::Break);
        self.close();
    }

    /// Visits `0..extent` in vectors of up to `lanes`. The position mentions the lane.
    pub fn sweep(&mut self, extent: &Sym, lanes: usize, body: impl Fn(&mut Self, Sym)) {
        for Piece { start, count, lanes } in pieces(extent, lanes) {
            self.repeat(&count, None, |e, i| body(e, start + i * lanes + lane(lanes)));
        }
    }

    /// The length of block number `block`, which must exist, when `total` is cut into blocks of `size`. It is a
    /// constant where all are full, and otherwise keeps any power of two that divides them all, so that no needless
    /// tail is emitted.
    pub fn block_length(&mut self, total: &Sym, size: usize, block: &Sym) -> Sym {
        if total.is_multiple_of(size as i64) {
            return size.into();
        }
        let step = [16, 8, 4].into_iter().find(|&step| size.is_multiple_of(step) && total.is_multiple_of(step as i64));
        let step = step.unwrap_or(1);
        let steps = (total / step - block * (size / step)).lesser(size / step);
        // No block is empty, which lets loads move out of a loop over one.
        if steps.as_const().is_some() { steps * step } else { (self.named(&(steps - 1), size / step) + 1) * step }
    }

    /// Nested loops, with the innermost written out for as long as they total at most `unrolled` steps. `unroll` is the
    /// hint for an innermost loop that stays one.
    pub fn nest(
        &mut self,
        extents: &[Sym],
        outer: &[Sym],
        unrolled: usize,
        unroll: Option<usize>,
        body: &dyn Fn(&mut Self, &[Sym]),
    ) {
        let Some((extent, inner)) = extents.split_first() else { return body(self, outer) };
        let deeper = |e: &mut Self, i: Sym| e.nest(inner, &[outer, &[i]].concat(), unrolled, unroll, body);
        match (extent.as_const(), Sym::product(extents).as_const()) {
            (Some(count), Some(steps)) if steps <= unrolled as i64 && count <= steps => {
                (0..count).for_each(|i| deeper(self, i.into()))
            }
            _ => self.repeat(extent, unroll.filter(|_| inner.is_empty()), deeper),
        }
    }
}
