use crate::decisions::{compiled, compiled_for_one_unit, templates};
use crate::spaces::seeds;
use crate::suite::Suite;
use tensmith_codegen::Precision;
use tensmith_graph::{Attention, Error, Formula, NodeId, Op, of};
use tensmith_plan::{DType, Sym};

/// Heads, queries, keys, and the sizes of a head of keys and of values.
fn operands(s: &mut Suite, dtype: DType, sizes: [Sym; 5]) -> [NodeId; 3] {
    let [heads, queries, keys, depth, columns] = &sizes;
    [[heads, queries, depth], [heads, keys, depth], [heads, keys, columns]]
        .map(|shape| s.data(dtype, &shape.map(Sym::clone)))
}

fn attend(s: &mut Suite, [q, k, v]: [NodeId; 3], mask: Option<NodeId>) -> Result<NodeId, Error> {
    let products = s.matmul_transposed(q, k, [false, true])?;
    let scores = s.compute(mask.into_iter().fold(of(products) / 1.5, |scores, mask| scores + of(mask)))?;
    let last = s.rank(scores) - 1;
    let weights = s.softmax(scores, &[last])?;
    s.matmul(weights, v)
}

/// Minus infinity for the keys before three times the query's number, so that some queries see none.
fn hide_early_keys(s: &mut Suite, shape: [usize; 2]) -> Result<NodeId, Error> {
    let ahead = s.iota(&shape.map(Sym::from), |i| &i[1] - &i[0] * 3)?;
    s.compute(of(ahead).above(-1.0).select(Formula::from(0.0).cast(DType::F32), f64::NEG_INFINITY))
}

fn cases() -> Suite {
    let mut s = Suite::default();
    let keys = s.dim("keys");
    s.case("free keys, with a mask for each", |s| {
        let operands = operands(s, DType::F32, [2.into(), 70.into(), keys.clone(), 24.into(), 40.into()]);
        let mask = s.floats(std::slice::from_ref(&keys));
        attend(s, operands, Some(mask))
    });
    s.case("halves", |s| {
        let operands = operands(s, DType::F16, [1, 128, 128, 64, 64].map(Sym::from));
        attend(s, operands, None)
    });
    s.case("odd heads, masked blocks and masked rows", |s| {
        let (operands, mask) =
            (operands(s, DType::F32, [2, 50, 131, 7, 5].map(Sym::from)), hide_early_keys(s, [50, 131])?);
        attend(s, operands, Some(mask))
    });
    s.case("zeros in place of NaN", |s| {
        let ([q, k, v], mask) =
            (operands(s, DType::F32, [1, 20, 36, 72, 72].map(Sym::from)), hide_early_keys(s, [20, 36])?);
        let products = s.matmul_transposed(q, k, [false, true])?;
        let scores = s.compute(of(products) * 0.25 + of(mask))?;
        let weights = s.softmax(scores, &[2])?;
        let is_nan = s.is_nan(weights)?;
        let weights = s.compute(of(is_nan).select(0.0, weights))?;
        let mixed = s.matmul(weights, v)?;
        s.map(Op::Add, &[mixed, q])
    });
    s.case("causal, with shared heads", |s| {
        let operands = [[1, 4, 19, 16], [1, 2, 12, 16], [1, 2, 12, 16]].map(|shape| s.floats(&shape));
        s.attention(operands, &Attention { causal: Some((-7).into()), ..Attention::default() })
    });
    s
}

#[test]
fn attention_holds_at_odd_sizes_and_under_masks() {
    cases().check_on_gpus(Precision::F32, &[&[97], &[1], &[0]], &[&[None], &seeds(1)[..]].concat());
}

#[test]
fn attention_holds_in_half_precision() {
    cases().check_on_gpus(Precision::F16, &[&[97], &[1], &[0]], &[&[None], &seeds(1)[..]].concat());
}

#[test]
fn attention_holds_on_a_cpu() {
    cases().check_on_cpus(Precision::F32, &[&[97], &[1], &[0]], &[None]);
}

#[test]
fn a_bias_of_the_scores_is_not_halved() {
    let mut s = Suite::default();
    s.case("relative positions", |s| {
        let (operands, table) = (operands(s, DType::F32, [1, 32, 32, 16, 16].map(Sym::from)), s.weights(&[16, 32]));
        let (positions, mask) = (s.matmul(operands[0], table)?, s.floats(&[32]));
        let bias = s.compute(of(positions) + of(mask) * 1e9)?;
        let bias = s.transpose(bias, &[0, 2, 1])?;
        let products = s.matmul_transposed(operands[0], operands[1], [false, true])?;
        let scores = s.compute(of(products) + bias)?;
        let weights = s.softmax(scores, &[2])?;
        s.matmul(weights, operands[2])
    });
    let (_, report) = compiled(s, "sm_90", Precision::F16);
    let kernels = report.kernels.iter().filter(|kernel| kernel.template != "map");
    let found: Vec<_> = kernels.map(|kernel| (kernel.template.as_str(), kernel.result.dtype)).collect();
    assert_eq!(found, [("contraction", DType::F32), ("attention", DType::F32)]);
}

fn masked() -> Suite {
    let mut s = Suite::default();
    let (queries, keys) = (s.dim("queries"), s.dim("keys"));
    let sizes = || [4.into(), queries.clone(), keys.clone(), 16.into(), 16.into()];
    let ahead = s.iota(&[queries.clone(), keys.clone()], |i| &i[1] - &i[0]).unwrap();
    let lowest = f64::from(f32::MIN);
    s.case("causal for one sample, and for the other with early queries that see nothing", |s| {
        let operands = [&queries, &keys, &keys].map(|length| s.floats(&[2.into(), 4.into(), length.clone(), 8.into()]));
        let shape = [2.into(), 1.into(), queries.clone(), keys.clone()];
        let ahead = s.iota(&shape, |i| &i[3] - &i[2] + &i[0] * 40)?;
        let zero = Formula::from(0.0).cast(DType::F32);
        let mask = s.compute(of(ahead).above(0.0).select(lowest, zero))?;
        attend(s, operands, Some(mask))
    });
    s.case("a bias where it is not hidden", |s| {
        let (operands, bias) = (operands(s, DType::F32, sizes()), s.floats(&[&queries, &keys]));
        let mask = s.compute(of(ahead).above(3.0).select(f64::NEG_INFINITY, bias))?;
        attend(s, operands, Some(mask))
    });
    s.case("scores that are replaced", |s| {
        let [q, k, v] = operands(s, DType::F32, sizes());
        let (products, is_hidden) = (s.matmul_transposed(q, k, [false, true])?, s.compute(of(ahead).above(-5.0))?);
        let scores = s.compute(of(is_hidden).select(lowest, products))?;
        let weights = s.softmax(scores, &[2])?;
        s.matmul(weights, v)
    });
    s
}

const MASKED_SIZES: &[&[i64]] = &[&[141, 230], &[1, 70], &[3, 0], &[0, 3]];

#[test]
fn hidden_keys_change_nothing_by_being_passed_over() {
    let (_, report) = compiled(masked(), "sm_90", Precision::F16);
    assert_eq!(report.kernels.iter().filter(|kernel| kernel.stored_because.contains("which keys")).count(), 3);
    masked().check_on_gpus(Precision::F16, MASKED_SIZES, &[None]);
    masked().check_on_cpus(Precision::F32, MASKED_SIZES, &[None]);
}

#[test]
fn a_hidden_key_counts_where_an_earlier_mask_hides_the_others() {
    let mut s = Suite::default();
    let length = s.dim("length");
    s.case("padding on the left, and then causal", |s| {
        let [q, k, v] = operands(s, DType::F32, [4.into(), length.clone(), length.clone(), 8.into(), 8.into()]);
        let (key, zero) =
            (s.iota(std::slice::from_ref(&length), |i| i[0].clone())?, || Formula::from(0.0).cast(DType::F32));
        let ahead = s.iota(&[length.clone(), length.clone()], |i| &i[1] - &i[0])?;
        let padding = s.compute(of(key).below(100.0).select(f64::NEG_INFINITY, zero()))?;
        let causal = s.compute(of(ahead).above(0.0).select(f64::from(f32::MIN), zero()))?;
        let products = s.matmul_transposed(q, k, [false, true])?;
        let scores = s.compute(of(products) + padding + causal)?;
        let weights = s.softmax(scores, &[2])?;
        s.matmul(weights, v)
    });
    s.check_on_cpus(Precision::F32, &[&[130]], &[None]);
}

#[test]
fn a_mask_that_one_head_reads_is_never_stored() {
    let mut s = Suite::default();
    s.case("a window", |s| {
        let operands = operands(s, DType::F32, [1, 4096, 4096, 8, 8].map(Sym::from));
        let ahead = s.iota(&[4096; 2].map(Sym::from), |i| &i[1] - &i[0])?;
        let is_hidden = of(ahead).above(0.0).with(Op::Or, of(ahead).below(-64.0));
        let mask = s.compute(is_hidden.select(f64::NEG_INFINITY, Formula::from(0.0).cast(DType::F32)))?;
        attend(s, operands, Some(mask))
    });
    assert_eq!(templates(&compiled(s, "sm_90", Precision::F32).1), ["attention"]);
}

#[test]
fn a_product_that_a_norm_reads_joins_no_other() {
    let mut s = Suite::default();
    let (x, [first, second, third]) = (s.floats(&[20, 32]), [(); 3].map(|()| s.weights(&[32, 32])));
    s.case("normalised", |s| {
        let y = s.matmul(x, first)?;
        let part = s.slice(y, 1, 0, 16, 1)?;
        s.layer_norm(part, &[1], None, None, 1e-5)
    });
    s.case("multiplied", |s| {
        let y = s.matmul(x, second)?;
        s.matmul(y, third)
    });
    assert_eq!(compiled(s, "sm_90", Precision::F16).1.kernels[0].result.dtype, DType::F32);
}

#[test]
fn large_heads_take_their_keys_in_two_parts() {
    let suite = || {
        let mut s = Suite::default();
        s.case("halves", |s| {
            let operands = operands(s, DType::F16, [1, 100, 530, 72, 128].map(Sym::from));
            attend(s, operands, None)
        });
        s
    };
    let (_, report) = compiled_for_one_unit(suite());
    assert!(report.kernels[0].schedule.starts_with("128 queries by 128 keys"), "{}", report.kernels[0].schedule);
    suite().check_on_gpus(Precision::F16, &[&[]], &[None]);
}

#[test]
fn layers_that_share_a_mask_look_at_it_once() {
    let mut s = Suite::default();
    s.case("two layers", |s| {
        let ([q, k, v], mask) = (operands(s, DType::F32, [2, 512, 512, 16, 16].map(Sym::from)), s.floats(&[512, 512]));
        let first = attend(s, [q, k, v], Some(mask))?;
        attend(s, [first, k, v], Some(mask))
    });
    let (_, report) = compiled(s, "sm_90", Precision::F32);
    assert_eq!(templates(&report), ["reduce", "reduce", "attention", "attention"]);
    let reads = |at: usize| report.kernels[at].work.as_ref().unwrap().reads.iter().map(|read| read.node);
    assert!([2, 3].into_iter().all(|at| reads(at).any(|node| node == report.kernels[1].result.node)));
}

#[test]
fn scales_and_rotations_leave_the_projections_one_product() {
    let suite = || {
        let mut s = Suite::default();
        s.case("rotated queries, and scaled keys", |s| {
            let x = s.floats(&[37, 20]);
            let mut heads = || {
                let weights = s.weights(&[20, 32]);
                let projected = s.matmul(x, weights)?;
                let split = s.reshape(projected, &[37, 2, 16])?;
                s.transpose(split, &[1, 0, 2])
            };
            let [q, k, v] = [heads()?, heads()?, heads()?];
            let halves = [s.slice(q, 2, 8, 16, 1)?, s.slice(q, 2, 0, 8, 1)?];
            let turned = s.concat(&halves, 2)?;
            let operands = [s.compute(of(q) + turned)?, s.compute(of(k) * 0.3)?, v];
            attend(s, operands, None)
        });
        s
    };
    assert_eq!(templates(&compiled(suite(), "sm_90", Precision::F16).1), ["contraction", "map", "attention"]);
    suite().check_on_gpus(Precision::F32, &[&[]], &[None]);
}

fn projected() -> Suite {
    let mut s = Suite::default();
    let length = s.dim("length");
    for transposed in [false, true] {
        s.case(format!("weights transposed: {transposed}"), |s| {
            let x = s.floats(&[1.into(), length.clone(), Sym::from(20)]);
            let mut project = |width: usize| {
                let weights = s.weights(&if transposed { [width, 20] } else { [20, width] });
                s.matmul_transposed(x, weights, [false, transposed])
            };
            let ([q, k, v], biases) = ([project(16)?, project(16)?, project(24)?], [16, 24].map(|n| s.weights(&[n])));
            let operands = [s.compute((of(q) + biases[0]) * 0.25)?, k, s.compute(of(biases[1]) + v)?];
            attend(s, operands, None)
        });
    }
    s
}

#[test]
fn projections_of_the_same_rows_are_one_product() {
    let (_, report) = compiled(projected(), "sm_90", Precision::F32);
    assert_eq!(templates(&report), ["contraction", "attention", "contraction", "attention"]);
    projected().check_on_gpus(Precision::F32, &[&[37]], &[None]);
}

#[test]
fn a_few_queries_share_out_their_many_keys() {
    let mut s = Suite::default();
    s.case("decoding", |s| {
        let operands = operands(s, DType::F16, [1, 32, 32_768, 128, 128].map(Sym::from));
        attend(s, operands, None)
    });
    assert!(compiled(s, "sm_90", Precision::F32).1.kernels.iter().all(|kernel| kernel.template != "attention"));
}

#[test]
fn attention_is_one_kernel() {
    for target in ["sm_75", "sm_90", "opencl-1.2", "x86-64-v3", "aarch64"] {
        let (_, report) = compiled(cases(), target, Precision::F32);
        let count = |name: &str| report.kernels.iter().filter(|kernel| kernel.template == name).count();
        assert_eq!([count("attention"), count("contraction"), count("reduce")], [5, 0, 0], "{target}");
    }
}

#[test]
fn weights_that_are_also_an_output_are_stored() {
    let mut s = Suite::default();
    let [q, k, v] = operands(&mut s, DType::F32, [2, 32, 32, 16, 16].map(Sym::from));
    let products = s.matmul_transposed(q, k, [false, true]).unwrap();
    let weights = s.softmax(products, &[2]).unwrap();
    s.output("weights", weights);
    s.case("mixed", |s| s.matmul(weights, v));
    let templates: Vec<_> =
        compiled(s, "sm_90", Precision::F32).1.kernels.into_iter().map(|kernel| kernel.template).collect();
    assert_eq!(templates, ["contraction", "reduce", "contraction"]);
}
