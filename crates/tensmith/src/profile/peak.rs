//! Measures the most that a device does in a second.

use crate::isolation::Opened;
use crate::{BenchOptions, Error, ErrorKind, Options, Precision, Result, Source, Tensor, Tensors};
use serde::Serialize;
use std::time::Duration;
use tensmith_graph::{Builder, Graph, Op};
use tensmith_plan::DType;

const MEASURING: Duration = Duration::from_millis(300);
/// A product that takes this long hides its launch and its edges.
const LONG_PRODUCT: Duration = Duration::from_millis(20);
const FIRST_SIDE: usize = 256;

/// What Tensmith's own kernels reach on a device, in the model's precision.
#[derive(Clone, Copy, Debug, Serialize)]
#[non_exhaustive]
pub struct Peak {
    /// Of a large matrix product. A multiply and an add are two.
    pub operations_per_second: f64,
    /// Read and written by one pass over a tensor that is larger than most caches.
    pub bytes_per_second: f64,
}

impl Peak {
    /// `is_remote` keeps the tensors small, as they have to cross a network.
    pub(crate) fn measure(opened: &Opened, options: &Options, precision: Precision, is_remote: bool) -> Result<Self> {
        let most: u64 = if is_remote { 16 << 20 } else { 128 << 20 };
        let room = most.min(opened.device.info().target.max_buffer_bytes / 8) as usize;
        let options = options.clone().precision(precision).no_records();
        let time = |graph: Result<Graph, tensmith_graph::Error>, given: Tensors| {
            let source = Source::from_graph(graph.map_err(|error| Error::new(ErrorKind::Compile, error))?, &options)?;
            let mut model = source.compile_on(Some(Some(opened.clone())))?;
            let inputs = model.make_up_inputs(&given)?;
            Ok::<_, Error>(
                model.bench(&inputs, &BenchOptions::new().duration(MEASURING))?.median.as_secs_f64().max(1e-9),
            )
        };

        let dtype = if precision == Precision::F16 { DType::F16 } else { DType::F32 };
        let rate = |side: usize| {
            time(product(dtype, side), Tensors::new()).map(|seconds| 2.0 * (side as f64).powi(3) / seconds)
        };
        let first = rate(FIRST_SIDE)?;
        let long = (first * LONG_PRODUCT.as_secs_f64() / 2.0).cbrt() as usize;
        let side = long.next_power_of_two().min(1 << (room / 4).max(1).isqrt().ilog2());
        let operations_per_second = if side > FIRST_SIDE { rate(side)?.max(first) } else { first };

        let elements = room / 4;
        let zeros = tensmith_plan::Tensor::zeros(DType::F32, &[elements]).map_err(Error::tensor)?;
        let seconds = time(pass(elements), Tensors::from([("x", Tensor(zeros))]))?;
        Ok(Self { operations_per_second, bytes_per_second: 8.0 * elements as f64 / seconds })
    }
}

fn product(dtype: DType, side: usize) -> Result<Graph, tensmith_graph::Error> {
    let mut graph = Builder::new();
    let (a, b) = (graph.input("a", dtype, &[side, side])?, graph.input("b", dtype, &[side, side])?);
    let y = graph.matmul(a, b)?;
    graph.output("y", y);
    Ok(graph.finish())
}

fn pass(elements: usize) -> Result<Graph, tensmith_graph::Error> {
    let mut graph = Builder::new();
    let x = graph.input("x", DType::F32, &[elements])?;
    let y = graph.map(Op::Add, &[x, x])?;
    graph.output("y", y);
    Ok(graph.finish())
}
