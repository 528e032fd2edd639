//! An inspection as one web page. Every text that is not written here goes through `escape`.

mod diagram;
mod layers;
mod memory;
mod text;
mod times;
mod wiring;

use super::{Inspection, Launch};
use crate::Port;
use crate::readable::size_text;
use std::collections::{BTreeSet, HashMap};
use text::{LONGEST_FORMULA, escape, shortened, table};

/// The policy is a second guard: whatever a name holds, the page runs nothing and fetches nothing.
const HEAD: &str = "<!DOCTYPE html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n\
    <meta http-equiv=\"Content-Security-Policy\" content=\"default-src 'none'; style-src 'unsafe-inline'\">\n\
    <meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n";

pub fn page(inspection: &Inspection) -> String {
    let mut sections = Vec::new();
    sections.extend(inspection.timing.as_ref().map(|timing| ("times", "Times", times::section(timing))));
    sections.push(("ports", "Inputs and outputs", ports(inspection)));
    sections.push(("graph", "Fused graph", graph(inspection)));
    if !inspection.kernels.is_empty() {
        sections.push(("memory", "Memory plan", memory::section(inspection)));
        sections.push(("kernels", "Kernels", kernels(inspection)));
    }

    let Inspection { target, kernels, distinct_kernels, memory, .. } = inspection;
    let (target, style) = (escape(target), include_str!("page.css"));
    let title = format!("{} for {target}", escape(inspection.file_name.as_deref().unwrap_or("A model")));
    let mut html = format!("{HEAD}<title>{title}</title>\n<style>\n{style}</style>\n<h1>{title}</h1>\n");
    let bytes = shortened(&size_text(&memory.total_bytes), LONGEST_FORMULA);
    html +=
        &format!("<p>Launches a run: {}. Distinct kernels: {distinct_kernels}. Memory: {bytes}.</p>\n", kernels.len());
    if !inspection.artifact_targets.is_empty() {
        html += &format!("<p>The artifact holds {}.</p>\n", escape(&inspection.artifact_targets.join(", ")));
    }
    let links: String = sections.iter().map(|(id, title, _)| format!("<a href=\"#{id}\">{title}</a>")).collect();
    html += &format!("<nav>{links}</nav>\n");
    for (id, title, body) in sections {
        html += &format!("<section id=\"{id}\">\n<h2>{title}</h2>\n{body}</section>\n");
    }
    html + "</html>\n"
}

fn ports(inspection: &Inspection) -> String {
    let row = |role: &str, port: &Port| {
        vec![role.into(), escape(&port.name), port.dtype.to_string(), escape(&port.shape.to_string())]
    };
    let inputs = inspection.inputs.iter().map(|port| row("input", port));
    let outputs = inspection.outputs.iter().map(|port| row("output", port));
    table("ports", &["Role", "Name", "Dtype", "Shape"], inputs.chain(outputs))
}

fn graph(inspection: &Inspection) -> String {
    let mut html = String::new();
    if !inspection.kernels.is_empty() {
        let templates: BTreeSet<_> = inspection.kernels.iter().map(|launch| escape(&launch.template)).collect();
        let legend: String = templates.iter().map(|name| format!("<span class=\"key {name}\">{name}</span>")).collect();
        html += &format!("<p>{legend}Each box is one launch, and leads to its source. Weights are left out.</p>\n");
        if inspection.reports.iter().any(|report| report.work.is_none()) {
            html += "<p>This artifact does not say what each launch reads. Build it again to see that.</p>\n";
        }
        html += &format!("<div class=\"scroll\">{}</div>\n", diagram::draw(inspection));
    }
    if !inspection.host.is_empty() {
        let rows = inspection
            .host
            .iter()
            .map(|read| vec![escape(&read.node), read.after_kernels.to_string(), escape(&read.dims.join(", "))]);
        html += &table("host", &["The host waits for", "Launches before it", "It sets"], rows);
    }
    html + &format!(
        "<details><summary>Every node, as text</summary><pre>{}</pre></details>\n",
        escape(&inspection.graph)
    )
}

fn kernels(inspection: &Inspection) -> String {
    let mut launches = HashMap::<_, Vec<_>>::new();
    for (number, launch) in inspection.kernels.iter().enumerate() {
        launches.entry(&launch.name).or_default().push((number, launch));
    }
    let kernel = |(name, source): &(String, String)| {
        let own = launches.get(name).map_or(&[][..], Vec::as_slice);
        let about = own.first().map(|(_, first)| {
            format!("{}: {}{}", first.template, first.schedule, if first.tuned { "; tuned" } else { "" })
        });
        let rows = table("launches", &["Launch", "Nodes", "Result", "Stored because"], own.iter().map(launch));
        format!(
            "<details><summary><code>{}</code> <span class=\"faint\">{}</span></summary>\n{rows}<pre>\n{}</pre></details>\n",
            escape(name),
            escape(&about.unwrap_or_default()),
            escape(source)
        )
    };
    inspection.sources.iter().map(kernel).collect()
}

fn launch(&(number, launch): &(usize, &Launch)) -> Vec<String> {
    let result = &launch.result;
    vec![
        format!("<span id=\"launch-{number}\">{number}</span>"),
        escape(&launch.nodes.join(", ")),
        escape(&format!("%{} {} {}, in buffer {}", result.node, result.shape, result.dtype, result.buffer)),
        escape(&launch.stored_because),
    ]
}
