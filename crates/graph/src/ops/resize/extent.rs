//! An extent times a float scale.

use crate::error::{Result, ensure};
use crate::{Builder, of};
use tensmith_plan::{DType, Sym};

/// A fraction is compared with the float product for extents up to this.
const CHECKED_EXTENT: i64 = 1 << 16;
/// A fraction that first differs below this extent is of no use.
const USEFUL_EXTENT: i64 = 1 << 12;
const MAX_DENOMINATOR: i64 = 4096;

impl Builder {
    /// The `F32` product, truncated, as onnxruntime has it.
    ///
    /// A free extent is multiplied by a fraction instead, and is required to stay where the two are seen to agree.
    /// Where no fraction follows the product for long, the run works it out.
    pub(super) fn scaled_extent(&mut self, extent: &Sym, scale: f32) -> Result<Sym> {
        ensure!(scale > 0.0 && scale.is_finite(), "a scale must be positive and finite, not {scale}");
        let product = |extent: i64| (extent as f32 * scale) as i64;
        if scale.fract() == 0.0 {
            return Ok(extent * scale as i64);
        }
        if let Some(extent) = extent.as_const() {
            return Ok(product(extent).into());
        }
        let nearest = |denominator: i64| ((f64::from(scale) * denominator as f64).round() as i64, denominator);
        let simplest = (2..=MAX_DENOMINATOR).map(nearest).find(|&(p, q)| (p as f64 / q as f64) as f32 == scale);
        let (numerator, denominator) = simplest.unwrap_or((0, 1));
        let differs = (1..=CHECKED_EXTENT).find(|&extent| extent * numerator / denominator != product(extent));
        let agreed = differs.map_or(CHECKED_EXTENT, |extent| extent - 1);
        if agreed < USEFUL_EXTENT {
            let extent = self.extent_value(extent, DType::F32)?;
            let scaled = self.compute((of(extent) * f64::from(scale)).cast(DType::I64))?;
            return self.measure_one(scaled);
        }
        self.require(extent, agreed, &|_| format!("scale an extent by {scale}"))?;
        Ok(extent * numerator / denominator)
    }
}
