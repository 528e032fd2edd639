use crate::plans::*;
use crate::{assert_fails, devices, load, present};
use tensmith_plan::*;
use tensmith_runtime::nvrtc;

#[test]
fn a_kernel_that_its_source_lacks_is_named() {
    for device in devices() {
        let mut plan = lookup(&device);
        plan.kernels[1].name = "elsewhere".into();
        assert_fails(load(&device, plan), "kernel elsewhere");
    }
}

#[test]
fn a_plan_that_contradicts_itself_is_refused_on_load() {
    type Damage = fn(&mut Plan);
    let cases: [(Damage, &str); 11] = [
        (|plan| plan.steps[0] = launch(2, [0, 1, 2], 0, ""), "launches kernel 2"),
        (|plan| plan.steps[0] = launch(0, [0, 1, 5], 0, ""), "uses buffer 5"),
        (|plan| plan.buffers[2].role = Role::Input(0), "\"x\" has 2 buffers"),
        (|plan| plan.buffers[3].role = Role::Scratch, "\"y\" has 0 buffers"),
        (|plan| plan.buffers[2].role = Role::Output(1), "the signature lacks"),
        (|plan| plan.buffers[1].bytes = 32.into(), "its constant has 16"),
        (|plan| plan.signature.dims.clear(), "neither a constant nor a free dimension"),
        (|plan| plan.kernels[0].name = "a/b".into(), "not an identifier"),
        (|plan| plan.kernels[0].local_bytes = 1 << 40, "local memory"),
        (|plan| plan.target.backend = Backend::Cuda { sm: 9999 }, "made for cuda (sm_9999)"),
        (|plan| plan.buffers[2].bytes = (1i64 << 50).into(), "the largest buffer"),
    ];
    for device in devices() {
        for (damage, words) in cases {
            let mut plan = lookup(&device);
            damage(&mut plan);
            assert_fails(load(&device, plan), words);
        }
    }
}

#[test]
fn sizes_past_a_limit_are_refused_and_smaller_inputs_still_run() {
    let huge_past_four = (Sym::dim(0) - 4).greater(0) * (1i64 << 50);
    for device in devices() {
        let (mut buffer, mut groups, mut scalar) = (lookup(&device), lookup(&device), lookup(&device));
        buffer.buffers[2].bytes = &buffer.buffers[2].bytes + &huge_past_four;
        let (Step::Launch(with_groups), Step::Launch(with_scalar)) = (&mut groups.steps[1], &mut scalar.steps[1]);
        with_groups.groups = &with_groups.groups + &huge_past_four;
        with_scalar.scalars[1] = &with_scalar.scalars[1] + &huge_past_four;

        let mut cases = vec![(buffer, "the largest buffer"), (groups, "groups; expected 0 to")];
        if !scalar.kernels[1].wide {
            cases.push((scalar, "32 bits"));
        }
        for (plan, words) in cases {
            let mut executable = load(&device, plan).unwrap();
            assert_looks_up(&mut *executable, 4);
            assert_fails(executable.set_inputs(&[vector(&[0; 5])]), words);
            assert_fails(executable.run(), "until its inputs are set");
            assert_looks_up(&mut *executable, 4);
        }
    }
}

#[test]
fn buffers_that_fit_singly_but_not_together_are_refused() {
    for device in devices() {
        let mut plan = lookup(&device);
        let largest = Buffer { role: Role::Scratch, bytes: (plan.target.max_buffer_bytes as i64).into() };
        let mut free = plan.clone();
        free.buffers.extend(vec![Buffer { bytes: &largest.bytes * Sym::dim(0), ..largest.clone() }; 1000]);
        assert_fails(load(&device, free).unwrap().set_inputs(&[vector(&[0])]), "bytes of memory, but");
        plan.buffers.extend(vec![largest; 1000]);
        assert_fails(load(&device, plan), "bytes of memory, but");
    }
}

#[test]
fn an_output_that_fits_in_memory_only_without_its_copy_is_refused() {
    let device = &devices()[0];
    let mut plan = lookup(device);
    plan.buffers[3].bytes = (plan.target.max_buffer_bytes as i64 / 3 * 2).into();
    assert_fails(load(device, plan), "with the caller's inputs and outputs");
}

#[test]
fn more_arguments_than_a_driver_takes_are_refused() {
    for device in devices().iter().filter(|device| device.info().id != "cpu") {
        let mut plan = lookup(device);
        let count = if plan.target.backend == Backend::OpenCl { 129 } else { 1025 };
        let Step::Launch(launch) = &mut plan.steps[1];
        launch.scalars.resize(count - launch.buffers.len(), 0.into());
        assert_fails(load(device, plan), &format!("kernel add (Add shift) takes {count} arguments"));
    }
}

#[test]
fn nothing_runs_without_fitting_inputs() {
    for device in devices() {
        let mut executable = load(&device, lookup(&device)).unwrap();
        assert_fails(executable.run(), "until its inputs are set");
        assert_fails(executable.outputs(), "no outputs until");
        let error = executable.set_inputs(&[Tensor::from_slice(&[1], &[1f32]).unwrap()]).unwrap_err();
        assert_eq!(error.help(), Some("convert it to i32 first"));
    }
}

#[test]
fn nvrtc_compiles_and_explains_with_no_gpu() {
    let source = |body| kernel(Backend::Cuda { sm: 90 }, "copy", false, body).source;
    let Some(cubin) = present(nvrtc::compile(&source("c[i] = a[i];"), 90)) else { return };
    assert!(cubin.starts_with(b"\x7fELF"));
    assert_fails(nvrtc::compile(&source("c[i] = never_declared;"), 90), "\"never_declared\" is undefined\n");
    let excerpt = "c[i] = never_declared; }\n    |                     ^";
    assert_fails(nvrtc::compile(&source("c[i] = never_declared;"), 90), excerpt);
    let too_much = "__shared__ volatile int all[1 << 20]; all[k] = a[i];";
    assert!(matches!(nvrtc::compile(&source(too_much), 90), Err(tensmith_runtime::Error::Refused { .. })));
    assert_fails(nvrtc::compile(&source(""), 11), "but not for sm_11");
}
