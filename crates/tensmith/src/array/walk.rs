//! Gathers the pending operations beneath some arrays into a [`Function`].

use super::Array;
use super::function::{Function, Item};
use super::term::{Call, State};
use crate::Result;
use std::collections::HashMap;
use std::hash::{BuildHasherDefault, Hasher};
use std::sync::Arc;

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
