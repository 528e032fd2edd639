use crate::models::{self, FLOOR_TO_CEILING, miscompiler};
use crate::{Folder, assert_has, cpu_and_opencl, exits, fake_opencl, onnx, pocl};
use tensmith::{DType, Tensor};
use tensmith_fake_opencl::Call;

#[test]
fn a_sound_device_matches_in_either_precision() {
    let folder = Folder::new();
    folder.put("model.onnx", models::layers([2.0, 0.3, 5.0]));
    for device in cpu_and_opencl() {
        for (precision, tolerance) in [("f32", "1e-3"), ("f16", "2e-2")] {
            let (stdout, _) = folder.exits(0, &format!("check model.onnx --device {device} --precision {precision}"));
            assert_has(&stdout, &["logits  64x64 f32  ok", "matches the reference", tolerance]);
        }
    }
    folder.exits(0, "check upscale.onnx --device cpu --input picture.png");
}

#[test]
fn a_phones_kernels_are_checked_and_run_on_another_opencl_device() {
    let (Some(fake), Some(device), folder) = (fake_opencl(), pocl(), Folder::new()) else { return };
    folder.put("model.onnx", models::layers([2.0, 0.3, 5.0]));
    let uses_images = |args: &str| {
        exits(0, folder.command(&format!("{args} --device {device}")).env("TENSMITH_OPENCL", fake.library()));
        !fake.take_calls(&[Call::Image]).is_empty()
    };
    assert!(!uses_images("check model.onnx"));
    assert!(uses_images("check model.onnx --target adreno-650 --precision f16"));

    folder.put("triple.onnx", models::scaling(3.0));
    models::filled(2.0).write(folder.path("x.npy")).unwrap();
    folder.exits(0, "build triple.onnx --target adreno-650 -o triple.tsm");
    assert!(uses_images("run triple.tsm --input x.npy --output y.npy"));
    assert_eq!(folder.tensor("y.npy"), models::filled(6.0));

    folder.fails(1, "check model.onnx --target mali-g52 --device cpu", "it was made for opencl, but");
    folder.fails(2, "check model.onnx --target mali-g52 --device reference", "runs no kernels");
}

#[test]
fn a_target_is_checked_on_a_device_of_its_own_kind() {
    let folder = Folder::new();
    folder.fails(2, "check sub.onnx --target reference --device cpu", "has no kernels to check");
    let Some(fake) = fake_opencl() else { return };
    assert_has(&folder.exits(0, "check sub.onnx --target mali-g52 --device auto").0, &["\nopencl:"]);
    fake.pose_as_phone("Mali-G52");
    let mut beside_a_gpu = folder.command("check sub.onnx --target cpu --device auto");
    assert_has(&exits(0, beside_a_gpu.env("TENSMITH_OPENCL", fake.library())).0, &["\ncpu ("]);
}

#[test]
fn a_miscompiled_node_is_found_on_a_side_branch_in_few_compiles() {
    let folder = Folder::new();
    folder.put("model.onnx", models::branching(59));
    Tensor::from_slice(&[2, 3], &[0f32, 0.0, 0.0, 0.0, 0.0, 1.0]).unwrap().write(folder.path("x.npy")).unwrap();
    let mut check = folder.command("check model.onnx --device cpu --input x.npy");
    let (stdout, stderr) = exits(1, check.env("TENSMITH_CC", miscompiler(&folder, FLOOR_TO_CEILING)));
    assert_has(&stdout, &["y  2x3 f32  differs"]);
    assert_has(
        &stderr,
        &["first at node Floor \"whole\"", "1 of 6 elements", "[1, 2]: got 3.0, expected 2.0, off by 1"],
    );
    // The whole model and six prefixes, with a kernel for each of the two branches at most.
    let builds = std::fs::read_to_string(folder.path("builds")).unwrap().lines().count();
    assert!(builds <= 14, "{builds} kernels were built for 64 nodes");
}

#[test]
fn f16_overflow_is_blamed_on_the_tensor_that_is_stored_not_on_one_in_registers() {
    let folder = Folder::new();
    folder.put("model.onnx", models::layers([1e3, 1e3, 1e-3]));
    models::filled(0.5).write(folder.path("x.npy")).unwrap();
    for device in cpu_and_opencl() {
        let check = format!("check model.onnx --device {device} --input x.npy");
        let (_, stderr) = folder.exits(1, &format!("{check} --precision f16"));
        assert_has(&stderr, &["first at node Relu \"relu2\"", "f16 overflow: values reach 500000 in its result"]);
        assert_has(&stderr, &["got inf, expected 500000.0", "help: use --precision f32"]);
        folder.exits(0, &check);
    }
}

#[test]
fn weights_that_overflow_f16_are_named() {
    let folder = Folder::new();
    folder.put("model.onnx", models::layers([1e-3, 1e5, 1.0]));
    let (_, stderr) = folder.exits(1, "check model.onnx --device cpu --precision f16");
    assert_has(&stderr, &["first at node MatMul \"fc2\"", "values reach 100000 in its weights"]);
}

#[test]
fn large_values_that_stay_f32_are_no_overflow() {
    let folder = Folder::new();
    folder.put("model.onnx", models::layers([1.0, 1e3, 1e3]));
    folder.exits(0, "check model.onnx --device cpu --precision f16");
}

#[test]
fn a_tight_tolerance_finds_the_first_rounding_to_f16() {
    let folder = Folder::new();
    folder.put("model.onnx", models::layers([1.0; 3]));
    let (_, stderr) = folder.exits(1, "check model.onnx --device cpu --precision f16 --tolerance 1e-6");
    assert_has(&stderr, &["first at node MatMul \"fc1\"", "more digits than f16 has"]);
    assert!(!stderr.contains("overflow"), "{stderr}");
}

#[test]
fn an_integer_that_is_off_by_one_differs_whatever_the_tolerance() {
    let folder = Folder::new();
    folder
        .put("model.onnx", onnx::model(&[("a", DType::I32, ""), ("b", DType::I32, "")], &[("Add", &["a", "b"], "y")]));
    let mut check = folder.command("check model.onnx --device cpu --tolerance 100");
    let (_, stderr) = exits(1, check.env("TENSMITH_CC", miscompiler(&folder, r"s/^\( *out[0-9]*\[.*\] = \)/\1 1 + /")));
    assert_has(&stderr, &["first at node Add \"y\"", "off by 1"]);
}
