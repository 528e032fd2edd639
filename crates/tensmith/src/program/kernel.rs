//! Launches a kernel, and keeps what it writes from every array but the ones that it was given.

use super::argument::{Argument, Given, value};
use super::{Program, driver};
use crate::array::Number;
use crate::{Array, Error, ErrorKind, Result, Tensor};
use std::fmt;
use tensmith_runtime::{self as runtime, Dispatch, ParameterKind, Prototype, Resident};

/// A launch's work-items. They are counted in all and not in groups, for CUDA too.
#[derive(Clone, Debug, PartialEq, Eq)]
#[must_use]
pub struct Grid {
    global: Vec<usize>,
    local: Option<Vec<usize>>,
}

impl Grid {
    /// This many along each of one to three axes, in groups of a size that divides them.
    pub fn new(global: &[usize]) -> Self {
        Self { global: global.into(), local: None }
    }

    /// In groups of this size, which must divide them.
    pub fn group(self, local: &[usize]) -> Self {
        Self { local: Some(local.into()), ..self }
    }
}

/// One kernel of a [`Program`]. It displays as its name and parameters.
#[derive(Clone)]
pub struct Kernel {
    pub(super) program: Program,
    pub(super) index: usize,
}

/// An argument whose array, if it has one, is given by its position among the arguments.
type Placed = runtime::Argument<usize>;

impl Kernel {
    fn prototype(&self) -> &Prototype {
        &self.program.0.prototypes[self.index]
    }

    /// As in the source.
    pub fn name(&self) -> &str {
        &self.prototype().name
    }

    /// Each as the compiler gives it, such as `global const float* x`. CUDA's have no names.
    pub fn parameters(&self) -> Vec<&str> {
        self.prototype().parameters.iter().map(|parameter| parameter.text.as_str()).collect()
    }

    /// Whether the parameter at this position is a pointer or an image.
    #[doc(hidden)]
    pub fn takes_array(&self, position: usize) -> bool {
        matches!(self.kind(position), ParameterKind::Pointer { .. } | ParameterKind::Image { .. })
    }

    /// Whether the parameter at this position lets the kernel write an array.
    #[doc(hidden)]
    pub fn writes(&self, position: usize) -> bool {
        self.kind(position).writes()
    }

    /// The most work-items in one of its groups, which its registers may hold below the device's limit.
    pub fn max_group_size(&self) -> usize {
        self.prototype().max_group
    }

    /// The group that its `reqd_work_group_size` names. A launch that gives none takes it.
    pub fn required_group_size(&self) -> Option<[usize; 3]> {
        self.prototype().required_group
    }

    /// The most local memory that a launch may ask for, in bytes.
    pub fn max_local_bytes(&self) -> u64 {
        self.prototype().spare_local_bytes
    }

    /// Checks the arguments against its parameters, runs it and waits for it.
    ///
    /// Only an array that is given as `&mut` changes. Its clones, and whatever was computed from it, keep the old value.
    ///
    /// # Safety
    ///
    /// Nothing checks a kernel's indices, and it may run in this process. It must stay within the memory it is given.
    pub unsafe fn launch<'a>(&self, grid: &Grid, arguments: impl IntoIterator<Item = Argument<'a>>) -> Result<()> {
        self.run(grid, arguments.into_iter().collect(), true)
    }

    /// The same, but it does not wait. A crash is then the error of a later call on the device.
    ///
    /// # Safety
    ///
    /// As for [`launch`](Self::launch).
    pub unsafe fn enqueue<'a>(&self, grid: &Grid, arguments: impl IntoIterator<Item = Argument<'a>>) -> Result<()> {
        self.run(grid, arguments.into_iter().collect(), false)
    }

    fn kind(&self, position: usize) -> ParameterKind {
        self.prototype().parameters.get(position).map_or(ParameterKind::Local, |parameter| parameter.kind)
    }

    fn run(&self, grid: &Grid, mut arguments: Vec<Argument>, wait: bool) -> Result<()> {
        let dispatch = Dispatch { kernel: self.index, global: grid.global.clone(), local: grid.local.clone(), wait };
        let placed = self.check(&dispatch, &arguments)?;
        let backups: Vec<_> = lent_mutably(&mut arguments).map(|array| array.backup()).collect();
        let mut data = vec![None; arguments.len()];
        for (position, argument) in arguments.iter_mut().enumerate() {
            let mut uses = (0..placed.len()).filter(|&at| placed[at].tensor() == Some(&position)).peekable();
            if uses.peek().is_some() {
                data[position] = Some(self.memory(&mut argument.given, uses.any(|at| self.writes(at)))?);
            }
        }
        let fetch = |&position: &usize| Ok(data[position].clone().expect("each array that is used has its memory"));
        let fetched = placed.iter().map(|argument| argument.try_map(fetch)).collect::<Result<Vec<_>>>()?;
        self.program.launch(&dispatch, &fetched).inspect_err(|_| {
            lent_mutably(&mut arguments).zip(backups).for_each(|(array, backup)| array.restore(backup));
        })
    }

    /// It is done before any array is computed or copied.
    fn check(&self, dispatch: &Dispatch, arguments: &[Argument]) -> Result<Vec<Placed>> {
        let prototype = self.prototype();
        let ends_with_local =
            arguments.last().is_some_and(|last| matches!(last.given, Given::Plain(runtime::Argument::Local(_))));
        prototype
            .check_count(arguments.len(), ends_with_local)
            .map_err(|error| Error::runtime(error).of_kind(ErrorKind::Type))?;
        let place = |position| self.place(arguments, position).map_err(|error| error.after(prototype.place(position)));
        let placed = (0..arguments.len()).map(place).collect::<Result<Vec<_>>>()?;
        let describe = |&position: &usize| {
            let array = arguments[position].array().expect("a place is of an array");
            (array.dtype().inner(), array.dims().unwrap_or_default())
        };
        prototype.check_arguments(&placed, describe).map_err(|error| match Error::runtime(error) {
            error if error.kind() == ErrorKind::Input => error.of_kind(ErrorKind::Type),
            error => error,
        })?;
        // A group that is too large is the caller's choice here, and no fault of the device.
        prototype.check_sizes(dispatch).map_err(|error| Error::runtime(error).of_kind(ErrorKind::Input))?;
        Ok(placed)
    }

    /// A failure's cause follows the argument's name.
    fn place(&self, arguments: &[Argument], position: usize) -> Result<Placed> {
        let (Argument { given, normalized }, kind) = (&arguments[position], self.kind(position));
        let typed = |tensor: &Tensor| {
            let numbers: Vec<_> = (0..tensor.0.len()).map(|lane| Number::of(tensor.0.get(lane))).collect();
            value(&numbers, Some(tensor.dtype()), kind)
        };
        let source = match given {
            Given::Read(_) | Given::Write(_) => position,
            Given::SameAs(earlier) => *earlier,
            Given::Numbers(numbers) => return value(numbers, None, kind),
            Given::Typed(tensor) => return typed(tensor),
            Given::Plain(plain) => return plain.try_map(|()| Ok(position)),
        };
        let refuse = |cause: String| Error::new(ErrorKind::Usage, cause);
        let array = arguments[..=position].get(source).and_then(Argument::array);
        let array =
            array.ok_or_else(|| refuse(format!("is the same as position {source}, which is no earlier array")))?;
        if array.is_traced() {
            return Err(refuse("is being traced, and a hand-written kernel cannot be".into())
                .with_help("launch it outside the traced function, or write a custom operator"));
        } else if array.device() != self.program.device() {
            return Err(refuse(format!("is on {}, but the program is on {}", array.device(), self.program.device()))
                .with_help("move it first, with to_device"));
        }
        match kind {
            ParameterKind::Value { .. } if array.ndim() == 0 => typed(&array.to_tensor()?),
            _ => Ok(runtime::Argument::Tensor { tensor: source, normalized: *normalized }),
        }
    }

    /// Memory that is written must be the array's alone, or else a copy.
    fn memory(&self, given: &mut Given, is_written: bool) -> Result<Resident> {
        let device = self.program.device();
        let duplicate = |data: &Resident| driver(device)?.duplicate(data).map_err(Error::runtime);
        let array = match given {
            Given::Write(array) if is_written => array,
            Given::Write(array) => return array.resident(),
            Given::Read(array) if is_written => return duplicate(&array.resident()?),
            Given::Read(array) => return array.resident(),
            _ => unreachable!("only arrays have memory"),
        };
        let (data, is_borrowed) = (array.resident()?, array.is_borrowed());
        // The array lets go for a moment, to show whether anything else holds the memory.
        **array = Array::number(0, device)?;
        let is_sole = data.is_sole();
        let own = if is_sole { Ok(data.clone()) } else { duplicate(&data) };
        let new = Array::from_resident(own.clone().unwrap_or(data), device);
        **array = if is_borrowed && (is_sole || own.is_err()) { new.borrowed() } else { new };
        own
    }
}

fn lent_mutably<'a>(arguments: &'a mut [Argument]) -> impl Iterator<Item = &'a mut Array> {
    arguments.iter_mut().filter_map(|argument| match &mut argument.given {
        Given::Write(array) => Some(&mut **array),
        _ => None,
    })
}

impl fmt::Display for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.prototype().fmt(f)
    }
}

impl fmt::Debug for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "Kernel({self} on {})", self.program.device())
    }
}
