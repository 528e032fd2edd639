//! The statements that only CUDA has.

use super::Printer;
use crate::kernel::{Operand, Register, Signal};
use tensmith_plan::{Sym, TileMap};

impl Printer<'_> {
    /// What comes before a kernel's body. Kernels whose maps differ must differ in their text, or they would be merged.
    pub(super) fn opening(&mut self) {
        let hopper = &self.kernel.hopper;
        let dims: Vec<_> = (0..self.kernel.dims.len()).map(|i| format!("dim{i}")).collect();
        for (i, TileMap { argument, offset, extents, strides, tile }) in hopper.tile_maps.iter().enumerate() {
            let list = |sizes: &[Sym]| sizes.iter().map(|size| size.text(&dims)).collect::<Vec<_>>().join(", ");
            let (offset, extents, strides) = (offset.text(&dims), list(extents), list(strides));
            self.line(format!("// map{i}: in{argument} + {offset}, [{extents}] by [1, {strides}], tiles of {tile:?}"));
            let prefetch = self.prelude.call("prefetch_map");
            self.line(format!("{prefetch}(map{i});"));
        }
        if hopper.starts_early {
            self.line(r#"asm volatile("griddepcontrol.wait; griddepcontrol.launch_dependents;" ::: "memory");"#);
        }
    }

    pub(super) fn multiply_async(&mut self, sums: &[Register], [a, b]: &[(Operand, bool); 2]) -> String {
        let held = matches!(a.0, Operand::Value(_));
        let function = self.prelude.multiply_async(sums.len(), held);
        let transposed = if held { b.1.to_string() } else { format!("{}, {}", a.1, b.1) };
        let sums: String = sums.iter().map(|sum| format!(", {}", self.name(sum.0))).collect();
        format!("{function}<{transposed}>({}, {}{sums});", self.operand(&a.0), self.operand(&b.0))
    }

    pub(super) fn signal(&mut self, signal: Signal) -> String {
        let instruction = match signal {
            Signal::WarpBarrier => return "__syncwarp();".into(),
            Signal::Exit => return "return;".into(),
            Signal::CommitCopies => "cp.async.commit_group".into(),
            Signal::WaitCopies(left) => format!("cp.async.wait_group {left}"),
            Signal::ShowToTensorCores => "fence.proxy.async.shared::cta".into(),
            Signal::BeginMultiplies => "wgmma.fence.sync.aligned".into(),
            Signal::CommitMultiplies => "wgmma.commit_group.sync.aligned".into(),
            Signal::WaitMultiplies(left) => format!("wgmma.wait_group.sync.aligned {left}"),
            Signal::PairBarrier => {
                "fence.mbarrier_init.release.cluster; barrier.cluster.arrive; barrier.cluster.wait".into()
            }
            Signal::ShedRegisters(count) => format!("setmaxnreg.dec.sync.aligned.u32 {count}"),
            Signal::TakeRegisters(count) => format!("setmaxnreg.inc.sync.aligned.u32 {count}"),
        };
        match instruction.starts_with("wgmma") || instruction.starts_with("setmaxnreg") {
            true => format!(r#"{}("{instruction};");"#, self.prelude.call("on_hopper")),
            false => format!(r#"asm volatile("{instruction};" ::: "memory");"#),
        }
    }
}
