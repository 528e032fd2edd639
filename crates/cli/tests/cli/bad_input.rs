use crate::{Folder, onnx};
use std::fs;
use tensmith::{DType, Tensor};

const SUB: &str = "run sub.onnx --input a=a.npy --input b=b.npy";

#[test]
fn a_missing_or_cut_model_is_named() {
    let folder = Folder::new();
    folder.put("cut.onnx", &fs::read(folder.path("upscale.onnx")).unwrap()[..100]);
    for command in ["run", "bench", "inspect"] {
        folder.fails(1, &format!("{command} absent.onnx"), "absent.onnx");
        folder.fails(1, &format!("{command} cut.onnx"), "cut.onnx");
    }
}

#[test]
fn a_missing_or_cut_input_is_named() {
    let folder = Folder::new();
    folder.put("cut.npy", &fs::read(folder.path("a.npy")).unwrap()[..131]);
    folder.fails(1, "run sub.onnx --input a=absent.npy", "cannot read absent.npy");
    folder.fails(
        1,
        "run sub.onnx --input a=cut.npy",
        "cut.npy: it is cut short: 1x2 f32 takes 8 bytes, but it holds 3",
    );
}

#[test]
fn a_wrong_name_lists_the_right_ones() {
    let folder = Folder::new();
    folder.fails(1, "run sub.onnx --input c=a.npy", "no input \"c\"; its inputs are \"a\", \"b\"");
    folder.fails(1, "run sub.onnx --input a=a.npy", "input \"b\" was not given; the model takes n x 2 f32");
    folder.fails(1, "run sub.onnx --input a.npy", "\n  help: say which one (NAME=FILE)");
    folder.fails(1, &format!("{SUB} --input a=b.npy"), "given twice");
    folder.fails(1, &format!("{SUB} --output z=z.npy"), "no output \"z\"; its outputs are \"y\"");
    folder.fails(1, "bench sub.onnx --dim m=1", "\"m\"");
}

#[test]
fn a_wrong_shape_or_dtype_says_what_was_expected() {
    let folder = Folder::new();
    Tensor::from_slice(&[1, 3], &[0f32; 3]).unwrap().write(folder.path("wide.npy")).unwrap();
    Tensor::from_slice(&[1, 2], &[0f64; 2]).unwrap().write(folder.path("double.npy")).unwrap();
    for command in ["run", "bench"] {
        let with = |file: &str| format!("{command} sub.onnx --input a={file} --input b=b.npy");
        folder.fails(1, &with("wide.npy"), "input \"a\" has shape 1x3, but the model takes n x 2");
        folder.fails(1, &with("double.npy"), "input \"a\" has dtype f64, but the model takes f32\n  help: ");
    }
    folder.fails(1, "run upscale.onnx --input picture.png --dim width=8", "it is 160 wide and 120 high");
}

#[test]
fn an_empty_input_cannot_carry_a_dimension_past_its_limit() {
    let folder = Folder::new();
    folder.put("neg.onnx", onnx::model(&[("x", DType::F32, "n m")], &[("Neg", &["x"], "y")]));
    for size in [(1 << 40) + 1, usize::MAX] {
        Tensor::from_slice::<f32>(&[0, size], &[]).unwrap().write(folder.path("x.npy")).unwrap();
        folder.fails(
            1,
            "run neg.onnx --input x.npy",
            &format!("dimension \"m\" is {size} in input \"x\", but the limit"),
        );
    }
}

#[test]
fn an_index_out_of_range_is_an_error_and_writes_nothing() {
    let folder = Folder::new();
    let inputs = [("table", DType::F32, "1 2"), ("ids", DType::I64, "1")];
    folder.put("gather.onnx", onnx::model(&inputs, &[("Gather", &["table", "ids"], "rows")]));
    Tensor::from_slice(&[1], &[5i64]).unwrap().write(folder.path("ids.npy")).unwrap();
    for command in ["run", "bench"] {
        let args = format!("{command} gather.onnx --input table=a.npy --input ids=ids.npy --output rows.npy");
        folder.fails(1, &args, "index");
    }
    assert!(!folder.path("rows.npy").exists());
}

#[test]
fn an_absent_device_is_an_error_not_a_fallback() {
    let folder = Folder::new();
    folder.fails(1, &format!("{SUB} --device cuda:99"), "\n  help: ");
    folder.fails(1, &format!("{SUB} --device opencl:99"), "\n  help: ");
}

#[test]
fn a_bad_output_is_found_before_the_device_is_opened() {
    let folder = Folder::new();
    let with = |flags: &str| format!("{SUB} --device cuda:99 {flags}");
    folder.fails(1, &with("--output y.txt"), "cannot write y.txt: unknown extension");
    folder.fails(1, &with("--output absent/y.npy"), "its folder does not exist");
    folder.fails(1, &with("--output-dir a.npy"), "cannot make the folder a.npy");
    folder.put("two.onnx", onnx::identities(&[("a", DType::I64, "5"), ("b", DType::I64, "5")]));
    let two = "bench two.onnx --device cuda:99 --output";
    folder.fails(1, &format!("{two} a/out=a.png"), "the tensor is 5 i64");
    folder.fails(1, &format!("{two} a/out=y.npy --output b/out=./y.npy"), "holds one tensor");
}

#[test]
fn an_input_too_large_to_make_up_is_refused() {
    Folder::new().fails(1, "bench upscale.onnx --dim height=9000000 --dim width=9000000", "1 TiB");
    Folder::new().fails(1, "bench sub.onnx --dim n=130000000000", "making up the inputs");
}

#[test]
fn a_bad_target_file_is_named() {
    let folder = Folder::new();
    folder.fails(1, "inspect sub.onnx --target absent.json", "cannot read absent.json");
    folder.put("other.json", "{}");
    folder.fails(1, "inspect sub.onnx --target other.json", "expected what `tensmith devices --json` prints");
    let mut listing = folder.json("devices");
    listing["devices"][0]["target"]["units"] = 0.into();
    folder.put("edited.json", listing.to_string());
    folder.fails(1, "inspect sub.onnx --target edited.json --device cpu", "is 0; expected 1 to");
    folder.fails(1, "inspect sub.onnx --target edited.json --device cuda:99", "it has no device cuda:99");
}

#[test]
fn wrong_usage_exits_with_2() {
    let folder = Folder::new();
    for (args, expected) in [
        ("run", "<MODEL>"),
        ("walk sub.onnx", "walk"),
        ("run sub.onnx --fast", "--fast"),
        ("run sub.onnx --device tpu", "expected auto, cpu"),
        ("run sub.onnx --precision f8", "expected f32 or f16"),
        ("run sub.onnx --threads 0", "1..=1024"),
        ("run sub.onnx --dim n", "such as batch_size=1"),
        ("run sub.onnx --dim n=-1", "such as batch_size=1"),
        ("run sub.onnx --dim n=1 --dim n=2", "both 1 and 2"),
        ("run sub.onnx --input a=", "no file"),
        ("run sub.onnx --timeout 0", "a time above zero"),
        ("run sub.onnx --timeout 1s --no-isolate", "cannot be used with"),
        ("check sub.onnx --tolerance=-1", "expected 0 or more"),
        ("check sub.onnx --tolerance nan", "expected 0 or more"),
        ("bench sub.onnx --runs 0", "--runs"),
        ("bench sub.onnx --duration soon", "such as 500ms"),
        ("bench sub.onnx --runs 3 --duration 1s", "cannot be used with"),
        ("inspect sub.onnx --target sm_20", "the profiles are x86-64, x86-64-v3"),
    ] {
        folder.fails(2, args, expected);
    }
    assert!(folder.exits(2, "").1.contains("Usage"));
}
