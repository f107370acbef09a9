//! Measures the memory that synchronous work allocates, and stops the work when its allowance runs out.
//!
//! The allocator counts each thread's bytes, so nothing that the work builds goes uncounted. Loops whose
//! length a message decides call [`check`]. That stops the work by unwinding to [`run`], so no parser needs
//! an error for it, and none can take it for a missing value. Outside [`run`] the checks do nothing.

use std::cell::{Cell, RefCell};
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::rc::Rc;

/// A source of memory and time for metered work.
pub trait Allowance {
    /// How many bytes the work may hold before it asks again. `None` if it may not have `needed`.
    fn grant(&self, needed: usize) -> Option<usize>;

    fn has_time(&self) -> bool;
}

/// The payload that unwinds stopped work.
struct Stopped;

thread_local! {
    /// The running work's allowance, and what [`allocated`] gave when it began.
    static RUNNING: RefCell<Option<(Rc<dyn Allowance>, isize)>> = const { RefCell::new(None) };
    /// The value of [`allocated`] past which the allowance is asked again.
    static GRANTED: Cell<isize> = const { Cell::new(isize::MAX) };
}

/// The bytes that this thread has allocated, less those that it has freed.
#[inline]
pub fn allocated() -> isize {
    alloc_metrics::thread_metrics().allocated_bytes
}

/// Runs metered work. `None` if its allowance stopped it. Calls do not nest.
pub fn run<T>(allowance: Rc<dyn Allowance>, work: impl FnOnce() -> T) -> Option<T> {
    let start = allocated();
    RUNNING.set(Some((allowance, start)));
    GRANTED.set(start);
    let result = catch_unwind(AssertUnwindSafe(work));
    GRANTED.set(isize::MAX);
    RUNNING.set(None);
    match result {
        Ok(value) => Some(value),
        Err(payload) if payload.is::<Stopped>() => None,
        Err(payload) => resume_unwind(payload),
    }
}

/// Whether this thread is within [`run`].
pub fn is_running() -> bool {
    RUNNING.with_borrow(Option::is_some)
}

/// Stops the work if it holds more memory than it may.
#[inline]
pub fn check() {
    reserve(0);
}

/// Stops the work unless it may allocate this many more bytes.
#[inline]
pub fn reserve(bytes: usize) {
    let needed = allocated().saturating_add_unsigned(bytes);
    if needed > GRANTED.get() {
        ask(needed);
    }
}

/// Stops the work if its time or its memory has run out. It is for work that can take longer than its
/// input is long.
pub fn check_time() {
    check();
    if RUNNING.with_borrow(|running| running.as_ref().is_some_and(|(it, _)| !it.has_time())) {
        stop();
    }
}

#[cold]
fn ask(needed: isize) {
    let granted = RUNNING.with_borrow(|running| {
        let (allowance, start) = running.as_ref()?;
        Some(start.saturating_add_unsigned(allowance.grant(needed.abs_diff(*start))?))
    });
    GRANTED.set(granted.unwrap_or_else(|| stop()));
}

fn stop() -> ! {
    resume_unwind(Box::new(Stopped))
}
