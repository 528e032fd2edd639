//! A driver that fails in each way that real ones do. One `Model` meets the fault, and must work afterwards.

use crate::models::{self, filled};
use crate::{Folder, assert_has, exits, fake_opencl, pocl};
use std::sync::{Arc, Mutex};
use std::time::Duration;
use tensmith::{Model, Options, Result, Tensors};
use tensmith_fake_opencl::{FakeOpenCl, Fault, LAST_WORDS, Site};

/// A model that triples its input, on a GPU that fails on request.
struct Rig {
    fake: FakeOpenCl,
    folder: Folder,
    options: Options,
    warnings: Arc<Mutex<Vec<String>>>,
}

impl Rig {
    fn new() -> Option<Self> {
        let (fake, folder, warnings) = (fake_opencl()?, Folder::new(), Arc::new(Mutex::new(Vec::new())));
        fake.pose_as_gpu(256);
        folder.put("model.onnx", models::scaling(3.0));
        let heard = warnings.clone();
        let options = (folder.isolated(pocl()?, &format!("export TENSMITH_OPENCL={:?}", fake.library())))
            .warnings(move |warning| heard.lock().unwrap().push(warning.into()));
        Some(Self { fake, folder, options, warnings })
    }

    fn load(&self) -> Result<Model> {
        Model::load(self.folder.path("model.onnx"), &self.options)
    }

    fn warnings(&self) -> Vec<String> {
        self.warnings.lock().unwrap().clone()
    }
}

/// Any result must be the right one.
#[track_caller]
fn run(model: &mut Model) -> Result<()> {
    let outputs = model.run(&Tensors::from([("x", filled(2.0))]))?;
    assert_eq!(outputs["y"], filled(6.0));
    Ok(())
}

#[test]
fn each_failure_of_a_launch_is_explained_and_the_next_run_works() {
    let Some(rig) = Rig::new() else { return };
    let mut model = rig.load().unwrap();
    for (fault, expected) in [
        (Fault::Abort, &["SIGABRT", LAST_WORDS, "MatMul y"][..]),
        (Fault::Segfault, &["SIGSEGV", "MatMul y"]),
        (Fault::Exit, &["exited with status 3", "MatMul y"]),
        (Fault::OUT_OF_MEMORY, &["CL_MEM_OBJECT_ALLOCATION_FAILURE"]),
    ] {
        rig.fake.once(Site::Launch, fault);
        assert_has(run(&mut model).unwrap_err().cause(), expected);
        run(&mut model).unwrap();
    }
    assert_eq!((rig.fake.injected(), rig.warnings()), (4, vec![]));
}

#[test]
fn a_status_that_may_pass_gives_its_name_or_a_right_result() {
    for (fault, name) in [
        (Fault::FailedEvent, "CL_OUT_OF_RESOURCES"),
        (Fault::OUT_OF_RESOURCES, "CL_OUT_OF_RESOURCES"),
        (Fault::OUT_OF_HOST_MEMORY, "CL_OUT_OF_HOST_MEMORY"),
        (Fault::INVALID_WORK_GROUP_SIZE, "CL_INVALID_WORK_GROUP_SIZE"),
    ] {
        let Some(rig) = Rig::new() else { return };
        let mut model = rig.load().unwrap();
        rig.fake.once(Site::Launch, fault);
        if let Err(error) = run(&mut model) {
            assert_has(error.cause(), &[name, "MatMul y"]);
        }
        run(&mut model).unwrap();
        assert_eq!(rig.fake.injected(), 1);

        rig.fake.always(Site::Launch, fault);
        assert_has(run(&mut model).unwrap_err().cause(), &[name, "MatMul y"]);
        rig.fake.mend(Site::Launch);
        run(&mut model).unwrap();
        assert!(rig.warnings().len() <= 1, "{:?}", rig.warnings());
    }
}

#[test]
fn a_hang_ends_at_the_timeout_and_the_next_run_works() {
    let Some(mut rig) = Rig::new() else { return };
    // With the kernel in the caches, only the hang comes near the timeout.
    run(&mut rig.load().unwrap()).unwrap();
    rig.options = rig.options.timeout(Duration::from_secs(10));
    let mut model = rig.load().unwrap();
    rig.fake.once(Site::Launch, Fault::Hang);
    assert_has(run(&mut model).unwrap_err().cause(), &["timed out after 10s", "MatMul y"]);
    run(&mut model).unwrap();
}

#[test]
fn a_failed_allocation_is_explained_and_the_next_run_works() {
    let Some(rig) = Rig::new() else { return };
    let mut model = rig.load().unwrap();
    rig.fake.once(Site::Allocate, Fault::OUT_OF_MEMORY);
    assert_has(run(&mut model).unwrap_err().cause(), &["CL_MEM_OBJECT_ALLOCATION_FAILURE"]);
    run(&mut model).unwrap();
}

#[test]
fn a_failed_build_shows_its_log_even_while_a_model_recovers() {
    let Some(rig) = Rig::new() else { return };
    let mut model = rig.load().unwrap();
    rig.fake.once(Site::Launch, Fault::Abort);
    run(&mut model).unwrap_err();
    rig.fake.always(Site::Build, Fault::BuildFailure);
    for error in [rig.load().unwrap_err(), run(&mut model).unwrap_err()] {
        assert_has(error.cause(), &["the fake compiler refuses this line\n", "MatMul y"]);
    }
    rig.fake.mend(Site::Build);
    run(&mut model).unwrap();
}

#[test]
fn a_refused_group_size_falls_back_with_one_warning() {
    let limits: [fn(&FakeOpenCl); 3] = [
        |fake| fake.limit_kernel_groups(8),
        |fake| fake.refuse_groups_above(8, -54),
        |fake| fake.refuse_groups_above(8, -5),
    ];
    for limit in limits {
        let Some(rig) = Rig::new() else { return };
        limit(&rig.fake);
        let mut model = rig.load().unwrap();
        run(&mut model).and_then(|()| run(&mut model)).unwrap();
        let [warning] = &rig.warnings()[..] else { panic!("{:?}", rig.warnings()) };
        assert_has(warning, &["MatMul y", "smaller schedule"]);
        assert_eq!(rig.fake.launched_groups().iter().max(), Some(&8));
    }
}

#[test]
fn the_command_warns_once_of_a_fallback_and_says_when_nothing_fits() {
    let Some(Rig { fake, folder, .. }) = Rig::new() else { return };
    fake.refuse_groups_above(8, -54);
    for args in ["check model.onnx", "bench model.onnx --runs 2 --no-isolate"] {
        let mut command = folder.command(&format!("{args} --device opencl"));
        let (_, stderr) = exits(0, command.env("TENSMITH_OPENCL", fake.library()));
        assert_eq!(stderr.matches("warning: ").count(), 1, "{stderr}");
    }
    fake.always(Site::Launch, Fault::INVALID_WORK_GROUP_SIZE);
    let (_, stderr) =
        exits(1, folder.command("check model.onnx --device opencl").env("TENSMITH_OPENCL", fake.library()));
    assert_has(&stderr, &["error: no schedule fits", "CL_INVALID_WORK_GROUP_SIZE"]);
}

#[test]
fn a_model_whose_file_has_changed_is_not_loaded_again() {
    let Some(rig) = Rig::new() else { return };
    let mut model = rig.load().unwrap();
    rig.folder.put("model.onnx", models::scaling(4.0));
    rig.fake.once(Site::Launch, Fault::Abort);
    run(&mut model).unwrap_err();
    assert_has(run(&mut model).unwrap_err().cause(), &["model.onnx", "have changed since it was loaded"]);
    rig.folder.put("model.onnx", models::scaling(3.0));
    run(&mut model).unwrap();
}

#[test]
fn a_model_from_memory_recovers_too() {
    let Some(rig) = Rig::new() else { return };
    let mut model = tensmith::Source::from_bytes(&models::scaling(3.0), &rig.options).unwrap().compile().unwrap();
    rig.fake.once(Site::Launch, Fault::Abort);
    run(&mut model).unwrap_err();
    run(&mut model).unwrap();
}
