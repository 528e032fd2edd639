//! A traced function as a model of its own.

use super::Traced;
use crate::array::Spec;
use crate::array::operation::Lowered;
use crate::{Built, Error, ErrorKind, Result, Source};
use std::path::Path;
use tensmith_graph::{Builder, Graph};

impl Traced {
    /// The function as a model, to inspect, tune, compile or build. Captured arrays are its weights.
    ///
    /// Its inputs and outputs take these names. Those that are left out are `input0`, `output0` and so on.
    pub fn to_source(&self, inputs: &[&str], outputs: &[&str]) -> Result<Source> {
        let options = self.device().options().with_schedule(self.schedule.clone());
        Source::from_graph(self.graph(inputs, outputs)?, &options)
    }

    /// Writes it as a `.tsm` artifact for these targets, or with none for its own device. See [`Source::build`].
    pub fn export(&self, targets: &[&str], path: impl AsRef<Path>) -> Result<Built> {
        self.to_source(&[], &[])?.build(targets, path)
    }

    pub(in crate::array) fn graph(&self, inputs: &[&str], outputs: &[&str]) -> Result<Graph> {
        let recording = &self.recording;
        if !self.is_reusable() || recording.mentioned.len() > recording.names.len() {
            return Err(Error::new(ErrorKind::Usage, "the function depends on another that is being traced"));
        }
        let (inputs, outputs) = (names("input", inputs, self.parameters())?, names("output", outputs, self.results())?);
        let weights = recording.tensors(u64::MAX)?;
        let build = || -> Lowered<Graph> {
            let mut builder = Builder::new();
            let dims: Vec<_> = recording.names.iter().map(|name| builder.dim(&name.to_string())).collect();
            let mut nodes = Vec::new();
            for (name, spec) in inputs.iter().zip(&recording.parameters) {
                let shape: Vec<_> = spec.shape().iter().map(|size| recording.at(size, &dims)).collect();
                nodes.push(builder.input(name, spec.dtype().inner(), &shape)?);
            }
            for tensor in weights.into_iter().flatten() {
                nodes.push(builder.constant(tensor)?);
            }
            let results = recording.lower(&mut builder, &nodes, &dims)?;
            outputs.iter().zip(results).for_each(|(name, node)| builder.output(name, node));
            Ok(builder.finish())
        };
        build().map_err(Error::graph)
    }
}

fn names(kind: &str, given: &[&str], ports: &[Spec]) -> Result<Vec<String>> {
    let name = |i: usize| given.get(i).map_or_else(|| format!("{kind}{i}"), ToString::to_string);
    let names: Vec<_> = (0..ports.len()).map(name).collect();
    let cause = match names.iter().enumerate().find(|(i, name)| names[..*i].contains(name)) {
        Some((_, name)) => format!("two {kind}s are named {name:?}"),
        None if given.len() > ports.len() => format!("{} names were given for {} {kind}s", given.len(), ports.len()),
        None => return Ok(names),
    };
    Err(Error::new(ErrorKind::Usage, cause))
}
