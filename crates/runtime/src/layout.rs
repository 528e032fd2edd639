//! A plan's sizes at one value of its free dimensions, checked against the limits before anything is allocated.

use crate::error::describe;
use crate::validate::images;
use crate::{Error, Result, host};
use tensmith_plan::{Launch, Plan, Processor, Role, Step, Target, Tensor};

/// CUDA's limit on a grid, which every device is held to.
const MAX_GROUPS: i64 = i32::MAX as i64;
pub(crate) const STATUS_BYTES: usize = size_of::<i32>();

pub(crate) struct Limits {
    device: String,
    buffer_bytes: u64,
    total_bytes: u64,
    /// The most texels in an image over a buffer.
    image_line: u64,
    /// The host's memory, if that is what the device uses.
    host_bytes: Option<u64>,
}

pub(crate) struct Layout {
    pub dims: Vec<i64>,
    /// The bytes of each buffer.
    pub buffers: Vec<usize>,
    /// The shape of each output.
    pub outputs: Vec<Vec<usize>>,
    /// The launches that have any groups.
    pub grids: Vec<Grid>,
}

pub(crate) struct Grid {
    pub step: usize,
    pub groups: u32,
    pub scalars: Vec<i64>,
}

impl Layout {
    pub fn new(plan: &Plan, dims: Vec<i64>, limits: &Limits) -> Result<Self> {
        let buffers = (0..plan.buffers.len())
            .map(|id| limits.check_buffer(plan, id, plan.buffers[id].bytes.eval(&dims)))
            .collect::<Result<Vec<_>>>()?;
        limits.check_together(plan, &buffers)?;
        let outputs = Self::ports(plan, &dims, &buffers, true)?;
        let mut grids = Vec::with_capacity(plan.steps.len());
        for (step, Step::Launch(launch)) in plan.steps.iter().enumerate() {
            grids.extend(Grid::new(plan, step, launch, &dims)?);
        }
        Ok(Self { dims, buffers, outputs, grids })
    }

    /// Checks that the inputs fit buffers of these sizes. If asked, it does the same for the outputs, and gives their shapes.
    pub fn ports(plan: &Plan, dims: &[i64], buffers: &[usize], with_outputs: bool) -> Result<Vec<Vec<usize>>> {
        let mut outputs = vec![Vec::new(); plan.signature.outputs.len()];
        for (id, buffer) in plan.buffers.iter().enumerate() {
            let port = match buffer.role {
                Role::Input(port) => &plan.signature.inputs[port],
                Role::Output(port) if with_outputs => &plan.signature.outputs[port],
                _ => continue,
            };
            let shape = port.shape.iter().map(|extent| usize::try_from(extent.eval(dims)).ok());
            let shape: Vec<_> = shape
                .collect::<Option<_>>()
                .ok_or_else(|| Error::Plan(format!("{} has a negative extent", buffer_name(plan, id))))?;
            if Tensor::byte_len(port.dtype, &shape)? > buffers[id] {
                return Err(Error::Plan(format!("{} is larger than its buffer", buffer_name(plan, id))));
            }
            if let Role::Output(port) = buffer.role {
                outputs[port] = shape;
            }
        }
        Ok(outputs)
    }
}

impl Grid {
    pub fn new(plan: &Plan, step: usize, launch: &Launch, dims: &[i64]) -> Result<Option<Self>> {
        let kernel = &plan.kernels[launch.kernel];
        let past_limit = |what| Error::Limit(format!("{} {what}", describe(&kernel.name, &launch.nodes)));
        let groups = match launch.groups.eval(dims) {
            0 => return Ok(None),
            groups @ 1..=MAX_GROUPS => groups as u32,
            groups => return Err(past_limit(format!("needs {groups} groups; expected 0 to {MAX_GROUPS}"))),
        };
        let scalars: Vec<_> = launch.scalars.iter().map(|scalar| scalar.eval(dims)).collect();
        if let Some(scalar) = scalars.iter().find(|&&scalar| !kernel.wide && i32::try_from(scalar).is_err()) {
            return Err(past_limit(format!("indexes with 32 bits, too few for {scalar}")));
        }
        Ok(Some(Self { step, groups, scalars }))
    }
}

impl Limits {
    pub fn new(target: &Target, total_bytes: u64) -> Self {
        let host_bytes = matches!(target.processor, Processor::Cpu { .. }).then(host::memory_bytes);
        let (buffer_bytes, image_line) = (target.max_buffer_bytes, target.features.image_line);
        Self { device: target.name.clone(), buffer_bytes, total_bytes, image_line, host_bytes }
    }

    /// Refuses what can never fit, before time is spent on building.
    pub fn check_fixed_sizes(&self, plan: &Plan) -> Result<()> {
        let mut sizes = Vec::with_capacity(plan.buffers.len());
        for (id, buffer) in plan.buffers.iter().enumerate() {
            let fixed = buffer.bytes.as_const().map(|bytes| self.check_buffer(plan, id, bytes)).transpose()?;
            if let Role::Constant(tensor) = &buffer.role
                && fixed != Some(tensor.bytes().len())
            {
                let (said, has) = (&buffer.bytes, tensor.bytes().len());
                return Err(Error::Plan(format!("buffer {id} is of {said} bytes, but its constant has {has}")));
            }
            sizes.push(fixed.unwrap_or(0));
        }
        images::check_lines(plan, &sizes, &self.device, self.image_line)?;
        self.check_total(plan, &sizes)
    }

    /// Checks the sizes of all the buffers.
    pub fn check_together(&self, plan: &Plan, buffers: &[usize]) -> Result<()> {
        self.check_total(plan, buffers)?;
        images::check_lines(plan, buffers, &self.device, self.image_line)
    }

    pub fn at_most_a_buffer(&self, bytes: usize) -> usize {
        (bytes as u64).min(self.buffer_bytes) as usize
    }

    pub fn check_buffer(&self, plan: &Plan, id: usize, bytes: i64) -> Result<usize> {
        match usize::try_from(bytes) {
            Ok(bytes) if bytes as u64 <= self.buffer_bytes => Ok(bytes),
            _ if bytes < 0 => Err(Error::Plan(format!("{} has a negative size", buffer_name(plan, id)))),
            _ => Err(Error::Limit(format!(
                "{} needs {bytes} bytes, but the largest buffer on {} is {} bytes",
                buffer_name(plan, id),
                self.device,
                self.buffer_bytes
            ))),
        }
    }

    /// A host that overcommits would grant each buffer, then kill the process as they fill.
    fn check_total(&self, plan: &Plan, buffers: &[usize]) -> Result<()> {
        let (mut total, mut ports) = (0u64, 0u64);
        for (buffer, &bytes) in plan.buffers.iter().zip(buffers) {
            total = total.saturating_add(bytes as u64);
            if matches!(buffer.role, Role::Input(_) | Role::Output(_)) {
                ports = ports.saturating_add(bytes as u64);
            }
        }
        let Self { device, total_bytes, .. } = self;
        let with_copies = total.saturating_add(ports);
        let shortfall = match self.host_bytes {
            _ if total > *total_bytes => format!("{total} bytes of memory, but {device} has {total_bytes}"),
            Some(has) if with_copies > has => format!(
                "{with_copies} bytes of memory with the caller's inputs and outputs, but this process may use {has}"
            ),
            _ => return Ok(()),
        };
        Err(Error::Limit(format!("the model needs {shortfall}")))
    }
}

pub(crate) fn buffer_name(plan: &Plan, id: usize) -> String {
    match plan.buffers[id].role {
        Role::Input(port) => format!("input {:?}", plan.signature.inputs[port].name),
        Role::Output(port) => format!("output {:?}", plan.signature.outputs[port].name),
        Role::Constant(_) => format!("a constant (buffer {id})"),
        Role::Status => "the fault flag".into(),
        Role::Scratch => format!("an intermediate tensor (buffer {id})"),
    }
}
