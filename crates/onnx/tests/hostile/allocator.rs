//! An allocator that knows how much each thread holds, so that tests can run side by side.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;

/// Past this an allocation fails, so that a broken limit does not take the machine with it.
const CEILING: isize = 2 << 30;

thread_local! {
    static HELD: Cell<isize> = const { Cell::new(0) };
    static PEAK: Cell<isize> = const { Cell::new(0) };
}

struct Counting;

#[global_allocator]
static ALLOCATOR: Counting = Counting;

// SAFETY: every block comes from `System` and goes back to it with the same layout. The counters never allocate.
unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        let held = HELD.get().saturating_add_unsigned(layout.size());
        PEAK.set(PEAK.get().max(held));
        if held > CEILING {
            return std::ptr::null_mut();
        }
        HELD.set(held);
        // SAFETY: the caller promises a layout that is not empty.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        HELD.set(HELD.get().saturating_sub_unsigned(layout.size()));
        // SAFETY: the caller promises a block that `alloc` gave for this layout.
        unsafe { System.dealloc(block, layout) }
    }
}

/// What `work` gives, and the most bytes that it held at once. A request that was refused counts too.
pub fn measured<T>(work: impl FnOnce() -> T) -> (T, usize) {
    let before = HELD.get();
    PEAK.set(before);
    let result = work();
    (result, PEAK.get().abs_diff(before))
}

#[test]
fn memory_is_counted_though_it_was_freed_or_refused() {
    assert_eq!(measured(|| drop(std::hint::black_box(vec![0u8; 5000]))).1, 5000);
    let (refused, peak) = measured(|| std::hint::black_box(&mut Vec::<u8>::new()).try_reserve_exact(3 << 30).is_err());
    assert!(refused && peak >= 3 << 30);
}
