//! Decides whether a GPU's kernel can index with 32 bits, which is quicker and takes fewer registers than 64.

use crate::fuse::Group;
use tensmith_graph::{Graph, Kind};
use tensmith_plan::sym::Atom;
use tensmith_plan::{Requirement, Sym};

/// The most elements that 32-bit indices serve. The spare bit is for tiles that overhang and for padding.
const NARROW_LIMIT: i64 = 1 << 30;

/// What the free dimensions must meet for 32-bit indices to do, or `None` if the kernel needs 64 bits in any case.
pub fn narrow_requirements(graph: &Graph, group: &Group) -> Option<Vec<Requirement>> {
    let mut sizes: Vec<Sym> = group.reads.iter().chain([&group.root]).map(|&node| graph[node].elements()).collect();
    for node in group.nodes.iter().map(|&node| &graph[node]) {
        let indices: Vec<&Sym> = match &node.kind {
            Kind::Iota(value) if value.range().0 < -NARROW_LIMIT || value.range().1 > NARROW_LIMIT => return None,
            Kind::View { access, .. } | Kind::Reduce { access, .. } => access.index.iter().collect(),
            Kind::Contract { accesses, .. } => accesses.iter().flat_map(|access| &access.index).collect(),
            _ => Vec::new(),
        };
        if let Kind::Custom(custom) = &node.kind {
            let shapes = custom.results.iter().map(|(_, shape)| shape).chain([&custom.grid]);
            sizes.extend(shapes.map(Sym::product));
        }
        if node.kind.is_collective() {
            sizes.extend(node.inputs.iter().map(|&input| graph[input].elements()));
        }
        let terms = indices.iter().flat_map(|index| index.terms());
        if terms.clone().flat_map(|term| &term.factors).any(|atom| matches!(atom, Atom::Binary(..))) {
            sizes.push(node.elements());
        }
        let numbers = terms.map(|term| term.coefficient).chain(indices.iter().map(|index| index.constant()));
        sizes.extend(numbers.map(|number| number.saturating_abs().into()));
        sizes.extend(node.shape.iter().cloned().chain([Sym::product(&node.space()[node.shape.len()..])]));
    }
    let ones = vec![1; graph.signature.dims.len()];
    if sizes.iter().any(|size| size.eval(&ones) > NARROW_LIMIT) {
        return None;
    }
    let reason = "this device indexes tensors of free size with 32 bits (pin the dimensions to lift the limit)";
    let require = |low| Requirement { low, high: NARROW_LIMIT.into(), reason: reason.into() };
    Some(sizes.into_iter().filter(|size| size.as_const().is_none()).map(require).collect())
}
