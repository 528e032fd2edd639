//! Each message that docs/troubleshooting.md quotes is what the command prints.
//!
//! A `console` block there is a command and some of its lines, in order, with `…` for any text. A comment before the
//! block names the trouble that is set up here.

use crate::models::{self, FLOOR_TO_CEILING, miscompiler};
use crate::{Folder, fake_opencl, onnx, pocl};
use std::process::Command;
use tensmith::{DType, Tensor};
use tensmith_fake_opencl::{FakeOpenCl, Fault, Site};

const PAGE: &str = include_str!("../../../../docs/troubleshooting.md");

/// Gives `None` if the trouble needs a driver that is missing.
fn set_up(trouble: &str, folder: &Folder, command: &mut Command) -> Option<Option<FakeOpenCl>> {
    let model = |bytes: &[u8]| folder.put("model.onnx", bytes);
    model(&models::scaling(3.0));
    command.env("CUDA_VISIBLE_DEVICES", "").env_remove("CC").env_remove("OCL_ICD_FILENAMES");
    match trouble {
        "lfs pointer" => model(b"version https://git-lfs.github.com/spec/v1\n"),
        "web page" => folder.put("x.npy", "<!DOCTYPE html>\n<html></html>"),
        "wrong dtype" => Tensor::from_slice(&[64, 64], &[0f64; 4096]).unwrap().write(folder.path("x.npy")).unwrap(),
        "bad index" => {
            model(&models::gather());
            Tensor::from_slice(&[1], &[9i64]).unwrap().write(folder.path("ids.npy")).unwrap();
        }
        "too large" => {
            model(&onnx::model(&[("a", DType::F32, "n 1"), ("b", DType::F32, "1 n")], &[("Add", &["a", "b"], "y")]));
        }
        "overflow" => {
            model(&models::layers([1e3, 1e3, 1e-3]));
            models::filled(0.5).write(folder.path("x.npy")).unwrap();
        }
        "miscompiled" => {
            model(&models::branching(4));
            command.env("TENSMITH_CC", miscompiler(folder, FLOOR_TO_CEILING));
        }
        "bad source" => _ = command.env("TENSMITH_CC", miscompiler(folder, "s/^void /void missing_t /")),
        "no compiler" => _ = command.env("PATH", "/opt/bin"),
        "no worker" => _ = command.env("TENSMITH_WORKER", "/opt/bin/tensmith"),
        "no driver" => {
            pocl()?;
            std::fs::create_dir(folder.path("vendors")).unwrap();
            command.env("OCL_ICD_VENDORS", folder.path("vendors"));
        }
        "no linker" => {
            pocl()?;
            command.env("PATH", "/opt/bin").env("POCL_CACHE_DIR", folder.path("pocl"));
        }
        _ => {
            let fake = fake_opencl()?;
            fake.pose_as_gpu(256);
            inject(trouble, &fake);
            command.env("TENSMITH_OPENCL", fake.library());
            return Some(Some(fake));
        }
    }
    Some(None)
}

fn inject(trouble: &str, fake: &FakeOpenCl) {
    match trouble {
        "abort" => fake.always(Site::Launch, Fault::Abort),
        "abort at start" => fake.always(Site::Start, Fault::Abort),
        "hang" => fake.always(Site::Start, Fault::Hang),
        "failed event" => fake.always(Site::Launch, Fault::FailedEvent),
        "out of memory" => fake.always(Site::Allocate, Fault::OUT_OF_MEMORY),
        "small groups" => fake.limit_kernel_groups(32),
        "no groups" => fake.always(Site::Launch, Fault::INVALID_WORK_GROUP_SIZE),
        _ => panic!("the page names an unknown trouble: {trouble:?}"),
    }
}

fn matches(pattern: &str, line: &str) -> bool {
    let Some((start, rest)) = pattern.split_once('…') else { return pattern == line };
    let Some(tail) = line.strip_prefix(start) else { return false };
    (0..=tail.len()).any(|skip| tail.get(skip..).is_some_and(|tail| matches(rest, tail)))
}

#[test]
fn the_page_quotes_what_the_command_prints() {
    let cases: Vec<_> = PAGE.split("<!-- trouble: ").skip(1).collect();
    assert_eq!(cases.len(), PAGE.matches("```console").count());
    let mut stale = String::new();
    for case in cases {
        let (trouble, block) = case.split_once(" -->\n```console\n$ tensmith ").unwrap();
        let (args, quoted) = block.split_once("```").unwrap().0.split_once('\n').unwrap();
        let folder = Folder::new();
        let mut command = folder.command(args);
        let Some(_fake) = set_up(trouble, &folder, &mut command) else { continue };
        let output = command.output().unwrap();
        let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        let mut lines = printed.lines();
        if let Some(missing) = quoted.lines().find(|pattern| !lines.any(|line| matches(pattern, line))) {
            stale += &format!("\n{trouble}: the page has\n{missing}\nbut the command printed\n{printed}");
        }
    }
    assert!(stale.is_empty(), "{stale}");
}
