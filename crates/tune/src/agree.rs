//! Whether a tuned result is the untuned one.

use tensmith_plan::Tensor;

/// Says where `got` first differs from `expected`. A float may be off by `tolerance` times the largest finite value.
/// With any tolerance an integer may be off by one, since it may have been cut from a float.
pub fn difference(got: &Tensor, expected: &Tensor, tolerance: f64) -> Option<String> {
    if (got.dtype(), got.shape()) != (expected.dtype(), expected.shape()) {
        return Some("it has another shape or dtype".into());
    }
    if got.bytes() == expected.bytes() {
        return None;
    }
    let allowed = match expected.dtype() {
        dtype if dtype.is_float() => tolerance * expected.largest_finite(),
        dtype => f64::from(dtype.is_int() && tolerance > 0.0),
    };
    let position = (0..expected.len()).find(|&i| got.get(i).distance(expected.get(i)) > allowed)?;
    Some(format!("element {position} is {}, but untuned it is {}", got.get(position), expected.get(position)))
}
