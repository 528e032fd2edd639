//! Words and figures as they go into the page.

use crate::readable::{is_hazard, micros, time_text};
use std::time::Duration;

pub const LONGEST_FORMULA: usize = 80;

/// Makes a model's text plain text, in an element or in a quoted attribute. What would not show, or would reorder its
/// neighbours, is spelled out.
pub fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '&' | '<' | '>' | '"' | '\'' => escaped += &format!("&#{};", u32::from(c)),
            '\n' | '\t' => escaped.push(c),
            _ if is_hazard(c) => escaped.extend(c.escape_default()),
            _ => escaped.push(c),
        }
    }
    escaped
}

/// Escapes no more than `most` characters of it.
pub fn shortened(text: &str, most: usize) -> String {
    match text.chars().count() > most {
        true => escape(&text.chars().take(most - 1).collect::<String>()) + "…",
        false => escape(text),
    }
}

pub fn time(time: Duration) -> String {
    time_text(micros(time)).replace("us", "µs")
}

/// Cells are markup.
pub fn table(class: &str, heading: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let heading: String = heading.iter().map(|title| format!("<th>{title}</th>")).collect();
    let row = |cells: Vec<String>| format!("<tr><td>{}</td></tr>\n", cells.join("</td><td>"));
    let rows: String = rows.into_iter().map(row).collect();
    format!("<table class=\"{class}\"><thead><tr>{heading}</tr></thead><tbody>\n{rows}</tbody></table>\n")
}
