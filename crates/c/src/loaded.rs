//! An artifact on a device: its best target there, or the next best if the driver refuses that.

use crate::dlpack::{DLTensor, Given, Views};
use crate::options::TensmithOptions;
use crate::status::{Failure, Result, TensmithStatus, c_string};
use std::ffi::CString;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use tensmith_artifact::{Artifact, Candidate};
use tensmith_plan::{Port, Tensor};
use tensmith_runtime::{Device, DeviceSpec, Error as RuntimeError, Executable};

/// What other threads may read during a run. No string is ever dropped before the model is, as C may hold it.
#[derive(Default)]
pub(crate) struct Notes {
    /// The last is in use.
    pub targets: Vec<CString>,
    pub warnings: Vec<CString>,
}

#[derive(Clone, Default)]
pub(crate) struct SharedNotes(Arc<Mutex<Notes>>);

impl SharedNotes {
    pub fn get(&self) -> MutexGuard<'_, Notes> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

pub(crate) struct Loaded {
    /// Absent from when the driver refuses it until another loads.
    executable: Option<Box<dyn Executable>>,
    pub artifact: Artifact,
    pub device: Arc<dyn Device>,
    /// Never empty. The first is in use.
    candidates: Vec<Candidate>,
    pub notes: SharedNotes,
    /// Kept from run to run, so that one of the same shapes touches no new pages.
    inputs: Vec<Tensor>,
    outputs: Vec<Tensor>,
    views: Views,
}

fn mismatch(error: tensmith_artifact::Error) -> Failure {
    Failure::artifact(TensmithStatus::Mismatch, error)
}

impl Loaded {
    pub fn new(artifact: Artifact, options: &TensmithOptions) -> Result<Self> {
        // DLPack packs such elements several to a byte, and a model does not.
        let mut ports = artifact.signature().inputs.iter().chain(&artifact.signature().outputs);
        if let Some(Port { name, dtype, .. }) = ports.find(|port| port.dtype.bits() < 8) {
            let cause = format!("{name:?} has dtype {dtype}, but this library passes no elements of fewer than 8 bits");
            return Err(Failure::new(TensmithStatus::Input, cause, Some("cast to or from 8 bits inside the model")));
        }
        let open = |spec| tensmith_runtime::open(spec, &options.runtime);
        let device = match options.device()? {
            DeviceSpec::Auto => artifact.find_device(open, |device| device.info())?,
            spec => open(spec)?,
        };
        let candidates = artifact.candidates(device.info()).map_err(mismatch)?;
        let (notes, inputs, outputs, views) = Default::default();
        let mut loaded = Self { executable: None, artifact, device, candidates, notes, inputs, outputs, views };
        loaded.attempt(|_, _| Ok(()))?;
        Ok(loaded)
    }

    /// Acts on the executable and the inputs, and starts again on the next target whenever the driver refuses a kernel.
    fn attempt<T>(
        &mut self,
        mut action: impl FnMut(&mut dyn Executable, &[Tensor]) -> tensmith_runtime::Result<T>,
    ) -> Result<T> {
        loop {
            let executable = self.executable.take().map_or_else(|| self.load(), Ok);
            match executable.and_then(|executable| action(self.executable.insert(executable).as_mut(), &self.inputs)) {
                Err(refusal @ RuntimeError::Refused { .. }) => {
                    let warning = self.artifact.step_down(&mut self.candidates, self.device.info(), &refusal);
                    let warning = warning.map_err(mismatch)?;
                    self.notes.get().warnings.push(c_string(&warning));
                    self.executable = None;
                }
                outcome => return Ok(outcome?),
            }
        }
    }

    fn load(&mut self) -> tensmith_runtime::Result<Box<dyn Executable>> {
        let Candidate { variant, warning } = &mut self.candidates[0];
        let plan = &self.artifact.variants()[*variant].plan;
        let executable = self.device.load(plan.clone(), &|_, _| {})?;
        let mut notes = self.notes.get();
        notes.targets.push(c_string(&plan.target.name));
        notes.warnings.extend(warning.take().as_deref().map(c_string));
        Ok(executable)
    }

    /// # Safety
    /// `inputs` must be null or hold `count` tensors, each of which describes readable memory.
    pub unsafe fn run(&mut self, inputs: *const DLTensor, count: usize) -> Result<&[DLTensor]> {
        let signature = self.artifact.signature();
        if count != signature.inputs.len() {
            let cause = format!("the model takes {} inputs, but {count} were given", signature.inputs.len());
            return Err(Failure::new(TensmithStatus::Input, cause, None));
        }
        if inputs.is_null() && count > 0 {
            return Err(Failure::null("inputs"));
        }
        // SAFETY: the caller's promise.
        let given =
            signature.inputs.iter().zip(0..).map(|(port, at)| unsafe { Given::new(&port.name, *inputs.add(at)) });
        let given = given.collect::<Result<Vec<_>>>()?;
        // Before any element is read, since a wrong shape may well be larger than the caller's memory.
        let types: Vec<_> = given.iter().map(|input| (input.dtype, &input.shape[..])).collect();
        signature.bind(&types).map_err(RuntimeError::from)?;
        Tensor::reuse(&mut self.inputs, types).map_err(RuntimeError::from)?;
        for (given, copy) in given.iter().zip(&mut self.inputs) {
            // SAFETY: the caller's promise. It has no pointer into the copies.
            unsafe { given.copy_to(copy) };
        }

        let mut outputs = std::mem::take(&mut self.outputs);
        self.attempt(|executable, inputs| {
            executable.set_inputs(inputs)?;
            executable.run()?;
            executable.outputs_into(&mut outputs)
        })?;
        self.outputs = outputs;
        self.views = Views::of(&mut self.outputs);
        Ok(&self.views.tensors)
    }

    pub fn time(&mut self, runs: usize) -> Result<Vec<Duration>> {
        self.attempt(|executable, _| executable.time(runs))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use tensmith_fake_opencl::{FakeOpenCl, Fault, Site};

    #[test]
    fn a_run_that_the_driver_refuses_is_repeated_on_the_next_target() {
        let Some(fake) = FakeOpenCl::build() else { return };
        // SAFETY: the only other test here calls nothing that reads the environment outside Rust's own lock.
        unsafe {
            std::env::set_var("TENSMITH_OPENCL", fake.library());
            std::env::set_var("TENSMITH_DEVICE", "opencl");
        }
        let mut options = TensmithOptions::default();
        options.runtime.cache = tensmith_runtime::Cache::Off;
        let artifact = Artifact::from_bytes(include_bytes!("../../artifact/tests/version-1.tsm")).unwrap();
        let mut loaded = Loaded::new(artifact, &options).unwrap();

        let x: Vec<_> = (0..16u8).map(f32::from).collect();
        let mut tensors = [Tensor::from_slice(&[2, 8], &x).unwrap(), Tensor::from_slice(&[1], &[1i64]).unwrap()];
        let inputs = Views::of(&mut tensors);
        // SAFETY: they describe `tensors`, which are left alone.
        let run = |loaded: &mut Loaded| unsafe { loaded.run(inputs.tensors.as_ptr(), 2) }.map(drop);
        fake.once(Site::Launch, Fault::INVALID_WORK_GROUP_SIZE);
        run(&mut loaded).unwrap();
        assert_eq!(loaded.outputs[1].as_slice::<f32>().unwrap(), &x[8..]);
        assert_eq!(loaded.notes.get().targets, [c"opencl-1.2", c"adreno-650"]);
        assert!(loaded.notes.get().warnings.iter().any(|warning| warning.to_string_lossy().contains("falling back")));

        fake.once(Site::Launch, Fault::INVALID_WORK_GROUP_SIZE);
        assert!(format!("{:?}", run(&mut loaded).unwrap_err()).contains("Mismatch"));
        run(&mut loaded).unwrap();
    }
}
