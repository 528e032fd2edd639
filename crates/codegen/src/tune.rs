//! What a tuner works with: a model's distinct kernels, the schedules that each may take, and a plan to time one in.

use crate::assemble::{buffer_for, empty_plan};
use crate::fuse::Group;
use crate::label::{describe, label, node_names};
use crate::lower::winograd;
use crate::machine::Machine;
use crate::template::{self, Argument, Emitted};
use crate::{Error, Fused, Precision, Report, Schedule, print};
use std::cell::RefCell;
use std::collections::{BTreeSet, HashMap};
use tensmith_graph::{Graph, Kind, Node, NodeId};
use tensmith_plan::sym::Atom;
use tensmith_plan::{Buffer, Launch, Plan, Port, Role, Signature, Step, Sym, Target};

/// Changes whenever a knob's meaning does, which makes older schedules void.
pub const TEMPLATE_VERSION: u32 = 1;

/// The knob of the whole model: the largest side of Winograd's tiles, or zero for none.
const WINOGRAD: &str = "winograd";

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
    /// Of `tuned`, only the schedule of [`rewrites`] matters here.
    pub fn new(
        graph: Graph,
        target: &Target,
        precision: Precision,
        tuned: &Tuned,
        dims: &[i64],
    ) -> Result<Self, Error> {
        let (fused, mut sites) = (Fused::new(graph, target, precision, tuned)?, Vec::<Site>::new());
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
                    has_gather: group.nodes.iter().any(|&node| matches!(fused.graph[node].kind, Kind::Gather { .. })),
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
    /// Its inputs are the flat tensors that the kernel reads, less the weights, and its output is the one that it writes.
    /// With an empty schedule the kernel is the untuned model's own, whose defaults are for typical sizes and not for the
    /// bucket's. Its name ends in `number`, so that trials can share a program.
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

/// The choice of rewrites, if the model has any to choose: its site, its default and its space. A trial is the whole
/// model, compiled with that schedule. It changes the kernels, so it is to be tuned before them.
pub fn rewrites(graph: &Graph, target: &Target, precision: Precision) -> Option<(Site, Schedule, Vec<Schedule>)> {
    let machine = Machine::new(target, precision, &graph.signature);
    let (key, largest) = (rewrites_key(graph, &machine)?, winograd::largest_tile(&machine));
    let site = Site { key, label: "Winograd convolutions".into(), group: usize::MAX, ..Site::default() };
    let schedule = |side: usize| Schedule::from([(WINOGRAD.into(), side)]);
    Some((site, schedule(winograd::default_tile(&machine)), (0..=largest).step_by(2).map(schedule).collect()))
}

fn rewrites_key(graph: &Graph, machine: &Machine) -> Option<String> {
    let largest = winograd::largest_tile(machine);
    let affected = graph.nodes.iter().filter(|node| winograd::tile_for(graph, node, machine, largest).is_some());
    let spaces: Vec<_> = affected.map(|node| numbered_dims(graph).shape_text(&node.space())).collect();
    (!spaces.is_empty()).then(|| hash(&format!("{WINOGRAD}\n{}", spaces.join("\n"))))
}

pub(crate) fn winograd_tile(graph: &Graph, machine: &Machine, tuned: &Tuned) -> usize {
    let chosen = || tuned.get(&rewrites_key(graph, machine)?)?.last()?.1.get(WINOGRAD).copied();
    chosen().map_or(winograd::default_tile(machine), |side| side.min(winograd::largest_tile(machine)))
}

/// The kernels of one group: one for each tuned bucket, and the default for all other sizes. At any size, all but one
/// have no groups. A schedule that does not apply adds a note.
pub(crate) fn variants(
    fused: &Fused,
    group: &Group,
    tuned: &Tuned,
    report: &mut Report,
) -> Result<Vec<Emitted>, Error> {
    if template::is_staged(&fused.graph, group) {
        return template::emit_stages(fused, group);
    }
    if let Some((_, pins)) = tuned.get(PINNED).and_then(|entries| entries.last())
        && let Some(emitted) = pinned(fused, group, pins)?
    {
        report.keys.insert(PINNED.into());
        return Ok(vec![emitted]);
    }
    let found = (!tuned.is_empty()).then(|| tuned.get_key_value(&kernel_key(fused, group))).flatten();
    report.keys.extend(found.map(|(key, _)| key.clone()));
    let (entries, notes) = (found.map(|(_, entries)| entries), &mut report.notes);
    let (dims, mut variants, mut elsewhere) = (dims_of(&fused.graph, group), Vec::new(), Sym::from(1));
    let mut seen = BTreeSet::new();
    for (bucket, schedule) in entries.into_iter().flatten().rev().filter(|(bucket, _)| seen.insert(bucket)) {
        let is_bucket = bucket.len() == dims.len() && bucket.iter().all(|top| top.is_power_of_two() && *top < 1 << 62);
        let emit = || template::emit(fused, group, &machine_for(fused, group, bucket), schedule);
        let Some(mut emitted) = is_bucket.then(emit).transpose()?.flatten() else {
            let note = misfit(schedule, &describe(fused, group)).0;
            notes.extend((!notes.contains(&note)).then_some(note));
            continue;
        };
        let holds = |margin: Sym| (margin + 1).greater(0).lesser(1);
        let within = |(&dim, &top): (&usize, &u64)| {
            holds(Sym::dim(dim) - (top / 2 + 1) as i64) * holds(Sym::from(top as i64) - Sym::dim(dim))
        };
        let inside = Sym::product(&dims.iter().zip(bucket).map(within).collect::<Vec<_>>());
        emitted.kernel.groups = &emitted.kernel.groups * &inside;
        emitted.is_tuned = true;
        elsewhere = elsewhere - inside;
        variants.push(emitted);
    }
    if !elsewhere.is(0) {
        let emitted = template::emit(fused, group, &fused.machine, &Schedule::new())?;
        let mut emitted = emitted.ok_or_else(|| misfit(&Schedule::new(), &describe(fused, group)))?;
        emitted.kernel.groups = &emitted.kernel.groups * elsewhere;
        variants.push(emitted);
    }
    Ok(variants)
}

/// The kernel with these values, if any of its schedules has them. The other knobs move as little as they must.
fn pinned(fused: &Fused, group: &Group, pins: &Schedule) -> Result<Option<Emitted>, Error> {
    let emit = |schedule: &Schedule| template::emit(fused, group, &fused.machine, schedule);
    if let Some(emitted) = emit(pins)? {
        return Ok(Some(emitted));
    }
    let mut space = template::space(fused, group, &fused.machine);
    space.retain(|schedule| pins.iter().all(|(name, value)| schedule.get(name) == Some(value)));
    if space.is_empty() {
        return Ok(None);
    }
    let usual = emit(&Schedule::new())?.map(|emitted| emitted.knobs).unwrap_or_default();
    let distance = |schedule: &&Schedule| -> f64 {
        let ratios =
            schedule.iter().filter_map(|(name, &value)| Some((value + 1) as f64 / (usual.get(name)? + 1) as f64));
        ratios.map(|ratio| ratio.ln().abs()).sum()
    };
    space.iter().min_by(|a, b| distance(a).total_cmp(&distance(b))).map_or(Ok(None), emit)
}

fn misfit(schedule: &Schedule, label: &str) -> Error {
    Error(format!("the schedule {schedule:?} does not apply to the kernel of {label}"))
}

/// A bucket's kernels are made for its largest sizes, whatever sizes they were tuned at.
fn machine_for(fused: &Fused, group: &Group, bucket: &Bucket) -> Machine {
    fused.machine.expecting(dims_of(&fused.graph, group).into_iter().zip(bucket.iter().map(|&top| top as i64)))
}

fn dims_of(graph: &Graph, group: &Group) -> BTreeSet<usize> {
    let dims = RefCell::new(BTreeSet::new());
    let note = |atom: &Atom| {
        dims.borrow_mut().extend(if let Atom::Dim(dim) = atom { Some(*dim) } else { None });
        false
    };
    group.nodes.iter().flat_map(|&node| graph[node].space()).for_each(|extent| _ = extent.mentions(&note));
    dims.into_inner()
}

/// Hashes the group as a graph of its own, in the graph's text form.
fn kernel_key(fused: &Fused, group: &Group) -> String {
    let Fused { graph, storage, .. } = fused;
    let members: Vec<NodeId> = group.reads.iter().chain(&group.nodes).copied().collect();
    let (mut alone, mut placing) = (Graph { signature: numbered_dims(graph), ..Graph::default() }, String::new());
    for (position, &id) in members.iter().enumerate() {
        let mut node = Node { origin: None, ..graph[id].clone() };
        if position < group.reads.len() {
            placing += if matches!(node.kind, Kind::Constant(_)) { "constant " } else { "" };
            (node.kind, node.inputs) = (Kind::Input(0), Vec::new());
        }
        node.inputs.iter_mut().for_each(|input| *input = members.iter().position(|id| id == input).unwrap_or(0));
        placing += &format!("{} {:?}\n", storage.dtypes[id], storage.layouts.orders[id]);
        alone.push(node);
    }
    hash(&format!("{alone}{placing}"))
}

fn numbered_dims(graph: &Graph) -> Signature {
    Signature { dims: (0..graph.signature.dims.len()).map(|dim| format!("d{dim}")).collect(), ..Signature::default() }
}

fn hash(text: &str) -> String {
    blake3::hash(text.as_bytes()).to_hex()[..24].into()
}
