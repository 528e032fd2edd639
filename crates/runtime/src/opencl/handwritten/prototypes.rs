//! Asks the driver for each kernel's parameters and limits.

use super::{Kernel, images};
use crate::library::{Handle, text};
use crate::opencl::Context;
use crate::opencl::api::{self as cl, Object, integer};
use crate::opencl::kernel::{group_info, make};
use crate::opencl::program::Program;
use crate::{Element, Error, Parameter, ParameterKind, Prototype, Result};
use std::collections::BTreeMap;
use tensmith_plan::{DType, Processor};

const SCALARS: [(&str, DType); 11] = [
    ("char", DType::I8),
    ("uchar", DType::U8),
    ("short", DType::I16),
    ("ushort", DType::U16),
    ("int", DType::I32),
    ("uint", DType::U32),
    ("long", DType::I64),
    ("ulong", DType::U64),
    ("float", DType::F32),
    ("double", DType::F64),
    ("half", DType::F16),
];
const LANES: [(&str, usize); 6] = [("", 1), ("2", 2), ("3", 3), ("4", 4), ("8", 8), ("16", 16)];

/// A parameter in the driver's words.
struct Declared {
    name: String,
    /// With no star.
    type_name: String,
    space: u32,
    access: u32,
    is_const: bool,
    has_star: bool,
}

/// What the types that a program names for itself stand for, and their sizes.
type Typedefs = BTreeMap<String, (Option<Element>, usize)>;

fn builtins() -> impl Iterator<Item = (String, Element)> {
    SCALARS
        .into_iter()
        .flat_map(|(name, dtype)| LANES.map(|(suffix, lanes)| (format!("{name}{suffix}"), Element { dtype, lanes })))
}

fn builtin(name: &str) -> Option<Element> {
    let name = name.replace("unsigned ", "u").replace("signed ", "");
    builtins().find(|(known, _)| *known == name).map(|(_, element)| element)
}

/// `extended` builds the same program with more text at its end.
pub(super) fn read<'a>(
    context: &Context,
    program: &Program,
    extended: impl FnOnce(&str) -> Result<Program<'a>>,
) -> Result<Vec<(Kernel, Prototype)>> {
    let api = context.api;
    // SAFETY: the program is built, and `query` passes `room` bytes.
    let names = api.query("clGetProgramInfo", |room, value, size| unsafe {
        (api.clGetProgramInfo)(program.handle(), cl::PROGRAM_KERNEL_NAMES, room, value, size)
    })?;
    let mut kernels = Vec::new();
    for name in text(&names).split(';').filter(|name| !name.is_empty()) {
        let object = make(context, program, name)?;
        let declared = declarations(context, object.handle);
        let declared = declared.map_err(|error| error.within(&format!("examining kernel {name}")))?;
        if let Some(Declared { name: parameter, type_name, .. }) = declared.iter().find(|it| it.is_unknown_object()) {
            return Err(Error::Usage(format!(
                "parameter {parameter} of kernel {name} is a pipe or an image of the unknown type {type_name}; \
                 expected one of {}, with no typedef",
                images::KINDS.map(|(name, ..)| name).join(", ")
            )));
        }
        kernels.push((name.to_owned(), declared, object));
    }
    let unknown = kernels.iter().flat_map(|(_, declared, _)| declared).filter(|declared| declared.is_opaque());
    let typedefs = probe(context, unknown.map(|declared| declared.type_name.clone()).collect(), extended);
    let describe = |(name, declared, object): (String, Vec<Declared>, Object)| {
        let parameters = declared.iter().map(|declared| declared.parameter(&typedefs)).collect();
        let local_bytes = integer(&group_info(context, &object, cl::KERNEL_LOCAL_MEM_SIZE)?);
        let kernel = Kernel { object, local_bytes };
        prototype(context, &kernel, name, parameters).map(|prototype| (kernel, prototype))
    };
    kernels.into_iter().map(describe).collect()
}

fn required_group(context: &Context, kernel: &Object) -> Result<Option<[usize; 3]>> {
    let bytes = group_info(context, kernel, cl::KERNEL_COMPILE_WORK_GROUP_SIZE)?;
    let sides: Vec<_> = bytes.chunks(size_of::<usize>()).map(|side| integer(side) as usize).collect();
    Ok(<[usize; 3]>::try_from(sides).ok().filter(|sides| !sides.contains(&0)))
}

fn prototype(context: &Context, kernel: &Kernel, name: String, parameters: Vec<Parameter>) -> Result<Prototype> {
    let (info, object) = (&context.found.info, &kernel.object);
    let max_group = integer(&group_info(context, object, cl::KERNEL_WORK_GROUP_SIZE)?) as usize;
    let firm_max_group = match info.target.processor {
        Processor::Gpu { max_group, .. } if context.found.is_nvidia() => max_group as usize,
        _ => max_group,
    };
    Ok(Prototype {
        name,
        parameters,
        max_group,
        firm_max_group,
        required_group: required_group(context, object)?,
        spare_local_bytes: info.target.local_bytes.saturating_sub(kernel.local_bytes),
        has_dynamic_local: false,
    })
}

fn declarations(context: &Context, kernel: Handle) -> Result<Vec<Declared>> {
    let api = context.api;
    // SAFETY: the kernel is alive, and `query` passes `room` bytes.
    let count = api.query("clGetKernelInfo", |room, value, size| unsafe {
        (api.clGetKernelInfo)(kernel, cl::KERNEL_NUM_ARGS, room, value, size)
    })?;
    let declaration = |index| {
        let ask = |question| {
            // SAFETY: as above.
            api.query("clGetKernelArgInfo", |room, value, size| unsafe {
                (api.clGetKernelArgInfo)(kernel, index, question, room, value, size)
            })
        };
        let type_name = text(&ask(cl::KERNEL_ARG_TYPE_NAME)?);
        Ok(Declared {
            name: text(&ask(cl::KERNEL_ARG_NAME)?),
            type_name: type_name.trim_end_matches(['*', ' ']).into(),
            has_star: type_name.contains('*'),
            space: integer(&ask(cl::KERNEL_ARG_ADDRESS_QUALIFIER)?) as u32,
            access: integer(&ask(cl::KERNEL_ARG_ACCESS_QUALIFIER)?) as u32,
            is_const: integer(&ask(cl::KERNEL_ARG_TYPE_QUALIFIER)?) & cl::KERNEL_ARG_TYPE_CONST != 0,
        })
    };
    (0..integer(&count) as u32).map(declaration).collect()
}

/// A driver names a typedef and no more. So the compiler is asked, and answers in a kernel's required group size. One
/// that is not built on clang leaves them unknown, and then only a value's size is checked, by the driver.
fn probe<'a>(
    context: &Context,
    mut names: Vec<String>,
    extended: impl FnOnce(&str) -> Result<Program<'a>>,
) -> Typedefs {
    names.sort();
    names.dedup();
    if names.is_empty() {
        return Typedefs::new();
    }
    let target = &context.found.info.target;
    let exists = |dtype| dtype != DType::F16 && (dtype != DType::F64 || target.has_f64);
    let known: Vec<_> = builtins().filter(|(_, element)| exists(element.dtype)).collect();
    let question = |(index, name): (usize, &String)| {
        // NVIDIA's `_Generic` would match nothing, as it keeps the address space in the type.
        let term = |((known, _), code): (&(String, _), usize)| {
            format!(" + {code} * __builtin_types_compatible_p({name}, {known})")
        };
        let sides = format!("sizeof({name}), 1{}, 1", known.iter().zip(1..).map(term).collect::<String>());
        // NVIDIA's compiler cannot assemble a kernel with no parameters.
        format!("kernel __attribute__((reqd_work_group_size({sides}))) void tensmith_type_{index}(int unused) {{}}\n")
    };
    let Ok(program) = extended(&names.iter().enumerate().map(question).collect::<String>()) else {
        return Typedefs::new();
    };
    let answer = |(index, name)| {
        let kernel = make(context, &program, &format!("tensmith_type_{index}")).ok()?;
        let [bytes, code, _] = required_group(context, &kernel).ok()??;
        Some((name, (code.checked_sub(2).and_then(|at| known.get(at)).map(|(_, element)| *element), bytes)))
    };
    names.into_iter().enumerate().filter_map(answer).collect()
}

impl Declared {
    fn image_axes(&self) -> Option<usize> {
        images::KINDS.iter().find(|(name, ..)| *name == self.type_name).map(|&(.., axes)| axes)
    }

    /// Only images and pipes have an access. Taken for a pointer, one would get a buffer, and PoCL reads that unchecked.
    fn is_unknown_object(&self) -> bool {
        let has_access = self.space == cl::KERNEL_ARG_ADDRESS_GLOBAL && self.access != cl::KERNEL_ARG_ACCESS_NONE;
        has_access && !self.has_star && self.image_axes().is_none()
    }

    /// Whether its type's name is the program's own.
    fn is_opaque(&self) -> bool {
        let is_plain = self.access == cl::KERNEL_ARG_ACCESS_NONE && self.space != cl::KERNEL_ARG_ADDRESS_LOCAL;
        is_plain && builtin(&self.type_name).is_none() && !["void", "sampler_t"].contains(&&self.type_name[..])
    }

    fn parameter(&self, typedefs: &Typedefs) -> Parameter {
        let Self { name, type_name, .. } = self;
        let sized = |element: Element| (Some(element), element.dtype.size() * element.lanes.next_power_of_two());
        let known = builtin(type_name).map(sized).or_else(|| typedefs.get(type_name).copied());
        let (element, bytes) = (known.and_then(|(element, _)| element), known.map(|(_, bytes)| bytes));
        let (before, after, kind) = match (self.image_axes(), self.space) {
            (Some(axes), _) if self.access == cl::KERNEL_ARG_ACCESS_READ_ONLY => {
                ("read_only ", "", ParameterKind::Image { axes, writes: false })
            }
            (Some(axes), _) => ("", "", ParameterKind::Image { axes, writes: true }),
            _ if type_name == "sampler_t" => ("", "", ParameterKind::Sampler),
            (_, cl::KERNEL_ARG_ADDRESS_LOCAL) => ("local ", "*", ParameterKind::Local),
            (_, cl::KERNEL_ARG_ADDRESS_CONSTANT) => {
                ("constant ", "*", ParameterKind::Pointer { element, writes: false })
            }
            (_, cl::KERNEL_ARG_ADDRESS_GLOBAL) if self.is_const => {
                ("global const ", "*", ParameterKind::Pointer { element, writes: false })
            }
            (_, cl::KERNEL_ARG_ADDRESS_GLOBAL) => ("global ", "*", ParameterKind::Pointer { element, writes: true }),
            _ => ("", "", ParameterKind::Value { element, bytes }),
        };
        Parameter { text: format!("{before}{type_name}{after} {name}"), kind }
    }
}
