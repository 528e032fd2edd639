//! The memory plan: totals, and which tensor holds which buffer when.

use super::text::{LONGEST_FORMULA, escape, shortened, table};
use crate::inspect::{Buffer, Inspection};
use crate::readable::size_text;

const LABELS: f64 = 260.0;
const BARS: f64 = 740.0;
const ROW: usize = 20;

pub fn section(inspection: &Inspection) -> String {
    let memory = &inspection.memory;
    let rows = memory.totals().map(|(role, count, bytes)| {
        vec![role.into(), count.to_string(), shortened(&size_text(bytes), LONGEST_FORMULA)]
    });
    let mut totals = table("totals", &["Role", "Buffers", "Size"], rows);
    if memory.total_bytes.fixed().is_none() {
        totals += "<p>Pin the free dimensions, as <code>--dim</code> does, to see sizes in place of formulas.</p>\n";
    }
    let legend = "<p>A row is a buffer, and launches run from left to right. A bar is a tensor, from the launch that writes \
        it to the last that reads it.</p>\n";
    totals + legend + &lifetimes(inspection)
}

fn lifetimes(inspection: &Inspection) -> String {
    let is_written = |(_, buffer): &(usize, &Buffer)| !buffer.written_by.is_empty();
    let buffers: Vec<_> = inspection.memory.buffers.iter().enumerate().filter(is_written).collect();
    let (step, height) = (BARS / inspection.kernels.len().max(1) as f64, buffers.len() * ROW);
    let mut svg = format!(
        "<svg class=\"lifetimes\" role=\"img\" aria-label=\"Tensors' lifetimes\" viewBox=\"0 0 {} {height}\">\n",
        LABELS + BARS
    );
    for (row, (id, buffer)) in buffers.into_iter().enumerate() {
        let (y, label) = (row * ROW, format!("{id} {}, {}", buffer.role, size_text(&buffer.bytes)));
        svg += &format!("<text y=\"{}\"><title>{}</title>{}</text>\n", y + 13, escape(&label), shortened(&label, 35));
        for &number in &buffer.written_by {
            let (launch, result) = (&inspection.kernels[number], &inspection.kernels[number].result);
            let launches = result.last_use.saturating_sub(number).saturating_add(1);
            let (x, width) = (LABELS + number as f64 * step, launches as f64 * step);
            let tip =
                format!("%{} {} {}\nlaunches {number} to {}", result.node, result.shape, result.dtype, result.last_use);
            svg += &format!(
                "<a href=\"#launch-{number}\" class=\"{}\"><title>{}</title>\
                 <rect x=\"{x:.1}\" y=\"{}\" width=\"{width:.1}\" height=\"{}\" rx=\"2\"/></a>\n",
                escape(&launch.template),
                escape(&tip),
                y + 1,
                ROW - 4,
            );
        }
    }
    svg + "</svg>\n"
}
