use crate::args::RunArgs;
use crate::failure::Result;
use crate::tensor_args::{Destinations, read_inputs};
use crate::terminal;

pub fn main(args: &RunArgs) -> Result {
    let (source, bar) = args.model.open("compiling")?;
    let inputs = read_inputs(&args.tensors.inputs.files, source.inputs())?;
    let destinations = Destinations::check(&args.tensors, &source.check(&inputs)?, &args.model.model)?;
    let mut model = source.compile()?;
    drop(bar);

    let outputs = model.run(&inputs)?;
    let mut lines = destinations.write(&outputs)?;
    if lines.is_empty() {
        lines = outputs.iter().map(|(name, tensor)| format!("{name}: {tensor}")).collect();
    }
    terminal::print(&lines)
}
