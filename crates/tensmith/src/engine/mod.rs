//! A model loaded on a device. It is loaded again when the device refuses its kernels, or loses them.

mod recipe;
mod shipped;
mod shrink;

pub(crate) use recipe::Recipe;

use crate::inspect::{Inspection, Launch};
use crate::interpreter::Interpreter;
use crate::isolation::Opened;
use crate::records::Schedules;
use crate::{Error, ErrorKind, Options, Progress, Result};
use shipped::Shipped;
use shrink::Demand;
use tensmith_artifact::Artifact;
use tensmith_codegen::Report;
use tensmith_codegen::tune::PINNED;
use tensmith_graph::Graph;
use tensmith_plan::{Backend, Kernel, Plan, Target, Tensor};
use tensmith_remote::worker;
use tensmith_runtime::{Error as RuntimeError, Executable, Stats};

pub(crate) struct Engine {
    /// Absent from when it is lost or refused until it is loaded again.
    executable: Option<Box<dyn Executable>>,
    origin: Origin,
}

/// Where the executable comes from.
enum Origin {
    /// It is the interpreter, which is never lost or refused.
    Reference,
    Graph(Box<Loader>),
    Artifact(Box<Shipped>),
}

/// Compiles for one device, and remembers how far the schedules had to shrink for it.
struct Loader {
    opened: Opened,
    options: Options,
    /// The first target, less what the device has refused.
    target: Target,
    recipe: Recipe,
    has_warned: bool,
    /// Of the last plan.
    demands: Vec<Demand>,
    inspection: Option<Inspection>,
}

impl Engine {
    pub(crate) fn reference(graph: Graph) -> Self {
        Self { executable: Some(Box::new(Interpreter::new(graph))), origin: Origin::Reference }
    }

    pub(crate) fn shipped(artifact: Artifact, opened: Opened, options: &Options) -> Result<Self> {
        let mut shipped = Shipped::new(artifact, opened, options)?;
        Ok(Self { executable: Some(shipped.load()?), origin: Origin::Artifact(shipped.into()) })
    }

    /// `target` stands in for the device's own. `recipe` is asked for only if the graph could ever be needed again.
    pub(crate) fn new(
        opened: Opened,
        target: Option<Target>,
        graph: Graph,
        recipe: impl FnOnce(&Graph) -> Recipe,
        options: &Options,
    ) -> Result<Self> {
        let target = target.unwrap_or_else(|| opened.device.info().target.clone());
        let is_final = !opened.in_worker && matches!(target.backend, Backend::Cpu { .. });
        let mut loader = Loader {
            opened,
            options: options.clone(),
            target,
            recipe: if is_final { Recipe::None } else { recipe(&graph) },
            has_warned: false,
            demands: Vec::new(),
            inspection: None,
        };
        Ok(Self { executable: Some(loader.load(graph)?), origin: Origin::Graph(loader.into()) })
    }

    /// Puts another graph in the place of this one, on the same device and within the same limits.
    pub(crate) fn replace(&mut self, graph: Graph) -> Result<()> {
        self.executable = None;
        self.executable = Some(match &mut self.origin {
            Origin::Graph(loader) => {
                loader.recipe = Recipe::Kept(graph.clone());
                loader.load(graph)?
            }
            Origin::Reference => Box::new(Interpreter::new(graph)),
            Origin::Artifact(_) => return Err(crate::artifact::has_no_graph("be compiled again")),
        });
        Ok(())
    }

    pub(crate) fn run(&mut self, inputs: &[Tensor]) -> Result<Vec<Tensor>> {
        self.call(|executable| executable.evaluate(inputs))
    }

    /// `action` must start by setting the inputs, as it may be done again on a new executable.
    pub(crate) fn call<T>(
        &mut self,
        mut action: impl FnMut(&mut dyn Executable) -> Result<T, RuntimeError>,
    ) -> Result<T> {
        let mut is_fresh = false;
        loop {
            if self.executable.is_none() {
                self.executable = match &mut self.origin {
                    Origin::Reference => None,
                    Origin::Graph(loader) => Some(loader.load(loader.recipe.graph()?)?),
                    Origin::Artifact(shipped) => Some(shipped.load()?),
                };
                is_fresh = true;
            }
            let executable = self.executable.as_deref_mut().expect("the interpreter is never dropped");
            match (action(executable), &mut self.origin) {
                (Err(refusal @ RuntimeError::Refused { .. }), Origin::Graph(loader)) => {
                    loader.shrink(refusal)?;
                    self.executable = None;
                }
                (Err(refusal @ RuntimeError::Refused { .. }), Origin::Artifact(shipped)) => {
                    shipped.step_down(refusal)?;
                    self.executable = None;
                }
                (Err(lost @ RuntimeError::Lost { .. }), Origin::Graph(_) | Origin::Artifact(_)) => {
                    self.executable = None;
                    // A worker that ended between two calls is no fault of this one.
                    if is_fresh || !worker::needs_reload(&lost) {
                        return Err(Error::runtime(lost));
                    }
                }
                (result, _) => return result.map_err(Error::runtime),
            }
        }
    }

    pub(crate) fn launches(&self) -> &[Launch] {
        self.loaded().map_or(&[], |(inspection, ..)| &inspection.kernels)
    }

    /// The last plan, its device and how that was opened. The reference interpreter has none.
    pub(crate) fn loaded(&self) -> Option<(&Inspection, &Opened, &Options)> {
        match &self.origin {
            Origin::Reference => None,
            Origin::Graph(loader) => Some((loader.inspection.as_ref()?, &loader.opened, &loader.options)),
            Origin::Artifact(shipped) => Some((shipped.inspection.as_ref()?, &shipped.opened, &shipped.options)),
        }
    }

    /// What kernels are being made for. The reference interpreter and an artifact make none.
    pub(crate) fn target(&self) -> Option<&Target> {
        if let Origin::Graph(loader) = &self.origin { Some(&loader.target) } else { None }
    }

    pub(crate) fn stats(&self) -> Stats {
        self.executable.as_ref().map(|executable| executable.stats()).unwrap_or_default()
    }
}

impl Loader {
    fn load(&mut self, mut graph: Graph) -> Result<Box<dyn Executable>> {
        loop {
            let info = self.opened.device.info();
            let driver = (info.target.name == self.target.name).then_some(info.driver.as_str());
            let (plan, report) = generate(graph, &self.target, driver, &self.options)?;
            self.inspection = Some(Inspection::of_plan(&plan, report, Vec::new()));
            self.demands = plan.kernels.iter().map(Demand::of).collect();
            let progress = |done, total| self.options.report(Progress::Building { done, total });
            progress(0, plan.kernels.len());
            match self.opened.device.load(plan, &progress) {
                Err(refusal @ RuntimeError::Refused { .. }) => self.shrink(refusal)?,
                result => return result.map_err(Error::runtime),
            }
            graph = self.recipe.graph()?;
        }
    }

    /// Lowers the target below what the refused kernel asked for, or fails if it is as low as it goes.
    fn shrink(&mut self, refusal: RuntimeError) -> Result<()> {
        let warning = format!("{refusal}; falling back to a smaller schedule, which may be slower");
        self.target = below(&self.target, &self.demands, refusal)?;
        if !std::mem::replace(&mut self.has_warned, true) {
            self.options.warn(&warning);
        }
        Ok(())
    }
}

/// The target that a load goes on to when the device refuses this kernel.
pub(crate) fn smaller_target(target: &Target, kernel: &Kernel, refusal: RuntimeError) -> Result<Target> {
    below(target, &[Demand::of(kernel)], refusal)
}

fn below(target: &Target, demands: &[Demand], refusal: RuntimeError) -> Result<Target> {
    let RuntimeError::Refused { kernel, limit, .. } = &refusal else { return Err(Error::runtime(refusal)) };
    let demand = demands.iter().find(|demand| demand.kernel == *kernel);
    demand.and_then(|demand| shrink::below(target, demand, *limit)).ok_or_else(|| {
        let cause = format!("no schedule fits {}, not even the smallest: {refusal}", target.name);
        let help = "`tensmith doctor` tests the driver; if it passes, pin smaller sizes (--dim) or use --device cpu";
        Error::new(ErrorKind::Device, cause).with_help(help)
    })
}

/// `driver` is that of the target's device, if it is open. Tuning records must then match it.
pub(crate) fn generate(
    graph: Graph,
    target: &Target,
    driver: Option<&str>,
    options: &Options,
) -> Result<(Plan, Report)> {
    options.report(Progress::Generating);
    let (schedules, graph) = (Schedules::find(target, driver, options)?, tensmith_graph::simplify(graph));
    let (mut tuned, is_pinned) = (schedules.tuned(), !options.schedule.is_empty());
    tuned.extend(is_pinned.then(|| (PINNED.into(), vec![(Vec::new(), options.schedule.clone())])));
    let (plan, report) = tensmith_codegen::compile_tuned(graph, target, options.precision.for_codegen(), &tuned)
        .map_err(|error| {
            Error::new(ErrorKind::Compile, error).context(format_args!("cannot compile for {}", target.name))
        })?;
    if is_pinned && !report.keys.contains(PINNED) {
        let cause = format!("no kernel takes the schedule {:?} on {}", options.schedule, target.name);
        return Err(Error::new(ErrorKind::Compile, cause).with_help("`knobs` lists the values that each one takes"));
    }
    schedules.explain(target, &report, options);
    Ok((plan, report))
}
