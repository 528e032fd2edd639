//! What the compiler made of a model, from [`Source::inspect`](crate::Source::inspect).
//!
//! The text in these types is for people, and its wording may change.

use crate::{DType, Extent, Port, Result, Shape, files};
use serde::Serialize;
use std::io::Write;
use std::path::Path;
use tensmith_codegen::{KernelReport, Report};
use tensmith_graph::Graph;
use tensmith_plan::{Flow, Plan, Role, Signature, Step, Sym};

/// A model's graph, kernels and memory plan for one target.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Inspection {
    /// The target's name.
    pub target: String,
    /// Every target of the artifact that this is one of. Empty for an ONNX model.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub artifact_targets: Vec<String>,
    /// What the model takes.
    pub inputs: Vec<Port>,
    /// What the model gives.
    pub outputs: Vec<Port>,
    /// The graph that was fused, one node a line.
    pub graph: String,
    /// The launches of one run, in order.
    pub kernels: Vec<Launch>,
    /// How many different kernels they use.
    pub distinct_kernels: usize,
    /// Where a run waits for the device, so that the host can read a size or a condition. No node is computed there.
    pub host: Vec<HostRead>,
    /// The device's buffers.
    pub memory: Memory,
    /// The file name and the source of each distinct kernel.
    #[serde(skip)]
    pub(crate) sources: Vec<(String, String)>,
}

/// One launch of a kernel.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Launch {
    /// The kernel's name. Launches that differ only in their buffers share a kernel.
    pub name: String,
    /// Such as "map", "reduce" or "contraction".
    pub template: String,
    /// The tiling and staging, in a few words.
    pub schedule: String,
    /// Whether that schedule comes from a tuning record.
    pub tuned: bool,
    /// The model's nodes that were fused into it, each as its operator and its name.
    pub nodes: Vec<String>,
    /// The tensor that it writes.
    pub result: Stored,
    /// Why the result goes to memory rather than into the next kernel.
    pub stored_because: String,
}

/// A point at which the host reads a few integers from the device, to size a tensor or to choose what runs next.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct HostRead {
    /// The model's node that gives them, as its operator and its name.
    pub node: String,
    /// How many of [`Inspection::kernels`] are listed before it.
    pub after_kernels: usize,
    /// What shapes call each of them.
    pub dims: Vec<String>,
}

/// A tensor in device memory.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Stored {
    /// Its number in [`Inspection::graph`].
    pub node: usize,
    /// As stored.
    pub dtype: DType,
    /// In the model's order of axes.
    pub shape: Shape,
    /// Its axes as they lie in memory, outermost first.
    pub order: Vec<usize>,
    /// A position in [`Memory::buffers`].
    pub buffer: usize,
    /// The last launch that reads it, or its own if none does.
    pub last_use: usize,
}

/// A model's buffers on the device, and their totals.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Memory {
    /// Each allocation.
    pub buffers: Vec<Buffer>,
    /// The inputs' buffers.
    pub input_bytes: Extent,
    /// The outputs' buffers.
    pub output_bytes: Extent,
    /// Weights, as packed for their kernels.
    pub constant_bytes: Extent,
    /// The buffers that intermediate tensors share.
    pub scratch_bytes: Extent,
    /// Every buffer.
    pub total_bytes: Extent,
}

/// One device allocation.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Buffer {
    /// Such as "input", "output", "constant", "scratch" or "status".
    pub role: String,
    /// The input or output that it holds.
    pub name: Option<String>,
    /// Its size.
    pub bytes: Extent,
    /// The launches whose results it holds, one after another.
    pub written_by: Vec<usize>,
}

impl Inspection {
    /// Writes each distinct kernel to `folder`, as a `.c`, `.cl` or `.cu` file that compiles on its own.
    pub fn write_kernels(&self, folder: impl AsRef<Path>) -> Result<()> {
        let folder = folder.as_ref();
        files::writing(folder, || Ok(std::fs::create_dir_all(folder)?))?;
        for (name, source) in &self.sources {
            let path = folder.join(name);
            files::writing(&path, || files::replace(&path, |file| Ok(file.write_all(source.as_bytes())?)))?;
        }
        Ok(())
    }

    /// For the reference interpreter, which has no kernels and no plan.
    pub(crate) fn of_graph(graph: &Graph) -> Self {
        let signature = &graph.signature;
        Self {
            target: crate::device::REFERENCE.into(),
            artifact_targets: Vec::new(),
            inputs: Port::list(&signature.inputs, &signature.dims),
            outputs: Port::list(&signature.outputs, &signature.dims),
            graph: graph.to_string(),
            kernels: Vec::new(),
            distinct_kernels: 0,
            host: Vec::new(),
            memory: memory(signature, &[], &[]),
            sources: Vec::new(),
        }
    }

    pub(crate) fn of_plan(plan: Plan, report: Report) -> Self {
        let (signature, extension) = (&plan.signature, plan.target.backend.extension());
        let (kernels, host) = (launches(&plan, &report), host_reads(&plan));
        Self {
            target: plan.target.name,
            artifact_targets: Vec::new(),
            inputs: Port::list(&signature.inputs, &signature.dims),
            outputs: Port::list(&signature.outputs, &signature.dims),
            graph: report.graph,
            distinct_kernels: plan.kernels.len(),
            host,
            memory: memory(signature, &plan.buffers, &kernels),
            kernels,
            sources: plan.kernels.into_iter().map(|k| (format!("{}.{extension}", k.name), k.source)).collect(),
        }
    }
}

pub(crate) fn launches(plan: &Plan, report: &Report) -> Vec<Launch> {
    let describe = |(Step::Launch(launch), kernel): (&Step, &KernelReport)| Launch {
        name: plan.kernels[launch.kernel].name.clone(),
        template: kernel.template.clone(),
        schedule: kernel.schedule.clone(),
        tuned: kernel.is_tuned,
        nodes: launch.nodes.clone(),
        result: Stored {
            node: kernel.result.node,
            dtype: DType::new(kernel.result.dtype),
            shape: Shape::new(&kernel.result.shape, &plan.signature.dims),
            order: kernel.result.order.clone(),
            buffer: kernel.result.buffer,
            last_use: kernel.result.last_use,
        },
        stored_because: kernel.stored_because.clone(),
    };
    plan.steps.iter().zip(&report.kernels).map(describe).collect()
}

fn host_reads(plan: &Plan) -> Vec<HostRead> {
    let (mut reads, mut after_kernels) = (Vec::new(), 0);
    for instruction in &plan.flow {
        match instruction {
            Flow::Run(steps) => after_kernels = steps.end,
            Flow::Read { dims, node, .. } => {
                let dims = dims.iter().map(|&dim| plan.signature.dims[dim].clone()).collect();
                reads.push(HostRead { node: node.clone(), after_kernels, dims });
            }
            _ => {}
        }
    }
    reads
}

fn memory(signature: &Signature, buffers: &[tensmith_plan::Buffer], launches: &[Launch]) -> Memory {
    let mut writers = std::collections::HashMap::<_, Vec<_>>::new();
    launches.iter().enumerate().for_each(|(at, launch)| writers.entry(launch.result.buffer).or_default().push(at));
    let describe = |(id, buffer): (usize, &tensmith_plan::Buffer)| {
        let (role, port) = match buffer.role {
            Role::Input(input) => ("input", signature.inputs.get(input)),
            Role::Output(output) => ("output", signature.outputs.get(output)),
            Role::Constant(_) => ("constant", None),
            Role::Scratch => ("scratch", None),
            Role::Status => ("status", None),
        };
        Buffer {
            role: role.into(),
            name: port.map(|port| port.name.clone()),
            bytes: Extent::new(&buffer.bytes, &signature.dims),
            written_by: writers.get(&id).cloned().unwrap_or_default(),
        }
    };
    let total = |counted: fn(&Role) -> bool| {
        let counted = buffers.iter().filter(|buffer| counted(&buffer.role));
        Extent::new(&counted.fold(Sym::default(), |sum, buffer| sum + &buffer.bytes), &signature.dims)
    };
    Memory {
        buffers: buffers.iter().enumerate().map(describe).collect(),
        input_bytes: total(|role| matches!(role, Role::Input(_))),
        output_bytes: total(|role| matches!(role, Role::Output(_))),
        constant_bytes: total(|role| matches!(role, Role::Constant(_))),
        scratch_bytes: total(|role| matches!(role, Role::Scratch)),
        total_bytes: total(|_| true),
    }
}
