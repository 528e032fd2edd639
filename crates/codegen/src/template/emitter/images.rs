//! Reads through a phone GPU's texture unit, which has a cache of its own.
//!
//! Tensors stay buffers, and a kernel sees one as a line of texels, so each kernel chooses for itself. Only a product's
//! packed weights are true two-dimensional images. Whatever is past the device's limits is read as a buffer.

use super::{Argument, Emitter};
use crate::kernel::{Form, TEXEL, Value};
use tensmith_plan::{DType, Family, Sym};

/// What OpenCL's embedded profile promises.
const MAX_IMAGES: usize = 8;

/// What is read through images.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Images {
    None,
    Weights,
    All,
}

impl Emitter<'_> {
    /// Turns the knob for what is read through images. `has_weights` is whether the template can pack them as one.
    pub fn choose_images(&mut self, has_weights: bool) {
        let features = self.machine.target.features;
        let weights = has_weights && features.image_side > 0;
        let tensors = self.group.reads.iter().any(|&node| self.fits_a_line(&Argument::Tensor(node)));
        let levels = [(Images::None, true), (Images::Weights, weights), (Images::All, tensors)];
        let options: Vec<_> =
            levels.iter().filter(|(_, possible)| *possible).map(|&(level, _)| level as usize).collect();
        let default = if features.family == Family::Adreno { options[options.len() - 1] } else { 0 };
        self.images = levels[self.pick("images", options, default)].0;
    }

    pub fn reads_images(&self) -> bool {
        self.arguments.iter().any(|(_, form)| *form != Form::Buffer)
    }

    fn fits_a_line(&self, argument: &Argument) -> bool {
        let ((dtype, len), limit) = (self.describe(argument), self.machine.target.features.image_line);
        let texels = len.as_const().map_or(0, |len| len as u64 / TEXEL as u64);
        !self.machine.is_cpu() && matches!(dtype, DType::F16 | DType::F32) && (1..=limit).contains(&texels)
    }

    /// A load from an argument, through an image where the schedule wants one and the lanes are one texel.
    pub fn fetch(&mut self, argument: Argument, address: &Sym, guards: &[Sym]) -> Value {
        let form = match &argument {
            Argument::Plane(packing) => Form::Plane(packing.width / TEXEL),
            _ if self.images == Images::All && self.is_texel(address, guards) && self.fits_a_line(&argument) => {
                // One place is kept for the weights.
                let has_room = self.arguments.iter().filter(|(_, form)| *form == Form::Line).count() + 1 < MAX_IMAGES;
                if has_room || self.arguments.contains(&(argument.clone(), Form::Line)) {
                    Form::Line
                } else {
                    Form::Buffer
                }
            }
            _ => Form::Buffer,
        };
        let array = self.argument_as(argument, form);
        if form == Form::Buffer { self.load(array, address, guards) } else { self.texel(array, form, address, guards) }
    }
}
