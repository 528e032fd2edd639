//! Puts a plan and the compiler's report into the public types.

use super::{Buffer, HostRead, Inspection, Launch, Memory, Stored};
use crate::{DType, Extent, Port, Shape};
use tensmith_codegen::{KernelReport, Report};
use tensmith_graph::Graph;
use tensmith_plan::{Flow, Plan, Role, Signature, Step, Sym};

impl Inspection {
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
            timing: None,
            file_name: None,
            sources: Vec::new(),
            extension: "",
            reports: Vec::new(),
            signature: signature.clone(),
            flow: Vec::new(),
        }
    }

    /// `artifact_targets` are those of the artifact that the plan is from, if it is.
    pub(crate) fn of_plan(plan: &Plan, report: Report, artifact_targets: Vec<String>) -> Self {
        let (signature, kernels) = (&plan.signature, launches(plan, &report));
        Self {
            target: plan.target.name.clone(),
            artifact_targets,
            inputs: Port::list(&signature.inputs, &signature.dims),
            outputs: Port::list(&signature.outputs, &signature.dims),
            graph: report.graph,
            distinct_kernels: plan.kernels.len(),
            host: host_reads(plan),
            memory: memory(signature, &plan.buffers, &kernels),
            kernels,
            timing: None,
            file_name: None,
            sources: plan.kernels.iter().map(|kernel| (kernel.name.clone(), kernel.source.clone())).collect(),
            extension: plan.target.backend.extension(),
            reports: report.kernels,
            signature: signature.clone(),
            flow: plan.flow.clone(),
        }
    }
}

fn launches(plan: &Plan, report: &Report) -> Vec<Launch> {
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
