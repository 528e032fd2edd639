//! The fused graph as SVG: a box for each launch, input and output. Weights are left out.

use super::layers::{Place, WIDTH, lay_out};
use super::text::{escape, shortened, time};
use super::wiring::{self, Part};
use crate::Port;
use crate::inspect::Inspection;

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
    fn of(inspection: &Inspection, part: Part) -> Self {
        match part {
            Part::Input(number) => Self::port(&inspection.inputs[number]),
            Part::Output(number) => Self::port(&inspection.outputs[number]),
            Part::Launch(number) => Self::launch(inspection, number),
            Part::Assigned(node) => Self::plain([format!("%{node}"), "set by a branch or a loop".into()]),
        }
    }

    fn port(port: &Port) -> Self {
        Self::plain([port.name.clone(), format!("{} {}", port.shape, port.dtype)])
    }

    fn plain(lines: [String; 2]) -> Self {
        Self { class: "port".into(), tip: lines.join("\n"), lines, launch: None }
    }

    fn launch(inspection: &Inspection, number: usize) -> Self {
        let launch = &inspection.kernels[number];
        let result = format!("{} {}", launch.result.shape, launch.result.dtype);
        let timed = inspection.timing.as_ref().and_then(|timing| timing.launches.get(number));
        let took = timed.map(|timed| time(timed.time) + ", ").unwrap_or_default();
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
    let (items, sources): (Vec<_>, Vec<_>) =
        wiring::parts(inspection).into_iter().map(|(part, read)| (Item::of(inspection, part), read)).unzip();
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
