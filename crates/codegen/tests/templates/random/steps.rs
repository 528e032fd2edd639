//! Grows one random graph. Each tensor carries a bound on its rounding error, which is its tolerance; steps that jump,
//! such as comparisons, are applied only where that bound is zero.

use crate::suite::Suite;
use tensmith_graph::{NodeId, Op, PadMode, Padding, Pooling, Reducer, Scan, Scatter, Window, of};
use tensmith_plan::DType::{self, *};
use tensmith_plan::{Scalar, Sym};

const DTYPES: [DType; 16] = [Bool, U8, I8, U16, I16, U32, I32, U64, I64, F16, F16, F32, F32, F32, F32, F64];
const EXTENTS: [i64; 20] = [0, 1, 1, 1, 2, 2, 3, 3, 4, 4, 5, 6, 7, 8, 9, 16, 17, 32, 33, 65];
/// No free dimension is run with more.
const LARGEST_FREE: [i64; 2] = [17, 17];
const MAX_ELEMENTS: i64 = 6000;
/// Floats that are rounded stay below this, so that a half cannot overflow.
const MAX_MAGNITUDE: f64 = 3e4;

#[derive(Clone, Copy)]
pub struct Bounded {
    pub node: NodeId,
    magnitude: f64,
    pub error: f64,
}

pub struct Generator<'s> {
    s: &'s mut Suite,
    state: u64,
    dims: &'s [Sym; 2],
    made: Vec<Bounded>,
}

impl<'s> Generator<'s> {
    pub fn new(s: &'s mut Suite, seed: u64, dims: &'s [Sym; 2]) -> Self {
        Self { s, state: (seed + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15), dims, made: Vec::new() }
    }

    /// The graph's outputs.
    pub fn grow(mut self) -> Vec<Bounded> {
        let (dtype, rank) = (self.any(&DTYPES), self.any(&[0, 1, 2, 2, 3, 3, 4, 4]));
        let mut shape: Vec<Sym> = (0..rank).map(|_| self.extent()).collect();
        while size(&shape) > MAX_ELEMENTS {
            let axis = self.below(rank);
            shape[axis] = 3.into();
        }
        let first = self.fresh(dtype, &shape);
        self.made.push(first);
        let steps = 2 + self.below(8);
        for _ in 0..100 {
            let x = if self.below(5) > 0 { self.made[self.made.len() - 1] } else { self.earlier() };
            let next = self.step(x).filter(|next| {
                size(&self.s.shape(next.node)) <= MAX_ELEMENTS && (next.error == 0.0 || next.magnitude < MAX_MAGNITUDE)
            });
            self.made.extend(next);
            if self.made.len() > steps {
                break;
            }
        }
        let mut outputs = vec![self.made[self.made.len() - 1]];
        if self.below(4) == 0 {
            outputs.push(self.earlier());
        }
        outputs
    }

    fn below(&mut self, count: usize) -> usize {
        self.state = self.state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (self.state >> 33) as usize % count
    }

    fn any<T: Clone>(&mut self, choices: &[T]) -> T {
        choices[self.below(choices.len())].clone()
    }

    fn earlier(&mut self) -> Bounded {
        self.any(&self.made.clone())
    }

    fn extent(&mut self) -> Sym {
        if self.below(8) == 0 { self.any(self.dims) } else { self.any(&EXTENTS).into() }
    }

    /// An input or a constant that broadcasts to the shape.
    fn fresh(&mut self, dtype: DType, shape: &[Sym]) -> Bounded {
        let plain = |extent: &Sym| extent.as_const().is_some() || extent.as_dim().is_some();
        let shape: Vec<Sym> =
            shape.iter().map(|extent| if plain(extent) { extent.clone() } else { 1.into() }).collect();
        let fixed: Option<Vec<usize>> = shape.iter().map(|extent| Some(extent.as_const()? as usize)).collect();
        let node = match fixed {
            Some(fixed) if self.below(3) == 0 => self.s.constant_of(dtype, &fixed),
            _ => self.s.data(dtype, &shape),
        };
        Bounded { node, magnitude: if dtype.is_float() { 1.0 } else { f64::INFINITY }, error: 0.0 }
    }

    fn literal(&mut self, dtype: DType) -> Scalar {
        let float = self.any(&[0.0, -0.0, 1.0, -1.0, 2.0, 0.1, -2.5, 1e-7, 65504.0, f64::NAN]);
        let usual = if dtype.is_float() { Scalar::float(dtype, float) } else { Scalar::int(dtype, float as i128) };
        self.any(&[usual, usual, usual, Scalar::lowest(dtype), Scalar::highest(dtype)])
    }

    /// Whatever the free dimensions are.
    fn always_broadcast(&self, x: Bounded, y: Bounded) -> bool {
        let [first, second] = [x, y].map(|tensor| self.s.shape(tensor.node).into_iter().rev());
        first.zip(second).all(|(a, b)| a == b || a.is(1) || b.is(1))
    }

    /// A second operand for `x`: an earlier tensor, a literal, or a new tensor that may need broadcasting.
    fn partner(&mut self, x: Bounded, dtype: DType) -> Option<Bounded> {
        let (mut shape, other) = (self.s.shape(x.node), self.earlier());
        if self.s.dtype(other.node) == dtype && self.always_broadcast(x, other) && self.below(2) == 0 {
            return Some(other);
        }
        if self.below(4) == 0 {
            let literal = self.literal(dtype);
            return Some(Bounded { node: self.s.scalar(literal).ok()?, magnitude: magnitude(literal), error: 0.0 });
        }
        shape.iter_mut().filter(|_| self.below(3) == 0).for_each(|extent| *extent = 1.into());
        Some(self.fresh(dtype, &shape))
    }

    /// A result that was rounded `roundings` times. Integers are exact whatever happened.
    fn rounded(&self, node: NodeId, magnitude: f64, error: f64, roundings: f64) -> Bounded {
        let (unit, least) = match self.s.dtype(node) {
            F16 => (1e-3 + 1.2e-7 * roundings, 1e-7),
            F32 => (1.2e-7 * roundings, 1e-37),
            F64 => (3e-16 * roundings, 1e-300),
            _ => return Bounded { node, magnitude: f64::INFINITY, error: 0.0 },
        };
        let magnitude = if magnitude.is_nan() { f64::INFINITY } else { magnitude };
        Bounded { node, magnitude, error: error + unit * magnitude + least }
    }

    fn step(&mut self, x: Bounded) -> Option<Bounded> {
        match self.below(11) {
            0..=2 => self.binary(x),
            3 => self.unary(x),
            4..=6 => self.moved(x),
            7 => self.reduced(x),
            8 => self.contracted(x),
            9 => self.ordered(x),
            _ => self.windowed(x),
        }
    }

    fn unary(&mut self, x: Bounded) -> Option<Bounded> {
        let (from, to) = (self.s.dtype(x.node), self.any(&DTYPES));
        let op = self.any(&[Op::Neg, Op::Abs, Op::Not, Op::Floor, Op::Round, Op::Exp, Op::Tanh, Op::Erf, Op::Sin]);
        if self.below(2) == 0 {
            // A float outside an integer's range has no defined value.
            let defined = !from.is_float() || to == Bool || (to.is_signed_int() && x.magnitude < 100.0);
            let node = (to.is_float() || (x.error == 0.0 && defined)).then(|| self.s.cast(x.node, to).ok())??;
            let exact = !to.is_float() || (x.error == 0.0 && (from, to) != (F64, F16));
            return Some(if exact {
                Bounded { node, magnitude: x.magnitude * 1.01, ..x }
            } else {
                self.rounded(node, x.magnitude, x.error, 1.0)
            });
        }
        let node = self.s.map(op, &[x.node]).ok()?;
        match op {
            Op::Neg | Op::Abs | Op::Not => Some(Bounded { node, ..x }),
            Op::Floor | Op::Round => (x.error == 0.0).then_some(Bounded { node, magnitude: x.magnitude + 1.0, ..x }),
            Op::Exp => Some(self.rounded(node, x.magnitude.exp(), (x.magnitude + x.error).exp() * x.error, 10.0)),
            _ => (x.magnitude < MAX_MAGNITUDE).then(|| self.rounded(node, 1.0, 1.2 * x.error, 16.0)),
        }
    }

    fn binary(&mut self, x: Bounded) -> Option<Bounded> {
        use Op::*;
        let dtype = self.s.dtype(x.node);
        let op = self.any(&[
            Add, Add, Sub, Mul, Mul, Div, Rem, Min, Max, And, Xor, ShiftLeft, ShiftRight, Equal, Less, LessEqual,
            Select,
        ]);
        let y = self.partner(x, dtype)?;
        let [x, y] = self.any(&[[x, y], [y, x]]);
        let either = |node| Bounded { node, magnitude: x.magnitude.max(y.magnitude), error: x.error.max(y.error) };
        if op == Select {
            let condition = self.partner(x, Bool).filter(|&it| self.always_broadcast(it, y))?;
            return self.s.map(op, &[condition.node, x.node, y.node]).ok().map(either);
        }
        if matches!(op, Div | Rem) && dtype.is_float() {
            let node = self.s.compute(of(x.node) / (of(y.node).then(Abs) + 1.0)).ok()?;
            let divisor = self.rounded(y.node, y.magnitude + 1.0, y.error, 1.0);
            return (y.magnitude < MAX_MAGNITUDE)
                .then(|| self.rounded(node, x.magnitude, x.error + x.magnitude * divisor.error, 3.0));
        }
        let node = self.s.map(op, &[x.node, y.node]).ok()?;
        let carried = x.error * y.magnitude + y.error * x.magnitude + x.error * y.error;
        match op {
            Add | Sub => Some(self.rounded(node, x.magnitude + y.magnitude, x.error + y.error, 1.0)),
            Mul => Some(self.rounded(node, x.magnitude * y.magnitude, carried, 1.0)),
            Equal | Less | LessEqual => {
                (x.error + y.error == 0.0).then_some(Bounded { node, magnitude: 1.0, error: 0.0 })
            }
            _ => Some(either(node)),
        }
    }

    /// Steps that only move elements.
    fn moved(&mut self, mut x: Bounded) -> Option<Bounded> {
        let (mut shape, dtype) = (self.s.shape(x.node), self.s.dtype(x.node));
        let (rank, axis) = (shape.len(), self.below(shape.len().max(1)));
        let node = match self.below(8) {
            0 => {
                shape.insert(axis, self.extent());
                let x = self.s.unsqueeze(x.node, &[axis]).ok().filter(|_| rank < 5)?;
                self.s.broadcast(x, &shape)
            }
            _ if rank == 0 => return None,
            1 | 2 => {
                let mut order: Vec<usize> = (0..rank).collect();
                (1..rank).for_each(|i| order.swap(i, self.below(i + 1)));
                self.s.transpose(x.node, &order)
            }
            3 => {
                let (merged, factor) = (Sym::product(&shape[axis..rank.min(axis + 2)]), self.any(&[1, 2, 3, 4, 16]));
                let parts = if factor > 1 && merged.is_multiple_of(factor) {
                    vec![merged / factor, factor.into()]
                } else {
                    vec![merged]
                };
                shape.splice(axis..rank.min(axis + 2), parts);
                self.s.reshape(x.node, &shape)
            }
            4 => {
                let (start, end) = (self.any(&[0, 0, 1, 2, -1, -3]), self.any(&[i64::MAX, i64::MAX, i64::MIN, -1, 5]));
                let step = self.any(&[1, 1, 2, 3, -1, -2]);
                // Elsewhere a step may need an axis not to be empty, and a batch must run at every size.
                let plain = shape[axis].as_const().is_some() || shape[axis].as_dim().is_some();
                plain.then(|| self.s.slice(x.node, axis, start, end, step))?
            }
            5 => {
                let pads: Vec<[i64; 2]> =
                    (0..rank).map(|_| [self.any(&[0, 0, 1, 4]), self.any(&[0, 0, 2, 3])]).collect();
                let fill = self.literal(dtype);
                x.magnitude = x.magnitude.max(magnitude(fill));
                let mode = self.any(&[PadMode::Constant(fill), PadMode::Constant(fill), PadMode::Edge, PadMode::Wrap]);
                let filled = shape.iter().all(|extent| extent.range().0 > 0);
                self.s.pad(x.node, &pads, if filled { mode } else { PadMode::Constant(fill) })
            }
            6 => {
                shape[axis] = self.extent();
                let other = self.fresh(dtype, &shape);
                x.magnitude = x.magnitude.max(other.magnitude);
                let parts = self.any(&[vec![x.node, other.node], vec![other.node, x.node, x.node]]);
                (self.s.shape(other.node) == shape).then(|| self.s.concat(&parts, axis))?
            }
            _ => {
                let extent = shape[axis].as_const().filter(|&extent| extent > 0)?;
                let (count, dtype) = ([self.extent()], self.any(&[I32, I64]));
                let raw = self.fresh(dtype, &count);
                let positions = self.s.compute(of(raw.node).with(Op::Rem, extent as f64)).ok()?;
                self.s.gather(x.node, positions, axis)
            }
        };
        Some(Bounded { node: node.ok()?, ..x })
    }

    fn reduced(&mut self, x: Bounded) -> Option<Bounded> {
        let shape = self.s.shape(x.node);
        let axes: Vec<usize> = (0..shape.len()).filter(|_| self.below(2) == 0).collect();
        let (count, keep) =
            (size(&axes.iter().map(|&axis| shape[axis].clone()).collect::<Vec<_>>()) as f64, self.any(&[true, false]));
        if axes.is_empty() || self.s.dtype(x.node) == Bool {
            return None;
        }
        match self.any(&[Some(Reducer::Sum), Some(Reducer::Sum), Some(Reducer::Min), Some(Reducer::Max), None]) {
            Some(Reducer::Sum) => {
                let node = self.s.reduce(Reducer::Sum, x.node, &axes, keep).ok()?;
                Some(self.rounded(node, count * x.magnitude, count * x.error, count.sqrt() + 1.0))
            }
            Some(reducer) => {
                // An empty axis gives an infinity.
                let may_be_empty = axes.iter().any(|&axis| shape[axis].range().0 <= 0);
                let node = self.s.reduce(reducer, x.node, &axes, keep).ok()?;
                Some(Bounded { node, magnitude: if may_be_empty { f64::INFINITY } else { x.magnitude }, ..x })
            }
            None => {
                let node = self.s.softmax(x.node, &axes).ok().filter(|_| x.magnitude < 1e3 && x.error < 0.1)?;
                Some(self.rounded(node, 1.0, 3.0 * x.error, 20.0 + 4.0 * x.magnitude + count.sqrt()))
            }
        }
    }

    /// Scans, sorts and scatters.
    fn ordered(&mut self, x: Bounded) -> Option<Bounded> {
        let (mut shape, dtype) = (self.s.shape(x.node), self.s.dtype(x.node));
        let (axis, flags) = (self.below(shape.len().max(1)), [self.any(&[false, true]), self.any(&[false, true])]);
        let (length, reducer) = (size(shape.get(axis..=axis)?), self.any(&[Reducer::Sum, Reducer::Min, Reducer::Max]));
        match self.below(3) {
            0 => {
                let node = self.s.scan(reducer, x.node, axis, Scan { reverse: flags[0], exclusive: flags[1] }).ok()?;
                let magnitude = if flags[1] { f64::INFINITY } else { x.magnitude };
                let is_sum = reducer == Reducer::Sum;
                Some(if is_sum { self.sum_of_products(node, x, length) } else { Bounded { node, magnitude, ..x } })
            }
            1 => {
                let (values, positions) = self.s.sort(x.node, axis, flags[0]).ok()?;
                let exact = Bounded { node: positions, magnitude: f64::INFINITY, error: 0.0 };
                Some(if x.error == 0.0 && flags[1] { exact } else { Bounded { node: values, ..x } })
            }
            _ => {
                let count = self.extent();
                shape.splice(..=axis, [count.clone()]);
                let (positions, updates) = (self.fresh(I32, &shape[..1]), self.fresh(dtype, &shape));
                let how = if flags[0] { Scatter::Replace } else { Scatter::Combine(reducer) };
                let fits = self.s.shape(updates.node) == shape;
                let node = fits.then(|| self.s.scatter_rows(x.node, positions.node, updates.node, how).ok())??;
                let either = Bounded { node, magnitude: x.magnitude.max(updates.magnitude), ..x };
                let is_sum = how == Scatter::Combine(Reducer::Sum);
                Some(if is_sum { self.sum_of_products(node, either, size(&[count]) + 1) } else { either })
            }
        }
    }

    fn sum_of_products(&self, node: NodeId, x: Bounded, terms: i64) -> Bounded {
        let terms = terms as f64;
        self.rounded(node, terms * x.magnitude, terms * x.error, terms.sqrt() + 2.0)
    }

    fn contracted(&mut self, x: Bounded) -> Option<Bounded> {
        let (mut shape, dtype) = (self.s.shape(x.node), self.s.dtype(x.node));
        let (rank, flipped) = (shape.len(), [self.any(&[false, true]), self.any(&[false, true])]);
        let depth = shape[rank.checked_sub(2).filter(|_| dtype != Bool)? + usize::from(!flipped[0])].clone();
        shape[..rank - 2].iter_mut().filter(|_| self.below(2) == 0).for_each(|extent| *extent = 1.into());
        (shape[rank - 2], shape[rank - 1]) =
            if flipped[1] { (self.extent(), depth.clone()) } else { (depth.clone(), self.extent()) };
        let other = Some(self.fresh(dtype, &shape)).filter(|other| self.s.shape(other.node) == shape)?;
        let node = self.s.matmul_transposed(x.node, other.node, flipped).ok()?;
        Some(self.sum_of_products(node, x, size(&[depth])))
    }

    fn windowed(&mut self, x: Bounded) -> Option<Bounded> {
        let (shape, dtype) = (self.s.shape(x.node), self.s.dtype(x.node));
        let channels =
            shape.get(1)?.as_const().filter(|&channels| channels > 0 && shape.len() > 2 && dtype.is_float())?;
        let mut each = |choices: &[i64]| (2..shape.len()).map(|_| self.any(choices)).collect::<Vec<_>>();
        let (kernel, strides, dilations) = (each(&[1, 2, 3, 3]), each(&[1, 1, 2]), each(&[1, 1, 1, 2]));
        let window = Window { strides, dilations, padding: self.any(&[Padding::SameUpper, Padding::SameLower]) };
        let taps: i64 = kernel.iter().product();
        if self.below(4) == 0 {
            let node = self.s.pool(Pooling::Sum, x.node, &kernel, &window, false).ok()?;
            return Some(self.sum_of_products(node, x, taps));
        }
        let groups = self.any(&[1, 1, channels, 2 - channels % 2]);
        let outputs = groups * self.any(&[1, 1, 3, 8, 19]);
        let filter: Vec<Sym> = [outputs, channels / groups].into_iter().chain(kernel).map(Sym::from).collect();
        let weights = self.fresh(dtype, &filter);
        let node = self.s.conv(x.node, weights.node, None, &window, groups).ok()?;
        Some(self.sum_of_products(node, x, taps * channels / groups))
    }
}

/// The most elements, counting an empty axis as one so that the others stay small too.
fn size(shape: &[Sym]) -> i64 {
    shape.iter().map(|extent| extent.eval(&LARGEST_FREE).max(1)).product()
}

fn magnitude(literal: Scalar) -> f64 {
    if literal.dtype().is_float() && literal.as_f64().is_finite() { literal.as_f64().abs() } else { f64::INFINITY }
}
