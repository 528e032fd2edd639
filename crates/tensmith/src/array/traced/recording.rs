//! What a traced function did, and how a call's arguments give its named sizes their values.

use crate::array::function::Function;
use crate::array::operation::Lowered;
use crate::array::term::State;
use crate::array::trace::{self, Body, Trace};
use crate::array::{Array, Device, Size, Spec, evaluate};
use crate::{Error, ErrorKind, Result};
use std::sync::OnceLock;
use tensmith_graph::{Builder, NodeId};
use tensmith_plan::sym::Atom;
use tensmith_plan::{Sym, Tensor};

/// Enough work that a call is never interpreted.
const LEAST_WORK: u64 = 1 << 14;

pub(super) struct Recording {
    /// No other has it.
    pub number: u64,
    pub device: Device,
    pub function: Function,
    pub parameters: Vec<Spec>,
    /// What it was run on.
    stand_ins: Vec<Array>,
    pub captured: Vec<Array>,
    /// The elements of each captured array that is compiled in, once a call has needed them.
    pub embedded: OnceLock<Vec<Option<Tensor>>>,
    pub results: Vec<Spec>,
    /// The named sizes that a call's arguments give.
    pub names: Vec<Size>,
    /// Every name that it mentions, with `names` first. The others are those of a trace that it lies in.
    pub mentioned: Vec<Size>,
    pub work: u64,
}

impl Recording {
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
        Ok(Self {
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
        })
    }

    /// The value of each name that it mentions.
    pub fn bind(&self, arguments: &[Array]) -> Result<Vec<Size>> {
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
    pub fn at(&self, size: &Size, values: &[Sym]) -> Sym {
        let place = |atom: &Atom| self.mentioned.iter().position(|name| name.0.as_atom() == Some(atom));
        size.0.replace(&|atom| place(atom).map(|place| values[place].clone()))
    }

    pub fn lower(&self, builder: &mut Builder, inputs: &[NodeId], values: &[Sym]) -> Lowered<Vec<NodeId>> {
        let offsets: Vec<_> = self.function.offsets().map(|offset| self.at(offset, values)).collect();
        self.function.lower(
            builder,
            inputs,
            &|shape| shape.iter().map(|size| self.at(size, values)).collect(),
            &offsets,
        )
    }

    /// The elements of each captured array that is no larger than that.
    pub fn tensors(&self, most_bytes: u64) -> Result<Vec<Option<Tensor>>> {
        evaluate(&self.captured)?;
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
