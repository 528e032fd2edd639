use crate::deferred::Forms;
use crate::engine::Engine;
use crate::inspect::Launch;
use crate::{DeviceInfo, Options, Port, Precision, Result, Source, Tensor, Tensors, inputs};
use std::fmt;
use std::path::Path;
use std::time::Duration;
use tensmith_plan::Signature;

/// A model compiled for a device, with its weights there. It can move between threads, and runs on one at a time.
///
/// It stays usable after any error. If its [worker](crate::Isolation) has crashed, the next call loads it again. If the
/// device refuses a kernel, it is compiled again with a smaller schedule and one [warning](Options::warnings). Both read
/// its file again, and fail if that has changed. An artifact cannot be compiled again, so its next best target is tried.
///
/// Where the values of small inputs choose axes or scales, or an input is a sequence, an optional or of no declared
/// rank, the model is compiled by its first run, and again when those change. The last eight forms are kept. Until then
/// its ports are as the file declares them. Any ONNX model gets such a form for sizes that its general one cannot take,
/// as when a free dimension is 1 and has to broadcast.
pub struct Model {
    pub(crate) engine: Engine,
    pub(crate) signature: Signature,
    pub(crate) inputs: Vec<Port>,
    pub(crate) outputs: Vec<Port>,
    pub(crate) device: DeviceInfo,
    pub(crate) precision: Precision,
    pub(crate) stats: LoadStats,
    pub(crate) timeout: Option<Duration>,
    /// For the title of its page.
    pub(crate) file_name: Option<String>,
    pub(crate) forms: Option<Box<Forms>>,
}

/// What it took to load a model.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct LoadStats {
    /// To read the model, open the device, and generate and build the kernels.
    pub time: Duration,
    /// Distinct kernels that a compiler built.
    pub kernels_built: usize,
    /// Distinct kernels that came from the disk cache. Those that an artifact holds ready-built count as neither.
    pub kernels_cached: usize,
}

impl Model {
    /// Reads an ONNX file or an artifact and puts it on the device: [`Source::open`], then [`Source::compile`].
    pub fn load(path: impl AsRef<Path>, options: &Options) -> Result<Self> {
        Source::open(path, options)?.compile()
    }

    /// What the model takes.
    pub fn inputs(&self) -> &[Port] {
        &self.inputs
    }

    /// What the model gives.
    pub fn outputs(&self) -> &[Port] {
        &self.outputs
    }

    /// Where it runs.
    pub fn device(&self) -> &DeviceInfo {
        &self.device
    }

    /// The options', or that which its artifact was built with.
    pub fn precision(&self) -> Precision {
        self.precision
    }

    /// The kernel launches of one run, in order. The `reference` device has none.
    pub fn launches(&self) -> &[Launch] {
        self.engine.launches()
    }

    /// What it took to load.
    pub fn load_stats(&self) -> LoadStats {
        self.stats
    }

    /// Runs the model once, and gives its outputs in its own order.
    ///
    /// Free dimensions are taken from the inputs' shapes, and a new size costs no compile.
    pub fn run(&mut self, inputs: &Tensors) -> Result<Tensors> {
        self.settle(inputs)?;
        let inputs = inputs::in_order(&self.signature, inputs)?;
        self.engine.run(&inputs).map(|outputs| self.named(outputs))
    }

    /// As [`Source::make_up_inputs`].
    pub fn make_up_inputs(&self, given: &Tensors) -> Result<Tensors> {
        let signature = match self.forms.as_ref().map(|forms| (forms, forms.general())) {
            None => &self.signature,
            Some((_, Some(general))) => general,
            Some((forms, None)) => return forms.make_up_inputs(given),
        };
        let sizes = inputs::given_sizes(signature, given);
        inputs::make_up(signature, given, &sizes, || Ok(self.engine.target().cloned()))
    }

    pub(crate) fn named(&self, outputs: Vec<tensmith_plan::Tensor>) -> Tensors {
        self.outputs.iter().map(|port| &port.name).zip(outputs.into_iter().map(Tensor)).collect()
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.debug_struct("Model")
            .field("device", &self.device.id)
            .field("inputs", &self.inputs)
            .field("outputs", &self.outputs)
            .finish_non_exhaustive()
    }
}
