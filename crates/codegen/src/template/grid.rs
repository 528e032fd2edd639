//! Spreads an index space over a device, as rows of vectors.
//!
//! The inner axes are merged into columns. Merging more gives longer vector loops, but may cost a division in each
//! lane, so every split is emitted on trial and the cheapest is kept. What depends only on the row, or only on the
//! column, leaves the other's loop by itself.

use super::Emitter;
use super::knobs::{powers, powers_for};
use crate::kernel::lane;
use crate::machine::{ITEMS_A_UNIT, floor_power_of_two};
use crate::order::{index_from, pick};
use tensmith_plan::Sym;

/// Elements in a CPU task: enough to repay handing it out, and few enough to balance.
const TASK_ELEMENTS: (usize, usize) = (1 << 12, 1 << 16);
/// A transposing task is this many rows by this many columns, so that it uses up each cache line that it loads.
const TRANSPOSE_TILE: (usize, usize) = (64, 32);
/// A strip's rows are read side by side, so they must be few enough for the hardware to prefetch them all.
const STRIP_ROWS: usize = 8;
const MAX_ROWS_AN_ITEM: usize = 8;
const LARGE_WINDOW: usize = 32;
/// The most loads that are written out for an item's rows. A phone, whose caches are small, gains by half as many by
/// default: neighbouring windows share them.
const MAX_LOADS_AN_ITEM: usize = 72;

pub struct Grid<'s> {
    pub shape: &'s [Sym],
    /// The axes from outermost to innermost.
    pub order: Vec<usize>,
    /// The axis that is innermost in the inputs, where it is not in the result.
    pub transposed: Option<usize>,
    pub lanes: usize,
    /// How many elements are read for each index.
    pub weight: usize,
    /// Whether a vector may run on past the end of the innermost axis.
    pub merges: bool,
}

type Body<'b, 'a> = &'b dyn Fn(&mut Emitter<'a>, &[Sym]);

/// Whether the kernel reduces along several axes.
fn has_window(e: &Emitter) -> bool {
    e.group.anchors.first().is_some_and(|&anchor| {
        e.graph[anchor].space()[e.graph[anchor].shape.len()..].iter().filter(|extent| !extent.is(1)).count() > 1
    })
}

impl Grid<'_> {
    /// Runs the body for every index, and describes the schedule.
    pub fn emit<'a>(mut self, e: &mut Emitter<'a>, body: Body<'_, 'a>) -> Option<String> {
        self.order.retain(|&axis| !self.shape[axis].is(1));
        let axes = self.order.len().max(1);
        let mut splits = if self.lanes == 1 {
            0..1
        } else if self.merges {
            0..axes
        } else {
            axes - 1..axes
        };
        if let Some(position) = self.order[..axes - 1].iter().position(|&axis| Some(axis) == self.transposed) {
            self.order[position..axes - 1].rotate_left(1);
            splits = axes - 1..axes;
        } else {
            self.transposed = None;
        }
        let emit = |e: &mut Emitter<'a>, split: usize, strips: bool| {
            let (row_axes, column_axes) = self.order.split_at(split);
            let visit = |e: &mut Emitter<'a>, row: &Sym, column: &Sym| {
                body(e, &index_from(self.shape, &[(row_axes, row), (column_axes, column)]));
            };
            let [rows, columns] = [row_axes, column_axes].map(|axes| Sym::product(&pick(self.shape, axes)));
            if e.machine.is_cpu() {
                self.tasks(e, rows, columns, strips, visit)
            } else {
                self.items(e, rows, columns, visit)
            }
        };
        let has_strips = e.group.gathers(e.graph) && e.machine.is_cpu();
        e.cheapest("split", splits, |e, split| {
            e.cheapest("strips", 0..1 + usize::from(has_strips && split > 0), |e, strips| emit(e, split, strips == 1))
        })
    }

    /// In `strips`, the loop over rows is the inner one, so a gather looks up each column's positions once for them
    /// all.
    fn tasks<'a>(
        &self,
        e: &mut Emitter<'a>,
        rows: Sym,
        columns: Sym,
        strips: bool,
        visit: impl Fn(&mut Emitter<'a>, &Sym, &Sym),
    ) -> Option<String> {
        let width = e.machine.estimate(&columns).max(1);
        let total = e.machine.estimate(&rows).saturating_mul(width).saturating_mul(self.weight);
        let usual = (total / (8 * e.machine.units())).clamp(TASK_ELEMENTS.0, TASK_ELEMENTS.1);
        let size = |e: &mut Emitter| (e.pick("task", [usual / 4, usual * 4], usual) / self.weight).max(1);
        let (block_rows, block_columns) = if self.transposed.is_some() {
            let (rows, columns) = TRANSPOSE_TILE;
            (e.pick("rows", powers(16, 128), rows), e.pick("columns", powers(16, 128), columns))
        } else if strips {
            let rows = e.pick("rows", powers(2, 32), STRIP_ROWS);
            (rows, (size(e) / rows).max(1).next_multiple_of(self.lanes))
        } else {
            let size = size(e);
            ((size / width).max(1), size.next_multiple_of(self.lanes))
        };
        e.settle(true)?;
        // A block that covers all columns has just their number, so the estimate of its work is exact.
        let block_columns = columns.as_const().map_or(block_columns, |all| block_columns.min(all.max(1) as usize));
        let blocks = [rows.ceil_div(block_rows), columns.ceil_div(block_columns)];
        let (task, _) = e.launch(Sym::product(&blocks), 1);
        let block = e.coordinates(&task, &blocks);
        let (height, width) =
            (e.block_length(&rows, block_rows, &block[0]), e.block_length(&columns, block_columns, &block[1]));
        let row = |e: &mut Emitter, row: Sym| e.named(&(&block[0] * block_rows + row), &rows);
        let start = &block[1] * block_columns;
        if strips {
            e.sweep(&width, self.lanes, |e, column| {
                e.repeat(&height, Some(1), |e, i| {
                    let row = row(e, i);
                    visit(e, &row, &(&start + column));
                });
            });
        } else {
            e.repeat(&height, None, |e, i| {
                let row = row(e, i);
                e.sweep(&width, self.lanes, |e, column| visit(e, &row, &(&start + column)));
            });
        }
        Some(format!(
            "{} lanes, {} of {block_rows}x{block_columns}",
            self.lanes,
            if strips { "strips" } else { "tasks" }
        ))
    }

    fn items<'a>(
        &self,
        e: &mut Emitter<'a>,
        rows: Sym,
        columns: Sym,
        visit: impl Fn(&mut Emitter<'a>, &Sym, &Sym),
    ) -> Option<String> {
        let (height, busy) = (e.machine.estimate(&rows), e.machine.units() * ITEMS_A_UNIT);
        let total = height.saturating_mul(e.machine.estimate(&columns));
        // Rows that do not start on a whole vector cannot be loaded as vectors, and a small grid needs all its items.
        let aligned = rows.is(1) || columns.is_multiple_of(self.lanes as i64);
        let widest = if aligned { self.lanes } else { 1 };
        // An item waits for each row of a large window in turn, so it takes more items to hide that.
        let is_large_window = e.machine.has_teams() && has_window(e) && self.weight >= LARGE_WINDOW;
        let enough = if is_large_window { 2 * busy } else { busy / 2 };
        let lanes = e.pick("lanes", [1, widest], if self.weight == 1 || total >= enough { widest } else { 1 });
        let loads = if e.machine.is_phone() { MAX_LOADS_AN_ITEM / 2 } else { MAX_ROWS_AN_ITEM };
        let most = |loads: usize| (loads / self.weight).clamp(1, MAX_ROWS_AN_ITEM);
        let usual = floor_power_of_two((total / lanes / busy).min(height).min(most(loads)));
        let depth = e.pick("rows", powers_for(height, 1, most(MAX_LOADS_AN_ITEM)), usual);
        let usual = e.machine.group_size(if total < busy || e.machine.is_phone() { 128 } else { 256 });
        let size = e.pick("items", powers(32, e.machine.group_size(256)), usual);
        e.choose_images(false);
        e.settle(true)?;

        let blocks = [rows.ceil_div(depth), columns.ceil_div(lanes)];
        e.launch_items(&blocks, size, |e, block| {
            let first = &block[1] * lanes;
            let visit_rows = |e: &mut Emitter<'a>, column: Sym| {
                for row in 0..depth {
                    // Repeating the last row is harmless, and a branch would keep the rows' loads from overlapping.
                    let row = &block[0] * depth + row;
                    let row =
                        if rows.is_multiple_of(depth as i64) { row } else { e.named(&row.lesser(&rows - 1), &rows) };
                    visit(e, &row, &column);
                }
            };
            if columns.is_multiple_of(lanes as i64) {
                return visit_rows(e, first + lane(lanes));
            }
            let left = &columns - &first;
            e.when(&[&left - lanes], |e| visit_rows(e, &first + lane(lanes)));
            e.when(&[Sym::from(lanes) - 1 - left], |e| {
                e.repeat(&(&columns % lanes), Some(1), |e, i| visit_rows(e, &first + i))
            });
        });
        Some(format!("{depth}x{lanes} an item, groups of {size}"))
    }
}
