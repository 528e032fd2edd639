//! Tensor expressions: an array given by a formula for one element.
//!
//! An index, and all that is computed from one, is an array with no axes and no value. It holds an expression in their
//! place, and elementwise operations on it build larger expressions.

use super::operation::{Operands, Operation, Step};
use super::term::{State, Type};
use super::{Array, Device, Index, Operand, Size, size};
use crate::{DType, Error, ErrorKind, Options, Result};
use std::sync::{Arc, OnceLock};
use tensmith_graph::{Axis, Builder, Expr, Fragment, Kind, Reducer};
use tensmith_plan::sym::Binary;

/// The array of that shape whose element at each index is what `element` gives for it. It is called just once, with
/// one [`axis`] for each extent.
///
/// Use [`Array::at`] to read an array, any elementwise operation, and [`Array::sum_over`] and its like to reduce. The
/// result is lazy, and fuses and differentiates like any other. It is on the device of the arrays that it reads.
///
/// ```
/// use tensmith::array::{axis, compute};
/// use tensmith::{Array, Device};
///
/// let a = Array::from_slice(&[2, 2], &[1.0f32, 2.0, 3.0, 4.0], &Device::new("cpu")?)?;
/// let k = axis(2)?;
/// let square = compute([2, 2], |[i, j]| (a.at([&i, &k])? * a.at([&k, &j])?)?.sum_over(&[&k]))?;
/// assert_eq!(square.to_vec::<f32>()?, [7.0, 10.0, 15.0, 22.0]);
/// # Ok::<(), tensmith::Error>(())
/// ```
pub fn compute<const RANK: usize>(
    shape: [impl Into<Size>; RANK],
    element: impl FnOnce([Array; RANK]) -> Result<Array>,
) -> Result<Array> {
    let axes = shape.into_iter().map(axis).collect::<Result<Vec<_>>>()?;
    element(std::array::from_fn(|i| axes[i].clone()))?
        .tabulate(&Vec::from_iter(&axes), || Device::shared(&Options::new()))
}

/// A new `I64` index that runs over `0..extent`, for a reduction inside [`compute`].
pub fn axis(extent: impl Into<Size>) -> Result<Array> {
    let extent = extent.into();
    if !extent.is_symbolic() {
        extent.get()?;
    }
    Array::of_expression(Expr::axis(&Axis::new(extent.0)))
}

impl Array {
    /// Whether it stands for one element of a [`compute`], and so has no value of its own.
    #[doc(hidden)]
    pub fn is_expression(&self) -> bool {
        self.0.expression.get().is_some()
    }

    /// Inside [`compute`], the element at one integer for each axis.
    ///
    /// A negative number counts from the end, but a position that is computed does not. One outside the array is an
    /// error, now or when the result is evaluated, unless a [`select`](Self::select) around the read discards it.
    pub fn at(&self, index: impl IntoIterator<Item = impl Into<Operand>>) -> Result<Array> {
        let index: Vec<Operand> = index.into_iter().map(Into::into).collect();
        if index.len() != self.ndim() || self.is_expression() {
            let cause = format!(
                "an element of shape {} has {} indices, not {}",
                size::text(self.shape()),
                self.ndim(),
                index.len()
            );
            return Err(Error::new(ErrorKind::Index, cause).with_help("inside compute, give one integer for each axis"));
        }
        let position = |(position, extent): (Operand, &Size)| match position {
            Operand::Number(super::Number::Int(number)) => {
                let number = i64::try_from(number).unwrap_or(i64::MAX);
                Ok(Expr::extent(if number < 0 { &extent.0 + number } else { number.into() }))
            }
            Operand::Number(number) => {
                Err(Error::new(ErrorKind::Type, format!("an index must be an integer, not {number}")))
            }
            Operand::Size(size) => Ok(Expr::extent(size.0)),
            Operand::Array(array) => array.expression(),
        };
        let index = index.into_iter().zip(self.shape()).map(position).collect::<Result<_>>()?;
        let element = Expr::read(self.clone(), self.dtype().inner(), index);
        Self::of_expression(element.map_err(|error| Error::new(ErrorKind::Type, error))?)
    }

    pub(crate) fn element(&self, index: &[Index]) -> Result<Array> {
        let position = |entry: &Index| match entry {
            Index::At(size) => Ok(size.0.as_const().map_or_else(|| size.into(), Operand::from)),
            Index::Array(array) => Ok(array.into()),
            _ => Err(Error::new(
                ErrorKind::Index,
                "a slice, an ellipsis or a new axis cannot go with an index of a compute",
            )
            .with_help("give one integer for each axis, and run over an axis with `axis`")),
        };
        self.at(index.iter().map(position).collect::<Result<Vec<_>>>()?)
    }

    /// The array of this expression's values as these axes run, for a [`compute`] whose rank is not a constant.
    ///
    /// It is where the arrays that it reads are. Only if there are none is `device` called.
    #[doc(hidden)]
    pub fn tabulate(&self, axes: &[&Array], device: impl FnOnce() -> Result<Device>) -> Result<Array> {
        let (body, axes) = (self.expression()?, axes_of(axes)?);
        let mut inputs: Vec<Array> = Vec::new();
        for array in body.tensors() {
            if !inputs.iter().any(|input| input.is(array)) {
                inputs.push(array.clone());
            }
        }
        let mut builder = Builder::new();
        Size::declare_names(&mut builder);
        for (i, input) in inputs.iter().enumerate() {
            builder
                .push(Kind::Input(i), &[], input.dtype().inner(), size::syms(input.shape()))
                .map_err(Error::graph)?;
        }
        let node_of = |array: &Array| inputs.iter().position(|input| input.is(array)).expect("every array is an input");
        let result =
            builder.expression(&axes, &body, &node_of).map_err(|error| Error::graph(error).context("compute"))?;
        let fragment = Fragment::new(builder, result);

        let shape: Vec<_> = axes.into_iter().map(|axis| Size(axis.extent)).collect();
        let fixed: Vec<_> = inputs.iter().flat_map(Array::shape).chain(&shape).cloned().collect();
        let (dims, work) = (fragment.dims().into_iter().map(Size).collect(), fragment.work());
        let device = inputs.first().map_or_else(device, |input| Ok(input.device().clone()))?;
        let operation = Operation::new("compute", fragment, |b, x, fragment| b.insert(fragment, x.nodes, x.sizes));
        let operation = operation.sizes(dims).pin(&fixed).work(work).giving(Type::new(self.dtype(), shape));
        Ok(operation.apply_many(&device, inputs)?.swap_remove(0))
    }

    /// Inside [`compute`], the sum as these axes run. Integers and bools are summed in 64 bits.
    pub fn sum_over(&self, axes: &[&Array]) -> Result<Array> {
        self.widened()?.combined_over(Reducer::Sum, axes)
    }

    /// The same for the product.
    pub fn prod_over(&self, axes: &[&Array]) -> Result<Array> {
        self.widened()?.combined_over(Reducer::Product, axes)
    }

    /// The same for the least value. Of bools, that is whether all are true. For numbers, no axis may be empty.
    pub fn min_over(&self, axes: &[&Array]) -> Result<Array> {
        self.chosen_over("min", Reducer::Min, axes)
    }

    /// The same for the greatest value. Of bools, that is whether any is true.
    pub fn max_over(&self, axes: &[&Array]) -> Result<Array> {
        self.chosen_over("max", Reducer::Max, axes)
    }

    /// The same for the mean, which is a float.
    pub fn mean_over(&self, axes: &[&Array]) -> Result<Array> {
        let count = axes_of(axes)?.into_iter().fold(Size::from(1), |count, axis| count * Size(axis.extent));
        let wide = self.dtype().promote(DType::F32)?;
        (self.astype(wide)?.sum_over(axes)? / count)?.astype(self.dtype().or_float())
    }

    fn chosen_over(&self, name: &str, reducer: Reducer, axes: &[&Array]) -> Result<Array> {
        if self.dtype() != DType::Bool && axes_of(axes)?.iter().any(|axis| axis.extent.is(0)) {
            return Err(Error::new(ErrorKind::Input, format!("{name} has nothing to choose from: an axis is empty")));
        }
        self.combined_over(reducer, axes)
    }

    fn combined_over(&self, reducer: Reducer, axes: &[&Array]) -> Result<Array> {
        Self::of_expression(self.expression()?.reduce(reducer, &axes_of(axes)?).map_err(Error::graph)?)
    }

    fn of_expression(expression: Expr<Array>) -> Result<Self> {
        let array =
            Self::new(nowhere()?, Type::new(DType::new(expression.dtype()), Vec::new()), 0, State::Parameter(None));
        _ = array.0.expression.set(expression);
        Ok(array)
    }

    /// An array with no axes as an expression. Numbers and sizes are compiled in, so that guards can be reasoned about.
    fn expression(&self) -> Result<Expr<Array>> {
        let dtype = self.dtype().inner();
        match (self.0.expression.get(), self.state()) {
            (Some(expression), _) => Ok(expression.clone()),
            (_, State::Scalar(value)) => Ok(Expr::number(value)),
            (_, State::Pending(call, _)) if call.step.name == "size" => {
                Expr::map(tensmith_graph::Op::Cast, vec![Expr::extent(call.step.sizes[0].0.clone())], dtype)
            }
            // A number that was made to go beside an index is on no real device.
            _ if self.ndim() == 0 && !self.is_traced() && *self.device() == nowhere()? => {
                Ok(Expr::number(self.to_tensor()?.0.get(0)))
            }
            _ if self.ndim() == 0 => Expr::read(self.clone(), dtype, Vec::new()),
            _ => {
                let cause =
                    format!("compute works on single elements, but got an array of shape {}", size::text(self.shape()));
                return Err(Error::new(ErrorKind::Input, cause).with_help("index it, with one integer for each axis"));
            }
        }
        .map_err(Error::graph)
    }

    fn is(&self, other: &Array) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }
}

/// An operation of which some input is an expression.
pub(super) fn extend(step: &Step, inputs: &[Array]) -> Result<Array> {
    if !step.is_elementwise {
        let cause = format!("{} works on whole arrays, but got an index or an element of a compute", step.name);
        return Err(Error::new(ErrorKind::Usage, cause).with_help("use it outside, and index its result"));
    }
    let operands: Vec<_> = inputs.iter().map(Array::expression).collect::<Result<_>>()?;
    // In general these two take several operations, through which an index could not be followed.
    let exact = match step.name {
        "floor_divide" => operands[0].divided(Binary::Div, &operands[1]),
        "remainder" => operands[0].divided(Binary::Rem, &operands[1]),
        _ => None,
    };
    let lower = |builder: &mut Builder, nodes: &[_]| {
        Ok(step.rule.lower(builder, &Operands { nodes, sizes: &[], offsets: &[] })?[0])
    };
    let expression = exact.map_or_else(|| Expr::elementwise(&operands, lower), Ok);
    Array::of_expression(expression.map_err(|error| Error::graph(error).context(step.name))?)
}

/// An expression belongs to no device. This one has every dtype, and needs no driver.
fn nowhere() -> Result<Device> {
    static DEVICE: OnceLock<Result<Device>> = OnceLock::new();
    DEVICE.get_or_init(|| Device::new("reference")).clone()
}

/// Why an expression cannot be evaluated.
pub(super) fn has_no_value() -> Error {
    Error::new(ErrorKind::Usage, "an index or an element of a compute stands for every position, so it has no value")
        .with_help(
            "choose with `where` in place of `if`, and join conditions with & and |; \
            only Tensmith's arrays take an index, and only its elementwise functions take an element",
        )
}

fn axes_of(arrays: &[&Array]) -> Result<Vec<Axis>> {
    let mut axes: Vec<Axis> = Vec::new();
    for array in arrays {
        let Some(axis) = array.0.expression.get().and_then(Expr::as_axis) else {
            let cause = "an axis must be an index of a compute, or come from `axis`, with no arithmetic on it";
            return Err(Error::new(ErrorKind::Usage, cause));
        };
        if axes.contains(axis) {
            return Err(Error::new(ErrorKind::Input, "one axis is named twice"));
        }
        axes.push(axis.clone());
    }
    Ok(axes)
}
