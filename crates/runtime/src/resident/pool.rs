//! Keeps freed memory for the next tensor of about its size, as drivers are slow to allocate and slower to free.

use std::collections::BTreeMap;

/// No driver allocates an empty buffer.
const MIN_BYTES: usize = 64;
/// Sizes from one power of two to the next, which bounds the waste at an eighth.
const STEPS: usize = 8;

pub(super) struct Pool<Memory> {
    idle: BTreeMap<usize, Vec<Memory>>,
    idle_bytes: usize,
    most_idle_bytes: usize,
}

/// How much to allocate for `bytes`.
pub(super) fn size_class(bytes: usize) -> usize {
    let step = ((1 << bytes.max(1).ilog2()) / STEPS).max(MIN_BYTES);
    bytes.max(1).checked_next_multiple_of(step).unwrap_or(bytes)
}

impl<Memory> Pool<Memory> {
    pub fn new(most_idle_bytes: usize) -> Self {
        Self { idle: BTreeMap::new(), idle_bytes: 0, most_idle_bytes }
    }

    pub fn idle_bytes(&self) -> usize {
        self.idle_bytes
    }

    /// The one that was freed last, which is the likeliest to be in a cache.
    pub fn take(&mut self, class: usize) -> Option<Memory> {
        self.idle.get_mut(&class)?.pop().inspect(|_| self.idle_bytes -= class)
    }

    /// Gives what is no longer kept. A full pool starts again, since it holds sizes that are not being asked for.
    pub fn put(&mut self, class: usize, memory: Memory) -> Vec<Memory> {
        if class > self.most_idle_bytes {
            return vec![memory];
        }
        let evicted = if self.idle_bytes + class > self.most_idle_bytes { self.clear() } else { Vec::new() };
        self.idle.entry(class).or_default().push(memory);
        self.idle_bytes += class;
        evicted
    }

    pub fn clear(&mut self) -> Vec<Memory> {
        self.idle_bytes = 0;
        std::mem::take(&mut self.idle).into_values().flatten().collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_size_class_holds_its_size_and_wastes_little() {
        for bytes in (0..5000).chain((12..40).flat_map(|bits| [(1 << bits) - 1, 1 << bits, (1 << bits) + 1])) {
            let class = size_class(bytes);
            assert!(class >= bytes.max(1) && class <= bytes + (bytes / STEPS).max(MIN_BYTES), "{bytes}: {class}");
        }
    }

    #[test]
    fn a_pool_keeps_no_more_than_its_limit() {
        let mut pool = Pool::new(256);
        assert_eq!(
            [(128, 'a'), (64, 'b'), (512, 'c'), (128, 'd')].map(|(class, name)| pool.put(class, name)),
            [vec![], vec![], vec!['c'], vec!['b', 'a']]
        );
        assert_eq!((pool.take(64), pool.take(128), pool.idle_bytes()), (None, Some('d'), 0));
    }
}
