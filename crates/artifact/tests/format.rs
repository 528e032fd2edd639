//! The file's bytes, as `docs/artifact.md` gives them.

use serde_json::Value;
use tensmith_artifact::{Artifact, VERSION};

/// Never build it again: it stands for the files that users have. The command's tests run it.
const VERSION_1: &[u8] = include_bytes!("version-1.tsm");

/// The fixture with another description, and the lengths and checksum to match.
fn rewritten(edit: impl FnOnce(&mut Value)) -> Vec<u8> {
    let length = u64::from_le_bytes(VERSION_1[24..32].try_into().unwrap()) as usize;
    let mut description = serde_json::from_slice(&VERSION_1[64..][..length]).unwrap();
    edit(&mut description);
    let mut body = serde_json::to_vec(&description).unwrap();
    let new_length = body.len();
    body.resize(new_length.next_multiple_of(64), 0);
    body.extend(&VERSION_1[64 + length.next_multiple_of(64)..]);

    let fields =
        [&VERSION_1[..16], &(64 + body.len() as u64).to_le_bytes(), &(new_length as u64).to_le_bytes()].concat();
    let pieces = body.chunks(1 << 20).flat_map(|piece| *blake3::hash(piece).as_bytes());
    let checksum = blake3::hash(&fields.iter().copied().chain(pieces).collect::<Vec<_>>());
    [&fields[..], checksum.as_bytes(), &body].concat()
}

#[track_caller]
fn assert_refused(file: &[u8], parts: &[&str]) {
    let error = Artifact::from_bytes(file).map(drop).expect_err(parts[0]);
    let message = format!("{error}\n{}", error.help.as_deref().unwrap_or_default());
    assert!(parts.iter().all(|part| message.contains(part)), "expected {parts:?} in:\n{message}");
}

#[test]
fn a_file_from_a_later_release_names_both_versions() {
    let next = [&VERSION_1[..8], &[99], &VERSION_1[9..]].concat();
    assert_refused(&next, &["format version 99, but Tensmith ", &format!("reads up to version {VERSION}")]);

    Artifact::from_bytes(&rewritten(|description| description["release"] = "9.1.0".into())).unwrap();
    let with_a_new_field = |description: &mut Value| {
        description["release"] = "9.1.0".into();
        description["targets"][0]["outline"]["plan"]["kernels"][0]["novelty"] = 2.into();
    };
    let this = concat!("Tensmith 9.1.0 wrote it, and this is ", env!("CARGO_PKG_VERSION"));
    assert_refused(&rewritten(with_a_new_field), &[this, "novelty", "upgrade Tensmith"]);
}

#[test]
fn a_description_that_contradicts_itself_is_an_error_though_its_checksum_is_right() {
    for (pointer, value, why) in [
        ("/targets", Value::Array(Vec::new()), "it has no target"),
        ("/targets/0/tensors/0/offset", u64::MAX.into(), "out of place"),
        ("/targets/0/tensors/0/offset", 4.into(), "out of place"),
        ("/targets/0/tensors/0/shape/0", (1u64 << 36).into(), "out of place"),
        ("/targets/0/outline/constants/0", 99.into(), "out of place"),
        ("/targets/1/outline/plan/signature/inputs/0/name", "z".into(), "differ in their inputs"),
        ("/targets/0/outline/plan/steps/0/Launch/kernel", 99.into(), "launches kernel 99"),
        ("/targets/0/outline/plan/steps/0/Launch/buffers/0", 99.into(), "uses buffer 99"),
    ] {
        assert_refused(&rewritten(|description| *description.pointer_mut(pointer).unwrap() = value), &[why]);
    }
}

#[test]
fn weights_stay_where_they_lie_in_the_file() {
    let mut bytes = tensmith_plan::Bytes::zeroed(VERSION_1.len()).unwrap();
    bytes.copy_from_slice(VERSION_1);
    let file = bytes.as_ptr_range();
    let artifact = Artifact::parse(std::sync::Arc::new(bytes)).unwrap();
    for variant in artifact.variants() {
        let (_, tensors) = variant.plan.clone().split();
        assert!(!tensors.is_empty());
        for start in tensors.iter().map(|tensor| tensor.bytes().as_ptr()) {
            assert!(file.contains(&start) && start.addr().is_multiple_of(64));
        }
    }
}
