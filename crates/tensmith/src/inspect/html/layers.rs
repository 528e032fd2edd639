//! Lays a directed graph out in rows, so that every edge runs down and none crosses a box.

pub const WIDTH: f64 = 220.0;
const GAP: f64 = 16.0;

/// Where a box stands, or where its edges pass through a row below it.
#[derive(Clone, Copy)]
struct Slot {
    owner: usize,
    width: f64,
    x: f64,
}

pub struct Place {
    pub row: usize,
    /// The centre of the box, and then of its edges in each row that they pass.
    pub track: Vec<f64>,
}

/// `sources[i]` are the earlier boxes that lead to box `i`. The leftmost box starts at zero.
pub fn lay_out(sources: &[Vec<usize>]) -> Vec<Place> {
    let rows = rows(sources);
    let mut last_reader = rows.clone();
    for (reader, read) in sources.iter().enumerate() {
        read.iter().for_each(|&source| last_reader[source] = last_reader[source].max(rows[reader]));
    }
    let mut members = vec![Vec::new(); rows.iter().max().map_or(0, |last| last + 1)];
    rows.iter().enumerate().for_each(|(owner, &row)| members[row].push(owner));

    let mut places: Vec<_> = rows.iter().map(|&row| Place { row, track: Vec::new() }).collect();
    let mut slots: Vec<Slot> = Vec::new();
    for (row, members) in members.iter().enumerate() {
        let right = slots.last().map_or(0.0, |slot| slot.x + WIDTH);
        slots.retain(|slot| last_reader[slot.owner] > row);
        slots.iter_mut().for_each(|slot| slot.width = 0.0);
        for &owner in members {
            let above: Vec<_> = sources[owner].iter().filter_map(|&source| places[source].track.last()).collect();
            let x = if above.is_empty() { right } else { above.iter().copied().sum::<f64>() / above.len() as f64 };
            slots.push(Slot { owner, width: WIDTH, x });
        }
        spread(&mut slots);
        slots.iter().for_each(|slot| places[slot.owner].track.push(slot.x));
    }
    let left = places.iter().flat_map(|place| &place.track).copied().fold(f64::INFINITY, f64::min) - WIDTH / 2.0;
    places.iter_mut().flat_map(|place| &mut place.track).for_each(|x| *x -= left);
    places
}

/// Each box is below all that it reads, and then as low as its readers allow, which keeps edges short.
fn rows(sources: &[Vec<usize>]) -> Vec<usize> {
    let mut rows = Vec::new();
    for read in sources {
        rows.push(read.iter().map(|&source| rows[source] + 1).max().unwrap_or(0));
    }
    let mut lowest: Vec<Option<usize>> = vec![None; rows.len()];
    for (reader, read) in sources.iter().enumerate().rev() {
        rows[reader] = lowest[reader].unwrap_or(rows[reader]);
        for &source in read {
            lowest[source] = Some(lowest[source].unwrap_or(usize::MAX).min(rows[reader] - 1));
        }
    }
    rows
}

/// Moves slots apart until none overlaps, and keeps the boxes about the middle so that a long graph does not drift.
fn spread(slots: &mut [Slot]) {
    slots.sort_by(|a, b| a.x.total_cmp(&b.x));
    let mut edge = 0.0;
    for slot in &mut *slots {
        slot.x = edge + slot.width / 2.0;
        edge += slot.width + GAP;
    }
    let boxes: Vec<_> = slots.iter().filter(|slot| slot.width > 0.0).map(|slot| slot.x).collect();
    let middle = boxes.iter().sum::<f64>() / boxes.len().max(1) as f64;
    slots.iter_mut().for_each(|slot| slot.x -= middle);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn edges_run_down_and_nothing_in_a_row_overlaps() {
        let mut rng = fastrand::Rng::with_seed(1);
        for count in 0..60 {
            let read = |reader| (0..rng.usize(..4)).filter(|_| reader > 0).map(|_| rng.usize(..reader)).collect();
            let sources: Vec<Vec<_>> = (0..count).map(read).collect();
            let places = lay_out(&sources);
            for (reader, read) in places.iter().zip(&sources) {
                for source in read.iter().map(|&source| &places[source]) {
                    assert!(source.row < reader.row && source.row + source.track.len() >= reader.row);
                }
                for other in places.iter().filter(|other| !std::ptr::eq(*other, reader)) {
                    let Some(x) = reader.row.checked_sub(other.row).and_then(|down| other.track.get(down)) else {
                        continue;
                    };
                    let room = if other.row == reader.row { WIDTH } else { WIDTH / 2.0 };
                    assert!((x - reader.track[0]).abs() > room);
                }
            }
        }
    }
}
