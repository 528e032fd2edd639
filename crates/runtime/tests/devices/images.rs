//! Kernels that read images, on each OpenCL driver.

use crate::{assert_fails, load, on_each_opencl_driver, with_fake_as};
use std::sync::Arc;
use tensmith_fake_opencl::{Call, Fault, Site};
use tensmith_plan::*;
use tensmith_runtime::{Device, Executable};

/// Of the table, in texels. Its rows are not a multiple of any driver's alignment.
const WIDTH: usize = 5;
const HEIGHT: usize = 3;

/// Small whole numbers, which a half holds exactly.
fn numbers(count: usize, step: usize) -> Vec<f32> {
    (0..count).map(|index| (index * step % 61) as f32).collect()
}

/// `y[i] = 2 * x[n - 1 - i] + table[i % 15]` over `n` texels, made for an Adreno. One launch reads the input as a
/// line and writes scratch, and the next reads that as a line and the table as a 2D image, both of `dtype`.
fn plan(dtype: DType) -> Plan {
    let (n, texel) = (Sym::dim(0), 4 * dtype.size() as i64);
    let (store, stored) = if dtype == DType::F16 { ("vstore_half4", "half") } else { ("vstore4", "float") };
    let table = numbers(WIDTH * HEIGHT * 4, 7);
    let table = Tensor::from_fn(dtype, &[table.len()], |index| Scalar::float(dtype, table[index].into())).unwrap();
    let kernel = |name: &str, parameters: &str, body: &str, images| Kernel {
        name: name.into(),
        source: format!("kernel void {name}({parameters}, int n) {{ int i = get_global_id(0); {body} }}\n"),
        group_size: 1,
        local_bytes: 0,
        wide: false,
        images,
        hopper: Default::default(),
    };
    let launch = |kernel, buffers: &[BufferId], node: &str| {
        let (buffers, nodes) = (buffers.into(), vec![node.into()]);
        Step::Launch(Launch { kernel, buffers, scalars: vec![n.clone()], groups: n.clone(), nodes })
    };
    let port = |name: &str| vec![Port { name: name.into(), dtype: DType::F32, shape: vec![n.clone(), 4.into()] }];
    Plan {
        target: Target::profile("adreno-650").unwrap(),
        signature: Signature { dims: vec!["n".into()], inputs: port("x"), outputs: port("y"), ..Signature::default() },
        buffers: vec![
            Buffer { role: Role::Input(0), bytes: &n * 16 },
            Buffer { role: Role::Scratch, bytes: &n * texel },
            Buffer { bytes: (table.bytes().len() as i64).into(), role: Role::Constant(table) },
            Buffer { role: Role::Output(0), bytes: &n * 16 },
        ],
        kernels: vec![
            kernel(
                "twice",
                &format!("read_only image1d_buffer_t x, global {stored} *out"),
                &format!("{store}(2 * read_imagef(x, i), i, out);"),
                vec![Image { argument: 0, dtype: DType::F32, width: None }],
            ),
            kernel(
                "offset",
                "read_only image1d_buffer_t in, read_only image2d_t table, global float4 *y",
                &format!(
                    "y[i] = read_imagef(in, n - 1 - i) + read_imagef(table, (int2)(i % {WIDTH}, i / {WIDTH} % {HEIGHT}));"
                ),
                vec![
                    Image { argument: 0, dtype, width: None },
                    Image { argument: 1, dtype, width: Some(WIDTH as u32) },
                ],
            ),
        ],
        steps: vec![launch(0, &[0, 1], "Mul twice"), launch(1, &[1, 2, 3], "Add offset")],
        flow: Vec::new(),
        faults: Vec::new(),
        code: Vec::new(),
    }
}

fn input(n: usize, step: usize) -> [Tensor; 1] {
    [Tensor::from_slice(&[n, 4], &numbers(n * 4, step)).unwrap()]
}

fn assert_right(executable: &mut dyn Executable, n: usize, step: usize) {
    executable.set_inputs(&input(n, step)).unwrap();
    executable.run().unwrap();
    let (x, table) = (numbers(n * 4, step), numbers(WIDTH * HEIGHT * 4, 7));
    let expected: Vec<_> =
        (0..n * 4).map(|at| 2. * x[(n - 1 - at / 4) * 4 + at % 4] + table[at % table.len()]).collect();
    assert_eq!(executable.outputs().unwrap()[0].as_slice::<f32>().unwrap(), expected, "n = {n}");
}

fn reads_images(device: &Arc<dyn Device>) {
    for dtype in [DType::F32, DType::F16] {
        let mut executable = load(device, plan(dtype)).unwrap();
        // An image follows its buffer as that is written again, and as it is replaced by a larger one.
        for (step, n) in (1..).zip([0, 1, 17, 17, 3, 1009, 17]) {
            assert_right(&mut *executable, n, step);
        }
    }
}

#[test]
fn a_phones_plan_reads_lines_and_tables_of_floats_and_halves_on_other_drivers() {
    on_each_opencl_driver(&[], |device| reads_images(&device));
}

#[test]
fn an_image_over_mapped_memory_sees_each_new_input() {
    with_fake_as(|fake| fake.pose_as_phone("Mali-G52"), |_, device| reads_images(&device));
}

#[test]
fn images_are_made_once_for_each_buffer_and_a_failure_names_the_argument() {
    with_fake_as(
        |_| {},
        |fake, device| {
            fake.once(Site::Image, Fault::OUT_OF_MEMORY);
            assert_fails(load(&device, plan(DType::F32)), "240 bytes for a constant (buffer 2): the device is out of");
            let mut executable = load(&device, plan(DType::F32)).unwrap();
            fake.once(Site::Image, Fault::Status(-40));
            let words = "argument 0 of kernel twice (Mul twice): clCreateImage failed with CL_INVALID_IMAGE_SIZE";
            assert_fails(executable.set_inputs(&input(20, 1)), words);

            fake.take_calls(&[]);
            [20, 5, 20].into_iter().for_each(|n| assert_right(&mut *executable, n, 1));
            assert_eq!(fake.take_calls(&[Call::Image]).len(), 2);
        },
    );
}

#[test]
fn a_device_without_images_refuses_the_plan() {
    with_fake_as(
        |fake| fake.limit_images(0, 0),
        |_, device| {
            assert_fails(load(&device, plan(DType::F32)), "kernel twice (Mul twice) reads images, but");
        },
    );
}

#[test]
fn images_past_the_devices_limits_are_refused_with_both_sizes() {
    with_fake_as(
        |fake| fake.limit_images(WIDTH as u32, 100),
        |_, device| {
            let mut wide = plan(DType::F32);
            wide.kernels[1].images[1].width = Some(15);
            assert_fails(load(&device, wide), "as an image of 15x1, but the largest on");

            let mut executable = load(&device, plan(DType::F32)).unwrap();
            assert_fails(executable.set_inputs(&input(101, 1)), "reads input \"x\" as an image of 101 texels, but");
            assert_right(&mut *executable, 100, 1);
        },
    );
}

#[test]
fn a_plan_whose_images_make_no_sense_never_reaches_the_driver() {
    type Spoil = fn(&mut Plan);
    let faults: [(Spoil, &str); 8] = [
        (|plan| plan.kernels[0].images[0].argument = 2, "takes argument 2 as an image, but has no such buffer"),
        (|plan| plan.kernels[1].images[1].argument = 0, "takes argument 0 as two images"),
        (|plan| plan.kernels[0].images[0].dtype = DType::I32, "reads an image of i32"),
        (|plan| plan.kernels[0].images[0].width = Some(1), "as a 2D image, which only a constant can be"),
        (|plan| plan.kernels[1].images[1].width = Some(4), "with rows of 64 bytes, but it has 240"),
        (|plan| plan.kernels[1].images[1].width = Some(0), "with rows of 0 bytes"),
        (|plan| plan.target = Target::profile("opencl-1.2").unwrap(), "reads images, but opencl-1.2 has none"),
        (
            |plan| {
                let Step::Launch(launch) = &mut plan.steps[0];
                launch.buffers[0] = 2;
            },
            "in another way than the 2D image that it is elsewhere",
        ),
    ];
    with_fake_as(
        |_| {},
        |fake, device| {
            for (spoil, words) in faults {
                let mut plan = plan(DType::F32);
                spoil(&mut plan);
                assert_fails(load(&device, plan), words);
            }
            assert_eq!(fake.take_calls(&[Call::Source, Call::Image]), []);
        },
    );
}
