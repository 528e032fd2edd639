//! The fused graph as SVG: a box for each launch, input and output. Weights are left out.

use super::layers::{Place, WIDTH, lay_out};
use super::text::{escape, shortened, time};
use crate::Port;
use crate::inspect::Inspection;
use std::collections::HashMap;
use tensmith_plan::Flow;

const HEIGHT: f64 = 42.0;
/// From one row to the next.
const PITCH: f64 = 66.0;
const MARGIN: f64 = 4.0;
/// What fits a box.
const CHARACTERS: usize = 29;

struct Item {
    class: String,
    lines: [String; 2],
    tip: String,
    launch: Option<usize>,
}

impl Item {
    fn port(port: &Port) -> Self {
        let lines = [port.name.clone(), format!("{} {}", port.shape, port.dtype)];
        Self { class: "port".into(), tip: lines.join("\n"), lines, launch: None }
    }

    fn launch(inspection: &Inspection, number: usize) -> Self {
        let launch = &inspection.kernels[number];
        let result = format!("{} {}", launch.result.shape, launch.result.dtype);
        let timed = inspection.timing.as_ref().and_then(|timing| timing.launches.get(number));
        let took = timed.map(|timed| time(timed.median_us) + ", ").unwrap_or_default();
        let tip = format!("Launch {number}: {}\n{took}{result}\n{}", launch.name, launch.nodes.join("\n"));
        Self { class: launch.template.clone(), lines: [launch.name.clone(), took + &result], tip, launch: Some(number) }
    }

    fn draw(&self, place: &Place) -> String {
        let (x, y) = (place.track[0], top(place.row));
        let [first, second] = self.lines.each_ref().map(|line| shortened(line, CHARACTERS));
        let shape = format!(
            "<g class=\"{}\" transform=\"translate({x:.0} {y})\"><title>{}</title>\
             <rect x=\"{}\" width=\"{WIDTH}\" height=\"{HEIGHT}\" rx=\"6\"/>\
             <text y=\"17\">{first}</text><text y=\"33\" class=\"faint\">{second}</text></g>",
            escape(&self.class),
            escape(&self.tip),
            -WIDTH / 2.0,
        );
        self.launch.map(|number| format!("<a href=\"#launch-{number}\">{shape}</a>")).unwrap_or(shape) + "\n"
    }
}

pub fn draw(inspection: &Inspection) -> String {
    let (items, sources): (Vec<_>, Vec<_>) = items(inspection).into_iter().unzip();
    let places = lay_out(&sources);
    let width = places.iter().flat_map(|place| &place.track).fold(0.0, |most, x| x.max(most)) + WIDTH / 2.0;
    let height = places.iter().map(|place| top(place.row) + HEIGHT).fold(0.0, f64::max);
    let [width, height] = [width, height].map(|size| size.ceil() + 2.0 * MARGIN);

    let mut svg = format!(
        "<svg role=\"img\" aria-label=\"The fused graph\" width=\"{width}\" height=\"{height}\" \
         viewBox=\"-{MARGIN} -{MARGIN} {width} {height}\">\n"
    );
    svg.extend(places.iter().filter(|place| place.track.len() > 1).map(trunk));
    for (reader, read) in places.iter().zip(&sources) {
        for source in read.iter().map(|&source| &places[source]) {
            let (from, to) = (source.track[reader.row - 1 - source.row], reader.track[0]);
            let start = top(reader.row - 1) + HEIGHT;
            svg += &format!("<path class=\"edge\" d=\"M{from:.0} {start}{}\"/>\n", curve(from, to, reader.row));
        }
    }
    svg.extend(items.iter().zip(&places).map(|(item, place)| item.draw(place)));
    svg + "</svg>\n"
}

/// Each box, and the earlier ones that it reads.
fn items(inspection: &Inspection) -> Vec<(Item, Vec<usize>)> {
    let mut items: Vec<_> = inspection.inputs.iter().map(|port| (Item::port(port), Vec::new())).collect();
    let (mut of_node, mut of_launch) = (HashMap::new(), Vec::new());
    let mut assigned = assignments(inspection);
    for (number, report) in inspection.reports.iter().enumerate().take(inspection.kernels.len()) {
        let mut read = Vec::new();
        for operand in report.reads.iter().filter(|operand| !operand.is_constant) {
            let input = operand.input.filter(|&input| input < inspection.inputs.len());
            read.push(input.unwrap_or_else(|| {
                *of_node.entry(operand.node).or_insert_with(|| {
                    let lines = [format!("%{}", operand.node), "set by a branch or a loop".into()];
                    // Not those that come later in a loop, since every edge runs down.
                    let earlier = assigned.entry(operand.buffer).or_default().extract_if(.., |launch| *launch < number);
                    let read = earlier.map(|launch| of_launch[launch]).collect();
                    items.push((Item { class: "port".into(), tip: lines.join("\n"), lines, launch: None }, read));
                    items.len() - 1
                })
            }));
        }
        // An earlier stage of the same result.
        read.extend(of_node.insert(report.result.node, items.len()));
        of_launch.push(items.len());
        items.push((Item::launch(inspection, number), read));
    }
    let outputs = inspection.memory.buffers.iter().filter(|buffer| buffer.role == "output");
    let writers: HashMap<_, _> = outputs.map(|buffer| (buffer.name.as_ref(), buffer.written_by.last())).collect();
    for port in &inspection.outputs {
        let writer = writers.get(&Some(&port.name)).copied().flatten().map(|&launch| of_launch[launch]);
        items.push((Item::port(port), writer.into_iter().collect()));
    }
    items
}

/// For each buffer that branches and loops assign to, the launches whose results they copy there.
fn assignments(inspection: &Inspection) -> HashMap<Option<usize>, Vec<usize>> {
    let (mut assigned, mut launched) = (HashMap::<_, Vec<_>>::new(), 0);
    for instruction in &inspection.flow {
        match instruction {
            Flow::Run(steps) => launched = steps.end,
            Flow::Copy { from, to, .. } => {
                let writers = inspection.memory.buffers.get(*from).into_iter().flat_map(|buffer| &buffer.written_by);
                assigned.entry(Some(*to)).or_default().extend(writers.copied().rfind(|&launch| launch < launched));
            }
            _ => {}
        }
    }
    assigned
}

fn top(row: usize) -> f64 {
    row as f64 * PITCH
}

/// The line that a box's edges share through the rows that they pass.
fn trunk(place: &Place) -> String {
    let mut path = format!("M{:.0} {}", place.track[0], top(place.row) + HEIGHT);
    for (row, pair) in (place.row + 1..).zip(place.track.windows(2)) {
        if (pair[0] - pair[1]).abs() >= 0.5 {
            path += &format!("V{}{}", top(row - 1) + HEIGHT, curve(pair[0], pair[1], row));
        }
    }
    format!("<path class=\"edge\" d=\"{path}V{}\"/>\n", top(place.row + place.track.len() - 1) + HEIGHT)
}

/// Across the gap above `row`.
fn curve(from: f64, to: f64, row: usize) -> String {
    let (end, middle) = (top(row), top(row) - (PITCH - HEIGHT) / 2.0);
    format!("C{from:.0} {middle} {to:.0} {middle} {to:.0} {end}")
}
