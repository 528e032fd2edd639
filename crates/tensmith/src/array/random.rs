//! Seeded random numbers.

use super::operation::{Lowered, Operands, Operation};
use super::{Array, Device, Number, Operand, Size, size, trace};
use crate::{DType, Error, ErrorKind, Result};
use tensmith_graph::{Builder, NodeId};

/// About how many operations a random number takes.
const ROUNDS: u64 = 64;

/// A source of random arrays. An element depends only on the seed, on how many arrays were drawn before, and on its
/// place in row-major order, so every device gives the same bits, integers and uniform floats.
///
/// ```
/// use tensmith::{DType, Device, array::Random};
///
/// let mut random = Random::new(7, &Device::new("cpu")?)?;
/// let weights = (random.normal(&[3, 4], DType::F32)? * 0.1)?;
/// # Ok::<(), tensmith::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Random {
    seed: Array,
    draws: u64,
    /// The trace during which it was made.
    born: u64,
}

impl Random {
    /// One whose arrays are on that device.
    pub fn new(seed: u64, device: &Device) -> Result<Self> {
        Self::from_seed(&Array::scalar(seed, DType::U64, device)?)
    }

    /// One whose seed is an integer array with no axes. A jitted function takes its seed so, as an argument.
    pub fn from_seed(seed: &Array) -> Result<Self> {
        if seed.ndim() > 0 || !seed.dtype().inner().is_int() {
            return Err(Error::new(ErrorKind::Type, format!("a seed must be one integer, not {}", seed.ty())));
        }
        Ok(Self { seed: seed.astype(DType::U64)?, draws: 0, born: trace::current() })
    }

    /// How far it has come. With the seed, that is all of its state.
    #[doc(hidden)]
    pub fn position(&self) -> u64 {
        self.draws
    }

    /// Goes on from a [`Random::position`].
    #[doc(hidden)]
    pub fn seek(&mut self, position: u64) {
        self.draws = position;
    }

    /// Floats from zero up to but not including one.
    pub fn uniform(&mut self, shape: &[impl Clone + Into<Size>], dtype: DType) -> Result<Array> {
        let uniform = Operation::new("uniform", floats(dtype)?, |b, x, dtype| {
            let key = key(b, x)?;
            b.random_uniform(key, x.sizes, dtype.inner())
        });
        self.draw(uniform, size::sizes(shape), Vec::new())
    }

    /// Floats with a mean of zero and a variance of one.
    pub fn normal(&mut self, shape: &[impl Clone + Into<Size>], dtype: DType) -> Result<Array> {
        let normal = Operation::new("normal", floats(dtype)?, |b, x, dtype| {
            let key = key(b, x)?;
            b.random_normal(key, x.sizes, dtype.inner())
        });
        self.draw(normal, size::sizes(shape), Vec::new())
    }

    /// Integers from `low` up to but not including `high`.
    pub fn integers(
        &mut self,
        low: i128,
        high: i128,
        shape: &[impl Clone + Into<Size>],
        dtype: DType,
    ) -> Result<Array> {
        if !dtype.inner().is_int() {
            return Err(Error::new(ErrorKind::Type, format!("random integers cannot be {dtype}")));
        } else if high <= low {
            return Err(Error::new(ErrorKind::Input, format!("there is no integer from {low} up to {high}")));
        }
        Number::Int(low).to(dtype)?;
        Number::Int(high - 1).to(dtype)?;
        if high - low > u64::MAX.into() {
            let [above, below] = [(); 2].map(|()| self.integers(0, 1 << 32, shape, DType::U64));
            return above?.bitwise_left_shift(32)?.bitwise_or(below?)?.astype(dtype);
        }
        let integers = Operation::new("integers", (), |b, x, ()| {
            let key = key(b, x)?;
            b.random_integers(key, x.sizes, x[2], x[3])
        });
        // Both ends fit the dtype, so arithmetic that wraps is exact.
        let bounds = [low, high].map(|bound| Operand::from(bound as u64).into_array(DType::U64, self.seed.device()));
        self.draw(integers, size::sizes(shape), bounds.into_iter().collect::<Result<_>>()?)?.astype(dtype)
    }

    /// The `I64` numbers below `length`, in a random order.
    pub fn permutation(&mut self, length: impl Into<Size>) -> Result<Array> {
        self.integers(0, 1 << 63, &[length.into()], DType::U64)?.argsort(0, false)
    }

    fn draw(&mut self, operation: Operation, shape: Vec<Size>, more: Vec<Array>) -> Result<Array> {
        if trace::replayed() > self.born {
            let cause = "a generator from outside a jitted function would give it the same numbers at every call";
            let help = "take the seed as an argument, and make the generator inside the function";
            return Err(Error::new(ErrorKind::Usage, cause).with_help(help));
        }
        let key = vec![self.seed.clone(), Array::scalar(self.draws, DType::U64, self.seed.device())?];
        let work = Size::product(&shape).known().map_or(0, |count| ROUNDS.saturating_mul(count as u64));
        let drawn = operation.sizes(shape).work(work).apply_to([key, more].concat())?;
        self.draws = self.draws.wrapping_add(1);
        Ok(drawn)
    }
}

fn floats(dtype: DType) -> Result<DType> {
    let refusal = || Error::new(ErrorKind::Type, format!("these random numbers are floats, not {dtype}"));
    dtype.is_float().then_some(dtype).ok_or_else(refusal)
}

fn key(b: &mut Builder, x: &Operands) -> Lowered<NodeId> {
    let halves = [b.reshape(x[0], &[1])?, b.reshape(x[1], &[1])?];
    b.concat(&halves, 0)
}
