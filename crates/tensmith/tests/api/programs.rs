//! Hand-written kernels from Rust. The Python tests go through each kind of argument.

use crate::arrays::opencl;
use crate::assert_fails;
use tensmith::program::{Argument, Grid};
use tensmith::{Array, Program};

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
