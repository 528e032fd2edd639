use crate::plans::*;
use crate::{assert_fails, devices, load, options, present, process};
use tensmith_fake_opencl::FakeOpenCl;
use tensmith_plan::{Backend, Isa};
use tensmith_runtime::{Cache, DeviceSpec, Error, Options, list, open};

#[test]
fn device_names_parse_and_print() {
    for name in ["auto", "cpu", "opencl", "opencl:1", "cuda:2"] {
        assert_eq!(name.parse::<DeviceSpec>().unwrap().to_string(), name);
    }
    assert_eq!("cuda".parse::<DeviceSpec>().unwrap(), DeviceSpec::Cuda(0));
    for name in ["", "gpu", "cpu:0", "opencl:", "cuda:-1"] {
        assert!(name.parse::<DeviceSpec>().unwrap_err().to_string().contains("expected auto, cpu"), "{name}");
    }
}

#[test]
fn a_missing_device_is_an_error_with_a_fix() {
    for spec in [DeviceSpec::OpenCl(Some(99)), DeviceSpec::Cuda(99)] {
        let error = open(spec, &Options::default()).err().unwrap();
        assert!(matches!(error, Error::Unavailable { .. }) && error.help().is_some(), "{error}");
    }
}

#[test]
fn a_gpu_from_before_opencl_1_2_is_passed_over_and_refused_by_name() {
    process::alone(|_| {
        let Some(fake) = FakeOpenCl::build() else { return };
        fake.pose_as_gpu(256);
        fake.claim_version("OpenCL 1.1 Mesa 22.3.6");
        process::set("TENSMITH_OPENCL", fake.library());
        let open = |spec| open(spec, &options(Cache::Off));
        let Some(chosen) = present(open(DeviceSpec::Auto)) else { return };
        assert_ne!(chosen.info().target.backend, Backend::OpenCl);
        if list().devices.iter().any(|device| device.target.backend == Backend::OpenCl) {
            assert_fails(open(DeviceSpec::OpenCl(None)), "is older than OpenCL 1.2");
        }
    });
}

#[test]
fn zero_threads_are_refused() {
    let options = Options { threads: Some(0), ..Options::default() };
    assert!(matches!(open(DeviceSpec::Cpu, &options), Err(Error::Usage(_))));
}

#[test]
fn each_kind_is_listed_or_explained() {
    let listing = list();
    for kind in ["cpu", "opencl", "cuda"] {
        let listed = listing.devices.iter().any(|device| device.id.starts_with(kind));
        assert!(listed || listing.absent.iter().any(|absent| absent.kind == kind), "{listing:?}");
    }
    for device in devices() {
        assert!(listing.devices.iter().any(|listed| listed.id == device.info().id), "{listing:?}");
    }
}

#[test]
fn a_plan_for_lesser_instructions_is_built_with_only_those() {
    let device = open(DeviceSpec::Cpu, &Options { threads: None, cache: Cache::Off, watch: None }).unwrap();
    let mut plan = lookup(&device);
    plan.target.backend = Backend::Cpu { isa: Isa::Baseline };
    plan.kernels[0].source += "#ifdef __AVX2__\n#error built for the host\n#endif\n";
    assert_looks_up(&mut *load(&device, plan).unwrap(), 5);
}

#[test]
fn a_loader_that_cuts_the_list_of_drivers_does_not_hide_them_from_children() {
    process::alone(|_| {
        let Some(fake) = FakeOpenCl::build() else { return };
        let drivers = "libpocl.so.2:libabsent.so.1";
        process::set("TENSMITH_OPENCL", fake.library());
        process::set("OCL_ICD_FILENAMES", drivers);
        list();
        let child = std::process::Command::new("printenv").arg("OCL_ICD_FILENAMES").output().unwrap();
        assert_eq!(String::from_utf8_lossy(&child.stdout).trim(), drivers);
    });
}
