//! A `.tsm` file in the place of an ONNX model.

use crate::device::Choice;
use crate::error::quoted;
use crate::inspect::Inspection;
use crate::isolation::{self, Opened};
use crate::{Error, ErrorKind, Options, Precision, Result, files, remote, target};
use serde::Deserialize;
use std::io::{BufRead, Read};
use std::path::Path;
use tensmith_artifact::{Artifact, Variant};
use tensmith_codegen::Report;
use tensmith_plan::sym::Atom;
use tensmith_plan::{Signature, Sym};
use tensmith_remote::fleet::Url;
use tensmith_runtime::{DeviceInfo, DeviceSpec};

/// By its name, so that a damaged one is not taken for ONNX, or else by its first bytes.
///
/// An artifact holds native code and an ONNX model none, so one may not pass as the other.
pub(crate) fn is_artifact(path: &Path) -> Result<bool> {
    let is_named = |wanted| path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(wanted));
    let mut start = [0; 8];
    let has_magic = files::open(path).is_ok_and(|(mut file, _)| file.read_exact(&mut start).is_ok())
        && tensmith_artifact::has_magic(&start);
    if has_magic && is_named("onnx") {
        let cause = format!("{} is an artifact, which holds native code, and not an ONNX model", path.display());
        return Err(Error::new(ErrorKind::Model, cause).with_help("if you trust it, rename it to end in .tsm"));
    }
    Ok(has_magic || is_named("tsm"))
}

/// Names a Git LFS pointer or a web page. Any other fault is left to the artifact's own reader.
pub(crate) fn refuse_impostor(path: &Path) -> Result<()> {
    let Ok((mut file, _)) = files::open(path) else { return Ok(()) };
    files::reading(path, || files::refuse_impostor(file.fill_buf()?, "an artifact"))
}

pub(crate) fn precision(artifact: &Artifact) -> Result<Precision> {
    artifact.settings.precision.parse()
}

/// The artifact's signature with the options' dimensions pinned. It fails if they ask for what was not built.
pub(crate) fn signature(artifact: &Artifact, options: &Options) -> Result<Signature> {
    let fixed = |what: String| {
        Error::new(ErrorKind::Model, format!("the artifact was built with {what}"))
            .with_help("leave that option out, or build the artifact again with it")
    };
    let built = precision(artifact)?;
    if options.has_precision && options.precision != built {
        return Err(fixed(format!("precision {built}, not {}", options.precision)));
    }
    let mut signature = artifact.signature().clone();
    for (name, size) in options.pinned_dims() {
        match (signature.dims.iter().position(|dim| *dim == name), artifact.settings.dims.get(&name)) {
            (Some(dim), _) => pin(&mut signature, dim, size)?,
            (None, Some(&built)) if built == size => {}
            (None, Some(built)) => return Err(fixed(format!("dimension {name:?} pinned to {built}, not {size}"))),
            (None, None) => {
                let free = quoted(&artifact.signature().dims);
                let cause = format!("the artifact has no dimension {name:?}; its free ones are {free}");
                return Err(Error::new(ErrorKind::Model, cause));
            }
        }
    }
    Ok(signature)
}

/// The kernels stay as they are. Only what the model is said to take changes.
fn pin(signature: &mut Signature, dim: usize, size: usize) -> Result<()> {
    let (name, most) = (signature.dims.remove(dim), tensmith_plan::sym::MAX_DIM);
    let size = i64::try_from(size).ok().filter(|&size| size <= most).ok_or_else(|| {
        Error::new(ErrorKind::Limit, format!("dimension {name:?} is pinned to {size}; expected at most {most}"))
    })?;
    let value = |atom: &Atom| match *atom {
        Atom::Dim(other) if other == dim => Some(size.into()),
        Atom::Dim(other) if other > dim => Some(Sym::dim(other - 1)),
        _ => None,
    };
    let extents = signature.inputs.iter_mut().chain(&mut signature.outputs).flat_map(|port| &mut port.shape);
    let bounds = signature.requirements.iter_mut().flat_map(|need| [&mut need.low, &mut need.high]);
    extents.chain(bounds).for_each(|size| *size = size.replace(&value));
    Ok(())
}

pub(crate) fn open_device(artifact: &Artifact, device: &Choice, options: &Options) -> Result<Opened> {
    match device {
        Choice::Device(DeviceSpec::Auto) => {
            artifact.find_device(|spec| isolation::open(spec, options), |opened| opened.device.info())
        }
        Choice::Remote(url) if url.spec == DeviceSpec::Auto => {
            // One at a time, since each takes a lease, and a key may have a single machine.
            let open = |spec| remote::open(&Url { spec, ..url.clone() }, options);
            let fits = |opened: &Opened| artifact.candidates(opened.device.info()).is_ok();
            let best = Some(open(DeviceSpec::Auto)?).filter(fits);
            let mut others = [DeviceSpec::Cpu, DeviceSpec::OpenCl(None)].into_iter();
            best.or_else(|| others.find_map(|spec| open(spec).ok().filter(fits))).map_or_else(|| open(url.spec), Ok)
        }
        _ => device.open(options)?.ok_or_else(|| has_no_graph("run on the reference interpreter")),
    }
}

/// `doing` follows "so it cannot".
pub(crate) fn has_no_graph(doing: &str) -> Error {
    let cause = format!("the artifact is sound, but it holds kernels and not the model's graph, so it cannot {doing}");
    Error::new(ErrorKind::Model, cause).with_help("give the .onnx file that it was built from")
}

/// Shows the target that would be loaded on the one that is named, or on the options' device. With neither, the first.
pub(crate) fn inspect(
    artifact: &Artifact,
    name: Option<&str>,
    device: &Choice,
    options: &Options,
) -> Result<Inspection> {
    let shown = match artifact.variants().iter().position(|built| Some(built.plan.target.name.as_str()) == name) {
        Some(named) => named,
        None if name.is_none() && options.device.is_none() => 0,
        None => {
            let target = target::find(name, device, options)?;
            let target = target.ok_or_else(|| has_no_graph("be shown for the reference interpreter"))?;
            let id = tensmith_runtime::shell_word(name.or(options.device.as_deref()).unwrap_or_default());
            let candidates = artifact.candidates(&DeviceInfo { id, driver: String::new(), target });
            candidates.map_err(|error| Error::artifact(ErrorKind::Device, error))?[0].variant
        }
    };
    describe(artifact, &artifact.variants()[shown])
}

pub(crate) fn describe(artifact: &Artifact, variant: &Variant) -> Result<Inspection> {
    let targets = artifact.variants().iter().map(|variant| variant.plan.target.name.clone());
    Ok(Inspection::of_plan(&variant.plan, report(variant)?, targets.collect()))
}

fn report(variant: &Variant) -> Result<Report> {
    let mut reader = serde_json::Deserializer::from_slice(variant.report.bytes());
    // Size formulas keep to a limit of their own.
    reader.disable_recursion_limit();
    Report::deserialize(&mut reader)
        .map_err(|error| Error::new(ErrorKind::Model, format!("the artifact's report cannot be read: {error}")))
}
