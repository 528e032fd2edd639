//! Random graphs beside the reference: all dtypes, awkward names and literals, empty, odd and free shapes, and views.
//!
//! `TENSMITH_TEST_GRAPHS=N` or `FIRST..END` picks the seeds, for a long run or to repeat a failure.

mod steps;

use crate::suite::{Suite, compare_everywhere, first_difference, made_up};
use std::sync::atomic::{AtomicUsize, Ordering};
use steps::Generator;
use tensmith_codegen::Precision;

const DEFAULT_GRAPHS: usize = 40;
/// Graphs in one plan, which is one OpenCL program.
const BATCH: usize = 20;
const FREE_SIZES: [[i64; 2]; 4] = [[5, 17], [1, 1], [4, 3], [0, 2]];
const NAMES: [&str; 8] = ["kernel", "local", "a:0", "a.0", "*/ \\", "half\n#error", "größe", "@name"];

fn check(seeds: std::ops::Range<usize>) {
    let mut suite = Suite::default();
    let dims = ["p", "q"].map(|name| suite.dim(name));
    suite.floats(&dims);
    let mut errors = Vec::new();
    for seed in seeds {
        suite.name_nodes(NAMES[seed % NAMES.len()], &format!("seed {seed}"));
        for (i, tensor) in Generator::new(&mut suite, seed as u64, &dims).grow().into_iter().enumerate() {
            suite.output(&format!("seed {seed}, output {i}, {}", NAMES[(seed + i) % NAMES.len()]), tensor.node);
            errors.push(tensor.error);
        }
    }
    let graph = suite.finish();
    let inputs = FREE_SIZES.iter().filter(|dims| graph.signature.check_requirements(&dims[..]).is_ok());
    let inputs: Vec<_> = inputs.map(|dims| made_up(&graph, dims)).collect();
    assert!(!inputs.is_empty(), "no sizes meet {:?}", graph.signature.requirements);
    // Both sides may be off by the bound.
    compare_everywhere(&graph, Precision::F32, &inputs, |i, got, want| {
        first_difference(got, want, |_| 2.0 * errors[i])
    });
}

#[test]
fn random_graphs_agree_with_the_reference() {
    let text = std::env::var("TENSMITH_TEST_GRAPHS").unwrap_or_else(|_| DEFAULT_GRAPHS.to_string());
    let (first, end) = text.split_once("..").unwrap_or(("0", &text));
    let (next, end) = (AtomicUsize::new(first.parse().unwrap()), end.parse::<usize>().unwrap());
    let work = || {
        let mut failed = Vec::new();
        while let Some(first) = Some(next.fetch_add(BATCH, Ordering::Relaxed)).filter(|&first| first < end) {
            let seeds = first..end.min(first + BATCH);
            failed.extend(std::panic::catch_unwind(|| check(seeds.clone())).err().map(|_| seeds));
        }
        failed
    };
    let threads = std::thread::available_parallelism().map_or(1, usize::from);
    let failed: Vec<_> = std::thread::scope(|scope| {
        let workers: Vec<_> = (0..threads).map(|_| scope.spawn(work)).collect();
        workers.into_iter().flat_map(|worker| worker.join().unwrap()).collect()
    });
    assert!(failed.is_empty(), "these seeds failed: {failed:?}");
}
