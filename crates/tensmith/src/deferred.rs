//! Models that are compiled when they are run, because their inputs decide ranks or axes.

use crate::error::quoted;
use crate::isolation::Opened;
use crate::{Error, ErrorKind, Model, Options, Result, Source, Tensors};
use std::collections::VecDeque;
use std::time::SystemTime;
use tensmith_onnx::{Assumptions, Given, Location};

/// The most compiled forms that wait beside the one in use. Each has its own copy of the weights.
const SPARE_FORMS: usize = 7;

/// A model that cannot become a graph without inputs.
pub(crate) struct Deferred {
    location: Location,
    stamp: Option<(u64, SystemTime)>,
    /// Why not.
    cause: String,
    needs_extents: bool,
}

/// The compiled forms of a deferred model.
pub(crate) struct Forms {
    deferred: Deferred,
    opened: Option<Opened>,
    options: Options,
    /// Of the form in use. There is none before the first run.
    current: Option<Assumptions>,
    /// The last used first.
    spare: VecDeque<(Assumptions, Model)>,
}

impl Deferred {
    pub(crate) fn new(location: Location, error: &tensmith_onnx::Error) -> Self {
        let needs_extents = error.waiting().is_some_and(|waiting| waiting.extents);
        Self { stamp: stamp(&location), location, cause: error.to_string(), needs_extents }
    }

    /// For work that has no inputs.
    pub(crate) fn refusal(&self) -> Error {
        let cure =
            if self.needs_extents { "pin the free dimensions" } else { "make those inputs constants in the file" };
        let help = format!("it can be run, checked and tuned on given inputs; for this, {cure}");
        Error::new(ErrorKind::Model, &self.cause).with_help(help)
    }

    /// The model as it is for these inputs.
    pub(crate) fn source(&self, inputs: &Tensors, options: &Options) -> Result<(Source, Assumptions)> {
        if stamp(&self.location) != self.stamp {
            let cause = "the model has to be compiled for these inputs, but its file has changed or gone";
            return Err(Error::new(ErrorKind::Model, cause).with_help("load the model again"));
        }
        let given = given(inputs);
        let (graph, traced, assumptions) = tensmith_onnx::import_for(&self.location, &options.pinned_dims(), &given)
            .map_err(|error| {
                let wanted = error.waiting().into_iter().flat_map(|waiting| &waiting.values);
                let missing: Vec<_> = wanted.filter(|name| !given.contains_key(*name)).collect();
                if missing.is_empty() {
                    return Error::onnx(error);
                }
                Error::new(ErrorKind::Input, format!("the values of {} decide the model's shapes", quoted(missing)))
                    .with_help("give those inputs, since they cannot be made up")
            })?;
        Ok((Source::from_traced(graph, traced, options)?, assumptions))
    }
}

impl Forms {
    pub(crate) fn new(deferred: Deferred, opened: Option<Opened>, options: Options) -> Box<Self> {
        Self { deferred, opened, options, current: None, spare: VecDeque::new() }.into()
    }

    pub(crate) fn make_up_inputs(&self, given: &Tensors) -> Result<Tensors> {
        self.deferred.source(given, &self.options)?.0.make_up_inputs(given)
    }

    /// The form for these inputs, unless it is the one in use.
    fn other(&mut self, inputs: &Tensors) -> Result<Option<(Assumptions, Model)>> {
        let given = given(inputs);
        if self.current.as_ref().is_some_and(|assumptions| assumptions.hold(&given)) {
            return Ok(None);
        }
        if let Some(place) = self.spare.iter().position(|(assumptions, _)| assumptions.hold(&given)) {
            return Ok(self.spare.remove(place));
        }
        let (source, assumptions) = self.deferred.source(inputs, &self.options)?;
        source.check(inputs)?;
        self.spare.truncate(SPARE_FORMS - 1);
        Ok(Some((assumptions, source.compile_on(Some(self.opened.clone()))?)))
    }
}

impl Model {
    /// Makes a deferred model the form that suits these inputs.
    pub(crate) fn settle(&mut self, inputs: &Tensors) -> Result<()> {
        let Some(forms) = &mut self.forms else { return Ok(()) };
        let Some((assumptions, mut other)) = forms.other(inputs)? else { return Ok(()) };
        std::mem::swap(self, &mut other);
        self.forms = other.forms.take().map(|mut forms| {
            if let Some(before) = forms.current.replace(assumptions) {
                forms.spare.push_front((before, other));
            }
            forms
        });
        Ok(())
    }
}

fn given(inputs: &Tensors) -> Given {
    inputs.iter().map(|(name, tensor)| (name.to_string(), tensor.0.clone())).collect()
}

fn stamp(location: &Location) -> Option<(u64, SystemTime)> {
    let Location::File(path) = location else { return None };
    path.metadata().and_then(|metadata| Ok((metadata.len(), metadata.modified()?))).ok()
}
