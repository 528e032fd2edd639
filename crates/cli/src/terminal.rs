//! All printing. A model's text passes through here, so it cannot move the cursor or forge a line.

use crate::failure::{Failure, Result};
use serde::Serialize;
use std::io::{self, Write};
use tensmith::readable::is_hazard;

/// Prints results to stdout, one line each.
pub fn print(lines: &[String]) -> Result {
    write(&lines.iter().map(|line| escape(line) + "\n").collect::<String>())
}

pub fn print_json(value: &impl Serialize) -> Result {
    let text =
        serde_json::to_string_pretty(value).map_err(|error| Failure::new(format!("cannot make JSON: {error}")))?;
    // Any that the serializer left can only be inside strings, and all fit one UTF-16 unit.
    let raw = |c: char| is_hazard(c) && c != '\n';
    let escaped = |c: char| if raw(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() };
    write(&(text.chars().map(escaped).collect::<String>() + "\n"))
}

/// Prints as it is, so the text may hold nothing of a model's. A reader that has gone, as `head` does, is no failure.
pub fn write(text: &str) -> Result {
    let mut stdout = io::stdout().lock();
    match stdout.write_all(text.as_bytes()).and_then(|()| stdout.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Failure::new(format!("cannot write to stdout: {error}")))
        }
        _ => Ok(()),
    }
}

/// Prints a message to stderr. Lines after its first, such as a compiler's log, are indented.
pub fn tell(message: &str) {
    let lines: Vec<_> = message.lines().map(|line| escape(&line.replace('\t', "    "))).collect();
    // There is nowhere left to report a failure of stderr.
    let _ = writeln!(io::stderr(), "{}", lines.join("\n  "));
}

pub fn warn(warning: &str) {
    tell(&format!("warning: {warning}"));
}

pub fn escape(text: &str) -> String {
    text.chars().map(|c| if is_hazard(c) { c.escape_default().to_string() } else { c.into() }).collect()
}

/// Rows as lines with their columns aligned. A very wide cell pushes its own row only.
pub fn table<const N: usize>(rows: impl IntoIterator<Item = [String; N]>) -> Vec<String> {
    const WIDEST: usize = 72;
    let rows: Vec<_> = rows.into_iter().map(|row| row.map(|cell| escape(&cell))).collect();
    let width = |column: usize| rows.iter().map(|row| row[column].chars().count()).filter(|&w| w <= WIDEST).max();
    let widths: Vec<_> = (0..N).map(|column| width(column).unwrap_or(0)).collect();
    let line = |row: &[String; N]| {
        let cells: Vec<_> = row.iter().zip(&widths).map(|(cell, &width)| format!("{cell:width$}")).collect();
        cells.join("  ").trim_end().into()
    };
    rows.iter().map(line).collect()
}
