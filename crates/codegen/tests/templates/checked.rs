//! Every template under Oclgrind, which finds accesses out of bounds and races.
//!
//! A process chooses its OpenCL driver once, so each test starts itself again with Oclgrind as the only one.

use crate::setups::{self, missing};
use crate::spaces::seeds;
use crate::suite::{Suite, made_up};
use std::process::Command;
use tensmith_codegen::{Precision, compile};
use tensmith_graph::{Attention, Op, PadMode, Padding, Pooling, Reducer, Scan, Scatter, Window, of};
use tensmith_plan::{DType, Sym};

const DRIVER: &str = "/usr/lib/oclgrind/liboclgrind-rt-icd.so";
const INSIDE: &str = "TENSMITH_TEST_UNDER_OCLGRIND";

/// What Oclgrind reported while `body` ran. It exits with success whatever it finds.
fn findings(limits: &[(&str, &str)], body: impl FnOnce()) -> Option<String> {
    if std::env::var_os(INSIDE).is_some() {
        body();
        return None;
    }
    if !std::path::Path::new(DRIVER).exists() {
        missing("oclgrind is not installed");
        return None;
    }
    let (log, thread) = (tempfile::NamedTempFile::new().unwrap(), std::thread::current());
    let done = Command::new(std::env::current_exe().unwrap())
        .args(["--exact", thread.name().unwrap(), "--nocapture"])
        .envs([
            (INSIDE, "1"),
            ("OCL_ICD_VENDORS", DRIVER),
            ("TENSMITH_TEST_SETUPS", "opencl"),
            ("OCLGRIND_DATA_RACES", "1"),
        ])
        .envs(limits.iter().copied())
        // Unoptimised, every access in the source is checked. Oclgrind 21.10 also miscomputes one optimised kernel.
        .env("OCLGRIND_BUILD_OPTIONS", "-cl-opt-disable")
        .env("OCLGRIND_LOG", log.path())
        .env_remove("OCL_ICD_FILENAMES")
        .output()
        .unwrap();
    let said = String::from_utf8_lossy(&done.stderr);
    assert!(done.status.success() && said.contains("Oclgrind"), "{}\n{said}", done.status);
    Some(std::fs::read_to_string(log.path()).unwrap())
}

/// Small, since Oclgrind interprets, but with an overhang in every schedule.
fn every_template() -> Suite {
    let mut s = Suite::default();
    let free = s.dim("free");
    s.case("map", |s| {
        // Oclgrind would count the local memory of `case_10` and on as that of `case_1`.
        s.name_nodes("Map", "map");
        let (x, y) = (s.floats(&[free.clone(), 19.into()]), s.data(DType::U8, &[19]));
        let x = s.compute(of(x).then(Op::Exp) + of(y).cast(DType::F32))?;
        let x = s.pad(x, &[[1, 0], [2, 1]], PadMode::Constant(tensmith_plan::Scalar::int(DType::F32, 1)))?;
        let x = s.concat(&[x, x], 1)?;
        s.transpose(x, &[1, 0])
    });
    s.case("gather", |s| {
        let (x, positions) = (s.floats(&[7, 5]), s.data(DType::I64, &[9]));
        s.gather(x, positions, 0)
    });
    for (shape, axis) in [([Sym::from(3), 301.into()], 1), ([21.into(), 5.into()], 0), ([5.into(), free.clone()], 1)] {
        s.case(format!("softmax {shape:?}"), |s| {
            let x = s.floats(&shape);
            s.softmax(x, &[axis])
        });
    }
    s.case("split sum", |s| {
        let x = s.floats(&[2059, 3]);
        s.reduce(Reducer::Sum, x, &[0], false)
    });
    for (dtype, [m, k, n]) in
        [(DType::F32, [free.clone(), 19.into(), 35.into()]), (DType::F16, [33, 9, 5].map(Sym::from))]
    {
        s.case(format!("product of {dtype}"), |s| {
            let (a, b) = (s.data(dtype, &[m, k.clone()]), s.data(dtype, &[k, n]));
            s.matmul(a, b)
        });
    }
    s.case("convolutions and pooling", |s| {
        let (x, dense, depthwise) = (s.floats(&[1, 2, 5, 4]), s.weights(&[12, 2, 3, 3]), s.weights(&[12, 1, 3, 3]));
        let window = Window { padding: Padding::SameUpper, ..Window::default() };
        let x = s.conv(x, dense, None, &window, 1)?;
        let x = s.conv(x, depthwise, None, &window, 12)?;
        s.pool(Pooling::Max, x, &[3, 3], &window, false)
    });
    s.case("channels in fours", |s| {
        let (x, first, second) = (s.floats(&[1, 3, 3, 2]), s.weights(&[8, 3, 1, 1]), s.weights(&[12, 8, 3, 3]));
        let x = s.conv(x, first, None, &Window::default(), 1)?;
        s.conv(x, second, None, &Window { padding: Padding::SameUpper, ..Window::default() }, 1)
    });
    s
}

/// What only a GPU with local memory has, and attention under a mask.
fn local_templates() -> Suite {
    let mut s = Suite::default();
    let free = s.dim("free");
    s.case("transpose", |s| {
        let x = s.floats(&[free.clone(), 131.into()]);
        s.transpose(x, &[1, 0])
    });
    s.case("softmax down columns", |s| {
        let x = s.floats(&[67, 5]);
        s.softmax(x, &[0])
    });
    s.case("attention", |s| {
        let x = s.floats(&[1.into(), 4.into(), free.clone(), Sym::from(4)]);
        s.attention([x; 3], &Attention { causal: Some(0.into()), ..Attention::default() })
    });
    s
}

#[test]
fn tiles_teams_and_masked_attention_run_clean() {
    let body = || local_templates().check_on_gpus(Precision::F32, &[&[1], &[67]], &[None]);
    assert_eq!(findings(&[], body).unwrap_or_default(), "");
}

/// Each takes several rounds, merges or blocks.
fn ordered_templates() -> Suite {
    let mut s = Suite::default();
    let free = s.dim("free");
    s.case("scan", |s| {
        s.name_nodes("Scan", "scan");
        let x = s.data(DType::I32, &[3, 270]);
        let x = s.scan(Reducer::Sum, x, 1, Scan { reverse: true, exclusive: true })?;
        s.scan(Reducer::Max, x, 0, Scan::default())
    });
    s.case("sort and scatter", |s| {
        let (x, positions, updates) = (s.floats(&[4]), s.data(DType::I64, &[&free]), s.floats(&[&free]));
        s.name_nodes("Add", "add");
        let x = s.scatter_rows(x, positions, updates, Scatter::Combine(Reducer::Sum))?;
        s.name_nodes("Replace", "replace");
        s.scatter_rows(x, positions, updates, Scatter::Replace).and_then(|y| s.map(Op::Add, &[x, y]))
    });
    s.case("sort", |s| {
        let x = s.floats(&[75]);
        s.arg_sort(x, 0, false)
    });
    s
}

#[test]
fn scans_sorts_and_scatters_run_clean() {
    let body = || ordered_templates().check_with(Precision::F32, &[&[0], &[261]]);
    assert_eq!(findings(&[("OCLGRIND_MAX_WGSIZE", "32")], body).unwrap_or_default(), "");
}

#[test]
fn custom_operators_run_clean() {
    assert_eq!(findings(&[], || crate::custom::check(&[3])).unwrap_or_default(), "");
}

fn defaults() {
    every_template().check_with(Precision::F32, &[&[1], &[17]]);
}

#[test]
fn random_schedules_run_clean() {
    let random = || {
        every_template().check_schedules(Precision::F32, &[&[17]], &seeds(1));
        every_template().check_schedules(Precision::F16, &[&[3]], &seeds(1));
    };
    assert_eq!(findings(&[], random).unwrap_or_default(), "");
}

#[test]
fn templates_run_clean() {
    assert_eq!(findings(&[], defaults).unwrap_or_default(), "");
}

#[test]
fn templates_run_clean_on_a_small_device() {
    let limits = [("OCLGRIND_MAX_WGSIZE", "32"), ("OCLGRIND_LOCAL_MEM_SIZE", "4096")];
    assert_eq!(findings(&limits, defaults).unwrap_or_default(), "");
}

#[test]
fn the_check_catches_a_race_and_an_overrun() {
    let broken = || {
        let mut s = Suite::default();
        s.case("sum", |s| {
            let x = s.floats(&[2, 256]);
            s.reduce(Reducer::Sum, x, &[1], false)
        });
        let (graph, setup) = (s.finish(), setups::all().iter().find(|setup| setup.name.ends_with(" staged")).unwrap());
        let (mut plan, _) = compile(graph.clone(), &setup.target, Precision::F32).unwrap();
        let source = &mut plan.kernels[0].source;
        *source = source.replace("barrier(CLK_LOCAL_MEM_FENCE);", "").replace("(in0 + ", "(in0 + 4 + ");
        setup.run(plan, &[made_up(&graph, &[])]);
    };
    if let Some(log) = findings(&[], broken) {
        assert!(log.contains("data race") && log.contains("Invalid read"), "{log}");
    }
}
