//! What a kernel says of itself beside its body: its groups and items, its scalar arguments and its tile maps.

use super::{Builder, Expr, Operand, Type};
use tensmith_plan::sym::Atom;
use tensmith_plan::{DType, Sym, TileMap};

/// One where a guard holds, and zero where it is negative.
pub fn one_if(guard: Sym) -> Sym {
    (guard + 1).greater(0).lesser(1)
}

impl Builder<'_> {
    /// Sets the launch's size, and gives the numbers of this group and of this item in it.
    pub fn launch(&mut self, groups: Sym, group_size: usize) -> (Sym, Sym) {
        let group = self.emit(Type::scalar(self.kernel.index_dtype()), Expr::GroupId);
        (self.kernel.groups, self.kernel.group_size) = (groups, group_size);
        (Sym::var(group.0, &self.kernel.groups), self.item().0)
    }

    /// This item's number in its group, and the group's size.
    pub fn item(&mut self) -> (Sym, usize) {
        let item = self.emit(Type::scalar(self.kernel.index_dtype()), Expr::ItemId);
        (Sym::var(item.0, self.kernel.group_size), self.kernel.group_size)
    }

    /// Leaves the launch with no groups where the guard, which is in the free dimensions, is negative.
    pub fn launch_only_if(&mut self, guard: Sym) {
        self.kernel.groups = &self.kernel.groups * one_if(guard);
    }

    /// A number in `0..extent` that is passed at launch, so that kernels that differ only in it are one.
    pub fn parameter(&mut self, value: Sym, extent: impl Into<Sym>) -> Sym {
        self.kernel.dims.push(value);
        let value = self.emit(Type::scalar(self.kernel.index_dtype()), Expr::Argument(self.kernel.dims.len() - 1));
        Sym::var(value.0, extent)
    }

    pub fn index_dtype(&self) -> DType {
        self.kernel.index_dtype()
    }

    /// Adds source that the kernel may call.
    pub fn add_function(&mut self, text: String) {
        self.kernel.functions += &text;
    }

    pub fn keep_resident(&mut self, groups: usize) {
        self.kernel.resident_groups = Some(groups);
    }

    /// For a kernel that takes long. If it started early, its groups would crowd on to whichever multiprocessors were
    /// free first. That is harmless only where each gets all that it can hold in any case.
    pub fn start_evenly(&mut self) {
        let share = self.machine.estimate(&self.kernel.groups).div_ceil(self.machine.units());
        self.kernel.hopper.starts_early &= share >= self.kernel.resident_groups.unwrap_or(4);
    }

    /// Groups `2n` and `2n + 1` will run together.
    pub fn pair_groups(&mut self) {
        self.kernel.paired = true;
    }

    /// Adds an argument. The map's sizes are in the model's free dimensions.
    pub fn tile_map(&mut self, mut map: TileMap) -> Operand {
        for size in map.extents.iter_mut().chain(&mut map.strides).chain([&mut map.offset]) {
            self.index(size);
            *size = size.replace(&|atom| match atom {
                Atom::Dim(dim) => self.kernel.dims.iter().position(|known| known.as_dim() == Some(*dim)).map(Sym::dim),
                _ => None,
            });
        }
        self.kernel.hopper.tile_maps.push(map);
        Operand::TileMap(self.kernel.hopper.tile_maps.len() - 1)
    }
}
