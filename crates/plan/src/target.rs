use serde::{Deserialize, Serialize};

/// All that the compiler knows of a device. It is plain data, so code can be made for a device that is absent.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Target {
    /// For people, such as "NVIDIA H100 80GB HBM3".
    pub name: String,
    pub backend: Backend,
    pub processor: Processor,
    /// Threads of a CPU, or multiprocessors of a GPU.
    pub units: u32,
    /// The local (shared) memory that one group may use. On a CPU, the scratch memory of one thread.
    pub local_bytes: u64,
    /// The largest single allocation.
    pub max_buffer_bytes: u64,
    pub has_f64: bool,
    #[serde(default)]
    pub features: Features,
}

/// What an OpenCL device has beyond the core of OpenCL 1.2, or a CPU beyond its [`Isa`]. The default is nothing.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Features {
    pub family: Family,
    /// `cl_khr_fp16`. Any device can load and store halves.
    pub half_arithmetic: bool,
    /// The largest width and height of a 2D image whose texels are four `f32` or four `f16`. Zero without such images.
    pub image_side: u32,
    /// The most texels in an `image1d_buffer_t`. Zero without images.
    pub image_line: u64,
    /// Whether a CPU multiplies four bytes a lane in one instruction: VNNI at its `Isa`'s width, or ARM's `sdot`.
    pub byte_dots: bool,
}

impl Features {
    pub const NONE: Self =
        Self { family: Family::Other, half_arithmetic: false, image_side: 0, image_line: 0, byte_dots: false };
}

/// The makes of GPU that want schedules or handling of their own.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Family {
    #[default]
    Other,
    Mali,
    Adreno,
    PowerVr,
}

/// The language that kernels are printed in, and what builds them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Backend {
    /// C with vector types.
    Cpu { isa: Isa },
    /// OpenCL C 1.2.
    OpenCl,
    /// CUDA C with no headers. `sm` is the compute capability times ten, such as 90.
    Cuda { sm: u32 },
}

impl Backend {
    /// The extension of a source file.
    pub fn extension(self) -> &'static str {
        match self {
            Self::Cpu { .. } => "c",
            Self::OpenCl => "cl",
            Self::Cuda { .. } => "cu",
        }
    }
}

/// The vector instructions that C kernels may use.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Isa {
    /// Whatever the C compiler assumes by default, taken to be 16 registers of 128 bits.
    Baseline,
    /// x86-64-v3: AVX2, FMA and F16C.
    Avx2,
    /// x86-64-v4: AVX-512 F, BW, DQ and VL.
    Avx512,
    /// AArch64.
    Neon,
}

impl Isa {
    /// A processor with these instructions and `l2_bytes` of private cache a core.
    pub fn processor(self, l2_bytes: u64) -> Processor {
        let (lanes, registers) = match self {
            Self::Baseline => (4, 16),
            Self::Avx2 => (8, 16),
            Self::Avx512 => (16, 32),
            Self::Neon => (4, 32),
        };
        Processor::Cpu { lanes, registers, l2_bytes }
    }
}

/// The kind of hardware, which picks the schedules. OpenCL runs on both kinds.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Processor {
    Cpu {
        /// f32 values in a vector register.
        lanes: u32,
        registers: u32,
        l2_bytes: u64,
    },
    Gpu {
        /// The most work-items in a group.
        max_group: u32,
        /// False where local memory is ordinary RAM (Mali), so that staging through it only costs.
        local_on_chip: bool,
    },
}
