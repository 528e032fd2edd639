//! Words and figures as they go into the page.

use crate::Extent;

pub const LONGEST_FORMULA: usize = 80;

/// Makes a model's text plain text, in an element or in a quoted attribute. What would not show, or would reorder its
/// neighbours, is spelled out.
pub fn escape(text: &str) -> String {
    let mut escaped = String::with_capacity(text.len());
    for c in text.chars() {
        match c {
            '&' | '<' | '>' | '"' | '\'' => escaped += &format!("&#{};", u32::from(c)),
            '\n' | '\t' => escaped.push(c),
            '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {
                escaped.extend(c.escape_default())
            }
            _ if c.is_control() => escaped.extend(c.escape_default()),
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

pub fn time(micros: f64) -> String {
    match micros {
        ..1e3 => format!("{micros:.1} µs"),
        ..1e6 => format!("{:.2} ms", micros / 1e3),
        _ => format!("{:.2} s", micros / 1e6),
    }
}

/// Such as `1.5 MiB`, or `12*height*width B`. It is not escaped.
pub fn size(bytes: &Extent) -> String {
    match bytes.fixed() {
        Some(bytes @ 1024..) => {
            let step = (bytes.ilog2() / 10).min(4);
            let unit = ["KiB", "MiB", "GiB", "TiB"][step as usize - 1];
            format!("{:.1} {unit}", bytes as f64 / 1024f64.powi(step as i32))
        }
        _ => format!("{bytes} B"),
    }
}

/// Cells are markup.
pub fn table(class: &str, heading: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> String {
    let heading: String = heading.iter().map(|title| format!("<th>{title}</th>")).collect();
    let row = |cells: Vec<String>| format!("<tr><td>{}</td></tr>\n", cells.join("</td><td>"));
    let rows: String = rows.into_iter().map(row).collect();
    format!("<table class=\"{class}\"><thead><tr>{heading}</tr></thead><tbody>\n{rows}</tbody></table>\n")
}
