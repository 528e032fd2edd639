//! What passes and templates ask about the target, and the sizes that they assume for free dimensions.

use crate::Precision;
use tensmith_plan::{Backend, DType, Family, Isa, Processor, Signature, Sym, Target};

/// The size assumed for a free dimension when choosing schedules. Any size runs correctly.
const TYPICAL_EXTENT: i64 = 128;
/// A CPU reduces across rows of this many elements by reading each from end to end.
pub const WIDE_ROW: usize = 512;
pub const WARP: usize = 32;
/// A product's operands are copied to local memory in pieces of this size, which must start on a multiple of it.
pub const PIECE_BYTES: usize = 16;
pub const PIECE_HALVES: usize = PIECE_BYTES / 2;
/// The work-items that keep one multiprocessor busy.
pub const ITEMS_A_UNIT: usize = 1024;

#[derive(Clone)]
pub struct Machine {
    pub target: Target,
    pub precision: Precision,
    typical_dims: Vec<i64>,
}

/// How a device multiplies bytes. The second operand's are always signed.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dot {
    /// Two at a time, widened to 16 bits, which serves either sign. The instructions that take bytes would saturate.
    Pairs,
    /// Four at a time, with the first operand's unsigned.
    Mixed,
    /// The same without VNNI, by way of 16-bit sums. Those hold only weights up to [`Dot::SMALL`] in size.
    Small,
    /// Four at a time.
    Signed,
}

impl Dot {
    /// Two such weights, each times 255, add up to less than 2^15. Quantisers call this a reduced range.
    pub const SMALL: u8 = 64;

    /// The vector registers that a step takes, beside its operands and sums.
    pub fn temporaries(self) -> usize {
        match self {
            Self::Pairs => 1,
            Self::Small => 2,
            Self::Mixed | Self::Signed => 0,
        }
    }

    /// The bytes that one lane takes in a step.
    pub fn each(self) -> usize {
        if self == Self::Pairs { 2 } else { 4 }
    }

    /// The dtype that the first operand must have, if it matters.
    pub fn rows(self) -> Option<DType> {
        match self {
            Self::Pairs => None,
            Self::Mixed | Self::Small => Some(DType::U8),
            Self::Signed => Some(DType::I8),
        }
    }
}

impl Machine {
    pub fn new(target: &Target, precision: Precision, signature: &Signature) -> Self {
        let mut typical_dims = vec![TYPICAL_EXTENT; signature.dims.len()];
        for input in &signature.inputs {
            // A leading dimension is a batch, and usually one, unless it counts the rows of a fixed-width matrix.
            let [first, rest @ ..] = &input.shape[..] else { continue };
            if let Some(dim) = first.as_dim()
                && (rest.len() > 1 || rest.iter().any(|extent| extent.as_dim().is_some_and(|other| other != dim)))
            {
                typical_dims[dim] = 1;
            }
        }
        typical_dims.iter_mut().zip(&signature.typical).for_each(|(assumed, known)| *assumed = *known);
        Self { target: target.clone(), precision, typical_dims }
    }

    /// The same machine, with these as the likely values of these free dimensions.
    pub fn expecting(&self, values: impl IntoIterator<Item = (usize, i64)>) -> Self {
        let mut machine = self.clone();
        values.into_iter().for_each(|(dim, value)| machine.typical_dims[dim] = value);
        machine
    }

    /// The likely value of a size.
    pub fn estimate(&self, size: &Sym) -> usize {
        self.estimate_at(size, &[])
    }

    /// The same, where its variables have these values.
    pub fn estimate_at(&self, size: &Sym, vars: &[i64]) -> usize {
        size.eval_at(&self.typical_dims, vars).max(0) as usize
    }

    /// The likely distance that an address moves for one step of a variable.
    pub fn stride(&self, address: &Sym, var: usize) -> u64 {
        let mut at = vec![0; var + 1];
        let origin = address.eval_at(&self.typical_dims, &at);
        // An address that divides the variable stands still for some steps.
        let moved = |step| {
            at[var] = step;
            Some(address.eval_at(&self.typical_dims, &at).abs_diff(origin)).filter(|&distance| distance > 0)
        };
        [1, 2, 4].into_iter().find_map(moved).unwrap_or(0)
    }

    pub fn is_cpu(&self) -> bool {
        matches!(self.target.processor, Processor::Cpu { .. })
    }

    /// Whether it is a make of GPU that is found in phones.
    pub fn is_phone(&self) -> bool {
        self.target.features.family != Family::Other
    }

    /// Whether it is a GPU whose items pass each other values quickly.
    pub fn has_teams(&self) -> bool {
        matches!(self.target.processor, Processor::Gpu { local_on_chip: true, .. }) && !self.is_phone()
    }

    pub fn units(&self) -> usize {
        self.target.units.max(1) as usize
    }

    /// Lanes in the vectors that maps and reductions use.
    pub fn lanes(&self) -> usize {
        match self.target.processor {
            Processor::Cpu { lanes, .. } => floor_power_of_two(lanes.clamp(1, 16) as usize),
            Processor::Gpu { .. } => 4,
        }
    }

    /// The largest group, a power of two, that is within both `wanted` and the device's limit.
    pub fn group_size(&self, wanted: usize) -> usize {
        match self.target.processor {
            Processor::Cpu { .. } => 1,
            Processor::Gpu { max_group, .. } => floor_power_of_two(wanted.min(max_group as usize)),
        }
    }

    pub fn has_unaligned_vectors(&self) -> bool {
        self.sm().is_none()
    }

    /// The compute capability of a CUDA device, times ten.
    pub fn sm(&self) -> Option<u32> {
        if let Backend::Cuda { sm } = self.target.backend { Some(sm) } else { None }
    }

    /// Whether contractions of this dtype run on tensor cores.
    pub fn uses_tensor_cores(&self, dtype: DType) -> bool {
        self.sm().is_some_and(|sm| sm >= 75) && self.multiplied_as(dtype) == DType::F16
    }

    /// The way that serves any bytes.
    pub fn dot(&self) -> Dot {
        match self.target.backend {
            Backend::Cpu { isa: Isa::Neon } if self.target.features.byte_dots => Dot::Signed,
            _ if self.is_cpu() && self.target.features.byte_dots => Dot::Mixed,
            _ if self.is_cpu() => Dot::Pairs,
            _ if self.target.features.family == Family::Mali => Dot::Signed,
            _ => Dot::Mixed,
        }
    }

    /// The dtype in which a contraction's operands are kept.
    pub fn multiplied_as(&self, dtype: DType) -> DType {
        if dtype == DType::F32 && self.precision == Precision::F16 { DType::F16 } else { dtype }
    }
}

pub fn floor_power_of_two(n: usize) -> usize {
    1 << n.max(1).ilog2()
}
