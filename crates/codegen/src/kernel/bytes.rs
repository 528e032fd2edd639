//! Casts to bytes that [cannot overflow](crate::bounds).

use super::{Builder, Expr, Place, Type, Value};
use tensmith_plan::DType;

/// The helpers that give one byte of this dtype, and a word of four.
fn helpers(byte: DType) -> [&'static str; 2] {
    if byte == DType::U8 { ["one_u8", "four_u8"] } else { ["one_i8", "four_i8"] }
}

impl Builder<'_> {
    /// As [`Builder::cast`], of an `F32` that fits the byte. It saturates, so it is only for a GPU.
    pub fn cast_fitting(&mut self, value: Value, byte: DType) -> Value {
        let count = self.type_of(value).lanes;
        let in_lane = |lane| {
            let element = self.extract(value, lane);
            self.emit(Type::scalar(byte), Expr::Call(helpers(byte)[0], vec![element]))
        };
        let lanes = (0..count).map(in_lane).collect();
        self.pack(lanes)
    }

    /// What to store at the place: such bytes as whole words, or else the value as it is. NVIDIA's compilers take a
    /// vector of bytes apart and put it together again.
    pub(super) fn in_words(&mut self, place: &Place, value: Value) -> Value {
        let [one, four] = helpers(self.type_of(value).dtype);
        let source = |&lane: &Value| match self.expr_of(lane) {
            Some(Expr::Call(helper, float)) if *helper == one => Some(float[0]),
            _ => None,
        };
        let floats: Option<Vec<_>> = match self.expr_of(value) {
            Some(Expr::Pack(lanes)) if place.aligned && lanes.len() >= 4 => lanes.iter().map(source).collect(),
            _ => None,
        };
        let Some(floats) = floats else { return value };
        let words = floats.chunks(4).map(|floats| self.emit(Type::scalar(DType::U32), Expr::Call(four, floats.into())));
        let words = words.collect();
        self.pack(words)
    }
}
