//! Figures and a model's text as people read them, in a terminal or on a page.

use crate::Extent;
use std::time::Duration;

/// The unit of every time in JSON.
pub fn micros(time: Duration) -> f64 {
    time.as_nanos() as f64 / 1e3
}

/// Such as `12.5 us` or `1.20 ms`.
pub fn time_text(micros: f64) -> String {
    match micros {
        ..1e3 => format!("{micros:.1} us"),
        ..1e6 => format!("{:.2} ms", micros / 1e3),
        _ => format!("{:.2} s", micros / 1e6),
    }
}

/// Such as `1.50 MiB`, or `12*height*width B`. It is not escaped.
pub fn size_text(bytes: &Extent) -> String {
    match bytes.fixed() {
        Some(bytes @ 1024..) => {
            let step = (bytes.ilog2() / 10).min(4);
            let unit = ["KiB", "MiB", "GiB", "TiB"][step as usize - 1];
            format!("{:.2} {unit}", bytes as f64 / 1024f64.powi(step as i32))
        }
        _ => format!("{bytes} B"),
    }
}

/// Control characters, line separators, and the marks that reorder text.
pub fn is_hazard(c: char) -> bool {
    c.is_control() || matches!(c, '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}
