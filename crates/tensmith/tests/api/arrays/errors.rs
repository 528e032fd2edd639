//! A mistake is refused by the call that makes it.

use super::{counting, reference, vector};
use tensmith::ErrorKind::{self, *};
use tensmith::array::{Index as Entry, Pooling, Random, Size, Window};
use tensmith::{Array, DType, Result};

#[track_caller]
pub fn refused<T: std::fmt::Debug>(result: Result<T>, kind: ErrorKind, words: &str) {
    let error = result.unwrap_err();
    assert!(error.kind() == kind && error.cause().contains(words), "expected {kind:?} with {words:?}, got {error:?}");
}

#[test]
fn shapes_and_dtypes_are_checked_with_nothing_evaluated() -> Result<()> {
    let d = &reference();
    let (m, bytes) = (counting(&[2, 3], d).exp()?, vector(&[1u8, 2], d));
    refused(&m + &bytes, Input, "cannot broadcast 2x3 with 2");
    refused(m.matmul(&m), Input, "cannot multiply 2x3 by 2x3");
    refused(m.reshape(&[4, -1]), Input, "cannot reshape 2x3");
    refused(m.broadcast_to(&[2, 6]), Input, "cannot broadcast 2x3 to 2x6");
    refused(Array::concat(&[m.clone(), m.matrix_transpose()?], 0), Input, "cannot join");
    refused(m.sum([1, -1], false), Input, "axis 1 twice");
    refused(m.sum(2, false), Index, "no axis 2");
    refused(m.get(&[(..0).into()])?.max(.., false), Input, "axis 0 of 0x3 is empty");
    refused(m.pool(Pooling::Max, &[2], &Window::new()), Input, "cannot pool");
    refused(m.item(), Input, "not one number");
    refused(m.to_vec::<i32>(), Type, "holds f32, not i32");
    refused(&m & 1, Type, "takes integers or bools, not f32");
    refused(&bytes + 256, Type, "256 is outside the range of u8");
    refused(bytes.astype(DType::U64)? + bytes.astype(DType::I8)?, Type, "no dtype holds both");
    refused(&m + counting(&[3], &reference()), Input, "on one device");
    refused(Array::zeros(&[-1], DType::F32, d), Input, "negative extent");
    refused(Array::zeros(&[usize::MAX; 2], DType::F32, d), Limit, "1 TiB");
    refused(Array::zeros(&[1; 17], DType::F32, d), Limit, "17 axes");
    refused(Array::zeros(&[Size::named("n")?], DType::F32, d), Usage, "outside a traced function");
    refused(Array::arange(0, 1, 0, None, d), Input, "has no length");
    refused(Random::new(0, d)?.integers(3, 3, &[1], DType::I32), Input, "no integer from 3");
    assert_eq!(d.counts().evaluations, 0);
    Ok(())
}

#[test]
fn an_index_outside_is_refused_when_it_is_used() -> Result<()> {
    let d = &reference();
    let mut m = counting(&[2, 3], d);
    refused(m.get(&[0.into(), (-4).into()]), Index, "index -4 is outside axis 1, which has 3 elements");
    refused(m.get(&[0.into(), 0.into(), 0.into()]), Index, "of 3 axes");
    refused(m.get(&[Entry::Ellipsis, Entry::Ellipsis]), Index, "one ellipsis");
    refused(m.get(&[vector(&[true; 3], d).into()]), Index, "a mask of shape 3");
    refused(m.get(&[m.clone().into()]), Index, "must be integers");
    refused(m.take(&(vector(&[0i32, 1], d) * 2)?, 0), Index, "index 2 is outside axis 0");
    refused(m.take(&(Array::iota(20_000, d)? / 5000)?.astype(DType::I16)?, 1), Index, "index 3 is outside axis 1");
    refused(m.set(&[vector(&[-3i64], d).into()], 0), Index, "index -3");
    refused(m.set(&[0.into()], counting(&[2], d)), Input, "cannot broadcast 2 to 3");
    Ok(())
}
