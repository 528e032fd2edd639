//! Finds the kernel at fault in a program that did not build.

use super::Context;
use super::program::{Program, Rejection, join};
use crate::{Error, failure};
use tensmith_plan::Kernel;

/// A kernel that fails alone is reported alone, so that the log and the saved source are small and agree on lines.
pub(super) fn blame(context: &Context, kernels: &[Kernel], rejection: Rejection) -> Error {
    let reject = |part: &[Kernel]| Program::from_source(context, &join(part)).ok()?.err();
    let suspect = failure::position(&rejection.log).and_then(|position| kernel_at(kernels, position.line));
    if kernels.len() > 1 {
        // Some logs have no line, and some count the lines of a header too, so halving is the last resort.
        let (first, second) = kernels.split_at(kernels.len() / 2);
        for part in suspect.map(std::slice::from_ref).into_iter().chain([first, second]) {
            if let Some(rejection) = reject(part) {
                return blame(context, part, rejection);
            }
        }
    }
    let Rejection { mut log, lacks_resources } = rejection;
    let name = &suspect.unwrap_or(&kernels[kernels.len() / 2]).name;
    if lacks_resources {
        return Error::refused(name, log.trim_end(), None);
    }
    if kernels.len() > 1 {
        log += &format!("\n(it builds alone, but not in this program of {} kernels)", kernels.len());
    }
    Error::build(&context.found.info.driver, name, &join(kernels), log)
}

/// The kernel that a line of the joined source belongs to.
fn kernel_at(kernels: &[Kernel], line: usize) -> Option<&Kernel> {
    let mut end = 0;
    kernels.iter().find(|kernel| {
        end += kernel.source.split('\n').count();
        line <= end
    })
}
