//! What the compiler made of a model, from [`Source::inspect`](crate::Source::inspect) or [`Model::inspect`].
//!
//! The text in these types is for people, and its wording may change.

mod describe;
mod html;

use crate::{BenchOptions, DType, Error, ErrorKind, Extent, Model, Peak, Port, Profile, Result, Shape, Tensors, files};
use serde::Serialize;
use std::path::Path;
use tensmith_codegen::KernelReport;
use tensmith_plan::{Flow, Signature};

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
    /// What each launch took on a device. Only [`Model::inspect`] measures it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub timing: Option<Profile>,
    /// Of the model, if it came from a file.
    #[serde(skip)]
    pub(crate) file_name: Option<String>,
    /// The name and the source of each distinct kernel.
    #[serde(skip)]
    sources: Vec<(String, String)>,
    /// That of a source file.
    #[serde(skip)]
    extension: &'static str,
    /// One for each of `kernels`.
    #[serde(skip)]
    pub(crate) reports: Vec<KernelReport>,
    /// The one that the reports' sizes are in.
    #[serde(skip)]
    pub(crate) signature: Signature,
    #[serde(skip)]
    pub(crate) flow: Vec<Flow>,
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

impl Model {
    /// As [`Source::inspect`](crate::Source::inspect), of the kernels that are loaded, with their [`Profile`] on these
    /// inputs. It takes a few seconds, as it also measures the device's [`Peak`].
    pub fn inspect(&mut self, inputs: &Tensors) -> Result<Inspection> {
        let no_kernels = || {
            Error::new(ErrorKind::Device, "the reference interpreter has no kernels to time")
                .with_help("name another device, or none to leave the times out")
        };
        self.settle(inputs)?;
        self.engine.loaded().ok_or_else(no_kernels)?;
        let mut profile = self.bench(inputs, &BenchOptions::new().profile(true))?.profile.ok_or_else(no_kernels)?;
        // Only now, since a run may have made the device refuse the first plan.
        let (inspection, opened, options) = self.engine.loaded().ok_or_else(no_kernels)?;
        match Peak::measure(opened, options, self.precision, self.device.id.contains("://")) {
            Ok(peak) => profile.hold_beside(peak),
            Err(error) => options.warn(&format!("the device's peak could not be measured: {}", error.cause())),
        }
        Ok(Inspection { timing: Some(profile), file_name: self.file_name.clone(), ..inspection.clone() })
    }
}

impl Memory {
    /// The name, the count of buffers and the size of each role that has a total.
    #[doc(hidden)]
    pub fn totals(&self) -> [(&'static str, usize, &Extent); 4] {
        let Self { input_bytes, output_bytes, constant_bytes, scratch_bytes, .. } = self;
        [("input", input_bytes), ("output", output_bytes), ("constant", constant_bytes), ("scratch", scratch_bytes)]
            .map(|(role, bytes)| (role, self.buffers.iter().filter(|buffer| buffer.role == role).count(), bytes))
    }
}

impl Inspection {
    /// The source of each distinct kernel, one after another.
    pub fn source(&self) -> String {
        self.sources.iter().map(|(_, source)| source.as_str()).collect::<Vec<_>>().join("\n")
    }

    /// Writes each distinct kernel to `folder`, as a `.c`, `.cl` or `.cu` file that compiles on its own.
    pub fn write_kernels(&self, folder: impl AsRef<Path>) -> Result<()> {
        let folder = folder.as_ref();
        files::writing(folder, || Ok(std::fs::create_dir_all(folder)?))?;
        for (name, source) in &self.sources {
            files::write_text(&folder.join(format!("{name}.{}", self.extension)), source)?;
        }
        Ok(())
    }

    /// Writes one web page that needs no other file and runs no script: the fused graph, each kernel's source, the
    /// memory plan, and the [`timing`](Self::timing) if there is one. The name of a model or a tensor file is refused.
    pub fn write_html(&self, path: impl AsRef<Path>) -> Result<()> {
        files::write_report(path.as_ref(), &html::page(self))
    }
}
