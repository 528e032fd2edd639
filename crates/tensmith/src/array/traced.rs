//! A function that has been recorded for arguments of some types.

use super::function::Function;
use super::operation::{Lowered, Operation};
use super::term::{State, Type};
use super::trace::{self, Body, Trace};
use super::{Array, Device, Size, size};
use crate::{Built, DType, Error, ErrorKind, Result, Source};
use std::fmt;
use std::hash::{Hash, Hasher};
use std::path::Path;
use std::sync::{Arc, OnceLock};
use tensmith_codegen::Schedule;
use tensmith_graph::{Builder, Graph, NodeId};
use tensmith_plan::sym::Atom;
use tensmith_plan::{Sym, Tensor};

/// A captured array of up to this size is compiled in, so that it is packed once. A larger one is read where it lies.
const MAX_EMBEDDED_BYTES: u64 = 1 << 26;
/// Enough work that a call is never interpreted.
const LEAST_WORK: u64 = 1 << 14;

/// The dtype and shape of an argument. An extent may be a [named size](Size::named).
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Spec(Arc<Type>);

impl Spec {
    /// Fails unless each extent is a number or just one name.
    pub fn new(shape: &[impl Clone + Into<Size>], dtype: DType) -> Result<Self> {
        let shape = size::sizes(shape);
        if let Some(odd) = shape.iter().find(|size| size.known().is_none() && size.0.as_dim().is_none()) {
            return Err(Error::new(
                ErrorKind::Usage,
                format!("an argument's extent cannot be {odd}; expected a number or one name"),
            ));
        }
        Ok(Self(Type::new(dtype, shape)))
    }

    /// That of this very array.
    pub fn of(array: &Array) -> Self {
        Self(array.ty().clone())
    }

    /// The type of its elements.
    pub fn dtype(&self) -> DType {
        self.0.dtype
    }

    /// The extent of each axis.
    pub fn shape(&self) -> &[Size] {
        &self.0.shape
    }
}

impl fmt::Debug for Spec {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        fmt::Display::fmt(&self.0, f)
    }
}

/// A function that has been run once, on stand-ins for its arguments, and recorded. [`Jit`](super::Jit) keeps these.
///
/// Its numbers and fixed extents are compiled in. The arrays that it uses besides its arguments are kept, with the
/// values that they had. Clones share the kernels.
#[derive(Clone)]
pub struct Traced {
    recording: Arc<Recording>,
    pub(super) schedule: Schedule,
}

struct Recording {
    /// No other has it.
    number: u64,
    device: Device,
    function: Function,
    parameters: Vec<Spec>,
    /// What it was run on.
    stand_ins: Vec<Array>,
    captured: Vec<Array>,
    /// The elements of each captured array that is compiled in, once a call has needed them.
    embedded: OnceLock<Vec<Option<Tensor>>>,
    results: Vec<Spec>,
    /// The named sizes that a call's arguments give.
    names: Vec<Size>,
    /// Every name that it mentions, with `names` first. The others are those of a trace that it lies in.
    mentioned: Vec<Size>,
    work: u64,
}

/// A recording as an operation's parameter.
struct Replay {
    recording: Arc<Recording>,
    /// Whether the captured arrays are compiled in where they can be. Within another trace, that decides.
    embeds: bool,
    schedule: Schedule,
}

impl Hash for Replay {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.recording.number, self.embeds, &self.schedule).hash(state);
    }
}

impl Traced {
    /// Runs `function` on stand-ins of these types. They have no elements, so it cannot branch on them.
    pub fn new<E: From<Error>>(
        parameters: &[Spec],
        device: &Device,
        function: impl FnOnce(&[Array]) -> Result<Vec<Array>, E>,
    ) -> Result<Self, E> {
        parameters.iter().try_for_each(|spec| device.check_holds(&spec.0))?;
        let trace = Trace::begin(parameters.iter().map(|spec| (device.clone(), spec.0.clone(), None)), true)?;
        let outputs = function(trace.parameters())?;
        if let Some(stray) = outputs.iter().find(|output| output.device() != device) {
            let cause = format!("a function that is traced for {device} gave an array on {}", stray.device());
            return Err(Error::new(ErrorKind::Input, cause).into());
        }
        let stand_ins = trace.parameters().to_vec();
        let (number, Body { function, captured }) = (trace.number(), trace.finish(&outputs)?);
        let mut mentioned = Vec::new();
        parameters.iter().flat_map(Spec::shape).filter(|size| size.0.as_dim().is_some()).for_each(|size| {
            size.add_names(&mut mentioned);
        });
        let names = mentioned.clone();
        let sizes = function.inputs().flat_map(|ty| &ty.shape).chain(function.steps().flat_map(|step| step.sizes()));
        sizes.for_each(|size| size.add_names(&mut mentioned));
        if let Some(unknown) = mentioned.get(names.len()).filter(|_| trace::current() == 0) {
            let cause = format!("the function uses the size {unknown}, but no argument has it as an extent");
            return Err(Error::new(ErrorKind::Usage, cause).into());
        }
        let recording = Recording {
            number,
            device: device.clone(),
            work: function.work().max(LEAST_WORK),
            parameters: parameters.into(),
            stand_ins,
            embedded: OnceLock::new(),
            results: outputs.iter().map(Spec::of).collect(),
            function,
            captured,
            names,
            mentioned,
        };
        Ok(Self { schedule: recording.function.schedule(), recording: Arc::new(recording) })
    }

    /// What it takes.
    pub fn parameters(&self) -> &[Spec] {
        &self.recording.parameters
    }

    /// What it gives.
    pub fn results(&self) -> &[Spec] {
        &self.recording.results
    }

    /// Where it runs.
    pub fn device(&self) -> &Device {
        &self.recording.device
    }

    /// Whether it may be kept and called later. It may not if it uses an array of a trace that it was made in.
    #[doc(hidden)]
    pub fn is_reusable(&self) -> bool {
        !self.recording.captured.iter().any(Array::is_traced)
    }

    /// Evaluates the arguments and runs it. Within another traced function, it becomes part of that one.
    pub fn call(&self, arguments: &[Array]) -> Result<Vec<Array>> {
        let results = self.pending(arguments)?;
        if trace::current() == 0 {
            super::evaluate(&results)?;
        }
        Ok(results)
    }

    pub(super) fn pending(&self, arguments: &[Array]) -> Result<Vec<Array>> {
        let (recording, embeds) = (&self.recording, trace::current() == 0);
        let sizes = recording.bind(arguments)?;
        if recording.results.is_empty() {
            return Ok(Vec::new());
        } else if embeds {
            super::evaluate(arguments.iter().chain(&recording.captured))?;
            if recording.embedded.get().is_none() {
                _ = recording.embedded.set(recording.tensors(MAX_EMBEDDED_BYTES)?);
            }
        }
        let replay = Replay { recording: recording.clone(), embeds, schedule: self.schedule.clone() };
        let is_input = |&(position, _): &(usize, &Array)| replay.constant(position).is_none();
        let captured = recording.captured.iter().enumerate().filter(is_input).map(|(_, array)| array);
        let inputs: Vec<_> = arguments.iter().chain(captured).cloned().collect();

        let mut operation = Operation::many("jit", replay, |b, x, replay| {
            let (arguments, mut given) = (replay.recording.parameters.len(), x.nodes.iter().copied());
            let mut inputs: Vec<_> = given.by_ref().take(arguments).collect();
            for position in 0..replay.recording.captured.len() {
                let constant = replay.constant(position).map(|tensor| b.constant(tensor.clone())).transpose()?;
                inputs.extend(constant.or_else(|| given.next()));
            }
            replay.recording.lower(b, &inputs, x.sizes)
        });
        let values = size::syms(&sizes);
        let result = |Spec(ty): &Spec| match ty.is_symbolic() {
            true => Arc::new(Type {
                shape: ty.shape.iter().map(|size| Size(recording.at(size, &values))).collect(),
                ..**ty
            }),
            false => ty.clone(),
        };
        let step = &mut operation.0;
        (step.results, step.schedule) = (recording.results.iter().map(result).collect(), self.schedule.clone());
        step.owner = embeds.then_some(recording.number);
        let declared = recording.parameters.iter().chain(&recording.results).map(|spec| &spec.0);
        let fixed = declared.chain(inputs[arguments.len()..].iter().map(Array::ty)).flat_map(|ty| &ty.shape);
        step.pinned.extend(fixed.cloned());
        operation.sizes(sizes).work(recording.work).apply_many(&recording.device, inputs)
    }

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

    pub(super) fn graph(&self, inputs: &[&str], outputs: &[&str]) -> Result<Graph> {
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

impl Replay {
    /// The captured array at that position, if it is compiled in.
    fn constant(&self, position: usize) -> Option<&Tensor> {
        self.recording.embedded.get().filter(|_| self.embeds)?[position].as_ref()
    }
}

impl Recording {
    /// The value of each name that it mentions.
    fn bind(&self, arguments: &[Array]) -> Result<Vec<Size>> {
        if arguments.len() != self.parameters.len() {
            let cause = format!("the function takes {} arrays, but got {}", self.parameters.len(), arguments.len());
            return Err(Error::new(ErrorKind::Input, cause));
        }
        let mut values: Vec<Option<&Size>> = vec![None; self.names.len()];
        for (position, (argument, Spec(takes))) in arguments.iter().zip(&self.parameters).enumerate() {
            let refuse = |kind, why: String| {
                Error::new(
                    kind,
                    format!("argument {position} is {}, but the function takes {takes}{why}", argument.ty()),
                )
            };
            if argument.dtype() != takes.dtype {
                return Err(refuse(ErrorKind::Type, String::new()));
            } else if argument.ndim() != takes.shape.len() {
                return Err(refuse(ErrorKind::Input, String::new()));
            }
            argument.check_fits_as(&self.stand_ins[position])?;
            for (given, extent) in argument.shape().iter().zip(&takes.shape) {
                let name = self.names.iter().position(|name| name == extent);
                let wanted = name.map_or(extent, |name| *values[name].get_or_insert(given));
                if given != wanted {
                    return Err(refuse(
                        ErrorKind::Input,
                        name.map_or(String::new(), |_| format!(" with {extent}={wanted}")),
                    ));
                }
            }
        }
        Ok(values.into_iter().flatten().chain(&self.mentioned[self.names.len()..]).cloned().collect())
    }

    /// A size, where the names have these values.
    fn at(&self, size: &Size, values: &[Sym]) -> Sym {
        let place = |atom: &Atom| self.mentioned.iter().position(|name| name.0.as_atom() == Some(atom));
        size.0.replace(&|atom| place(atom).map(|place| values[place].clone()))
    }

    fn lower(&self, builder: &mut Builder, inputs: &[NodeId], values: &[Sym]) -> Lowered<Vec<NodeId>> {
        let offsets: Vec<_> = self.function.offsets().map(|offset| self.at(offset, values)).collect();
        self.function.lower(
            builder,
            inputs,
            &|shape| shape.iter().map(|size| self.at(size, values)).collect(),
            &offsets,
        )
    }

    /// The elements of each captured array that is no larger than that.
    fn tensors(&self, most_bytes: u64) -> Result<Vec<Option<Tensor>>> {
        super::evaluate(&self.captured)?;
        let tensor = |array: &Array| {
            let tensor = array.to_tensor()?.0;
            match matches!(array.state(), State::Ready(_)) && array.is_borrowed() {
                true => Tensor::from_bytes(tensor.dtype(), tensor.shape(), tensor.bytes()).map_err(Error::tensor),
                false => Ok(tensor),
            }
        };
        let fits = |array: &Array| array.ty().elements() * array.dtype().size() as u64 <= most_bytes;
        self.captured.iter().map(|array| fits(array).then(|| tensor(array)).transpose()).collect()
    }
}

impl Drop for Recording {
    fn drop(&mut self) {
        self.device.0.cache.forget(self.number);
    }
}

impl fmt::Debug for Traced {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Traced({:?} -> {:?} on {})", self.parameters(), self.results(), self.device())
    }
}
