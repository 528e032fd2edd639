//! Models that are compiled when they are run, because their inputs decide ranks or axes.
//!
//! An ordinary model may come to that too. Its graph takes it that a free dimension is not broadcast, for instance, and
//! says so in a requirement. Inputs that fail one get a form of their own, and are at fault only if none can be made.

use crate::error::quoted;
use crate::isolation::Opened;
use crate::{Error, ErrorKind, Model, Options, Result, Source, Tensors, inputs};
use std::collections::VecDeque;
use std::time::SystemTime;
use tensmith_onnx::{Assumptions, Given, Location, Pinned};
use tensmith_plan::Signature;

/// The most compiled forms that wait beside the one in use. Each has its own copy of the weights.
const SPARE_FORMS: usize = 7;

/// A model that can be imported again, for given inputs.
pub(crate) struct Deferred {
    location: Location,
    stamp: Option<(u64, SystemTime)>,
    /// That of its graph, if it has one without inputs.
    general: Option<Signature>,
}

/// Why a model has no graph without inputs.
pub(crate) struct Refusal {
    cause: String,
    needs_extents: bool,
}

/// The compiled forms of a deferred model.
pub(crate) struct Forms {
    deferred: Deferred,
    opened: Option<Opened>,
    options: Options,
    /// Of the form in use. A model that waits for its inputs has none before the first run.
    current: Option<Assumptions>,
    /// The last used first.
    spare: VecDeque<(Assumptions, Model)>,
}

impl Refusal {
    pub(crate) fn new(error: &tensmith_onnx::Error) -> Self {
        Self { cause: error.to_string(), needs_extents: error.waiting().is_some_and(|waiting| waiting.extents) }
    }

    /// For work that has no inputs.
    pub(crate) fn error(self) -> Error {
        let cure =
            if self.needs_extents { "pin the free dimensions" } else { "make those inputs constants in the file" };
        let help = format!("it can be run, checked and tuned on given inputs; for this, {cure}");
        Error::new(ErrorKind::Model, self.cause).with_help(help)
    }
}

impl Deferred {
    /// A model that cannot become a graph without inputs.
    pub(crate) fn new(location: Location) -> Self {
        Self { stamp: stamp(&location), location, general: None }
    }

    /// For the inputs that fail a requirement of the model's graph, if it has any.
    pub(crate) fn beside(general: &Signature, location: impl FnOnce() -> Option<Location>) -> Option<Self> {
        let location = if general.requirements.is_empty() { None } else { location() }?;
        Some(Self { general: Some(general.clone()), ..Self::new(location) })
    }

    /// The model as it is for these inputs.
    pub(crate) fn source(&self, given: &Tensors, options: &Options) -> Result<(Source, Assumptions)> {
        let check = |signature: &Signature| {
            let has_ones = || inputs::given_sizes(signature, given).contains(&Some(1));
            inputs::unmet(signature, given).map(|error| (error, has_ones()))
        };
        let (error, has_ones) = match self.general.as_ref().and_then(check) {
            Some(failure) => failure,
            None => {
                let form = self.import(given, options, Pinned::None)?;
                let Some(failure) = check(form.0.signature()) else { return Ok(form) };
                failure
            }
        };
        // The fewer dimensions a form pins, the more inputs it serves.
        let tries = has_ones.then_some(Pinned::Ones).into_iter().chain([Pinned::All]);
        let mut forms = tries.filter_map(|pinned| self.import(given, options, pinned).ok());
        forms.find(|(source, _)| check(source.signature()).is_none()).ok_or_else(|| Error::bind(error))
    }

    fn import(&self, inputs: &Tensors, options: &Options, pinned: Pinned) -> Result<(Source, Assumptions)> {
        if stamp(&self.location) != self.stamp {
            let cause = "the model has to be compiled for these inputs, but its file has changed or gone";
            return Err(Error::new(ErrorKind::Model, cause).with_help("load the model again"));
        }
        let (given, dims) = (given(inputs), options.pinned_dims());
        let (graph, traced, assumptions) =
            tensmith_onnx::import_for(&self.location, &dims, &given, pinned).map_err(|error| {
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
        let current = deferred.general.as_ref().map(|_| Assumptions::general());
        Self { deferred, opened, options, current, spare: VecDeque::new() }.into()
    }

    pub(crate) fn general(&self) -> Option<&Signature> {
        self.deferred.general.as_ref()
    }

    pub(crate) fn make_up_inputs(&self, given: &Tensors) -> Result<Tensors> {
        self.deferred.source(given, &self.options)?.0.make_up_inputs(given)
    }

    /// The form for these inputs, unless it is the one in use, which has that signature.
    fn other(&mut self, signature: &Signature, inputs: &Tensors) -> Result<Option<(Assumptions, Model)>> {
        let given = given(inputs);
        let suits = |assumptions: &Assumptions, signature: &Signature| {
            assumptions.hold(&given) && inputs::unmet(signature, inputs).is_none()
        };
        if self.current.as_ref().is_some_and(|assumptions| suits(assumptions, signature)) {
            return Ok(None);
        }
        if let Some(place) = self.spare.iter().position(|(assumptions, form)| suits(assumptions, &form.signature)) {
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
        let Some((assumptions, mut other)) = forms.other(&self.signature, inputs)? else { return Ok(()) };
        if forms.general().is_some() {
            // What the model takes is no less than it was.
            other.inputs.clone_from(&self.inputs);
        }
        other.file_name.clone_from(&self.file_name);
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
