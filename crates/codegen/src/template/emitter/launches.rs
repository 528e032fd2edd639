//! Ways to share out an index space among groups and items, which templates have in common.

use super::Emitter;
use crate::order::{index_from, pick};
use tensmith_plan::Sym;

/// Steps of work in a CPU task.
const TASK: usize = 1 << 14;
const ITEMS: usize = 128;

impl Emitter<'_> {
    /// Runs the body once for each index in `shape`, on any device. `weight` is about how many steps it takes.
    pub fn spread(&mut self, shape: &[Sym], weight: usize, body: impl FnOnce(&mut Self, &[Sym])) {
        if !self.machine.is_cpu() {
            return self.launch_items(shape, self.machine.group_size(ITEMS), body);
        }
        let (count, size) = (Sym::product(shape), (TASK / weight.max(1)).max(1));
        let (task, _) = self.launch(count.ceil_div(size), 1);
        let length = self.block_length(&count, size, &task);
        self.repeat(&length, Some(1), |e, i| e.visit_number(shape, &(task * size + i), body));
    }

    /// Runs the body in an item for each index in `shape`, in groups of `size`.
    pub fn launch_items(&mut self, shape: &[Sym], size: usize, body: impl FnOnce(&mut Self, &[Sym])) {
        let count = Sym::product(shape);
        let (group, item) = self.launch(count.ceil_div(size), size);
        let number = group * size + item;
        self.when(&[&count - 1 - &number], |e| e.visit_number(shape, &number, body));
    }

    fn visit_number(&mut self, shape: &[Sym], number: &Sym, body: impl FnOnce(&mut Self, &[Sym])) {
        let number = self.named(number, Sym::product(shape));
        let index = self.coordinates(&number, shape);
        body(self, &index);
    }

    /// Cuts each axis of `tiled` into that many tiles, and launches a group for each tile at each index along the rest
    /// of `order`. Gives that index, which is zero along the tiled axes, and the tile's number along each of them.
    pub fn launch_tiles<const N: usize>(
        &mut self,
        (shape, order): (&[Sym], &[usize]),
        tiled: [(usize, Sym); N],
        items: usize,
    ) -> (Vec<Sym>, [Sym; N]) {
        let outer: Vec<_> = order.iter().copied().filter(|&axis| tiled.iter().all(|(cut, _)| *cut != axis)).collect();
        let counts = [&[Sym::product(&pick(shape, &outer))][..], &tiled.map(|(_, count)| count)].concat();
        let (group, _) = self.launch(Sym::product(&counts), items);
        let at = self.coordinates(&group, &counts);
        (index_from(shape, &[(&outer, &at[0])]), std::array::from_fn(|i| at[i + 1].clone()))
    }
}
