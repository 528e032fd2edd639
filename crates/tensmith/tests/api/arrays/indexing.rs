//! Indexing and assignment, against NumPy's rules.

use super::{assert_close, counting, numbers, own, reference, vector};
use tensmith::array::{Index, Size};
use tensmith::{Array, Device, Result};

/// The positions of a Python slice, found by walking.
fn positions(length: i64, start: Option<i64>, stop: Option<i64>, step: i64) -> Vec<i64> {
    let (least, most) = if step > 0 { (0, length) } else { (-1, length - 1) };
    let edge = |bound: i64| (if bound < 0 { bound + length } else { bound }).clamp(least, most);
    let (first, end) = if step > 0 { (least, most) } else { (most, least) };
    let (start, stop) = (start.map_or(first, edge), stop.map_or(end, edge));
    (0..).map(|i| start + i * step).take_while(|at| (stop - at) * step > 0).collect()
}

fn random_slices(device: &Device, rounds: usize, steps: &[i64]) -> Result<()> {
    let mut random = fastrand::Rng::with_seed(7);
    for _ in 0..rounds {
        let shape = [random.usize(0..7), random.usize(1..40)];
        let [(outer, rows), (inner, columns)] = shape.map(|length| {
            let reach = length as i64 + 2;
            let [start, stop] = [(); 2].map(|()| random.bool().then(|| random.i64(-reach..reach)));
            let step = steps[random.usize(..steps.len())];
            let slice = Index::Slice { start: start.map(Size::from), stop: stop.map(Size::from), step };
            (slice, positions(length as i64, start, stop, step))
        });
        let picked: Vec<_> =
            rows.iter().flat_map(|i| columns.iter().map(move |j| (i * shape[1] as i64 + j) as f64)).collect();
        let (index, mut x) = ([outer, inner], counting(&shape, device));
        let what = format!("{index:?} of {shape:?}");
        // An evaluated array on the host is copied from, and a pending one is read by a kernel.
        assert_close(&x.get(&index)?, &picked, &what);
        let part = x.positive()?.get(&index)?;
        assert_eq!(part.shape(), [rows.len(), columns.len()], "{what}");
        assert_close(&part, &picked, &what);

        let mut expected = numbers(&x);
        picked.iter().for_each(|&at| expected[at as usize] = -at);
        x.set(&index, (-part)?)?;
        assert_close(&x, &expected, &what);
    }
    Ok(())
}

#[test]
fn slices_read_and_write_what_pythons_do() -> Result<()> {
    random_slices(&reference(), 300, &[1, 1, -1, 2, -2, 3, -5])?;
    random_slices(&own("cpu"), 8, &[1, -3])
}

#[test]
fn arrays_of_positions_place_their_axes_as_in_numpy() -> Result<()> {
    let x = counting(&[2, 3, 4], &reference());
    let (ends, all) = (vector(&[0i32, -1], x.device()), Index::from(..));
    let cases: [(&[Index], &[usize], &[i32]); 6] = [
        (&[all.clone(), (&ends).into(), (&ends).into()], &[2, 2], &[0, 11, 12, 23]),
        (&[(&ends).into(), all.clone(), (&ends).into()], &[2, 3], &[0, 4, 8, 15, 19, 23]),
        (&[1.into(), (1..).into(), (&ends).into()], &[2, 2], &[16, 20, 19, 23]),
        (&[Index::Ellipsis, ends.expand_dims(1)?.into(), (&ends).into()], &[2, 2, 2], &[0, 3, 8, 11, 12, 15, 20, 23]),
        (
            &[Index::NewAxis, 0.into(), vector(&[true, false, true], x.device()).into(), (..1).into()],
            &[1, 2, 1],
            &[0, 8],
        ),
        (&[(&x % 7)?.equal(0)?.into()], &[4], &[0, 7, 14, 21]),
    ];
    for (index, shape, values) in cases {
        let (part, values) = (x.get(index)?, values.iter().map(|&value| f64::from(value)).collect::<Vec<_>>());
        assert_eq!(part.dims()?, shape, "{index:?}");
        assert_close(&part, &values, &format!("{index:?}"));

        let (mut written, mut expected) = (x.clone(), numbers(&x));
        written.set(index, (part + 100)?)?;
        values.iter().for_each(|&at| expected[at as usize] += 100.0);
        assert_close(&written, &expected, &format!("assigning to {index:?}"));
    }
    Ok(())
}

#[test]
fn assignment_leaves_clones_and_earlier_results_alone() -> Result<()> {
    let mut x = counting(&[4], &reference());
    let (clone, earlier) = (x.clone(), (&x * 2)?);
    x.set(&[x.greater(1)?.into()], -1)?;
    x.set(&[0.into()], 9.5)?;
    assert_close(&x, &[9.5, 1.0, -1.0, -1.0], "assigned");
    assert_close(&clone, &[0.0, 1.0, 2.0, 3.0], "the clone");
    assert_close(&earlier, &[0.0, 2.0, 4.0, 6.0], "the earlier result");
    Ok(())
}

#[test]
fn a_repeated_position_keeps_the_last_value_or_adds_them_all() -> Result<()> {
    let device = reference();
    let (index, values) = ([vector(&[1u8, 1, 0], &device).into()], vector(&[5i32, 7, 9], &device));
    let [mut replaced, mut added]: [Array; 2] = [(); 2].map(|()| counting(&[3], &device));
    replaced.set(&index, &values)?;
    added.add_at(&index, &values)?;
    assert_close(&replaced, &[9.0, 7.0, 2.0], "set");
    assert_close(&added, &[9.0, 13.0, 2.0], "add_at");
    Ok(())
}
