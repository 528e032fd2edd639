//! What a tuner works with: a model's distinct kernels, the schedules that each may take, and a plan to time one in.

mod keys;
mod launches;
mod rewrites;

pub(crate) use launches::launches;
pub use rewrites::rewrites;
pub(crate) use rewrites::winograd_tile;

use crate::assemble::{buffer_for, describe, empty_plan, label, node_names};
use crate::fuse::Group;
use crate::template::{self, Argument};
use crate::{Error, Fused, Precision, Schedule, lower_and_fuse, print};
use keys::{dims_of, kernel_key, machine_for};
use launches::misfit;
use std::collections::HashMap;
use tensmith_graph::{Graph, Kind, NodeId};
use tensmith_plan::{Buffer, Launch, Plan, Port, Role, Signature, Step, Sym, Target};

/// Changes whenever a knob's meaning does, which makes older schedules void.
pub const TEMPLATE_VERSION: u32 = 1;

/// The key of a schedule that every kernel takes if it can, at any size. The report has the key if one did.
pub const PINNED: &str = "pinned";

/// For each free dimension that a kernel depends on, in order, the power of two that its value rounds up to.
pub type Bucket = Vec<u64>;

/// The schedules to use in place of the defaults, by [`Site::key`].
pub type Tuned = HashMap<String, Vec<(Bucket, Schedule)>>;

/// Something to tune: a kernel, with all the launches that are like it, or the rewrites of the whole model.
#[derive(Clone, Debug, Default)]
pub struct Site {
    /// A hash of what it computes, on which shapes, dtypes and layouts. Names and the values of weights are left out.
    pub key: String,
    pub bucket: Bucket,
    /// For people, such as "Conv, Relu: 1x64x56x56 f32". It holds none of the model's own text but letters and digits.
    pub label: String,
    /// What each launch writes, as [`TensorReport::node`](crate::TensorReport::node) names it.
    pub results: Vec<NodeId>,
    /// Whether schedules may round differently, and whether integers may be positions that nothing checks.
    pub has_floats: bool,
    pub has_gather: bool,
    group: usize,
}

/// A model that has been fused for a target, at given values of its free dimensions.
pub struct Tunable {
    fused: Fused,
    dims: Vec<i64>,
    sites: Vec<Site>,
}

impl Tunable {
    /// Of `tuned`, only the schedule of [`rewrites()`] matters here.
    pub fn new(
        graph: Graph,
        target: &Target,
        precision: Precision,
        tuned: &Tuned,
        dims: &[i64],
    ) -> Result<Self, Error> {
        let (fused, mut sites) = (lower_and_fuse(graph, target, precision, tuned)?, Vec::<Site>::new());
        for (number, group) in fused.groups.iter().enumerate() {
            let key = kernel_key(&fused, group);
            if let Some(site) = sites.iter_mut().find(|site| site.key == key) {
                site.results.push(group.root);
            } else if fused.graph[group.root].elements().eval(dims) > 0 && !template::is_staged(&fused.graph, group) {
                let bucket = dims_of(&fused.graph, group).into_iter().map(|dim| (dims[dim] as u64).next_power_of_two());
                let nodes = || group.nodes.iter().chain(&group.reads).map(|&node| &fused.graph[node]);
                sites.push(Site {
                    key,
                    bucket: bucket.collect(),
                    label: describe(&fused, group),
                    results: vec![group.root],
                    has_floats: nodes().any(|node| node.dtype.is_float()),
                    has_gather: group.gathers(&fused.graph),
                    group: number,
                });
            }
        }
        Ok(Self { fused, dims: dims.to_vec(), sites })
    }

    /// The distinct kernels, in the order of their first launches.
    pub fn sites(&self) -> &[Site] {
        &self.sites
    }

    /// Every schedule that fits the target's limits. The default is one of them.
    pub fn space(&self, site: &Site) -> Vec<Schedule> {
        let group = &self.fused.groups[site.group];
        template::space(&self.fused, group, &machine_for(&self.fused, group, &site.bucket))
    }

    /// A plan with one launch of the kernel, and the value that each knob took.
    ///
    /// Its inputs are the flat tensors that the kernel reads, less the weights, and its output is the one that it
    /// writes. With an empty schedule the kernel is the untuned model's own, whose defaults are for typical sizes and
    /// not for the bucket's. Its name ends in `number`, so that trials can share a program.
    pub fn trial(&self, site: &Site, schedule: &Schedule, number: usize) -> Result<(Plan, Schedule), Error> {
        let (fused, group) = (&self.fused, &self.fused.groups[site.group]);
        let machine = if schedule.is_empty() { fused.machine.clone() } else { machine_for(fused, group, &site.bucket) };
        let emitted = template::emit(fused, group, &machine, schedule)?.ok_or_else(|| misfit(schedule, &site.label))?;
        let mut plan = empty_plan(fused, Signature::default());
        let mut homes = HashMap::new();
        for argument in &emitted.arguments {
            if !homes.contains_key(argument) {
                let buffer = self.trial_buffer(argument, group, &mut plan.signature)?;
                homes.insert(argument, plan.buffers.len());
                plan.buffers.push(buffer);
            }
        }
        let source = print::print(&emitted.kernel, machine.target.backend);
        plan.kernels.push(label(fused, group, &emitted.kernel, &source, number));
        plan.steps.push(Step::Launch(Launch {
            kernel: 0,
            buffers: emitted.arguments.iter().map(|argument| homes[argument]).collect(),
            scalars: emitted.kernel.dims.iter().map(|scalar| scalar.eval(&self.dims).into()).collect(),
            groups: emitted.kernel.groups.eval(&self.dims).into(),
            nodes: node_names(&fused.graph, group),
        }));
        Ok((plan, emitted.knobs))
    }

    fn trial_buffer(&self, argument: &Argument, group: &Group, signature: &mut Signature) -> Result<Buffer, Error> {
        let graph = &self.fused.graph;
        let node = match argument {
            Argument::Tensor(node) if !matches!(graph[*node].kind, Kind::Constant(_)) => *node,
            _ => return buffer_for(argument, graph),
        };
        let (dtype, len) = (self.fused.storage.dtypes[node], Sym::from(graph[node].elements().eval(&self.dims)));
        let port = Port { name: format!("%{node}"), dtype, shape: vec![len.clone()] };
        let role = if node == group.root { Role::Output(0) } else { Role::Input(signature.inputs.len()) };
        if node == group.root { &mut signature.outputs } else { &mut signature.inputs }.push(port);
        Ok(Buffer { role, bytes: len * dtype.size() })
    }
}
