//! Pending operations in a list, cut loose from their arrays. Evaluation and tracing both start from one.

use super::operation::{Key, Lowered, Operands, Step};
use super::term::{Call, State, Type};
use super::{Array, Size};
use crate::Result;
use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hash, Hasher};
use std::ops::Range;
use std::sync::Arc;
use tensmith_codegen::Schedule;
use tensmith_graph::{Builder, NodeId, Origin};
use tensmith_plan::Sym;

/// Values are numbered in the order that the items give them: one for an input, and one for each result of a step.
#[derive(Default)]
pub(super) struct Function {
    pub items: Vec<Item>,
    pub operands: Vec<usize>,
    pub outputs: Vec<usize>,
}

pub(super) enum Item {
    Input(Arc<Type>),
    /// With its range of [`Function::operands`].
    Step(Arc<Step>, Range<usize>),
}

/// A function that is being gathered, and the arrays that it comes from.
#[derive(Default)]
pub(super) struct Walk {
    pub function: Function,
    /// One for each input, with the state that it was found in.
    pub leaves: Vec<(Array, State)>,
    /// Each array that was reached, after those that it needs.
    pub reached: Vec<Reached>,
    /// By address: an array's place in `reached`, and a call's first value and its item.
    arrays: Addresses<usize>,
    calls: Addresses<(usize, usize)>,
    /// They are kept so that no address is used again while it is a key.
    kept: Vec<Arc<Call>>,
    pub values: usize,
}

pub(super) struct Reached {
    pub array: Array,
    pub value: usize,
    pub item: usize,
    /// How many of the function's operands it is.
    pub uses: usize,
}

/// What a walk makes of an array.
pub(super) enum Turn {
    Input(State),
    Follow(Arc<Call>, usize),
    /// It is the same value as another.
    Alias(Array),
}

impl Walk {
    /// Adds an array and all that it needs, and gives its value.
    pub fn add(&mut self, root: &Array, turn: &impl Fn(&Array) -> Result<Turn>) -> Result<usize> {
        let mut stack = vec![(root.clone(), None)];
        while let Some((array, taken)) = stack.pop() {
            if self.find(&array).is_some() {
                continue;
            }
            let Some(taken) = taken else {
                let taken = turn(&array)?;
                let at = stack.len();
                match &taken {
                    Turn::Input(_) => {}
                    Turn::Follow(call, _) => stack.extend(call.inputs.iter().rev().map(|input| (input.clone(), None))),
                    Turn::Alias(other) => stack.push((other.clone(), None)),
                }
                stack.insert(at, (array, Some(taken)));
                continue;
            };
            let (value, item) = match taken {
                Turn::Input(state) => {
                    self.leaves.push((array.clone(), state));
                    self.push(Item::Input(array.ty().clone()), 1)
                }
                Turn::Follow(call, port) => {
                    let (first, item) = self.add_call(call);
                    (first + port, item)
                }
                Turn::Alias(other) => {
                    let other = &self.reached[self.place(&other)];
                    (other.value, other.item)
                }
            };
            self.arrays.insert(Arc::as_ptr(&array.0).addr(), self.reached.len());
            self.reached.push(Reached { array, value, item, uses: 0 });
        }
        Ok(self.reached[self.place(root)].value)
    }

    fn add_call(&mut self, call: Arc<Call>) -> (usize, usize) {
        if let Some(&known) = self.calls.get(&Arc::as_ptr(&call).addr()) {
            return known;
        }
        let start = self.function.operands.len();
        for input in &call.inputs {
            let place = self.place(input);
            self.reached[place].uses += 1;
            self.function.operands.push(self.reached[place].value);
        }
        let added = self.push(Item::Step(call.step.clone(), start..start + call.inputs.len()), call.step.results.len());
        self.calls.insert(Arc::as_ptr(&call).addr(), added);
        self.kept.push(call);
        added
    }

    fn push(&mut self, item: Item, values: usize) -> (usize, usize) {
        self.function.items.push(item);
        self.values += values;
        (self.values - values, self.function.items.len() - 1)
    }

    fn find(&self, array: &Array) -> Option<usize> {
        self.arrays.get(&Arc::as_ptr(&array.0).addr()).copied()
    }

    fn place(&self, array: &Array) -> usize {
        self.find(array).expect("an array is reached before those that need it")
    }
}

impl Reached {
    /// Whether anything has it besides the function and the walk. A leaf is in the walk twice.
    pub fn is_held(&self, is_leaf: bool) -> bool {
        Arc::strong_count(&self.array.0) > self.uses + 1 + usize::from(is_leaf)
    }
}

impl Function {
    pub fn steps(&self) -> impl Iterator<Item = &Step> {
        self.items.iter().filter_map(|item| if let Item::Step(step, _) = item { Some(&**step) } else { None })
    }

    pub fn inputs(&self) -> impl Iterator<Item = &Arc<Type>> {
        self.items.iter().filter_map(|item| if let Item::Input(ty) = item { Some(ty) } else { None })
    }

    /// The type of each value.
    pub fn types(&self) -> impl Iterator<Item = &Arc<Type>> {
        self.items.iter().flat_map(|item| match item {
            Item::Input(ty) => std::slice::from_ref(ty),
            Item::Step(step, _) => &step.results,
        })
    }

    pub fn work(&self) -> u64 {
        self.steps().map(|step| step.work).fold(0, u64::saturating_add)
    }

    pub fn schedule(&self) -> Schedule {
        self.steps().flat_map(|step| step.schedule.clone()).collect()
    }

    /// The offsets that are dimensions. Zero is compiled in, since it keeps rows aligned.
    pub fn offsets(&self) -> impl Iterator<Item = &Size> {
        self.steps().flat_map(|step| &step.offsets).filter(|&offset| *offset != 0)
    }

    /// Writes all that decides its kernels, with `shape` writing each list of extents.
    pub fn write_key(&self, key: &mut Key, mut shape: impl FnMut(&[Size], &mut Key)) {
        key.write_usize(self.items.len());
        for item in &self.items {
            match item {
                Item::Input(ty) => {
                    key.write(&[0, ty.dtype as u8]);
                    shape(&ty.shape, key);
                }
                Item::Step(step, operands) => {
                    key.write_u8(1);
                    step.rule.write_key(key);
                    self.operands[operands.clone()].hash(key);
                    shape(&step.sizes, key);
                    step.offsets.iter().for_each(|offset| key.write_u8(1 + u8::from(*offset == 0)));
                    key.write_u8(0);
                    step.results.iter().for_each(|result| shape(&result.shape, key));
                }
            }
        }
        self.outputs.hash(key);
    }

    /// Adds its nodes to a graph. `shape` says what a list of extents is there, and `offsets` stand for its own.
    ///
    /// Every value is given the shape that `shape` says. So an extent is a plain dimension again after each step, and
    /// is a one wherever the array's is, which broadcasting depends on.
    pub fn lower(
        &self,
        builder: &mut Builder,
        inputs: &[NodeId],
        shape: &dyn Fn(&[Size]) -> Vec<Sym>,
        offsets: &[Sym],
    ) -> Lowered<Vec<NodeId>> {
        let (mut values, mut inputs, mut offsets) = (Vec::new(), inputs.iter(), offsets.iter());
        for item in &self.items {
            let (nodes, types) = match item {
                Item::Input(ty) => (inputs.next().into_iter().copied().collect(), std::slice::from_ref(ty)),
                Item::Step(step, operands) => {
                    let nodes: Vec<_> = self.operands[operands.clone()].iter().map(|&value| values[value]).collect();
                    let offset =
                        |own: &Size| (*own != 0).then(|| offsets.next().cloned()).flatten().unwrap_or_default();
                    let offsets: Vec<_> = step.offsets.iter().map(offset).collect();
                    builder.set_origin(Some(Origin { operator: step.name.into(), name: String::new() }));
                    let operands = Operands { nodes: &nodes, sizes: &shape(&step.sizes), offsets: &offsets };
                    (step.rule.lower(builder, &operands)?, &step.results[..])
                }
            };
            for (node, ty) in nodes.into_iter().zip(types) {
                values.push(builder.broadcast(node, &shape(&ty.shape))?);
            }
        }
        Ok(self.outputs.iter().map(|&value| values[value]).collect())
    }
}

type Addresses<T> = HashMap<usize, T, BuildHasherDefault<AddressHasher>>;

/// Nobody chooses addresses, so one multiplication spreads them well enough.
#[derive(Default)]
struct AddressHasher(u64);

impl Hasher for AddressHasher {
    fn write(&mut self, _: &[u8]) {
        unreachable!("the keys are addresses")
    }

    fn write_usize(&mut self, address: usize) {
        self.0 = (address as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15).rotate_left(26);
    }

    fn finish(&self) -> u64 {
        self.0
    }
}
