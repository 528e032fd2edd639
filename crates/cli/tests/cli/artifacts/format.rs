//! Old files and damaged ones.

use super::{NATIVE, RUN_SUB};
use crate::{Folder, assert_has, cpu_and_opencl, exits, fake_opencl};
use tensmith::{ErrorKind, Options, Source, Tensor};
use tensmith_fake_opencl::{Fault, Site};

/// Never build it again: it stands for the files that users have.
///
/// It takes `x` (n x 8) and `ids` (k), and gives `y = sin(x @ w)`, where `w[i][j] = (i - j) / 8`, and `rows = x[ids]`.
const VERSION_1: &[u8] = include_bytes!("../../../../artifact/tests/version-1.tsm");

#[test]
fn a_version_1_artifact_opens_and_runs() {
    let folder = Folder::new();
    folder.put("old.tsm", VERSION_1);
    for target in ["x86-64", "aarch64", "opencl-1.2", "adreno-650", "sm_75"] {
        let shown = folder.json(&format!("inspect old.tsm --target {target}"));
        assert_eq!((&shown["target"], shown["kernels"].as_array().unwrap().len()), (&target.into(), 2));
    }

    let x: Vec<_> = (0..24).map(|at| at as f32 / 16.0).collect();
    Tensor::from_slice(&[3, 8], &x).unwrap().write(folder.path("x.npy")).unwrap();
    Tensor::from_slice(&[1], &[2i64]).unwrap().write(folder.path("last.npy")).unwrap();
    Tensor::from_slice(&[1], &[3i64]).unwrap().write(folder.path("past.npy")).unwrap();
    for device in cpu_and_opencl() {
        let run = format!("run old.tsm --device {device} --input x=x.npy --output-dir .");
        folder.exits(0, &format!("{run} --input ids=last.npy"));
        assert_eq!(folder.tensor("rows.npy"), Tensor::from_slice(&[1, 8], &x[16..]).unwrap());
        let y = folder.tensor("y.npy");
        assert_eq!(y.shape(), [3, 16]);
        for (at, value) in y.as_slice::<f32>().unwrap().iter().enumerate() {
            let sum: f32 = (0..8).map(|i| x[at / 16 * 8 + i] * (i as f32 - (at % 16) as f32) / 8.0).sum();
            assert!((value - sum.sin()).abs() < 1e-5, "{device}: y[{at}] is {value}, not {}", sum.sin());
        }
        folder.fails(1, &format!("{run} --input ids=past.npy"), "out of range");
    }
}

#[test]
fn a_download_that_went_wrong_is_named() {
    let folder = Folder::new();
    folder.put("pointer.tsm", "version https://git-lfs.github.com/spec/v1\n");
    folder.fails(1, "inspect pointer.tsm", "it is a Git LFS pointer, not an artifact");
    folder.put("page.tsm", "<!DOCTYPE html>");
    folder.fails(1, "inspect page.tsm", "it is an HTML page, not an artifact");
}

#[test]
fn an_artifact_cannot_pass_as_an_onnx_model() {
    let folder = Folder::new();
    folder.exits(0, &format!("build sub.onnx --target {NATIVE} -o sub.tsm"));
    folder.put("posing.ONNX", folder.bytes("sub.tsm"));
    folder.fails(1, "bench posing.ONNX --device cpu", "is an artifact, which holds native code");
    folder.put("sub.bin", folder.bytes("sub.tsm"));
    folder.exits(0, "bench sub.bin --device cpu --runs 1");
}

#[test]
fn any_flipped_bit_or_cut_is_refused_before_a_driver_is_loaded() {
    let (folder, options) = (Folder::new(), Options::new());
    folder.exits(0, &format!("build sub.onnx --dim n=1 --target {NATIVE} mali-g52 -o sub.tsm"));
    let sound = folder.bytes("sub.tsm");
    let open = |bytes: &[u8]| {
        folder.put("sub.tsm", bytes);
        Source::open(folder.path("sub.tsm"), &options).map(drop)
    };
    let refused = |bytes: &[u8], why: &str| {
        let error = open(bytes).expect_err("damage was let through");
        assert!(error.kind() == ErrorKind::Model && error.cause().contains(why) && error.help().is_some(), "{error}");
    };
    open(&sound).unwrap();
    let mut file = sound.clone();
    for at in 0..file.len() {
        refused(&file[..at], "cut short");
        file[at] ^= 1 << (at % 8);
        refused(&file, if (8..12).contains(&at) { "" } else { "damaged" });
        file[at] = sound[at];
    }
    refused(&[&sound[..], &[0]].concat(), "its header says");

    let Some(fake) = fake_opencl() else { return };
    fake.always(Site::Start, Fault::Abort);
    let source = sound.windows(11).position(|text| text == b"kernel void").unwrap();
    file[source] ^= 1;
    folder.put("sub.tsm", file);
    let mut run = folder.command(&format!("{RUN_SUB} --device opencl"));
    assert_has(&exits(1, run.env("TENSMITH_OPENCL", fake.library())).1, &["its checksum does not match"]);
    assert_eq!(fake.injected(), 0);
}
