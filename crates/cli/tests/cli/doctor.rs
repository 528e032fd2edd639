use crate::models::miscompiler;
use crate::{Folder, assert_has, exits, fake_opencl, pocl};
use std::process::Command;
use tensmith_fake_opencl::{Fault, LAST_WORDS, Site};

/// The doctor, with any NVIDIA GPU hidden.
fn doctor(folder: &Folder) -> Command {
    let mut command = folder.command("doctor");
    command.env("CUDA_VISIBLE_DEVICES", "");
    command
}

fn without_opencl(folder: &Folder) -> Command {
    let mut command = doctor(folder);
    std::fs::create_dir_all(folder.path("no-vendors")).unwrap();
    command.env("OCL_ICD_VENDORS", folder.path("no-vendors")).env_remove("OCL_ICD_FILENAMES");
    command
}

#[test]
fn an_absent_driver_is_only_a_note() {
    let (stdout, _) = exits(0, &mut without_opencl(&Folder::new()));
    assert_has(&stdout, &["ok    cpu, test model", "note  opencl, ", "note  cuda, ", "fix: ", "models run on cpu\n"]);
}

#[test]
fn it_fails_if_nothing_can_run_and_says_where_it_looked() {
    let folder = Folder::new();
    let (stdout, stderr) = exits(1, without_opencl(&folder).env("PATH", "/nowhere").env_remove("CC"));
    assert_has(&stdout, &["cpu, C compiler", "/nowhere", "fix: install gcc"]);
    assert_has(&stderr, &["no device can run a model"]);
}

#[test]
fn a_compiler_that_gives_wrong_results_is_broken() {
    let folder = Folder::new();
    let wrong = miscompiler(&folder, r"s/^void .*{$/& return;/");
    let (stdout, _) = exits(1, without_opencl(&folder).env("TENSMITH_CC", wrong));
    assert_has(&stdout, &["FAIL  cpu, test model: it ran, but gave "]);
}

#[test]
fn a_driver_that_crashes_is_broken_and_hides_no_other() {
    let Some(fake) = fake_opencl() else { return };
    let folder = Folder::new();
    let works = format!("ok    {}, test model", pocl().unwrap());
    assert_has(&exits(0, doctor(&folder).env("TENSMITH_OPENCL", fake.library())).0, &[&works]);
    for site in [Site::Launch, Site::Start] {
        fake.always(site, Fault::Abort);
        let (stdout, stderr) = exits(1, doctor(&folder).env("TENSMITH_OPENCL", fake.library()));
        assert_has(&stdout, &["FAIL  ", "SIGABRT", LAST_WORDS, "models run on cpu"]);
        assert_has(&stderr, &["error: present but broken: "]);
    }
}
