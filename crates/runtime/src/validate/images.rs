//! The checks on a plan's images, so that no driver is handed one that it cannot make.

use super::Check;
use crate::error::describe;
use crate::layout::buffer_name;
use crate::{Error, Result};
use tensmith_plan::{BufferId, DType, Image, Kernel, Launch, Plan, Role, Step, Target};

/// One buffer of one launch.
struct Argument<'a> {
    kernel: &'a Kernel,
    launch: &'a Launch,
    buffer: BufferId,
    image: Option<&'a Image>,
}

impl Argument<'_> {
    fn text(&self, plan: &Plan) -> String {
        format!("{} reads {}", describe(&self.kernel.name, &self.launch.nodes), buffer_name(plan, self.buffer))
    }
}

fn arguments(plan: &Plan) -> impl Iterator<Item = Argument<'_>> {
    plan.steps.iter().flat_map(|Step::Launch(launch)| {
        let kernel = &plan.kernels[launch.kernel];
        let buffers = launch.buffers.iter().enumerate();
        buffers.map(move |(index, &buffer)| Argument { kernel, launch, buffer, image: image_at(kernel, index) })
    })
}

pub(crate) fn image_at(kernel: &Kernel, argument: usize) -> Option<&Image> {
    kernel.images.iter().find(|image| image.argument == argument)
}

/// For each buffer of a valid plan, the 2D image that it is, if it is one.
pub(crate) fn pictures(plan: &Plan) -> Vec<Option<Image>> {
    let mut pictures = vec![None; plan.buffers.len()];
    for Argument { buffer, image, .. } in arguments(plan) {
        pictures[buffer] = pictures[buffer].or(image.copied().filter(|image| image.width.is_some()));
    }
    pictures
}

/// The plan's steps are valid.
pub(crate) fn check(plan: &Plan, device: &Target) -> Check {
    for Step::Launch(launch) in &plan.steps {
        let Kernel { name, images, .. } = &plan.kernels[launch.kernel];
        check_list(images, launch.buffers.len(), [device, &plan.target])
            .map_err(|fault| format!("{} {fault}", describe(name, &launch.nodes)))?;
    }
    let pictures = pictures(plan);
    arguments(plan).try_for_each(|argument| {
        check_buffer(plan, &argument, pictures[argument.buffer], device)
            .map_err(|fault| format!("{} {fault}", argument.text(plan)))
    })
}

fn check_list(images: &[Image], buffers: usize, targets: [&Target; 2]) -> Check {
    for (index, &Image { argument, dtype, .. }) in images.iter().enumerate() {
        if let Some(target) = targets.iter().find(|target| target.features.image_side == 0) {
            return Err(format!("reads images, but {} has none with texels of four f32 and of four f16", target.name));
        }
        if argument >= buffers {
            return Err(format!("takes argument {argument} as an image, but has no such buffer"));
        }
        if images[..index].iter().any(|image| image.argument == argument) {
            return Err(format!("takes argument {argument} as two images"));
        }
        if !matches!(dtype, DType::F32 | DType::F16) {
            return Err(format!("reads an image of {dtype}; expected f32 or f16"));
        }
    }
    Ok(())
}

fn check_buffer(plan: &Plan, argument: &Argument, picture: Option<Image>, device: &Target) -> Check {
    let format = |image: &Image| (image.dtype, image.width);
    if picture.is_some_and(|picture| argument.image.map(format) != Some(format(&picture))) {
        return Err("in another way than the 2D image that it is elsewhere".into());
    }
    let Some(image) = argument.image else { return Ok(()) };
    let (bytes, width) = match (&plan.buffers[argument.buffer].role, image.width) {
        (Role::Constant(tensor), Some(width)) => (tensor.bytes().len() as u64, u64::from(width)),
        (_, Some(_)) => return Err("as a 2D image, which only a constant can be".into()),
        (Role::Constant(tensor), None) if (1..image.texel_bytes()).contains(&tensor.bytes().len()) => {
            return Err("as an image, but it is smaller than one texel".into());
        }
        (_, None) => return Ok(()),
    };
    let (row, side) = (width * image.texel_bytes() as u64, device.features.image_side);
    if bytes == 0 || !bytes.is_multiple_of(row) {
        return Err(format!("as an image with rows of {row} bytes, but it has {bytes}"));
    }
    let height = bytes / row;
    if width.max(height) > side.into() {
        return Err(format!("as an image of {width}x{height}, but the largest on {} is {side}x{side}", device.name));
    }
    Ok(())
}

/// Kernels read as far along a buffer as their own target's images reach, so the device's must reach as far.
/// `sizes` are the bytes of each buffer.
pub(crate) fn check_lines(plan: &Plan, sizes: &[usize], device: &str, line: u64) -> Result<()> {
    let assumed = plan.target.features.image_line;
    for argument in arguments(plan) {
        let Some(image) = argument.image.filter(|image| image.width.is_none()) else { continue };
        let texels = assumed.min((sizes[argument.buffer] / image.texel_bytes()) as u64);
        if texels > line {
            let reads = argument.text(plan);
            return Err(Error::Limit(format!("{reads} as an image of {texels} texels, but {device} allows {line}")));
        }
    }
    Ok(())
}
