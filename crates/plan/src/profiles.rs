//! Targets by name, to make code for a device that is absent.
//!
//! Limits are ones that every device of that name meets. Unit counts are typical, and only steer schedules.

use crate::{Backend, Family, Features, Isa, Processor, Target};

const KIB: u64 = 1 << 10;
const MIB: u64 = 1 << 20;
const GIB: u64 = 1 << 30;

/// Name, instructions, private cache a core, and whether it has dot products of bytes.
const CPUS: [(&str, Isa, u64, bool); 7] = [
    ("x86-64", Isa::Baseline, 256 * KIB, false),
    ("x86-64-v3", Isa::Avx2, 512 * KIB, false),
    ("x86-64-v3-vnni", Isa::Avx2, MIB, true),
    ("x86-64-v4", Isa::Avx512, MIB, false),
    ("x86-64-v4-vnni", Isa::Avx512, MIB, true),
    ("aarch64", Isa::Neon, 512 * KIB, false),
    ("aarch64-dot", Isa::Neon, 512 * KIB, true),
];

/// Compute capability, KiB of shared memory that a block may opt in to, and multiprocessors.
const CUDA_GPUS: [(u32, u64, u32); 11] = [
    (75, 64, 40),    // T4
    (80, 163, 108),  // A100
    (86, 99, 82),    // RTX 3090
    (87, 163, 16),   // Jetson AGX Orin
    (89, 99, 128),   // RTX 4090
    (90, 227, 132),  // H100
    (100, 227, 148), // B200
    (103, 227, 148), // B300
    (110, 227, 20),  // Jetson Thor
    (120, 99, 170),  // RTX 5090
    (121, 99, 48),   // GB10
];

/// For a compute capability that is not listed: the shared memory that needs no opting in.
const OTHER_CUDA_GPU: (u64, u32) = (48, 64);

struct OpenClGpu {
    name: &'static str,
    units: u32,
    max_group: u32,
    local_bytes: u64,
    local_on_chip: bool,
    max_buffer_bytes: u64,
    has_f64: bool,
    features: Features,
}

/// The least memory that OpenCL 1.2's full profile allows. The group size is a choice: the standard promises only 1.
const OPENCL_1_2: OpenClGpu = OpenClGpu {
    name: "opencl-1.2",
    units: 8,
    max_group: 256,
    local_bytes: 32 * KIB,
    local_on_chip: true,
    max_buffer_bytes: 128 * MIB,
    has_f64: false,
    features: Features::NONE,
};

/// A line of 65,536 texels is the least that the full profile allows.
const MALI: OpenClGpu = OpenClGpu {
    local_on_chip: false,
    features: Features {
        family: Family::Mali,
        half_arithmetic: true,
        image_side: 65536,
        image_line: 65536,
        ..Features::NONE
    },
    ..OPENCL_1_2
};

const ADRENO: OpenClGpu = OpenClGpu {
    max_group: 1024,
    max_buffer_bytes: 512 * MIB,
    features: Features {
        family: Family::Adreno,
        half_arithmetic: true,
        image_side: 16384,
        image_line: 65536,
        ..Features::NONE
    },
    ..OPENCL_1_2
};

const OPENCL_GPUS: [OpenClGpu; 7] = [
    OPENCL_1_2,
    OpenClGpu { name: "mali-t860", units: 4, has_f64: true, ..MALI },
    OpenClGpu { name: "mali-g52", units: 2, max_group: 384, ..MALI },
    OpenClGpu { name: "mali-g610", units: 4, max_group: 1024, ..MALI },
    OpenClGpu { name: "adreno-650", units: 3, ..ADRENO },
    OpenClGpu { name: "adreno-730", units: 4, ..ADRENO },
    OpenClGpu {
        name: "powervr-ge8320",
        units: 1,
        max_group: 512,
        local_bytes: 4 * KIB,
        // Images are the least that the embedded profile allows.
        features: Features {
            family: Family::PowerVr,
            half_arithmetic: true,
            image_side: 2048,
            image_line: 2048,
            ..Features::NONE
        },
        ..OPENCL_1_2
    },
];

impl Target {
    /// The profile of that name: one of [`Target::profile_names`], or any `sm_NN` from `sm_75` on.
    pub fn profile(name: &str) -> Option<Target> {
        cpu(name).or_else(|| opencl(name)).or_else(|| cuda(name))
    }

    /// The name of each listed profile.
    pub fn profile_names() -> Vec<String> {
        let cpus = CPUS.iter().map(|(name, ..)| name.to_string());
        let opencl = OPENCL_GPUS.iter().map(|gpu| gpu.name.to_string());
        cpus.chain(opencl).chain(CUDA_GPUS.iter().map(|(sm, ..)| format!("sm_{sm}"))).collect()
    }
}

fn cpu(name: &str) -> Option<Target> {
    let &(_, isa, l2_bytes, byte_dots) = CPUS.iter().find(|(listed, ..)| *listed == name)?;
    Some(Target {
        name: name.into(),
        backend: Backend::Cpu { isa },
        processor: isa.processor(l2_bytes),
        units: 8,
        local_bytes: MIB,
        max_buffer_bytes: crate::MAX_TENSOR_BYTES,
        has_f64: true,
        features: Features { byte_dots, ..Features::NONE },
    })
}

fn opencl(name: &str) -> Option<Target> {
    let gpu = OPENCL_GPUS.iter().find(|gpu| gpu.name == name)?;
    Some(Target {
        name: name.into(),
        backend: Backend::OpenCl,
        processor: Processor::Gpu { max_group: gpu.max_group, local_on_chip: gpu.local_on_chip },
        units: gpu.units,
        local_bytes: gpu.local_bytes,
        max_buffer_bytes: gpu.max_buffer_bytes,
        has_f64: gpu.has_f64,
        features: gpu.features,
    })
}

fn cuda(name: &str) -> Option<Target> {
    let digits = name.strip_prefix("sm_")?;
    let sm = digits.parse().ok().filter(|sm: &u32| (75..1000).contains(sm) && sm.to_string() == digits)?;
    let listed = CUDA_GPUS.iter().find(|(listed, ..)| *listed == sm);
    let (shared_kib, units) = listed.map_or(OTHER_CUDA_GPU, |&(_, shared_kib, units)| (shared_kib, units));
    Some(Target {
        name: name.into(),
        backend: Backend::Cuda { sm },
        processor: Processor::Gpu { max_group: 1024, local_on_chip: true },
        units,
        local_bytes: shared_kib * KIB,
        max_buffer_bytes: 256 * GIB,
        has_f64: true,
        features: Features::default(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_listed_name_is_a_profile() {
        for name in Target::profile_names() {
            assert_eq!(Target::profile(&name).map(|target| target.name), Some(name));
        }
    }

    #[test]
    fn an_unlisted_cuda_gpu_gets_the_shared_memory_that_all_have() {
        let target = Target::profile("sm_130").unwrap();
        assert_eq!((target.backend, target.local_bytes), (Backend::Cuda { sm: 130 }, 48 * KIB));
    }

    #[test]
    fn old_or_misspelt_cuda_gpus_are_not_profiles() {
        for name in ["sm_70", "sm_", "sm_+80", "sm_080", "sm_90x", "sm_99999999999"] {
            assert_eq!(Target::profile(name), None, "{name}");
        }
    }
}
