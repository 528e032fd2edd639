//! Refuses a launch that does not fit its kernel, as a driver would crash or compute nonsense.

use super::{Argument, Dispatch, Edge, Element, ParameterKind as Kind, Prototype};
use crate::{Error, Result};
use tensmith_plan::{BindError, DType, shape_text};

/// Along one axis. A device with 32-bit addresses counts no further.
const MAX_ITEMS: usize = u32::MAX as usize;

fn misfit(message: String, help: Option<String>) -> Error {
    BindError { message, help }.into()
}

impl Prototype {
    /// `describe` gives a tensor's dtype and shape.
    pub fn check<T>(
        &self,
        dispatch: &Dispatch,
        arguments: &[Argument<T>],
        describe: impl Fn(&T) -> (DType, Vec<usize>),
    ) -> Result<()> {
        self.check_arguments(arguments, describe).and_then(|()| self.check_sizes(dispatch))
    }

    pub fn check_arguments<T>(
        &self,
        arguments: &[Argument<T>],
        describe: impl Fn(&T) -> (DType, Vec<usize>),
    ) -> Result<()> {
        self.check_count(arguments.len(), matches!(arguments.last(), Some(Argument::Local(_))))?;
        for (index, argument) in arguments.iter().enumerate() {
            let kind = self.parameters.get(index).map_or(Kind::Local, |parameter| parameter.kind);
            let Ok(argument) = argument.try_map(|tensor| Ok::<_, std::convert::Infallible>(describe(tensor)));
            if let Some(flaw) = flaw(kind, &argument) {
                return Err(misfit(format!("{} {flaw}", self.place(index)), None));
            }
        }
        let sizes =
            arguments.iter().map(|argument| if let Argument::Local(bytes) = argument { *bytes as u64 } else { 0 });
        let (Self { name, spare_local_bytes: spare, .. }, wanted) = (self, sizes.fold(0, u64::saturating_add));
        if wanted > *spare {
            let cause =
                format!("kernel {name} is given {wanted} bytes of local memory, but the device has {spare} left");
            return Err(Error::Limit(cause));
        }
        Ok(())
    }

    pub fn check_count(&self, count: usize, ends_with_local: bool) -> Result<()> {
        let (given, takes) = (count - usize::from(self.has_dynamic_local && ends_with_local), self.parameters.len());
        if given == takes {
            return Ok(());
        }
        let message = format!("kernel {} takes {takes} argument{}, but was given {given}", self.name, plural(takes));
        Err(misfit(message, Some(format!("it is {self}"))))
    }

    pub fn check_sizes(&self, Dispatch { global, local, .. }: &Dispatch) -> Result<()> {
        let (name, whole) = (&self.name, shape_text(global));
        let refuse =
            |flaw: String, help: Option<&str>| Err(misfit(format!("kernel {name} {flaw}"), help.map(Into::into)));
        if !(1..=3).contains(&global.len()) {
            return refuse(format!("has a global size of {} axes; expected 1 to 3", global.len()), None);
        }
        let items = global.iter().try_fold(1i64, |items, &extent| items.checked_mul(extent.try_into().ok()?));
        if items.is_none() || global.iter().any(|&extent| extent > MAX_ITEMS) {
            return refuse(format!("has a global size of {whole}; expected under 2^32 an axis, and 2^63 in all"), None);
        }
        let Some(local) = self.group(global, local.as_deref()) else { return Ok(()) };
        let part = shape_text(&local);
        if local.len() != global.len() || local.contains(&0) {
            return refuse(format!("has groups of {part}; expected a size above 0 for each axis of {whole}"), None);
        }
        if let Some(required) = self.required_group
            && !local.iter().chain(&[1, 1]).take(3).eq(&required)
        {
            return refuse(format!("requires groups of {}, but was given {part}", shape_text(&required)), None);
        }
        if local.iter().fold(1, |items: usize, &extent| items.saturating_mul(extent)) > self.firm_max_group {
            let cause = format!("it has groups of {part}, but may have at most {} work-items", self.firm_max_group);
            return Err(Error::refused(name, cause, u32::try_from(self.firm_max_group).ok()));
        }
        if global.iter().zip(&local).any(|(whole, part)| whole % part != 0) {
            let help = "round the global size up, and have the extra work-items return early";
            return refuse(
                format!("has a global size of {whole}, which its groups of {part} do not divide"),
                Some(help),
            );
        }
        Ok(())
    }

    /// The group size that was asked for, or else the one that the kernel requires.
    pub(crate) fn group(&self, global: &[usize], local: Option<&[usize]>) -> Option<Vec<usize>> {
        local.map(Into::into).or_else(|| Some(self.required_group?.into_iter().take(global.len()).collect()))
    }
}

fn plural(count: usize) -> &'static str {
    if count == 1 { "" } else { "s" }
}

/// Words to follow an argument's name.
fn flaw(kind: Kind, argument: &Argument<(DType, Vec<usize>)>) -> Option<String> {
    let fits = match (kind, argument) {
        (Kind::Pointer { .. }, Argument::Null) => true,
        (Kind::Pointer { element, .. }, Argument::Tensor { tensor: (dtype, _), normalized: false }) => {
            element.is_none_or(|it| it.dtype == *dtype || (*dtype == DType::Bool && it.dtype.size() == 1))
        }
        (Kind::Local, Argument::Local(0)) => return Some("is given no bytes; expected at least 1".into()),
        (Kind::Local, Argument::Local(_)) => true,
        (Kind::Value { element: Some(Element { dtype, lanes }), .. }, Argument::Value(Some(given), bytes)) => {
            *given == dtype && bytes.len() == lanes * dtype.size()
        }
        (Kind::Value { bytes: size, .. }, Argument::Value(_, bytes)) => {
            !bytes.is_empty() && size.is_none_or(|size| size == bytes.len())
        }
        (Kind::Image { axes, .. }, Argument::Tensor { tensor: (dtype, shape), normalized }) => {
            return image_flaw(axes, *dtype, shape, *normalized);
        }
        (Kind::Sampler, Argument::Sampler(sampler)) => {
            let fits = sampler.normalized || matches!(sampler.edge, Edge::Nearest | Edge::Zero);
            return (!fits).then(|| "repeats or mirrors, which needs normalized coordinates".into());
        }
        _ => false,
    };
    (!fits).then(|| format!("takes {}, but was given {}", wanted(kind), given(argument)))
}

fn image_flaw(axes: usize, dtype: DType, shape: &[usize], normalized: bool) -> Option<String> {
    use DType::{F16, F32, I8, I16, I32, U8, U16, U32};
    if !matches!(shape.get(axes..), Some([] | [1 | 2 | 4])) || shape.contains(&0) {
        let shape = shape_text(shape);
        return Some(format!(
            "has shape {shape}; expected {axes} axes that are not empty, and perhaps 1, 2 or 4 channels"
        ));
    }
    match dtype {
        I8 | I16 | U8 | U16 => None,
        _ if normalized => Some(format!("is of {dtype}, but only 8 and 16-bit integers can be normalized")),
        F16 | F32 | I32 | U32 => None,
        _ => Some(format!("is of {dtype}; expected f16, f32 or integers of up to 32 bits")),
    }
}

fn values(dtype: DType, count: usize) -> String {
    format!("{count} {dtype} value{}", plural(count))
}

fn wanted(kind: Kind) -> String {
    match kind {
        Kind::Pointer { element: Some(element), .. } => format!("an array of {}", element.dtype),
        Kind::Pointer { .. } | Kind::Image { .. } => "an array".into(),
        Kind::Local => "local memory".into(),
        Kind::Value { element: Some(Element { dtype, lanes }), .. } => values(dtype, lanes),
        Kind::Value { bytes: Some(bytes), .. } => format!("a value of {bytes} bytes"),
        Kind::Value { .. } => "a value".into(),
        Kind::Sampler => "a sampler".into(),
    }
}

fn given(argument: &Argument<(DType, Vec<usize>)>) -> String {
    match argument {
        Argument::Tensor { normalized: true, .. } => "an image".into(),
        Argument::Tensor { tensor: (dtype, _), .. } => format!("an array of {dtype}"),
        Argument::Null => "a null pointer".into(),
        Argument::Value(Some(dtype), bytes) => values(*dtype, bytes.len() / dtype.size()),
        Argument::Value(None, bytes) => format!("a value of {} bytes", bytes.len()),
        Argument::Local(_) => "local memory".into(),
        Argument::Sampler(_) => "a sampler".into(),
    }
}
