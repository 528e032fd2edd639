//! Hand-written kernels from Rust. The Python tests go through each kind of argument.

use crate::arrays::opencl;
use crate::assert_fails;
use tensmith::program::{Argument, Grid};
use tensmith::{Array, DType, ErrorKind, Program};

#[test]
fn only_an_array_that_is_lent_mutably_changes() {
    let Some(device) = opencl() else { return };
    let source = "kernel void add(global const int *x, global int *y, int2 by) { y[0] += x[0] * by.x + by.y; }";
    let add = Program::new(source, &device).unwrap().kernel("add").unwrap();
    // SAFETY: one work-item touches the first element of arrays that have one.
    let launch = |x: Argument, y: Argument| unsafe { add.launch(&Grid::new(&[1]), [x, y, [10, 1].into()]) };
    let mut y = Array::from_slice(&[1], &[2], &device).unwrap();
    let clone = y.clone();

    launch((&clone).into(), (&y).into()).unwrap();
    assert_eq!(y.to_vec::<i32>().unwrap(), [2]);
    launch((&mut y).into(), Argument::same_as(0)).unwrap();
    assert_eq!((y.to_vec::<i32>().unwrap(), clone.to_vec::<i32>().unwrap()), (vec![23], vec![2]));
    assert_fails(launch(Argument::same_as(1), (&mut y).into()), "position 1, which is no earlier array");
}

#[test]
fn sources_defines_local_memory_and_images_come_together() -> tensmith::Result<()> {
    let Some(device) = opencl() else { return Ok(()) };
    let flip = "kernel void flip(read_only image1d_t from, global float *to, local float *tile) {
        tile[get_local_id(0)] = scaled(read_imagef(from, (int)get_global_id(0)).x);
        barrier(CLK_LOCAL_MEM_FENCE);
        to[get_global_id(0)] = tile[get_local_size(0) - 1 - get_local_id(0)];
    }";
    let first = Program::builder().source("scaled.cl", "float scaled(float x) { return x * BY; }");
    let builder = first.source("flip.cl", flip);
    let error = builder.clone().build(&device).unwrap_err();
    assert!(error.kind() == ErrorKind::Compile && error.cause().contains("line 1 of scaled.cl"), "{error}");

    let flip = builder.define("BY", 10).build(&device)?.kernel("flip")?;
    let x = Array::from_slice(&[4], &[1.0f32, 2.0, 3.0, 4.0], &device)?;
    let launch = |y: &mut Array, group: usize| {
        let arguments = [(&x).into(), y.into(), Argument::local(8)];
        // SAFETY: the one launch that is accepted has a work-item for each element, and two floats a group.
        unsafe { flip.launch(&Grid::new(&[4]).group(&[group]), arguments) }
    };
    let mut y = x.zeros_like()?;
    launch(&mut y, 2)?;
    assert_eq!(y.to_vec::<f32>()?, [20.0, 10.0, 40.0, 30.0]);
    assert_fails(launch(&mut y.astype(DType::I32)?, 2), "(global float* to) takes an array of f32");
    assert_fails(launch(&mut y, 8 * flip.max_group_size()), "at most");
    Ok(())
}
