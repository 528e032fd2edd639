//! What is compiled, launched and kept.

use super::errors::refused;
use super::{assert_close, counting, numbers, opencl, own, reference};
use tensmith::array::{Spec, Traced};
use tensmith::{Array, Device, ErrorKind, Options, Result, Tensor};

fn chain_serves_every_size(device: &Device) {
    let shapes: [&[usize]; 6] = [&[1000], &[1], &[7], &[70_001], &[5, 5], &[2, 3, 4]];
    for (round, shape) in shapes.into_iter().enumerate() {
        let (x, k) = (counting(shape, device), round as f64 + 0.5);
        // Links that have names fuse too.
        let scaled = (&x * k).unwrap();
        let shifted = (&scaled - x.ones_like().unwrap()).unwrap();
        let result = (shifted.abs().unwrap() + &x).unwrap();
        assert_eq!(result.dims().unwrap(), result.to_tensor().unwrap().shape());
        assert_close(&result, &numbers(&x).iter().map(|x| (x * k - 1.0).abs() + x).collect::<Vec<_>>(), "the chain");
    }
    assert_eq!((device.counts().compiles, device.counts().launches), (1, 6));
}

#[test]
fn a_chain_is_one_kernel_for_every_number_and_shape() {
    chain_serves_every_size(&own("cpu"));
    opencl().inspect(chain_serves_every_size);
}

#[test]
fn broadcasts_reductions_and_slices_do_not_compile_again_for_other_extents() -> Result<()> {
    let cpu = own("cpu");
    for (rows, columns, start) in [(30, 17, 1), (500, 64, 9), (11, 1000, 7)] {
        let centred = (counting(&[rows, columns], &cpu) - counting(&[columns], &cpu))?;
        let sums = centred.get(&[(start..).into()])?.sum(1, false)?;
        assert_close(&sums, &(start..rows).map(|row| (row * columns * columns) as f64).collect::<Vec<_>>(), "sums");
    }
    assert_eq!(cpu.counts().compiles, 1);
    Ok(())
}

#[test]
fn a_shape_that_has_cost_much_gets_kernels_of_its_own_once() -> Result<()> {
    let cpu = own("cpu");
    let (column, row) = (counting(&[4096, 1], &cpu), counting(&[2048], &cpu));
    let compiles = |_| {
        assert_close(&(&column - &row).unwrap().max(.., false).unwrap(), &[4095.0], "the widest gap");
        cpu.counts().compiles
    };
    let compiles: Vec<_> = (0..20).map(compiles).collect();
    assert_eq!([compiles[0], compiles[10], compiles[19]], [1, 1, 2]);
    Ok(())
}

#[test]
fn small_work_on_the_cpu_is_interpreted_until_it_is_seen_often() -> Result<()> {
    if std::env::var_os("TENSMITH_ALWAYS_COMPILE").is_some() {
        eprintln!("not run, since TENSMITH_ALWAYS_COMPILE is set");
        return Ok(());
    }
    let cpu = Device::open(&Options::new().device("cpu"))?;
    let (x, mut compiles) = (counting(&[2000], &cpu), Vec::new());
    for round in 0..150 {
        assert_eq!((&x + round)?.to_vec::<f32>()?[5], (5 + round) as f32);
        compiles.push(cpu.counts().compiles);
    }
    assert_eq!([compiles[50], compiles[149]], [0, 1]);
    assert!((50..149).contains(&cpu.counts().interpreted));
    Ok(())
}

#[test]
fn a_long_loop_is_evaluated_in_pieces_that_repeat() -> Result<()> {
    let cpu = own("cpu");
    let mut x = counting(&[3], &cpu);
    for _ in 0..5000 {
        x = (x + 1)?;
    }
    assert!((30..100).contains(&cpu.counts().evaluations) && cpu.counts().compiles == 1, "{:?}", cpu.counts());
    assert_close(&x, &[5000.0, 5001.0, 5002.0], "the count");
    Ok(())
}

#[test]
fn state_that_a_loop_only_reads_through_is_not_computed_from_the_start_each_time() -> Result<()> {
    let cpu = own("cpu");
    let mut x = counting(&[4], &cpu);
    for round in 1..=60 {
        x = (x + 1)?;
        assert_close(&x.sum(.., false)?, &[f64::from(6 + 4 * round)], "the sum");
    }
    assert_eq!(cpu.counts().compiles, 2);
    Ok(())
}

#[test]
fn what_is_needed_a_second_time_is_kept_but_never_a_broadcast_of_it() -> Result<()> {
    let shared = counting(&[3], &reference()).exp()?;
    let wide = shared.broadcast_to(&[50, 3])?;
    wide.sum(.., false)?.evaluate()?;
    assert!(!shared.is_evaluated());
    wide.max(.., false)?.evaluate()?;
    assert!(shared.is_evaluated() && !wide.is_evaluated());
    Ok(())
}

#[test]
fn a_very_deep_chain_is_recorded_and_dropped_on_a_small_stack() {
    let record = || {
        let x = counting(&[2], &reference());
        let deep = |x: &[Array]| (0..50_000).try_fold(x[0].clone(), |x, _| -x).map(|x| vec![x]);
        Traced::new(&[Spec::of(&x)], x.device(), deep).unwrap().results().len()
    };
    assert_eq!(std::thread::Builder::new().stack_size(256 << 10).spawn(record).unwrap().join().unwrap(), 1);
}

#[test]
fn threads_share_arrays_and_kernels() -> Result<()> {
    let cpu = own("cpu");
    let x = counting(&[100], &cpu);
    std::thread::scope(|scope| {
        for thread in 0..4 {
            let x = &x;
            scope.spawn(move || {
                (0..50).for_each(|i| {
                    assert_eq!((x * (thread + i)).unwrap().to_vec::<f32>().unwrap()[1], (thread + i) as f32)
                })
            });
        }
    });
    assert_eq!(cpu.counts().compiles, 1);
    Ok(())
}

#[test]
fn the_cpu_shares_a_tensors_memory() -> Result<()> {
    let tensor = Tensor::from_slice(&[2, 2], &[1u8, 2, 3, 4])?;
    let back = Array::from_tensor(&tensor, &own("cpu"))?.flatten()?.to_tensor()?;
    assert_eq!((back.bytes().as_ptr(), back.shape()), (tensor.bytes().as_ptr(), &[4][..]));
    assert_eq!(Device::new("cpu")?, Device::new("cpu")?);
    Ok(())
}

#[test]
fn source_can_be_read_and_a_schedule_pinned() -> Result<()> {
    let x = counting(&[40_000], &own("cpu")).sqrt()?;
    assert!(x.inspect(Some("sm_80"))?.source().contains("__global__"));
    let knobs = x.knobs()?;
    let schedules: Vec<_> = (knobs[0].values["task"].iter())
        .map(|&task| x.with_schedule(&[("task", task)]).unwrap().inspect(None).unwrap().kernels[0].schedule.clone())
        .collect();
    assert!(schedules.len() > 1 && schedules[0] != schedules[1], "{schedules:?}");
    let least = *knobs[0].values["task"].first().unwrap();
    assert_eq!(x.with_schedule(&[("task", least)])?.to_vec::<f32>()?[39_601], 199.0);
    refused(x.with_schedule(&[("task", 3)])?.evaluate(), ErrorKind::Compile, "no kernel takes the schedule");
    Ok(())
}
