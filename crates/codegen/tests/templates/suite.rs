//! Many small cases in one graph, since each OpenCL program costs a second to build.

use crate::setups;
use crate::spaces::random_schedules;
use tensmith_codegen::tune::Tuned;
use tensmith_codegen::{Precision, compile_tuned};
use tensmith_graph::{Builder, Error, Graph, NodeId, Origin, reference, simplify};
use tensmith_plan::{DType, Family, Port, Processor, Scalar, Sym, Target, Tensor};

/// Of the largest value in an output.
const F32_TOLERANCE: f64 = 2e-5;
const F16_TOLERANCE: f64 = 4e-3;

#[derive(Default)]
pub struct Suite {
    builder: Builder,
    tensors: u64,
}

impl std::ops::Deref for Suite {
    type Target = Builder;
    fn deref(&self) -> &Builder {
        &self.builder
    }
}

impl std::ops::DerefMut for Suite {
    fn deref_mut(&mut self) -> &mut Builder {
        &mut self.builder
    }
}

/// Floats in -1..1, integers in -5..=5 (wrapped, if unsigned), and either truth value.
fn seeded(dtype: DType, shape: &[usize], seed: u64) -> Tensor {
    let mut state = seed.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    let next = |_| {
        state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        let bits = state >> 40;
        match dtype {
            DType::Bool => Scalar::int(dtype, (bits & 1).into()),
            _ if dtype.is_float() => Scalar::float(dtype, bits as f64 / f64::from(1 << 23) - 1.0),
            _ => Scalar::int(dtype, i128::from(bits % 11) - 5),
        }
    };
    Tensor::from_fn(dtype, shape, next).unwrap()
}

impl Suite {
    pub fn data(&mut self, dtype: DType, shape: &[impl Clone + Into<Sym>]) -> NodeId {
        self.tensors += 1;
        self.builder.input(&format!("x{}", self.tensors), dtype, shape).unwrap()
    }

    pub fn floats(&mut self, shape: &[impl Clone + Into<Sym>]) -> NodeId {
        self.data(DType::F32, shape)
    }

    pub fn constant_of(&mut self, dtype: DType, shape: &[usize]) -> NodeId {
        self.tensors += 1;
        self.builder.constant(seeded(dtype, shape, self.tensors + 1000)).unwrap()
    }

    pub fn weights(&mut self, shape: &[usize]) -> NodeId {
        self.constant_of(DType::F32, shape)
    }

    pub fn name_nodes(&mut self, operator: &str, name: &str) {
        self.builder.set_origin(Some(Origin { operator: operator.into(), name: name.into() }));
    }

    pub fn case(&mut self, name: impl Into<String>, build: impl FnOnce(&mut Self) -> Result<NodeId, Error>) {
        let name = name.into();
        self.name_nodes("Case", &name);
        let result = build(self).unwrap_or_else(|error| panic!("{name}: {error}"));
        self.builder.output(&name, result);
    }

    pub fn finish(self) -> Graph {
        let graph = self.builder.finish();
        graph.verify().unwrap();
        graph
    }

    pub fn check(self) {
        self.check_with(Precision::F32, &[&[]]);
    }

    /// Compiles once for each setup, and runs with each list of values for the free dimensions.
    pub fn check_with(self, precision: Precision, dims: &[&[i64]]) {
        self.check_schedules(precision, dims, &[None]);
    }

    /// The same for each seed, which picks a random schedule for every kernel. `None` stands for the defaults.
    pub fn check_schedules(self, precision: Precision, dims: &[&[i64]], seeds: &[Option<u64>]) {
        self.check_where(precision, dims, seeds, |_| true);
    }

    /// The same, only where GPUs' staged schedules run.
    pub fn check_on_gpus(self, precision: Precision, dims: &[&[i64]], seeds: &[Option<u64>]) {
        self.check_where(precision, dims, seeds, |target| {
            matches!(target.processor, Processor::Gpu { local_on_chip: true, .. })
                && target.features.family == Family::Other
        });
    }

    /// The same, only where CPUs' schedules run.
    pub fn check_on_cpus(self, precision: Precision, dims: &[&[i64]], seeds: &[Option<u64>]) {
        self.check_where(precision, dims, seeds, |target| matches!(target.processor, Processor::Cpu { .. }));
    }

    pub fn check_where(self, precision: Precision, dims: &[&[i64]], seeds: &[Option<u64>], suits: fn(&Target) -> bool) {
        let graph = self.finish();
        let inputs: Vec<Vec<Tensor>> = dims.iter().map(|dims| made_up(&graph, dims)).collect();
        let tolerance =
            |dtype| if precision == Precision::F16 || dtype == DType::F16 { F16_TOLERANCE } else { F32_TOLERANCE };
        let tunings: Vec<_> = seeds.iter().map(|seed| seed.map(|seed| (seed, dims))).collect();
        compare_schedules(&graph, precision, &inputs, &tunings, suits, |_, got, want| {
            let finite = (0..want.len()).map(|i| want.get(i).as_f64().abs()).filter(|x| x.is_finite());
            let allowed = finite.fold(0.0, f64::max) * tolerance(want.dtype());
            first_difference(got, want, |_| allowed)
        });
    }
}

/// Seeded inputs, with these values for the free dimensions.
pub fn made_up(graph: &Graph, dims: &[i64]) -> Vec<Tensor> {
    let tensor = |(seed, port): (usize, &Port)| {
        let shape: Vec<usize> = port.shape.iter().map(|extent| extent.eval(dims) as usize).collect();
        seeded(port.dtype, &shape, seed as u64 + 1)
    };
    graph.signature.inputs.iter().enumerate().map(tensor).collect()
}

/// The first element that is further off than `allowed` of the expected value. Integers must be equal.
pub fn first_difference(got: &Tensor, want: &Tensor, allowed: impl Fn(f64) -> f64) -> Option<String> {
    if (got.dtype(), got.shape()) != (want.dtype(), want.shape()) {
        return Some(format!("got {got:?}, want {want:?}"));
    }
    let agrees = |i: usize| {
        let (x, y) = (got.get(i).as_f64(), want.get(i).as_f64());
        let close = x == y || (x.is_nan() && y.is_nan()) || (y.is_finite() && (x - y).abs() <= allowed(y));
        got.get(i) == want.get(i) || (want.dtype().is_float() && close)
    };
    let i = (0..want.len()).find(|&i| !agrees(i))?;
    Some(format!("element {i} of {:?} is {}, not {}", want.shape(), got.get(i), want.get(i)))
}

/// The reference runs the graph as it is, and the devices run it simplified. `difference` also gets the output's number.
pub fn compare_everywhere(
    graph: &Graph,
    precision: Precision,
    inputs: &[Vec<Tensor>],
    difference: impl Fn(usize, &Tensor, &Tensor) -> Option<String>,
) {
    compare_schedules(graph, precision, inputs, &[None], |_| true, difference);
}

/// A seed, and the values of the free dimensions to pick schedules for.
type Tuning<'a> = (u64, &'a [&'a [i64]]);

fn compare_schedules(
    graph: &Graph,
    precision: Precision,
    inputs: &[Vec<Tensor>],
    tunings: &[Option<Tuning>],
    suits: fn(&Target) -> bool,
    difference: impl Fn(usize, &Tensor, &Tensor) -> Option<String>,
) {
    let expected: Vec<_> = inputs.iter().map(|inputs| reference::run(graph, inputs).unwrap()).collect();
    let (simplified, mut failures) = (simplify(graph.clone()), Vec::new());
    let setups = setups::all().iter().filter(|setup| suits(&setup.target));
    for (setup, tuning) in setups.flat_map(|setup| tunings.iter().map(move |tuning| (setup, tuning))) {
        let random = |(seed, dims)| random_schedules(&simplified, &setup.target, precision, dims, seed);
        let (tuned, name) = match tuning {
            Some(tuning) => (random(*tuning), format!("{} with seed {}", setup.name, tuning.0)),
            None => (Tuned::new(), setup.name.clone()),
        };
        let (plan, report) = compile_tuned(simplified.clone(), &setup.target, precision, &tuned)
            .unwrap_or_else(|e| panic!("{name}: {e}"));
        assert_eq!(report.notes, [""; 0], "{name}");
        assert_eq!(report.kernels.iter().any(|kernel| kernel.is_tuned), tuning.is_some(), "{name}");
        for (run, (outputs, expected)) in setup.run(plan, inputs).iter().zip(&expected).enumerate() {
            assert_eq!(outputs.len(), expected.len());
            for (i, ((got, want), port)) in outputs.iter().zip(expected).zip(&graph.signature.outputs).enumerate() {
                failures.extend(difference(i, got, want).map(|why| format!("{name}, run {run}, {}: {why}", port.name)));
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}
