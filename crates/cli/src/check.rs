use crate::args::CheckArgs;
use crate::failure::{Failure, Result};
use crate::tensor_args::{note_assumed_dims, read_inputs};
use crate::terminal::{self, table};
use tensmith::Precision;
use tensmith::compare::{Comparison, Culprit, Difference};

pub fn main(args: &CheckArgs) -> Result {
    let (source, bar) = args.model.open("checking")?;
    let given = read_inputs(&args.inputs.files, source.inputs())?;
    let comparison = source.compare_for(args.target.as_deref(), &source.make_up_inputs(&given)?, args.tolerance)?;
    drop(bar);
    note_assumed_dims(source.inputs(), &given);

    let Comparison { device, tolerance, outputs, culprit, .. } = &comparison;
    let mut lines = table(outputs.iter().map(row));
    if culprit.is_none() {
        lines.push(format!("{} ({}) matches the reference, with a tolerance of {tolerance:e}", device.id, device.name));
    }
    terminal::print(&lines)?;
    culprit
        .as_ref()
        .map_or(Ok(()), |culprit| Err(explain(culprit, &device.id, args.model.precision.unwrap_or_default())))
}

fn row(output: &Difference) -> [String; 4] {
    let verdict = if output.wrong == 0 { "ok" } else { "differs" };
    let distance = output.worst.as_ref().map_or("equal".into(), |worst| {
        format!("off by up to {} ({} allowed)", number(worst.by), number(output.allowed))
    });
    [output.tensor.clone(), kind(output), verdict.into(), distance]
}

fn explain(culprit: &Culprit, device: &str, precision: Precision) -> Failure {
    let Culprit { operator, name, difference, overflow, .. } = culprit;
    let node = format!("{} {name:?}", operator.escape_debug());
    let mut lines = vec![format!("{device} differs from the reference, first at node {node}")];
    if let Some(overflow) = overflow {
        let (tensor, largest) = (&overflow.tensor, number(overflow.largest));
        lines.push(format!("f16 overflow: values reach {largest} in {tensor}, and the largest f16 is 65504"));
    }
    let (Difference { tensor, wrong, allowed, .. }, elements) =
        (difference, difference.shape.iter().product::<usize>());
    let (kind, allowed) = (kind(difference), number(*allowed));
    lines.push(format!("in {tensor:?} ({kind}), {wrong} of {elements} elements are off by more than {allowed}"));
    if let Some(worst) = &difference.worst {
        let (index, got, expected, by) = (&worst.index, &worst.got, &worst.expected, number(worst.by));
        lines.push(format!("the worst is at {index:?}: got {got}, expected {expected}, off by {by}"));
    }
    Failure::new(lines.join("\n")).with_help(match (overflow, precision) {
        (Some(_), _) => "use --precision f32, or scale the model so that those values stay below 65504",
        (None, Precision::F16) => "if it passes with --precision f32, this node needs more digits than f16 has",
        (None, _) => {
            "if other devices pass, suspect this one's driver or compiler; if the node magnifies rounding, raise --tolerance"
        }
    })
}

/// Such as `1x1000 f32`.
fn kind(tensor: &Difference) -> String {
    let extents: Vec<_> = tensor.shape.iter().map(usize::to_string).collect();
    format!("{} {}", if extents.is_empty() { "scalar".into() } else { extents.join("x") }, tensor.dtype)
}

/// A whole number as it is, and any other to three digits.
fn number(value: f64) -> String {
    let rounded = format!("{value:.2e}");
    match value {
        ..1e9 if value.fract() == 0.0 => value.to_string(),
        1e-4..1e9 => rounded.parse().unwrap_or(value).to_string(),
        _ => rounded,
    }
}
