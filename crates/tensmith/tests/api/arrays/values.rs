//! Each operation against values that were worked out apart from it.

use super::{assert_close, counting, numbers, opencl, own, reference, vector};
use tensmith::array::{self, Border, Coordinates, Interpolation, Pooling, Random, Size, Spec, Traced, Window};
use tensmith::{Array, DType, DType::*, Device, Result};

/// The source of an expression, its value, and the dtype, shape and elements that it should have.
struct Case(&'static str, Array, DType, Vec<usize>, Vec<f64>);

macro_rules! cases {
    ($($array:expr => $dtype:ident $shape:tt [$($value:expr),*];)*) => {
        Ok(vec![$(Case(stringify!($array), $array?, $dtype, $shape.to_vec(), vec![$($value as f64),*])),*])
    };
}

/// `m` is `[[0, 1, 2], [3, 4, 5]]`.
fn arithmetic(m: &Array) -> Result<Vec<Case>> {
    let d = m.device();
    let (ints, bytes) = (vector(&[-7i32, 7, 0], d), vector(&[200u8, 100, 0], d));
    let (nan, row) = (f64::NAN, vector(&[1.0f32, f32::NAN, -2.5], d));
    cases! {
        (m.zeros_like()? - 5)? * m => F32 [2, 3] [0, -5, -10, -15, -20, -25];
        m + &ints => F32 [2, 3] [-7, 8, 2, -4, 11, 5];
        &bytes + &bytes => U8 [3] [144, 200, 0];
        &bytes + vector(&[-1i8], d) => I16 [3] [199, 99, -1];
        &ints / 2 => F32 [3] [-3.5, 3.5, 0];
        ints.floor_divide(2)? * 10.0 => F32 [3] [-40, 30, 0];
        &ints % -3 => I32 [3] [-1, -2, 0];
        1.0 - m.pow(2)? => F32 [2, 3] [1, 0, -3, -8, -15, -24];
        ints.pow(3) => I32 [3] [-343, 343, 0];
        m.greater(1)? & m.less_equal(4)? => Bool [2, 3] [0, 0, 1, 1, 1, 0];
        row.isnan()?.select(9, &row) => F32 [3] [1, 9, -2.5];
        row.clip(Some((-1).into()), Some(0.5.into())) => F32 [3] [0.5, nan, -1];
        bytes.clip(Some((-9).into()), Some(150.into())) => U8 [3] [150, 100, 0];
        &bytes * Array::number(2, d)? => U8 [3] [144, 200, 0];
        Array::arange(10, 0, -4, Some(U8), d) => U8 [3] [10, 6, 2];
        Array::arange(0, 1, 0.3, None, d) => F32 [4] [0, 0.3, 0.6, 0.9];
        Array::linspace(-1.0, 1.0, 5, true, F32, d) => F32 [5] [-1, -0.5, 0, 0.5, 1];
        Array::eye(2, 3, 1, I8, d) => I8 [2, 3] [0, 1, 0, 0, 0, 1];
        m.tril(0)? - m.triu(2)? => F32 [2, 3] [0, 0, -2, 3, 4, 0];
    }
}

fn moves(m: &Array) -> Result<Vec<Case>> {
    let ints = vector(&[-7i32, 7], m.device());
    cases! {
        m.matrix_transpose()?.reshape(&[2, -1]) => F32 [2, 3] [0, 3, 1, 4, 2, 5];
        m.expand_dims([0, -1])?.moveaxis(1, -1)?.squeeze([0, 2]) => F32 [3, 2] [0, 3, 1, 4, 2, 5];
        m.flip(1)?.roll(-4, 1) => F32 [2, 3] [1, 0, 2, 4, 3, 5];
        ints.tile(&[2, 2]) => I32 [2, 4] [-7, 7, -7, 7, -7, 7, -7, 7];
        Array::concat(&[m.clone(), ints.expand_dims(1)?], -1) => F32 [2, 4] [0, 1, 2, -7, 3, 4, 5, 7];
        Array::stack(&Array::meshgrid(&[ints.clone(), (&ints * 2)?], true)?, 0) => I32 [2, 2, 2] [-7, 7, -7, 7, -14, -14, 14, 14];
        m.pad(&[[0, 0], [2, 1]], Border::Reflect) => F32 [2, 6] [2, 1, 0, 1, 2, 1, 5, 4, 3, 4, 5, 4];
        ints.pad(&[[1, 0]], Border::Constant(3.into())) => I32 [3] [3, -7, 7];
        m.get(&[(..).into(), (1..).into()])? - m.get(&[(..).into(), (..-1).into()])? => F32 [2, 2] [1, 1, 1, 1];
        m.take(&vector(&[-1i8, 0], m.device()), 1) => F32 [2, 2] [2, 0, 5, 3];
        m.take_along_axis(&vector(&[2u8, 1], m.device()).expand_dims(1)?, 1) => F32 [2, 1] [2, 4];
    }
}

fn reductions(m: &Array) -> Result<Vec<Case>> {
    let d = m.device();
    let (bytes, mixed) = (vector(&[200u8, 100, 200], d), vector(&[3.0f32, f32::NAN, -1.0, 3.0], d));
    let (nan, empty) = (f64::NAN, Array::zeros(&[2, 0], F32, d)?);
    cases! {
        m.sum(0, true) => F32 [1, 3] [3, 5, 7];
        bytes.sum(.., true) => U64 [1] [500];
        (m + 1)?.prod(-1, false) => F32 [2] [6, 120];
        m.max(1, false)? - m.min(.., false)? => F32 [2] [2, 5];
        m.all(1, false)? ^ m.any(1, false)? => Bool [2] [1, 0];
        empty.sum(1, false)? + empty.all(1, false)? => F32 [2] [1, 1];
        empty.mean(1, false) => F32 [2] [nan, nan];
        m.var(1, 1.0, false)? + m.mean(1, false)? => F32 [2] [2, 5];
        m.std(0, 0.0, false) => F32 [3] [1.5, 1.5, 1.5];
        m.vector_norm(2.0, 1, false) => F32 [2] [5f64.sqrt(), 50f64.sqrt()];
        bytes.argmax(None, true)? + bytes.argmin(Some(0), false)? => I64 [1] [1];
        m.cumulative_sum(1, true) => F32 [2, 4] [0, 0, 1, 3, 0, 3, 7, 12];
        bytes.cumulative_prod(0, false) => U64 [3] [200, 20_000, 4_000_000];
        mixed.sort(0, false) => F32 [4] [-1, 3, 3, nan];
        mixed.argsort(0, true) => I64 [4] [1, 0, 3, 2];
        m.top_k(2, 1, true).map(|top| top.0) => F32 [2, 2] [2, 1, 5, 4];
        m.flatten()?.searchsorted(vector(&[2.0f32, 9.0], d), true) => I64 [2] [3, 6];
    }
}

fn networks(m: &Array) -> Result<Vec<Case>> {
    let d = m.device();
    let (image, line) = (m.reshape(&[1, 1, 2, 3])?, vector(&[1.0f32, 3.0], d));
    let (taps, two) = (vector(&[1.0f32, 10.0], d).reshape(&[1, 1, 1, 2])?, vector(&[2.0f32], d));
    let (e, unit, padded) = (std::f64::consts::E, 1.5f64.sqrt(), Window::new().padding(&[[0, 0], [0, 1]]));
    cases! {
        m.matmul(&m.matrix_transpose()?) => F32 [2, 2] [5, 14, 14, 50];
        line.astype(I32)?.matmul(&m.astype(I8)?) => I32 [3] [9, 13, 17];
        line.softmax(0) => F32 [2] [1.0 / (1.0 + e * e), 1.0 / (1.0 + 1.0 / (e * e))];
        line.log_softmax(0)? + line.logsumexp(0, false)? => F32 [2] [1, 3];
        m.layer_norm(-1, None, Some(&two), 0.0) => F32 [2, 3] [2.0 - unit, 2, 2.0 + unit, 2.0 - unit, 2, 2.0 + unit];
        line.rms_norm(0, Some(&two), 4.0) => F32 [2] [2.0 / 3.0, 2];
        m.reshape(&[1, 2, 3])?.group_norm(2, Some(&line), None, 0.0) => F32 [1, 2, 3] [-unit, 0, unit, -3.0 * unit, 0, 3.0 * unit];
        image.batch_norm(&two, &two, None, None, 2.0) => F32 [1, 1, 2, 3] [-1, -0.5, 0, 0.5, 1, 1.5];
        image.conv(&taps, Some(&two), &Window::new().same_padding(), 1) => F32 [1, 1, 2, 3] [12, 23, 4, 45, 56, 7];
        line.reshape(&[1, 1, 1, 2])?.conv_transpose(&taps, None, &Window::new().stride(&[2]), 1) => F32 [1, 1, 1, 4] [1, 10, 3, 30];
        image.pool(Pooling::Max, &[2], &Window::new().stride(&[1])) => F32 [1, 1, 1, 2] [4, 5];
        image.pool(Pooling::Sum, &[2], &padded) => F32 [1, 1, 1, 2] [8, 7];
        image.pool(Pooling::Mean, &[2], &padded) => F32 [1, 1, 1, 2] [2, 3.5];
        line.resize(&[4], Interpolation::Linear, Coordinates::HalfPixel) => F32 [4] [1, 1.5, 2.5, 3];
        line.resize(&[5], Interpolation::Linear, Coordinates::AlignCorners) => F32 [5] [1, 1.5, 2, 2.5, 3];
        line.resize(&[3], Interpolation::Nearest, Coordinates::Asymmetric) => F32 [3] [1, 1, 3];
    }
}

type Family = fn(&Array) -> Result<Vec<Case>>;
const FAMILIES: [Family; 4] = [arithmetic, moves, reductions, networks];

fn check(Case(name, _, dtype, shape, values): &Case, array: &Array) {
    assert_eq!((array.dtype(), &array.dims().unwrap()), (*dtype, shape), "{name}");
    assert_close(array, values, name);
}

#[test]
fn each_operation_gives_its_known_value() {
    let m = counting(&[2, 3], &reference());
    FAMILIES.iter().flat_map(|family| family(&m).unwrap()).for_each(|case| check(&case, &case.1));
}

#[test]
fn each_operation_gives_the_same_with_its_shapes_compiled_in() {
    let m = counting(&[2, 3], &reference());
    for family in FAMILIES {
        let arrays = |x: &[Array]| family(&x[0]).map(|cases| cases.into_iter().map(|case| case.1).collect());
        let results = Traced::new(&[Spec::of(&m)], m.device(), arrays).unwrap().call(std::slice::from_ref(&m));
        family(&m).unwrap().iter().zip(&results.unwrap()).for_each(|(case, array)| check(case, array));
    }
}

/// One evaluation, and so one program.
fn check_together(device: &Device) {
    let m = counting(&[2, 3], device);
    let cases: Vec<_> = FAMILIES.iter().flat_map(|family| family(&m).unwrap()).collect();
    array::evaluate(cases.iter().map(|case| &case.1)).unwrap();
    cases.iter().for_each(|case| check(case, &case.1));
    assert_eq!(device.counts().interpreted, 0);
}

#[test]
fn the_cpus_kernels_give_the_known_values() {
    check_together(&own("cpu"));
}

#[test]
fn opencl_kernels_give_the_known_values() {
    opencl().inspect(check_together);
}

#[test]
fn dtypes_promote_as_the_standard_says() {
    let pairs = [
        (U8, I8, I16),
        (U16, I32, I32),
        (U32, I8, I64),
        (U8, U64, U64),
        (F16, F64, F64),
        (I64, F16, F16),
        (Bool, U8, U8),
    ];
    for (a, b, both) in pairs {
        assert_eq!([a.promote(b).unwrap(), b.promote(a).unwrap()], [both; 2], "{a} and {b}");
    }
    let shapes = [[4, 1, 0].map(Size::from).to_vec(), [5, 1].map(Size::from).to_vec()];
    assert_eq!(Size::broadcast(shapes.iter().map(Vec::as_slice)).unwrap(), [4, 5, 0]);
}

#[test]
fn random_numbers_follow_their_seed_on_every_device() -> Result<()> {
    let draws = |seed, device: &Device| -> Result<_> {
        let mut random = Random::new(seed, device)?;
        Ok([random.uniform(&[999], F32)?, random.uniform(&[999], F32)?, random.integers(-2, 3, &[999], I8)?]
            .map(|x| numbers(&x)))
    };
    let expected @ [first, second, whole] = &draws(1, &reference())?;
    assert_eq!(&draws(1, &own("cpu"))?, expected);
    assert!(first != second && *first != draws(2, &reference())?[0]);
    assert!(first.iter().all(|x| (0.0..1.0).contains(x)) && (first.iter().sum::<f64>() / 999.0 - 0.5).abs() < 0.05);
    let count = |value: i32| whole.iter().filter(|&&x| x == f64::from(value)).count();
    assert!((-2..3).all(|value| count(value) > 150) && (-2..3).map(count).sum::<usize>() == 999);

    let mut random = Random::new(3, &reference())?;
    assert!((numbers(&random.normal(&[2000], F32)?.std(.., 0.0, false)?)[0] - 1.0).abs() < 0.08);
    let order = random.permutation(20)?;
    assert!(!order.to_vec::<i64>()?.is_sorted() && order.sort(0, false)?.to_vec::<i64>()? == Vec::from_iter(0..20));
    Ok(())
}
