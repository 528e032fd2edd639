//! The numbers that a tuner may choose. A template asks for each where it needs it, and so declares its space.
//!
//! A template first makes all its choices, then calls [`Emitter::settle`], and only then emits. That is how its space
//! can be listed, and pruned by the target's limits, without emitting anything.

use super::Emitter;
use std::collections::BTreeMap;

/// A value for each knob, by name. One that is left out takes its default.
pub type Schedule = BTreeMap<String, usize>;

#[derive(Clone, Default)]
pub struct Knobs {
    wanted: Schedule,
    /// Whether the space is being listed. A knob with no wanted value then takes its first option.
    listing: bool,
    /// Each knob so far that had a choice: its name, its value, and the options after that value.
    turned: Vec<(&'static str, usize, Vec<usize>)>,
    is_sound: bool,
}

impl Knobs {
    pub fn new(wanted: Schedule) -> Self {
        Self { wanted, ..Self::default() }
    }

    /// The value of every knob, or `None` if a wanted value was not among the options.
    pub fn schedule(&self) -> Option<Schedule> {
        let schedule: Schedule = self.turned.iter().map(|&(name, value, _)| (name.into(), value)).collect();
        self.wanted.iter().all(|(name, value)| schedule.get(name) == Some(value)).then_some(schedule)
    }

    /// Every schedule that `template` settles on. It counts like an odometer, so later knobs may depend on earlier
    /// ones.
    pub fn list(template: impl Fn(Knobs) -> Knobs) -> Vec<Schedule> {
        let (mut space, mut wanted) = (Vec::new(), Schedule::new());
        loop {
            let mut knobs = template(Self { wanted, listing: true, ..Self::default() });
            space.extend(knobs.schedule().filter(|_| knobs.is_sound));
            let Some(last) = knobs.turned.iter().rposition(|(.., later)| !later.is_empty()) else { return space };
            knobs.turned[last].1 = knobs.turned[last].2[0];
            wanted = knobs.turned[..=last].iter().map(|&(name, value, _)| (name.into(), value)).collect();
        }
    }
}

impl Emitter<'_> {
    /// A knob's value. The default is always among its options.
    pub fn pick(&mut self, name: &'static str, options: impl IntoIterator<Item = usize>, default: usize) -> usize {
        let mut options: Vec<usize> = options.into_iter().chain([default]).collect();
        options.sort_unstable();
        options.dedup();
        let wanted = self.knobs.wanted.get(name).copied().filter(|value| options.contains(value));
        let value = wanted.unwrap_or(if self.knobs.listing { options[0] } else { default });
        if options.len() > 1 {
            options.retain(|&option| option > value);
            self.knobs.turned.push((name, value, options));
        }
        value
    }

    /// A knob that is on or off, and always off unless it is `possible`.
    pub fn switch(&mut self, name: &'static str, possible: bool, default: bool) -> bool {
        self.pick(name, 0..=usize::from(possible), usize::from(possible && default)) == 1
    }

    /// A knob whose default is found by emitting each option on trial, and keeping the one that executes the fewest
    /// statements. The first wins a tie.
    pub fn cheapest<R>(
        &mut self,
        name: &'static str,
        options: std::ops::Range<usize>,
        emit: impl Fn(&mut Self, usize) -> Option<R>,
    ) -> Option<R> {
        let with_default = |e: &mut Self, default| {
            let value = e.pick(name, options.clone(), default);
            emit(e, value)
        };
        if self.knobs.listing || self.knobs.wanted.contains_key(name) || options.len() < 2 {
            return with_default(self, options.start);
        }
        let trials = options.clone().filter_map(|default| {
            let mut trial = self.clone();
            Some((with_default(&mut trial, default)?, trial))
        });
        let (result, best) = trials.min_by(|a, b| a.1.work().total_cmp(&b.1.work()))?;
        *self = best;
        Some(result)
    }

    /// Ends the choices, and says whether to go on and emit. `is_sound` is whether they fit each other and the device.
    pub fn settle(&mut self, is_sound: bool) -> Option<()> {
        self.knobs.is_sound = is_sound;
        (is_sound && !self.knobs.listing).then_some(())
    }
}

/// The powers of two from `low` to `high`.
pub fn powers(low: usize, high: usize) -> impl Iterator<Item = usize> + Clone {
    (low.ilog2()..usize::BITS).map(|bit| 1 << bit).take_while(move |&power| power <= high)
}

/// The same, but none that is twice as much as `size` needs.
pub fn powers_for(size: usize, low: usize, high: usize) -> impl Iterator<Item = usize> + Clone {
    powers(low, high).filter(move |&power| power == low || power / 2 < size)
}
