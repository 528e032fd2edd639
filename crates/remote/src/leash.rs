//! Lets a thread give up on a device that is in another process, at a time or on a signal of its own choosing.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Instant;

thread_local! {
    static HELD: RefCell<Vec<Leash>> = const { RefCell::new(Vec::new()) };
}

/// Once it is pulled, a call that waits for a worker, an agent or a tracker fails as if it had timed out, and ends its
/// connection. A device in this process cannot be stopped, and ignores it.
#[derive(Clone, Debug)]
pub enum Leash {
    Until(Instant),
    /// It is pulled while the flag is set.
    Flag(Arc<AtomicBool>),
    /// It is pulled while this says so. It is asked only of a call that has had to wait.
    Ask(fn() -> bool),
}

impl Leash {
    /// Applies to the calls that `action` makes on this thread, along with any leash that is already held.
    pub fn hold<T>(&self, action: impl FnOnce() -> T) -> T {
        struct Release;
        impl Drop for Release {
            fn drop(&mut self) {
                HELD.with_borrow_mut(Vec::pop);
            }
        }
        HELD.with_borrow_mut(|held| held.push(self.clone()));
        let _release = Release;
        action()
    }

    /// Whether this thread holds any.
    pub(crate) fn any_held() -> bool {
        HELD.with_borrow(|held| !held.is_empty())
    }

    /// Whether any that this thread holds is pulled.
    pub fn any_pulled() -> bool {
        HELD.with_borrow(|held| {
            held.iter().any(|leash| match leash {
                Self::Until(time) => Instant::now() >= *time,
                Self::Flag(flag) => flag.load(Ordering::Relaxed),
                Self::Ask(is_pulled) => is_pulled(),
            })
        })
    }

    /// Makes a task for another thread, which holds the leashes that this one does.
    pub fn handing_on<T>(task: impl FnOnce() -> T + Send) -> impl FnOnce() -> T + Send {
        let leashes = HELD.with_borrow(Vec::clone);
        move || {
            HELD.set(leashes);
            task()
        }
    }
}
