use crate::{Code, DType, Flow, Signature, Sym, Target, Tensor};
use serde::{Deserialize, Serialize};

/// A compiled model: kernels, the buffers that they use, and the order to launch them in.
///
/// To store or send one without a second copy of its weights, see [`Plan::split`].
///
/// Artifacts store it by field name, and must open for ever. So in it, and in every type that it holds, nothing may be
/// renamed or removed, and a new field needs a `#[serde(default)]` that means what older plans meant.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Plan {
    pub target: Target,
    pub signature: Signature,
    pub buffers: Vec<Buffer>,
    /// Each distinct kernel once.
    pub kernels: Vec<Kernel>,
    pub steps: Vec<Step>,
    /// When the steps run, if data decides that or decides a size. With none, each runs once, in order.
    #[serde(default)]
    pub flow: Vec<Flow>,
    /// What a kernel means by writing `n` to the status buffer is `faults[n - 1]`.
    pub faults: Vec<String>,
    /// The kernels, built ahead of time. With none, the device builds their source.
    #[serde(default)]
    pub code: Vec<Code>,
}

/// A position in [`Plan::buffers`].
pub type BufferId = usize;

/// One device allocation, aligned to at least 64 bytes. It may be empty, and then no kernel touches it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Buffer {
    pub role: Role,
    pub bytes: Sym,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Role {
    /// That input of the signature, row-major. Kernels never write it. Each input has exactly one buffer.
    Input(usize),
    /// That output of the signature, row-major. Each output has exactly one buffer.
    Output(usize),
    /// Weights, already in the order and dtype that their kernels read.
    Constant(Tensor),
    /// Holds one intermediate tensor after another.
    Scratch,
    /// One `i32` that starts at zero. A kernel that meets bad data writes a number from [`Plan::faults`] to it.
    Status,
}

/// One function in the target's language.
///
/// OpenCL and CUDA kernels take their buffers, then their scalars, and run on a one-dimensional grid. A C kernel is
/// `void name(void *const *buffers, const int64_t *scalars, int64_t group, void *local)`, called once for each
/// group, on any thread, with `local_bytes` of that thread's own memory aligned to 64.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Kernel {
    pub name: String,
    /// Compiles on its own, and also when joined end to end with the plan's other kernels.
    pub source: String,
    /// Work-items in a group. Always 1 on a CPU.
    pub group_size: u32,
    /// OpenCL source declares its local memory itself. CUDA takes it as dynamic shared memory.
    pub local_bytes: u64,
    /// Whether scalars are 64 bits rather than 32. Always true for C.
    pub wide: bool,
    /// The buffers that it takes as images. OpenCL only.
    #[serde(default)]
    pub images: Vec<Image>,
    #[serde(default)]
    pub hopper: Hopper,
}

impl Kernel {
    /// Where source holds a user's text under a `#line`, this is the file name of the generated text after it.
    pub const GENERATED: &str = "<generated>";
}

/// What a launch needs for the features that CUDA has from `sm_90` on.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Hopper {
    /// Whether the kernel itself waits for the one before it, and so may be started while that runs.
    pub starts_early: bool,
    /// Its last arguments, after the scalars.
    pub tile_maps: Vec<TileMap>,
}

/// Describes three axes of a buffer of halves to the copy engine, which moves tiles of them to local memory in
/// 128-byte swizzle, with zeros past the edges. In its sizes, dimension `i` is the launch's scalar `i`.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct TileMap {
    /// A position in [`Launch::buffers`].
    pub argument: usize,
    /// Of the first element. Like the strides it counts elements, and is a multiple of eight.
    pub offset: Sym,
    /// Innermost first.
    pub extents: [Sym; 3],
    /// Of the two outer axes.
    pub strides: [Sym; 2],
    /// Of a tile, on the two inner axes.
    pub tile: [u32; 2],
}

/// A buffer that a kernel reads, and never writes, as texels of four channels.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Image {
    /// A position in [`Launch::buffers`].
    pub argument: usize,
    /// Of a channel: `F32` or `F16`.
    pub dtype: DType,
    /// With none, the argument is an `image1d_buffer_t` over a buffer of any role: as many of its whole texels as
    /// [`Features::image_line`](crate::Features::image_line) allows.
    ///
    /// With one, it is an `image2d_t` of that many texels a row. The buffer is then a constant that fills one or more
    /// whole rows, and every launch takes it in this same way.
    #[serde(default)]
    pub width: Option<u32>,
}

impl Image {
    pub fn texel_bytes(&self) -> usize {
        4 * self.dtype.size()
    }
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub enum Step {
    Launch(Launch),
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Launch {
    /// A position in [`Plan::kernels`].
    pub kernel: usize,
    pub buffers: Vec<BufferId>,
    pub scalars: Vec<Sym>,
    /// How many groups to run. With none, the launch is skipped.
    pub groups: Sym,
    /// The model's nodes that it computes, as "operator name", for messages.
    pub nodes: Vec<String>,
}
