//! Compiling a model ahead of time, into one file.

use crate::device::Choice;
use crate::{Error, ErrorKind, Options, Progress, Result, engine, files, target};
use std::io::Write;
use std::path::Path;
use tensmith_artifact::{Artifact, Settings, Variant};
use tensmith_graph::Graph;
use tensmith_plan::{DType, Target, Tensor};

/// What [`Source::build`](crate::Source::build) wrote.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Built {
    /// The name of each target.
    pub targets: Vec<String>,
    /// The file's size.
    pub bytes: u64,
}

pub(crate) fn build(graph: Graph, names: &[&str], device: &Choice, path: &Path, options: &Options) -> Result<Built> {
    let targets = find_targets(names, device, options)?;
    files::writing(path, || files::stage(path).map(drop))?;
    // The last target takes the graph itself, whose weights are then freed as they are packed.
    let graphs = std::iter::repeat_n(graph, targets.len());
    let variants =
        graphs.zip(&targets).map(|(graph, target)| variant(graph, target, options)).collect::<Result<_>>()?;

    let settings =
        Settings { precision: options.precision.to_string(), dims: options.pinned_dims().into_iter().collect() };
    let artifact = Artifact::new(settings, variants).map_err(|error| Error::artifact(ErrorKind::Compile, error))?;
    let mut bytes = 0;
    files::writing(path, || {
        files::replace(path, |file| {
            bytes = artifact.write(file)?;
            file.flush()?;
            // Otherwise a power cut could keep the rename and lose the contents.
            Ok(file.get_ref().sync_all()?)
        })
    })?;
    Ok(Built { targets: targets.into_iter().map(|target| target.name).collect(), bytes })
}

fn find_targets(names: &[&str], device: &Choice, options: &Options) -> Result<Vec<Target>> {
    let mut targets = Vec::new();
    for name in names.iter().copied().map(Some).chain(names.is_empty().then_some(None)) {
        let target = target::find(name, device, options)?.ok_or_else(|| {
            Error::new(ErrorKind::Usage, "the reference interpreter has no code to build")
                .with_help("name another target (--target), such as cpu, aarch64, mali-g52 or sm_80")
        })?;
        if !targets.contains(&target) {
            targets.push(target);
        }
    }
    Ok(targets)
}

fn variant(graph: Graph, target: &Target, options: &Options) -> Result<Variant> {
    let (plan, report) = engine::generate(graph, target, None, options)?;
    let progress = |done, total| options.report(Progress::Building { done, total });
    let plan = tensmith_runtime::prebuild(plan, &options.runtime().cache, &progress)
        .map_err(|error| Error::runtime(error).context(format_args!("cannot build for {}", target.name)))?;
    let report = serde_json::to_vec(&report).map_err(|error| Error::new(ErrorKind::Compile, error))?;
    Ok(Variant { plan, report: Tensor::from_bytes(DType::U8, &[report.len()], &report).map_err(Error::tensor)? })
}
