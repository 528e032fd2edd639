//! What is generated for phone GPUs. The `phone` and `unstaged` setups run such kernels in every other test.

use crate::decisions::{compiled, templates};
use crate::suite::Suite;
use tensmith_codegen::Precision;
use tensmith_graph::{Op, Padding, Window, of};
use tensmith_plan::{Plan, Processor, Target};

pub const PHONES: [&str; 6] = ["mali-t860", "mali-g52", "mali-g610", "adreno-650", "adreno-730", "powervr-ge8320"];

pub fn assert_within_limits(plan: &Plan) {
    let Target { name, local_bytes, processor, features, .. } = &plan.target;
    let most = if let Processor::Gpu { max_group, .. } = processor { *max_group } else { 1 };
    for kernel in &plan.kernels {
        assert!(kernel.group_size <= most && kernel.local_bytes <= *local_bytes, "{name}: {}", kernel.name);
        assert!(kernel.images.iter().all(|image| image.width.unwrap_or(0) <= features.image_side), "{name}");
    }
}

/// A 1x1 convolution, so that the second one reads channels in fours, and then one of this size.
fn convolutions(channels: usize, [height, width]: [usize; 2], side: usize) -> Suite {
    let mut s = Suite::default();
    s.case("convolutions", |s| {
        let (x, first) = (s.floats(&[1, 4, height, width]), s.weights(&[channels, 4, 1, 1]));
        let (second, bias) = (s.weights(&[40, channels, side, side]), s.weights(&[40]));
        let x = s.conv(x, first, None, &Window::default(), 1)?;
        let y = s.conv(x, second, Some(bias), &Window { padding: Padding::SameUpper, ..Window::default() }, 1)?;
        s.compute(of(y).with(Op::Max, 0.0))
    });
    s
}

#[test]
fn products_use_no_local_memory_and_divide_in_no_loop() {
    for (name, side) in PHONES.into_iter().flat_map(|name| [1, 3, 5].map(|side| (name, side))) {
        let (plan, _) = compiled(convolutions(24, [15, 13], side), name, Precision::F16);
        assert_within_limits(&plan);
        assert!(plan.kernels.iter().all(|kernel| kernel.local_bytes == 0), "{name}");
        let source = &plan.kernels[1].source;
        let from_loop = &source[source.find("  for (").unwrap()..];
        let in_loop = &from_loop[..from_loop.find("\n  }").unwrap()];
        assert!(!in_loop.contains(" / ") && !in_loop.contains(" % "), "{name}: {in_loop}");
        assert_eq!(in_loop.contains("half_products"), plan.target.features.half_arithmetic, "{name}");
    }
}

#[test]
fn adreno_reads_images_up_to_its_limits_and_buffers_past_them() {
    let widths = |suite| {
        let (plan, _) = compiled(suite, "adreno-650", Precision::F32);
        plan.kernels[1].images.iter().map(|image| image.width.is_some()).collect::<Vec<_>>()
    };
    let fitting = widths(convolutions(16, [8, 8], 5));
    assert!(fitting.contains(&true) && fitting.contains(&false), "{fitting:?}");
    let too_deep = widths(convolutions(1024, [8, 8], 5));
    assert!(!too_deep.contains(&true) && too_deep.contains(&false), "{too_deep:?}");
    assert!(compiled(convolutions(16, [8, 8], 5), "mali-g610", Precision::F32).0.kernels[1].images.is_empty());
}

#[test]
fn winograd_takes_over_where_it_saves_work() {
    let chosen = |channels, size| compiled(convolutions(channels, size, 3), "mali-g610", Precision::F32).1;
    assert_eq!(templates(&chosen(32, [28, 28])), ["contraction", "transform", "contraction", "transform"]);
    assert_eq!(templates(&chosen(8, [28, 28])), ["contraction"; 2]);
    assert_eq!(templates(&chosen(32, [7, 7])), ["contraction"; 2]);
}

#[test]
fn winograd_tiles_of_both_sizes_overhang_correctly() {
    convolutions(32, [23, 25], 3).check();
    convolutions(36, [11, 13], 3).check_with(Precision::F16, &[&[]]);
}
