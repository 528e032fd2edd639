//! What the templates of several launches share. They have no knobs, so the tuner passes them by.

use super::{Emitted, Emitter, Schedule, custom, emit_with, scatter, sort};
use crate::fuse::Group;
use crate::kernel::{Register, Stmt, Value};
use crate::{Error, Fused};
use tensmith_graph::limits::MAX_SORTED;
use tensmith_graph::{Graph, Kind, Op};
use tensmith_plan::{Requirement, Sym};

/// Steps of work in a CPU task.
const TASK: usize = 1 << 14;
const ITEMS: usize = 128;

pub fn is_staged(graph: &Graph, group: &Group) -> bool {
    match graph[group.root].kind {
        Kind::Sort | Kind::Scatter { .. } => !graph[group.root].elements().is(0),
        Kind::Custom(_) | Kind::Sibling(_) => true,
        _ => false,
    }
}

/// The launches of a staged group, in order. A sibling has none, since its input's write it.
pub fn emit_stages(fused: &Fused, group: &Group) -> Result<Vec<Emitted>, Error> {
    let (Fused { graph, machine, .. }, root) = (fused, group.root);
    let each = |template, count: usize, emit: &dyn Fn(&mut Emitter, usize) -> Option<String>| {
        let launch = |stage| {
            let emitted = emit_with(fused, group, machine, &Schedule::new(), |e| (template, emit(e, stage)))?;
            emitted.ok_or_else(|| Error(format!("internal error: stage {stage} of %{root} has no schedule")))
        };
        (0..count).map(launch).collect::<Result<Vec<_>, _>>()
    };
    let (mut stages, counted) = match &graph[root].kind {
        Kind::Sort => (each("sort", sort::stages(graph, root, machine), &sort::emit)?, graph[root].shape.last()),
        Kind::Scatter { .. } => {
            // A GPU sorts the updates, or numbers them with 32 bits.
            let updates = graph[graph[root].inputs[1]].shape.first().filter(|_| !machine.is_cpu());
            (each("scatter", scatter::stages(graph, root, machine), &scatter::emit)?, updates)
        }
        Kind::Custom(custom) => return each("custom", custom::stages(custom), &|e, i| custom::emit(e, custom, i)),
        _ => return Ok(Vec::new()),
    };
    if let Some(low) = counted.filter(|length| !length.is_at_most(MAX_SORTED)).cloned() {
        let reason = "that is the limit on the elements of a sort, and on the updates of a scatter on a GPU".into();
        stages[0].requirements.push(Requirement { low, high: MAX_SORTED.into(), reason });
    }
    Ok(stages)
}

impl Emitter<'_> {
    /// Runs the body once for each index in `shape`. `weight` is about how many steps it takes.
    pub fn spread(&mut self, shape: &[Sym], weight: usize, body: impl FnOnce(&mut Self, &[Sym])) {
        let count = Sym::product(shape);
        let visit = |e: &mut Self, number: Sym| {
            let number = e.named(&number, &count);
            let index = e.coordinates(&number, shape);
            body(e, &index);
        };
        if self.machine.is_cpu() {
            let size = (TASK / weight.max(1)).max(1);
            let (task, _) = self.launch(count.ceil_div(size), 1);
            let length = self.block_length(&count, size, &task);
            self.repeat(&length, Some(1), |e, i| visit(e, task * size + i));
        } else {
            let size = self.machine.group_size(ITEMS);
            let (group, item) = self.launch(count.ceil_div(size), size);
            let number = group * size + item;
            self.when(&[&count - 1 - &number], |e| visit(e, number));
        }
    }

    /// A register that holds an index.
    pub fn cursor(&mut self, start: &Sym) -> Register {
        let start = self.index(start);
        self.register(start)
    }

    /// What a cursor holds now, promised to be below `bound`.
    pub fn position(&mut self, cursor: Register, bound: &Sym) -> Sym {
        let value = self.read(cursor);
        self.as_index(value, bound)
    }

    /// Moves a cursor to the first place if the condition holds, and else to the second.
    pub fn advance(&mut self, cursor: Register, condition: Value, places: [&Sym; 2]) {
        let [yes, no] = places.map(|place| self.index(place));
        let next = self.op(Op::Select, &[condition, yes, no]);
        self.assign(cursor, next);
    }

    /// Leaves the innermost loop where no guard is negative.
    pub fn leave_if(&mut self, guards: &[Sym]) {
        self.when(guards, |e| e.push(Stmt::Break));
    }

    pub fn leave_when(&mut self, condition: Value) {
        self.open_if(condition);
        self.push(Stmt::Break);
        self.close();
    }
}
