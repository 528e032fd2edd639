//! Loads an artifact's best target for a device, and the next best if the driver refuses that.

use crate::inspect::Inspection;
use crate::isolation::Opened;
use crate::{Error, ErrorKind, Options, Progress, Result, artifact};
use tensmith_artifact::{Artifact, Candidate};
use tensmith_runtime::{Error as RuntimeError, Executable};

pub(super) struct Shipped {
    artifact: Artifact,
    pub opened: Opened,
    pub options: Options,
    /// Never empty. The first is in use.
    candidates: Vec<Candidate>,
    pub inspection: Option<Inspection>,
}

impl Shipped {
    pub fn new(artifact: Artifact, opened: Opened, options: &Options) -> Result<Self> {
        let candidates =
            artifact.candidates(opened.device.info()).map_err(|error| Error::artifact(ErrorKind::Device, error))?;
        Ok(Self { artifact, opened, options: options.clone(), candidates, inspection: None })
    }

    pub fn load(&mut self) -> Result<Box<dyn Executable>> {
        loop {
            let candidate = &mut self.candidates[0];
            let variant = &self.artifact.variants()[candidate.variant];
            self.inspection = Some(artifact::describe(&self.artifact, variant)?);
            let progress = |done, total| self.options.report(Progress::Building { done, total });
            match self.opened.device.load(variant.plan.clone(), &progress) {
                Err(refusal @ RuntimeError::Refused { .. }) => self.step_down(refusal)?,
                Err(error) => return Err(Error::runtime(error)),
                Ok(executable) => {
                    // Only now, as it says that the code runs.
                    if let Some(warning) = candidate.warning.take() {
                        self.options.warn(&warning);
                    }
                    return Ok(executable);
                }
            }
        }
    }

    pub fn step_down(&mut self, refusal: RuntimeError) -> Result<()> {
        let warning = self.artifact.step_down(&mut self.candidates, self.opened.device.info(), &refusal);
        warning.map(|warning| self.options.warn(&warning)).map_err(|error| Error::artifact(ErrorKind::Device, error))
    }
}
