//! Finds the records in a file that may have been torn, joined to others, or saved by an editor.

use super::{Event, FORMAT, Record, Records};
use serde::Deserialize;

/// How each record starts. It cannot occur within one, as a quote inside a string is escaped.
const START: &str = r#"{"format":"#;
/// Longer times are not believed. It is a day.
const MAX_MICROS: f64 = 864e8;

#[derive(Deserialize)]
struct Header {
    format: u32,
}

#[derive(Default)]
struct Skipped {
    count: usize,
    first_line: usize,
}

impl Skipped {
    fn add(&mut self, line: usize) {
        if self.count == 0 {
            self.first_line = line;
        }
        self.count += 1;
    }

    fn note(&self, name: &str, why: &str) -> Option<String> {
        let Self { count, first_line } = self;
        match count {
            0 => None,
            1 => Some(format!("skipped a record {why}, at line {first_line} of {name}")),
            _ => Some(format!("skipped {count} records {why}, the first at line {first_line} of {name}")),
        }
    }
}

/// Gives `None` if there is content, but nothing that is or was a record.
pub(super) fn parse(mut bytes: Vec<u8>, name: &str) -> Option<Records> {
    // A power cut can leave a run of zeros, and UTF-16 is ASCII with zeros between.
    bytes.retain(|&byte| byte != 0);
    let text = String::from_utf8_lossy(&bytes);
    let (mut list, mut damaged, mut newer) = (Vec::new(), Skipped::default(), Skipped::default());
    for (number, line) in (1..).zip(text.lines()) {
        for piece in pieces(line) {
            match serde_json::from_str::<Record>(piece) {
                Ok(record) if record.format == FORMAT && is_sound(&record) => list.push(record),
                _ if serde_json::from_str(piece).is_ok_and(|Header { format }| format > FORMAT) => newer.add(number),
                _ => damaged.add(number),
            }
        }
    }
    let is_torn_start = text.lines().all(|line| START.starts_with(trim(line)));
    if list.is_empty() && !is_torn_start && !text.lines().any(|line| trim(line).starts_with(START)) {
        return None;
    }
    let notes = [damaged.note(name, "that cannot be read"), newer.note(name, "from a later release of Tensmith")];
    Some(Records { list, notes: notes.into_iter().flatten().collect() })
}

/// A line holds several where a file that did not end its last was joined to another.
fn pieces(line: &str) -> impl Iterator<Item = &str> {
    let starts = [0].into_iter().chain(line.match_indices(START).map(|(start, _)| start));
    let ends = starts.clone().skip(1).chain([line.len()]);
    starts.zip(ends).map(|(start, end)| trim(&line[start..end])).filter(|piece| !piece.is_empty())
}

/// UTF-16's byte-order mark is no UTF-8, so it has become replacement characters.
fn trim(text: &str) -> &str {
    text.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\u{feff}' | char::REPLACEMENT_CHARACTER))
}

fn is_sound(record: &Record) -> bool {
    match record.event {
        Event::Timed { us, default_us } => [us, default_us].iter().all(|time| (1e-3..MAX_MICROS).contains(time)),
        Event::Chosen { unix_ms } => unix_ms < 1 << 53,
        _ => true,
    }
}
