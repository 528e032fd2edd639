//! Names a kernel, and says what it computes. Of the model's text, only the letters and digits of operators get into
//! its source.

use crate::Fused;
use crate::fuse::Group;
use crate::kernel::{self, Form};
use crate::print::{self, Source};
use crate::views::base;
use tensmith_graph::{Graph, Kind, NodeId, Origin};
use tensmith_plan::{Image, Kernel, shape_text};

/// The most operators that a kernel's name mentions.
const NAME_PARTS: usize = 4;

/// The model's nodes behind a kernel, each once.
fn origins(graph: &Graph, group: &Group) -> Vec<std::sync::Arc<Origin>> {
    let mut origins = Vec::new();
    // Equal broadcasts of one literal were merged, so their origin may be any of their users.
    let is_own = |node: &&NodeId| {
        **node == group.root || !matches!(graph[base(graph, **node)].kind, Kind::Constant(_) | Kind::Iota(_))
    };
    for origin in group.nodes.iter().filter(is_own).filter_map(|&node| graph[node].origin.clone()) {
        if !origins.contains(&origin) {
            origins.push(origin);
        }
    }
    origins
}

pub fn node_names(graph: &Graph, group: &Group) -> Vec<String> {
    let name = |origin: &Origin| format!("{} {}", origin.operator, origin.name).trim_end().into();
    origins(graph, group).iter().map(|origin| name(origin)).collect()
}

fn operators(graph: &Graph, group: &Group) -> Vec<String> {
    let letters = |origin: &Origin| origin.operator.chars().filter(char::is_ascii_alphanumeric).take(32).collect();
    origins(graph, group).iter().map(|origin| letters(origin)).collect()
}

/// Such as "Conv, Relu: 1x64x56x56 f32".
pub fn describe(fused: &Fused, group: &Group) -> String {
    let operators = operators(&fused.graph, group);
    let result = format!("{} {}", shape_text(&fused.graph[group.root].shape), fused.storage.dtypes[group.root]);
    if operators.is_empty() { result } else { format!("{}: {result}", operators.join(", ")) }
}

pub fn images(kernel: &kernel::Kernel) -> Vec<Image> {
    let image = |(argument, global): (usize, &kernel::Global)| {
        let width = if let Form::Plane(width) = global.form { Some(width as u32) } else { None };
        (global.form != Form::Buffer).then_some(Image { argument, dtype: global.dtype, width })
    };
    kernel.globals.iter().enumerate().filter_map(image).collect()
}

/// The plan's kernel of this number.
pub fn label(fused: &Fused, group: &Group, kernel: &kernel::Kernel, source: &Source, number: usize) -> Kernel {
    let mut parts: Vec<String> = Vec::new();
    for part in operators(&fused.graph, group).iter().map(|operator| operator.to_lowercase()) {
        if part.starts_with(char::is_alphabetic) && !parts.contains(&part) && parts.len() < NAME_PARTS {
            parts.push(part);
        }
    }
    let name = format!("{}_{number}", if parts.is_empty() { "compute".into() } else { parts.join("_") });
    let (comment, function) = (describe(fused, group), source.function.replace(print::NAME, &name));
    Kernel {
        name,
        source: format!("{}\n// {comment}\n{function}", source.prelude),
        group_size: kernel.group_size as u32,
        local_bytes: kernel.local_bytes() as u64,
        wide: kernel.wide,
        images: images(kernel),
        hopper: kernel.hopper.clone(),
    }
}
