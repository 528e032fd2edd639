//! A CPU's map whose inputs run along another axis than its result. Each task [turns](Stage) one tile.

use crate::template::Emitter;
use crate::template::knobs::powers_for;
use crate::template::turn::Stage;
use tensmith_plan::Sym;

/// A task's extent along the result's innermost axis and along the inputs'. Memory is quick only in runs this long.
const TILE: [usize; 2] = [128, 256];
const FEWEST_ELEMENTS: usize = 1 << 12;

/// Whether a map whose result and inputs have these innermost axes fills squares.
pub fn suits(e: &Emitter, axes: [usize; 2]) -> bool {
    let (root, lanes) = (e.group.root, e.machine.lanes());
    let is_long = |&axis: &usize| e.machine.estimate(&e.graph[root].shape[axis]) >= lanes;
    e.machine.is_cpu() && axes[0] != axes[1] && e.storage.dtypes[root].size() == 4 && axes.iter().all(is_long)
}

pub fn emit(e: &mut Emitter, axes @ [written, read]: [usize; 2]) -> Option<String> {
    let (root, lanes) = (e.group.root, e.machine.lanes());
    let shape = &e.graph[root].shape;
    let likely = axes.map(|axis| e.machine.estimate(&shape[axis]));
    let room = e.machine.target.local_bytes as usize / 8;
    let most = (e.machine.estimate(&e.graph[root].elements()) / (4 * e.machine.units())).max(FEWEST_ELEMENTS).min(room);
    let mut tile = [0, 1].map(|i| TILE[i].min(likely[i].next_power_of_two()));
    while tile[0] * tile[1] > most.max(lanes * lanes) {
        tile[usize::from(tile[1] > tile[0])] /= 2;
    }
    let tile = [("rows", 0), ("columns", 1)].map(|(name, i)| e.pick(name, powers_for(likely[i], 32, 256), tile[i]));
    e.settle(tile[0] * tile[1] <= room.max(lanes * lanes))?;

    let tiled = [0, 1].map(|i| (axes[i], shape[axes[i]].ceil_div(tile[i])));
    let (outer, at) = e.launch_tiles((shape, &e.storage.layouts.orders[root]), tiled, 1);
    let size = [0, 1].map(|i| e.block_length(&shape[axes[i]], tile[i], &at[i]));
    let index = |[i, j]: [&Sym; 2]| {
        let mut index = outer.clone();
        (index[written], index[read]) = (&at[0] * tile[0] + i, &at[1] * tile[1] + j);
        index
    };
    let stage = Stage::new(e, e.storage.dtypes[root], tile);
    stage.fill(e, &size, &|e, at| e.value(root, &index(at), &[]));
    e.stream_if_large();
    stage.drain(e, &size, &|e, at, value| e.store_output(&index(at), &[], value));
    Some(format!("transposing, tasks of {}x{}", tile[0], tile[1]))
}
