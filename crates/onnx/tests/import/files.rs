use crate::support::proto::{StringStringEntryProto, TensorFields};
use crate::support::{Model, run, tensor, vector};
use prost::Message;
use std::fs;
use std::path::{Path, PathBuf};
use tensmith_onnx::{import, import_bytes, read_tensor, write_tensor};
use tensmith_plan::{DType, Scalar, Tensor};

fn with_weight(weight: Tensor) -> Model {
    Model::new(13).weight("w", weight).node("y = Identity w")
}

fn make_external(fields: &mut TensorFields, entries: &[(&str, &str)]) {
    let entry = |&(key, value): &(&str, &str)| StringStringEntryProto { key: key.into(), value: value.into() };
    (fields.raw_data, fields.data_location, fields.external_data) =
        (Vec::new(), 1, entries.iter().map(entry).collect());
}

/// Writes a model whose output is two `i32` kept elsewhere.
fn save_external(path: PathBuf, entries: &[(&str, &str)]) -> PathBuf {
    let mut model = with_weight(vector(&[0, 0]));
    make_external(&mut model.graph.initializer[0].fields, entries);
    fs::write(&path, model.bytes()).unwrap();
    path
}

fn refusal(path: &Path) -> String {
    import(path, &[]).unwrap_err().to_string()
}

#[test]
fn tensors_survive_a_round_trip() {
    for value in [tensor(&[], &[1.5f64]), tensor(&[2, 1], &[true, false]), tensor::<u8>(&[0, 3], &[]), vector(&[-1i16])]
    {
        assert_eq!(read_tensor(&write_tensor(&value)).unwrap(), value);
    }
}

#[test]
fn elements_may_be_listed_rather_than_raw() {
    let listed =
        |data_type, int32_data| TensorFields { dims: vec![1], data_type, int32_data, ..TensorFields::default() };
    assert_eq!(read_tensor(&listed(3, vec![-7]).encode_to_vec()).unwrap(), vector(&[-7i8]));
    assert_eq!(read_tensor(&listed(10, vec![0x3e00]).encode_to_vec()).unwrap().get(0), Scalar::float(DType::F16, 1.5));
    let error = read_tensor(&listed(3, vec![1, 2]).encode_to_vec()).unwrap_err();
    assert_eq!(error.to_string(), "a tensor of shape 1 takes 1 values, but 2 were given");
}

#[test]
fn a_huge_shape_with_no_data_is_refused_before_it_is_allocated() {
    let fields = TensorFields { dims: vec![1 << 37], data_type: 1, raw_data: vec![0; 4], ..TensorFields::default() };
    assert!(read_tensor(&fields.encode_to_vec()).unwrap_err().to_string().ends_with("but 4 were given"));
}

#[test]
fn weights_longer_than_the_read_buffer_arrive_whole() {
    let (folder, weight) = (tempfile::tempdir().unwrap(), vector(&Vec::from_iter(0..50_000)));
    let path = folder.path().join("model.onnx");
    fs::write(&path, with_weight(weight.clone()).bytes()).unwrap();
    assert_eq!(run(import(&path, &[]), &[]), weight);
}

#[test]
fn what_is_not_a_model_is_named() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("model.onnx");
    assert!(refusal(&path).ends_with("does not exist"));
    assert!(refusal(folder.path()).contains("is a folder"));
    for (content, named) in [
        ("", "is empty"),
        ("version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "is a Git LFS pointer"),
        ("\n<!DOCTYPE html><html></html>", "is an HTML page"),
    ] {
        fs::write(&path, content).unwrap();
        assert!(refusal(&path).contains(named), "{}", refusal(&path));
    }
}

#[test]
fn a_sound_file_of_another_format_is_not_called_damaged() {
    for (head, named) in [
        (&b"PK\x03\x04\0\0"[..], "a zip archive"),
        (b"\x1f\x8b\x08\0", "a gzip file"),
        (b"\x80\x04\x95\x02", "a Python pickle"),
        (b"GGUF\x03\0\0\0", "a GGUF file"),
        (b"\x89HDF\r\n\x1a\n", "an HDF5 file"),
        (b"\x1c\0\0\0TFL3", "a TensorFlow Lite model"),
        (b"\x14\0\0\0ORTM", "onnxruntime's own format"),
        (b"\x08\x01\0\0\0\0\0\0{\"w\":{", "a safetensors file"),
        (b"\x93NUMPY\x01\0", "a NumPy array"),
        (b"\x89PNG\r\n\x1a\n", "a picture"),
        (b"\xff\xd8\xff\xe0", "a picture"),
    ] {
        let message = import_bytes(head, &[]).unwrap_err().to_string();
        assert!(message.contains(named), "{message}");
    }
}

#[test]
fn a_producers_name_or_raw_weights_are_not_taken_for_another_format() {
    let model = [&b"\x08\x09\x12\x09ORTModule"[..], &with_weight(vector(&[1, 2])).bytes()].concat();
    assert_eq!(run(import_bytes(&model, &[]), &[]), vector(&[1, 2]));

    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("weights"), b"PK\x03\x04\x01\0\0\0").unwrap();
    let path = save_external(folder.path().join("model.onnx"), &[("location", "weights")]);
    assert_eq!(run(import(&path, &[]), &[]), vector(&[0x0403_4b50, 1]));
}

#[test]
fn a_model_cut_anywhere_is_called_cut() {
    let bytes = with_weight(vector(&[1.0f32; 8])).bytes();
    for len in 1..bytes.len() {
        assert!(import_bytes(&bytes[..len], &[]).unwrap_err().to_string().contains("cut short"), "at {len}");
    }
}

#[test]
fn a_damaged_byte_gives_an_error_or_a_sound_graph() {
    let model = Model::new(13).input("x", DType::F32, "n 1 5").weight("w", tensor(&[1, 1, 2], &[1.0f32, 2.0]));
    let bytes = model.node("c = Conv x w pads=[1,1] strides=[2] group=1").node("y = Softmax c axis=2").bytes();
    for (place, flip) in (0..bytes.len()).flat_map(|place| [1, 2, 0x40, 0x80, 0xff].map(|flip| (place, flip))) {
        let mut damaged = bytes.clone();
        damaged[place] ^= flip;
        match import_bytes(&damaged, &[]) {
            Ok(graph) => tensmith_graph::simplify(graph).verify().unwrap(),
            Err(error) => assert!(!error.to_string().contains("malformed"), "{error}"),
        }
    }
}

#[test]
fn external_data_is_read_at_its_offset_and_must_be_whole() {
    let folder = tempfile::tempdir().unwrap();
    let at = |offset| save_external(folder.path().join("model.onnx"), &[("location", "w.bin"), ("offset", offset)]);
    assert!(refusal(&at("4")).ends_with("w.bin\" does not exist"));
    fs::write(folder.path().join("w.bin"), vector(&[7, 8, 9]).bytes()).unwrap();
    assert_eq!(run(import(&at("4"), &[]), &[]), vector(&[8, 9]));
    assert!(refusal(&at("8")).ends_with("is cut short: it has 12 bytes, but needs 16"));
}

#[cfg(unix)]
#[test]
fn external_data_must_not_leave_the_model_s_folder() {
    let root = tempfile::tempdir().unwrap();
    let (folder, outside) = (root.path().join("model"), root.path().join("other.bin"));
    fs::create_dir(&folder).unwrap();
    fs::write(&outside, [0; 8]).unwrap();
    std::os::unix::fs::symlink(&outside, folder.join("link.bin")).unwrap();
    for location in ["../other.bin", outside.to_str().unwrap(), "link.bin"] {
        let path = save_external(folder.join("model.onnx"), &[("location", location)]);
        assert!(refusal(&path).ends_with("outside the model's folder"), "{location}");
    }
}

#[cfg(unix)]
#[test]
fn external_data_must_not_be_a_pipe_or_a_link_to_a_device() {
    let folder = tempfile::tempdir().unwrap();
    assert!(std::process::Command::new("mkfifo").arg(folder.path().join("pipe")).status().unwrap().success());
    std::os::unix::fs::symlink("/dev/zero", folder.path().join("device")).unwrap();
    let at = |location| refusal(&save_external(folder.path().join("model.onnx"), &[("location", location)]));
    assert!(at("pipe").ends_with("is a pipe, a socket or a device, not a regular file"));
    assert!(at("device").ends_with("outside the model's folder"));
}

#[cfg(unix)]
#[test]
fn links_may_leave_the_folder_only_for_the_blobs_of_a_hugging_face_cache() {
    let root = tempfile::tempdir().unwrap();
    let linked = |folder: &str, store: &str| {
        let (folder, store) = (root.path().join(folder), root.path().join(store));
        [&folder, &store].into_iter().try_for_each(fs::create_dir_all).unwrap();
        save_external(store.join("a1"), &[("location", "w.bin"), ("length", "8")]);
        fs::write(store.join("b2"), vector(&[7, 8]).bytes()).unwrap();
        std::os::unix::fs::symlink(store.join("a1"), folder.join("model.onnx")).unwrap();
        std::os::unix::fs::symlink(store.join("b2"), folder.join("w.bin")).unwrap();
        folder.join("model.onnx")
    };
    for (folder, store) in
        [("models--a--b/snapshots/1/onnx", "models--a--b/blobs"), ("models--c/snapshots/1", "blobs/3f")]
    {
        assert_eq!(run(import(&linked(folder, store), &[]), &[]), vector(&[7, 8]));
    }
    for (folder, store) in [("plain", "home"), ("beside", "blobs"), ("models--d/snapshots/1", "models--d/other")] {
        assert!(refusal(&linked(folder, store)).ends_with("outside the model's folder"), "{folder}");
    }
}

#[test]
fn tied_weights_share_their_bytes_but_overlaps_cannot_outgrow_the_file() {
    let folder = tempfile::tempdir().unwrap();
    fs::write(folder.path().join("w.bin"), vector(&[7, 8, 9]).bytes()).unwrap();
    let sum_with = |offset| {
        let mut model = Model::new(13).weight("a", vector(&[0, 0])).weight("b", vector(&[0, 0])).node("y = Add a b");
        for (weight, offset) in model.graph.initializer.iter_mut().zip(["0", offset]) {
            make_external(&mut weight.fields, &[("location", "w.bin"), ("offset", offset)]);
        }
        fs::write(folder.path().join("model.onnx"), model.bytes()).unwrap();
        import(&folder.path().join("model.onnx"), &[])
    };
    assert_eq!(run(sum_with("0"), &[]), vector(&[14, 16]));
    assert!(sum_with("4").unwrap_err().to_string().ends_with("overlap: together they take more than its 12 bytes"));
}
