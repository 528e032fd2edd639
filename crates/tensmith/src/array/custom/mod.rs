//! Operators whose kernels the user writes, once, for every device.

mod gradient;

use super::operation::{Lowered, Operands, Operation};
use super::term::Type;
use super::{Array, Number, Size, trace};
use crate::{DType, Error, ErrorKind, Result};
use gradient::Recorded;
use std::fmt;
use std::sync::Arc;
use tensmith_graph::custom::{self, Body};
use tensmith_graph::{Builder, NodeId};
use tensmith_plan::Scalar;

/// Enough work that a call is never left to the interpreter, which cannot run C.
const WORK: u64 = 1 << 20;

/// What a rule gives. `?` takes this crate's errors, and any other error or text.
type Answer<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;
type Rule<T> = Arc<dyn Fn(&[Array]) -> Answer<T> + Send + Sync>;
type ShapeRule = Rule<Vec<(Vec<Size>, DType)>>;
type GradientRule = Arc<dyn Fn(&[Array], &[Array], &[Array]) -> Answer<Vec<Option<Array>>> + Send + Sync>;

/// The body of a [`Custom`] operator, and where messages are to say that it is.
#[derive(Clone, Copy, Debug)]
pub struct CustomBody<'a> {
    text: &'a str,
    place: Option<(&'a str, usize)>,
}

impl<'a> CustomBody<'a> {
    /// `text` starts on that line of that file, counting from one.
    pub fn at(text: &'a str, file: &'a str, line: usize) -> Self {
        Self { text, place: Some((file, line)) }
    }
}

/// Messages count its lines from one, under the operator's name.
impl<'a> From<&'a str> for CustomBody<'a> {
    fn from(text: &'a str) -> Self {
        Self { text, place: None }
    }
}

/// An operator whose kernel is written in a small dialect of C that runs on every device. It works on lazy arrays,
/// inside traced functions and in artifacts. `docs/custom.md` describes the dialect.
///
/// ```
/// use tensmith::{Array, Custom, Device};
///
/// let body = "isize i = item(0);  y(i) = x(i) + WEIGHT * x(extent(x, 0) - 1 - i);";
/// // SAFETY: the body reaches memory only through its arguments, whose indices are checked.
/// let fold = unsafe { Custom::new("fold", &["x"], &["y"], body) }?.parameter("WEIGHT", 10)?;
///
/// let x = Array::from_slice(&[3], &[1.0f32, 2.0, 3.0], &Device::new("cpu")?)?;
/// assert_eq!(fold.call(&[x])?[0].to_vec::<f32>()?, [31.0, 22.0, 13.0]);
/// # Ok::<(), tensmith::Error>(())
/// ```
#[derive(Clone)]
pub struct Custom {
    settings: Settings,
    shapes: Option<ShapeRule>,
    grid: Option<Rule<Vec<Size>>>,
    gradient: Option<GradientRule>,
}

#[derive(Clone, Hash)]
struct Settings {
    body: Arc<Body>,
    parameters: Vec<(String, Scalar)>,
    checked: bool,
    zeroed: bool,
}

/// All that decides one call's kernels, but for its extents. Those are the results', the grid's, and then the gradient's.
#[derive(Hash)]
struct Call {
    settings: Settings,
    /// The dtype and rank of each.
    results: Vec<(DType, usize)>,
    grid_rank: usize,
    gradient: Option<Arc<Recorded>>,
}

impl Custom {
    /// Fails if a name or a word of the body is not allowed. The device's own compiler finds any other mistake, when a
    /// result is first computed.
    ///
    /// # Safety
    ///
    /// On the CPU the body may run in this process. It must not do what C leaves undefined, such as indexing past an
    /// array of its own or, where [`checked`](Self::checked) is off, past an argument.
    pub unsafe fn new<'a>(
        name: &str,
        inputs: &[&str],
        outputs: &[&str],
        body: impl Into<CustomBody<'a>>,
    ) -> Result<Self> {
        let CustomBody { text, place } = body.into();
        let body = Body::new(name, inputs, outputs, text, place.unwrap_or((name, 1)));
        let body = Arc::new(body.map_err(|error| Error::new(ErrorKind::Compile, error))?);
        let settings = Settings { body, parameters: Vec::new(), checked: true, zeroed: true };
        Ok(Self { settings, shapes: None, grid: None, gradient: None })
    }

    /// Sets a constant that the body knows by that name. Each value is compiled anew.
    pub fn parameter(mut self, name: &str, value: impl Into<Number>) -> Result<Self> {
        self.settings.body.check_name(name).map_err(|error| Error::new(ErrorKind::Usage, error))?;
        let value = value.into();
        let value = value.to(if value.dtype().is_float() { DType::F64 } else { DType::I64 })?;
        let parameters = &mut self.settings.parameters;
        match parameters.binary_search_by(|(known, _)| known.as_str().cmp(name)) {
            Ok(at) => parameters[at].1 = value,
            Err(at) => parameters.insert(at, (name.into(), value)),
        }
        Ok(self)
    }

    /// Says what shape and dtype each output has, given the inputs. By default each is like the first input.
    #[must_use]
    pub fn shapes(self, rule: impl Fn(&[Array]) -> Answer<Vec<(Vec<Size>, DType)>> + Send + Sync + 'static) -> Self {
        Self { shapes: Some(Arc::new(rule)), ..self }
    }

    /// Gives the shape for each index of which the body runs, given the inputs. By default it is the first output's.
    #[must_use]
    pub fn grid(self, rule: impl Fn(&[Array]) -> Answer<Vec<Size>> + Send + Sync + 'static) -> Self {
        Self { grid: Some(Arc::new(rule)), ..self }
    }

    /// Gives the gradient of each input, or `None` for zero, from the inputs, the outputs and the outputs' gradients.
    /// The rule is traced, so it cannot look at their values. It may call any operator, this one included.
    #[must_use]
    pub fn gradient(
        self,
        rule: impl Fn(&[Array], &[Array], &[Array]) -> Answer<Vec<Option<Array>>> + Send + Sync + 'static,
    ) -> Self {
        Self { gradient: Some(Arc::new(rule)), ..self }
    }

    /// Whether an index outside an argument is an error that names it and the line. It is on by default.
    #[must_use]
    pub fn checked(mut self, checked: bool) -> Self {
        self.settings.checked = checked;
        self
    }

    /// Whether the outputs start as zeros, as they do by default. If not, the body must write every element.
    #[must_use]
    pub fn zeroed(mut self, zeroed: bool) -> Self {
        self.settings.zeroed = zeroed;
        self
    }

    /// Its outputs, which are computed when they are first needed.
    pub fn call(&self, inputs: &[Array]) -> Result<Vec<Array>> {
        let Body { name, arguments, inputs: count, .. } = &*self.settings.body;
        let usage = |cause: String| Error::new(ErrorKind::Usage, cause);
        if inputs.len() != *count {
            let names = arguments[..*count].join(", ");
            return Err(usage(format!("{name} takes the inputs ({names}), but was given {}", inputs.len())));
        }
        let (first, outputs) = (&inputs[0], &arguments[*count..]);
        if first.device().opened().is_none() {
            let cause = format!("the reference cannot run the custom operator {name}");
            return Err(
                usage(cause).with_help("use a device that compiles, such as cpu once a C compiler is installed")
            );
        }
        let results = match &self.shapes {
            Some(rule) => heard(name, rule(inputs))?,
            None => vec![(first.shape().to_vec(), first.dtype()); outputs.len()],
        };
        if results.len() != outputs.len() {
            let names = outputs.join(", ");
            return Err(usage(format!("{name} has the outputs ({names}), but its shape rule gave {}", results.len())));
        }
        let grid = self.grid.as_ref().map_or_else(|| Ok(results[0].0.clone()), |rule| heard(name, rule(inputs)))?;
        let types: Vec<_> = results.iter().map(|(shape, dtype)| Type::new(*dtype, shape.clone())).collect();

        // Only what is being traced can be differentiated.
        let rule = self.gradient.as_ref().filter(|_| trace::current() != 0);
        let recorded = rule.map(|rule| gradient::record(name, rule, inputs, &types)).transpose()?.flatten();
        let (gradient, captured) = recorded.map_or((None, Vec::new()), |(rule, arrays)| (Some(Arc::new(rule)), arrays));
        let mut sizes: Vec<_> = results.iter().flat_map(|(shape, _)| shape).chain(&grid).cloned().collect();
        sizes.extend(gradient.iter().flat_map(|gradient| gradient.pattern.extents.clone()));
        let offsets = gradient.iter().flat_map(|gradient| gradient.function.offsets().cloned()).collect();
        let pinned: Vec<_> = gradient.iter().flat_map(|gradient| gradient.pattern.pinned.clone()).collect();

        let results = results.iter().map(|(shape, dtype)| (*dtype, shape.len())).collect();
        let call = Call { settings: self.settings.clone(), results, grid_rank: grid.len(), gradient };
        let operation = Operation::many("custom", call, lower).sizes(sizes).offsets(offsets).pin(&pinned).work(WORK);
        operation.apply_many(first.device(), [inputs, &captured].concat())
    }
}

fn heard<T>(operator: &str, answer: Answer<T>) -> Result<T> {
    answer.map_err(|error| match error.downcast::<Error>() {
        Ok(ours) => ours.context(operator),
        Err(other) => Error::new(ErrorKind::Input, other).context(operator),
    })
}

fn lower(builder: &mut Builder, operands: &Operands, call: &Call) -> Lowered<Vec<NodeId>> {
    let (Settings { body, parameters, checked, zeroed }, mut sizes) = (call.settings.clone(), operands.sizes.iter());
    let mut take = |rank: usize| sizes.by_ref().take(rank).cloned().collect::<Vec<_>>();
    let results = call.results.iter().map(|&(dtype, rank)| (dtype.inner(), take(rank))).collect();
    let (grid, (inputs, captured)) = (take(call.grid_rank), operands.nodes.split_at(body.inputs));
    let bind = |recorded: Arc<Recorded>| recorded.bind(captured.to_vec(), take(usize::MAX), operands.offsets.to_vec());
    let gradient = call.gradient.clone().map(bind);
    builder.custom(custom::Custom { body, parameters, results, grid, checked, zeroed, gradient }, inputs)
}

impl fmt::Debug for Custom {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Body { name, arguments, inputs, .. } = &*self.settings.body;
        write!(f, "Custom({name}({}) -> ({}))", arguments[..*inputs].join(", "), arguments[*inputs..].join(", "))
    }
}
