use crate::args::BuildArgs;
use crate::failure::Result;
use crate::terminal;
use tensmith::Extent;
use tensmith::readable::size_text;

pub fn main(args: &BuildArgs) -> Result {
    let (source, bar) = args.model.open("building")?;
    let targets: Vec<_> = args.targets.iter().map(String::as_str).collect();
    let built = source.build(&targets, &args.output)?;
    drop(bar);
    let size = size_text(&Extent::Fixed(built.bytes as usize));
    terminal::print(&[format!("{}: {size}, for {}", args.output.display(), built.targets.join(", "))])
}
