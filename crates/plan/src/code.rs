//! Kernels that were built ahead of time, so that a device needs no compiler.

use crate::{Isa, Tensor};
use serde::{Deserialize, Serialize};
use std::fmt;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Code {
    pub kind: CodeKind,
    /// Of `u8`. A tensor, so that it is streamed and mapped as weights are.
    pub bytes: Tensor,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum CodeKind {
    /// An ELF shared object with every kernel of the plan. It links to no library, so Linux and Android load it alike.
    Object(Arch),
    /// NVIDIA machine code for the kernel at this position.
    Cubin(usize),
    /// NUL-terminated PTX for the kernel at this position, which the driver builds for a later GPU.
    Ptx(usize),
}

/// A family of processors that code can be built for ahead of time.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Arch {
    X86_64,
    Aarch64,
}

impl Arch {
    /// This process's, if it is one of them.
    pub const HOST: Option<Self> = if cfg!(target_arch = "x86_64") {
        Some(Self::X86_64)
    } else if cfg!(target_arch = "aarch64") {
        Some(Self::Aarch64)
    } else {
        None
    };

    /// Every AArch64 processor has NEON, so baseline code is taken to be x86-64's.
    pub fn of(isa: Isa) -> Self {
        match isa {
            Isa::Baseline | Isa::Avx2 | Isa::Avx512 => Self::X86_64,
            Isa::Neon => Self::Aarch64,
        }
    }
}

/// As a compiler's triple spells it.
impl fmt::Display for Arch {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(match self {
            Self::X86_64 => "x86_64",
            Self::Aarch64 => "aarch64",
        })
    }
}
