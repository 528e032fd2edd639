//! Tensors that stay on a device, and the calls that take them.

use crate::plans::*;
use crate::{assert_fails, devices, load, on_each_opencl_driver, present, with_fake_as};
use std::sync::Arc;
use tensmith_fake_opencl::{Call, Fault, Site};
use tensmith_plan::{Backend, DType, Tensor};
use tensmith_runtime::{Device, Error, ParameterKind, Resident, Sources, nvrtc};

fn assert_keeps_tensors(device: Arc<dyn Device>) {
    let mut step = load(&device, increment(&*device, "")).unwrap();
    assert_counts(&*device, &mut *step, 300);

    let mut lookup = load(&device, lookup(&device)).unwrap();
    let indices = step.call(&[device.allocate(DType::I32, &[3]).unwrap()]).unwrap();
    for _ in 0..2 {
        assert_eq!(values(&lookup.call(&indices).unwrap()[0]), [17; 3]);
        assert!(matches!(lookup.call(&[vector(&[4]).into()]), Err(Error::Fault(_))));
        assert_looks_up(&mut *lookup, 5);
    }
    assert_eq!(values(&lookup.call(&[vector(&[]).into()]).unwrap()[0]), [0; 0]);
    assert_eq!(values(&device.duplicate(&indices[0]).unwrap()), [1; 3]);
    assert_fails(lookup.run(), "until its inputs are set");
    assert_fails(lookup.call(&[indices[0].reshaped(&[3, 1]).unwrap()]), "3x1");
    assert_fails(device.allocate(DType::U8, &[1 << 40]), "largest buffer");
    device.wait().unwrap();
}

#[test]
fn results_stay_on_the_device_from_plan_to_plan() {
    devices()
        .into_iter()
        .filter(|device| device.info().target.backend != Backend::OpenCl)
        .for_each(assert_keeps_tensors);
}

#[test]
fn every_opencl_driver_keeps_tensors() {
    on_each_opencl_driver(&[], assert_keeps_tensors);
}

#[test]
fn a_tensor_of_one_device_serves_another_and_outlives_both() {
    let mut tensor = Resident::from(vector(&[1, 2]));
    let count = devices().len() as i32;
    for device in devices() {
        tensor = load(&device, increment(&*device, "")).unwrap().call(&[tensor]).unwrap().remove(0);
    }
    assert_eq!(values(&tensor), [1 + count, 2 + count]);
}

#[test]
fn the_cpu_copies_nothing_and_uses_freed_memory_again() {
    let device = devices().remove(0);
    let address = |tensor: &Resident| tensor.download().unwrap().bytes().as_ptr();
    let host = vector(&[7; 100]);
    assert_eq!(address(&device.upload(&host).unwrap()), host.bytes().as_ptr());

    struct Unaligned(Tensor);
    impl AsRef<[u8]> for Unaligned {
        fn as_ref(&self) -> &[u8] {
            &self.0.bytes()[4..]
        }
    }
    let foreign = [Tensor::borrowed(Arc::new(Unaligned(host)), DType::I32, &[99]).unwrap().into()];
    let mut step = load(&device, increment(&*device, "")).unwrap();
    let mut seen: Vec<_> = (0..20).map(|_| address(&step.call(&foreign).unwrap()[0])).collect();
    seen.dedup();
    assert_eq!((seen.len(), values(&step.call(&foreign).unwrap()[0])), (1, vec![8; 99]));
}

#[test]
fn cuda_memory_is_lent_and_borrowed_uncopied() {
    for device in devices() {
        let (mut step, tensor) =
            (load(&device, increment(&*device, "")).unwrap(), device.upload(&vector(&[1, 2, 3])).unwrap());
        // SAFETY: 1 is the legacy default stream.
        let lent = unsafe { tensor.lend(Some(1)) }.unwrap();
        assert_eq!(
            [lent.is_some(), device.stream().is_some()],
            [matches!(device.info().target.backend, Backend::Cuda { .. }); 2]
        );
        let Some(address) = lent else { continue };
        // SAFETY: the keeper holds the memory, which was written on the device's own stream.
        let borrow =
            |offset: u64, len| unsafe { device.borrow(address + offset, DType::I32, &[len], Box::new(tensor.clone())) };
        let (whole, tail) = (borrow(0, 3).unwrap(), borrow(4, 2).unwrap());
        // SAFETY: no stream is given.
        assert_eq!(unsafe { whole.lend(None) }.unwrap(), Some(address));
        assert_eq!([whole, tail].map(|it| values(&step.call(&[it]).unwrap()[0])), [vec![2, 3, 4], vec![3, 4]]);
        assert!(tensor.is_sole());
    }
}

/// CUDA captures a graph for each new size, and synchronises its context when a lent tensor is dropped.
#[test]
fn lent_tensors_are_dropped_while_another_thread_binds_new_sizes() {
    for device in devices() {
        let mut executable = load(&device, chain(&device, 20)).unwrap();
        std::thread::scope(|scope| {
            let binding = scope.spawn(move || (1..100).for_each(|n| assert_chains(&mut *executable, 20, n)));
            while !binding.is_finished() {
                // SAFETY: no stream is given.
                unsafe { device.upload(&vector(&[1])).unwrap().lend(None) }.unwrap();
                device.wait().unwrap();
                std::thread::yield_now();
            }
        });
    }
}

#[test]
fn a_repeated_call_only_launches() {
    with_fake_as(
        |fake| fake.pose_as_gpu(256),
        |fake, device| {
            let mut step = load(&device, increment(&*device, "")).unwrap();
            let (scalar, kinds) =
                ([vector(&[5]).into()], [Call::Launch, Call::Copy, Call::Map, Call::Wait, Call::Record]);
            step.call(&scalar).unwrap();
            fake.take_calls(&kinds);
            fake.always(Site::Allocate, Fault::OUT_OF_MEMORY);
            (0..10).for_each(|_| drop(step.call(&scalar).unwrap()));
            assert_eq!(fake.take_calls(&kinds), [Call::Launch; 10]);
        },
    );
}

#[test]
fn a_kernel_that_fails_unwatched_spoils_its_results_and_no_earlier_ones() {
    with_fake_as(
        |fake| fake.pose_as_gpu(256),
        |fake, device| {
            let mut step = load(&device, increment(&*device, "")).unwrap();
            let sound = step.call(&[vector(&[1]).into()]).unwrap();
            fake.once(Site::Launch, Fault::FailedEvent);
            let spoilt = step.call(&sound).unwrap();
            assert_eq!(values(&sound[0]), [2]);
            assert_fails(device.wait(), "kernel add (Add one)");
            assert_fails(spoilt[0].download(), "kernel add (Add one)");
            assert_fails(step.call(&spoilt), "kernel add (Add one)");
            assert_eq!(values(&step.call(&sound).unwrap()[0]), [3]);
            device.wait().unwrap();
        },
    );
}

#[test]
fn a_failure_that_is_found_while_memory_is_freed_for_a_call_fails_that_call() {
    with_fake_as(
        |fake| fake.pose_as_gpu(256),
        |fake, device| {
            let mut step = load(&device, increment(&*device, "")).unwrap();
            let sound = step.call(&[vector(&[1]).into()]).unwrap();
            // Freeing this idle memory is what waits for the failed launch.
            drop(device.allocate(DType::I32, &[1000]).unwrap());
            fake.once(Site::Launch, Fault::FailedEvent);
            let spoilt = step.call(&sound).unwrap();
            fake.once(Site::Allocate, Fault::OUT_OF_MEMORY);
            assert_fails(step.call(&spoilt).and_then(|outputs| outputs[0].download()), "kernel add (Add one)");
            assert_eq!((fake.injected(), values(&step.call(&sound).unwrap()[0])), (2, vec![3]));
        },
    );
}

#[test]
fn a_kernel_that_ruins_its_context_loses_the_device() {
    with_fake_as(
        |fake| fake.pose_as_gpu(256),
        |fake, device| {
            let mut step = load(&device, increment(&*device, "")).unwrap();
            let sound = step.call(&[vector(&[1]).into()]).unwrap();
            fake.once(Site::Launch, Fault::FailedEvent);
            step.call(&sound).unwrap();
            fake.always(Site::Allocate, Fault::OUT_OF_RESOURCES);
            let error = device.wait().unwrap_err();
            assert!(matches!(&error, Error::Lost { cause, .. } if cause.contains("kernel add")), "{error}");
        },
    );
}

#[test]
fn an_image_behind_a_typedef_is_not_taken_for_a_pointer() {
    on_each_opencl_driver(&[], |device| {
        let kind = |definition: &str| {
            let text = format!("typedef {definition} mine; kernel void first(mine x) {{}}");
            let program = device.build(&Sources { files: vec![("mine.cl".into(), text)], ..Sources::default() });
            program.map(|program| program.prototypes()[0].parameters[0].kind)
        };
        assert!(matches!(kind("global float *"), Ok(ParameterKind::Pointer { .. })));
        assert_fails(kind("image2d_t"), "parameter x of kernel first is a pipe or an image of the unknown type mine");
    });
}

#[test]
fn nvrtc_describes_a_programs_kernels_and_its_errors() {
    const SOURCE: &str = "struct Pair { int a; double b; };\n typedef float real;\n\
        extern \"C\" __global__ void plain(const real *__restrict__ x, volatile unsigned *y, float3 v, Pair p, size_t n) {}\n\
        namespace deep { __global__ void mangled(void *any, char4 *c, bool b) {} }\n\
        static __global__ void none() {}\n\
        __global__ void norm(double *x) {}\n\
        template <class U> __global__ void scale(U *x, U by) { *x *= by * T; }";
    let sources = |text: &str| Sources {
        files: vec![("first.cu".into(), "// nothing\n\n".into()), ("mine.cu".into(), text.into())],
        defines: vec![("T".into(), "2".into())],
        instances: vec!["scale<short>".into()],
        ..Sources::default()
    };
    let Some(mut kernels) = present(nvrtc::parameters(&sources(SOURCE), 80)) else { return };
    kernels.sort_by(|a, b| a.0.cmp(&b.0));
    let texts = kernels.iter().map(|(name, all)| {
        format!("{name}({})", all.iter().map(|parameter| &parameter.text[..]).collect::<Vec<_>>().join(", "))
    });
    let plain = "plain(const float*, unsigned*, float3, a struct of 16 bytes, unsigned long long)";
    assert_eq!(
        texts.collect::<Vec<_>>(),
        ["deep::mangled(void*, char4*, bool)", "none()", "norm(double*)", plain, "scale<short>(short*, short)"]
    );
    let kinds: Vec<_> = kernels[3].1.iter().map(|parameter| parameter.kind).collect();
    assert!(
        !kinds[0].writes() && kinds[1].writes() && matches!(kinds[2], ParameterKind::Value { bytes: Some(12), .. })
    );
    let broken = nvrtc::parameters(&sources(&SOURCE.replace("typedef float", "typedef flout")), 80);
    assert_fails(broken, "line 2 of mine.cu:\n  1 | struct Pair");
    let unlinked = Sources { options: vec!["-dlto".into()], ..sources(SOURCE) };
    assert_fails(nvrtc::parameters(&unlinked, 80), "no machine code with the options -dlto");
}
