//! What a compiler says of a kernel.

use serde::{Deserialize, Serialize};
use std::fmt;
use tensmith_plan::DType;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Prototype {
    pub name: String,
    pub parameters: Vec<Parameter>,
    /// The most work-items in a group, by the driver's word.
    pub max_group: usize,
    /// The same, as far as it is enforced. NVIDIA's OpenCL runs larger groups than it admits to.
    pub firm_max_group: usize,
    /// From `reqd_work_group_size`.
    pub required_group: Option<[usize; 3]>,
    /// What is left for a launch's local memory, after the kernel's own.
    pub spare_local_bytes: u64,
    /// Whether local memory is one argument more than the parameters, as in CUDA.
    pub has_dynamic_local: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Parameter {
    /// Such as `global const float* input`. CUDA does not give the name.
    pub text: String,
    pub kind: ParameterKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub enum ParameterKind {
    /// It has no element if it is to a struct or to `void`.
    Pointer {
        element: Option<Element>,
        writes: bool,
    },
    Local,
    /// A struct has no element, and a driver may not tell its size.
    Value {
        element: Option<Element>,
        bytes: Option<usize>,
    },
    /// The axes include an array's layers.
    Image {
        axes: usize,
        writes: bool,
    },
    Sampler,
}

/// A scalar or a vector.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Element {
    pub dtype: DType,
    pub lanes: usize,
}

impl ParameterKind {
    /// Whether the kernel may change a tensor that is given for it.
    pub fn writes(self) -> bool {
        matches!(self, Self::Pointer { writes: true, .. } | Self::Image { writes: true, .. })
    }
}

impl Prototype {
    /// Names an argument, for messages.
    pub fn place(&self, index: usize) -> String {
        let text = self.parameters.get(index).map_or("its shared memory", |parameter| &parameter.text);
        format!("argument {} of kernel {} ({text})", index + 1, self.name)
    }
}

impl fmt::Display for Prototype {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let parameters: Vec<_> = self.parameters.iter().map(|parameter| parameter.text.as_str()).collect();
        write!(f, "{}({})", self.name, parameters.join(", "))
    }
}
