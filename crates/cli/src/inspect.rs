use crate::args::InspectArgs;
use crate::failure::Result;
use crate::tensor_args::{check_destination, note_assumed_dims, read_inputs};
use crate::terminal::{self, table};
use tensmith::Port;
use tensmith::inspect::{Buffer, HostRead, Inspection, Launch};
use tensmith::readable::size_text;

pub fn main(args: &InspectArgs) -> Result {
    args.html.as_ref().map(|path| check_destination(path, &args.model.model)).transpose()?;
    let is_timed = args.html.is_some() && args.model.device.is_some() && args.target.is_none();
    let inspection = match is_timed.then(|| timed(args)).transpose()?.flatten() {
        Some(inspection) => inspection,
        None => {
            let (source, _bar) = args.model.open("compiling")?;
            source.inspect(args.target.as_deref())?
        }
    };
    if let Some(folder) = &args.kernels {
        inspection.write_kernels(folder)?;
    }
    if let Some(path) = &args.html {
        inspection.write_html(path)?;
        if !args.json {
            return terminal::print(&[format!("wrote {}", path.display())]);
        }
    }
    if args.json { terminal::print_json(&inspection) } else { terminal::print(&lines(&inspection)) }
}

/// `None` on the reference interpreter, which may be standing in for a CPU with no compiler.
fn timed(args: &InspectArgs) -> Result<Option<Inspection>> {
    let (source, bar) = args.model.open("compiling")?;
    let given = read_inputs(&args.inputs, source.inputs())?;
    let inputs = source.make_up_inputs(&given)?;
    let mut model = source.compile()?;
    drop(bar);
    if model.device().id == "reference" {
        terminal::tell("note: the reference interpreter runs no kernels, so the page has no times");
        return Ok(None);
    }
    note_assumed_dims(model.inputs(), &given);
    Ok(Some(model.inspect(&inputs)?))
}

fn lines(inspection: &Inspection) -> Vec<String> {
    let Inspection { target, inputs, outputs, graph, kernels, distinct_kernels, memory, .. } = inspection;
    let mut lines = vec![format!("target: {target}")];
    if !inspection.artifact_targets.is_empty() {
        lines.push(format!("the artifact holds: {}", inspection.artifact_targets.join(", ")));
    }
    let mut section = |title: &str, body: Vec<String>| {
        lines.extend([String::new(), title.into()]);
        lines.extend(body.iter().map(|line| format!("  {line}")));
    };
    section("inputs", ports(inputs));
    section("outputs", ports(outputs));
    section("graph", graph.lines().map(String::from).collect());
    if !memory.buffers.is_empty() {
        let title = format!("kernels: {} a run, {distinct_kernels} distinct", kernels.len());
        section(&title, kernels.iter().enumerate().flat_map(launch).collect());
        if !inspection.host.is_empty() {
            section("on the host", table(inspection.host.iter().map(host_read)));
        }
        section(&format!("memory: {}", size_text(&memory.total_bytes)), totals(inspection));
        section("buffers", buffers(inspection));
    }
    lines
}

fn ports(ports: &[Port]) -> Vec<String> {
    table(ports.iter().map(|port| [port.name.clone(), port.dtype.to_string(), port.shape.to_string()]))
}

fn launch((number, launch): (usize, &Launch)) -> [String; 4] {
    let result = &launch.result;
    let order = if result.order.is_sorted() { String::new() } else { format!(", axes in order {:?}", result.order) };
    let tuned = if launch.tuned { "; tuned" } else { "" };
    [
        format!("{number:<4}{} ({}: {}{tuned})", launch.name, launch.template, launch.schedule),
        format!("    nodes:  {}", launch.nodes.join(", ")),
        format!("    result: %{} {} {}{order}, in buffer {}", result.node, result.shape, result.dtype, result.buffer),
        format!("    stored: {}", launch.stored_because),
    ]
}

fn host_read(read: &HostRead) -> [String; 3] {
    let place = read.after_kernels.checked_sub(1).map_or("first".into(), |last| format!("after kernel {last}"));
    [place, read.node.clone(), format!("reads {}", read.dims.join(", "))]
}

fn totals(inspection: &Inspection) -> Vec<String> {
    table(inspection.memory.totals().map(|(role, count, bytes)| {
        [role.into(), format!("{count} buffer{}", if count == 1 { "" } else { "s" }), size_text(bytes)]
    }))
}

/// Constants are many and never shared, so only their total is shown.
fn buffers(inspection: &Inspection) -> Vec<String> {
    let tenant = |&launch: &usize| {
        let result = &inspection.kernels[launch].result;
        format!("%{} ({launch}-{})", result.node, result.last_use)
    };
    let row = |(id, buffer): (usize, &Buffer)| {
        let holds: Vec<_> = buffer.name.iter().cloned().chain(buffer.written_by.iter().map(tenant)).collect();
        [id.to_string(), buffer.role.clone(), size_text(&buffer.bytes), holds.join(", ")]
    };
    let heading = ["#", "role", "size", "holds (from launch-to launch)"].map(String::from);
    let shown = inspection.memory.buffers.iter().enumerate().filter(|(_, buffer)| buffer.role != "constant");
    table([heading].into_iter().chain(shown.map(row)))
}
