//! Runs a request's parsing, mapping and translating within its budget of memory and time.
//!
//! Small work runs on the worker. Large work, and small work that turns out to be costly, runs on another
//! thread, so that the worker's other calls do not wait for it.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::{Arc, Weak};
use std::time::{Duration, Instant};

use super::threads::{POOL, ThreadPermit};
use super::{MemoryReservation, OverBudget, allocator};
use crate::formats::meter::{self, Allowance};

const KIB: usize = 1024;
const MIB: usize = 1024 * KIB;

/// Work on the worker that needs more than either of these starts again on another thread.
const INLINE_MEMORY: usize = 4 * MIB;
const INLINE_TIME: Duration = Duration::from_millis(2);

/// Work on a message may take this much memory, plus `MAX_GROWTH` times the message's size. So a
/// small request that a mapping would blow up is refused early.
const BASE_MEMORY: usize = 32 * MIB;
const MAX_GROWTH: usize = 64;

/// Memory is charged in steps of this size, to take the budget's lock less often.
const CHARGE_STEP: usize = 64 * KIB;

/// The input of a piece of work, with its size in bytes.
#[derive(Debug, Clone, Copy)]
pub enum Load {
    Request(usize),
    Reply(usize),
    /// A reply that is translated or decompressed. That builds no tree, and `response_body` bounds its result.
    Translation(usize),
}

impl Load {
    fn is_small(self) -> bool {
        match self {
            Self::Request(size) | Self::Reply(size) => size <= 128 * KIB,
            Self::Translation(size) => size <= 512 * KIB,
        }
    }

    /// The work's estimated time, as the number of bytes that could be copied in it.
    fn cost(self) -> usize {
        match self {
            Self::Request(size) | Self::Reply(size) => 8 * size,
            Self::Translation(size) => 4 * size,
        }
    }

    fn max_memory(self) -> usize {
        match self {
            Self::Request(size) | Self::Reply(size) => BASE_MEMORY + MAX_GROWTH * size,
            Self::Translation(_) => usize::MAX,
        }
    }
}

/// Why work was stopped.
#[derive(Debug, Clone, Copy, thiserror::Error)]
pub enum Shortage {
    /// Other requests hold the memory just now.
    #[error(transparent)]
    Budget(OverBudget),
    #[error("other large messages kept it waiting for {0:?}")]
    Threads(Duration),
    #[error("it takes more than {0} bytes of memory to process")]
    Memory(u64),
    #[error("it takes longer to process than the operation's timeout allows")]
    Time,
}

/// Work that was stopped for lack of memory, threads or time.
#[derive(Debug, thiserror::Error)]
#[error("the {} cannot be served: {shortage}", if self.is_request() { "request" } else { "reply" })]
pub struct Exhausted {
    load: Load,
    pub shortage: Shortage,
}

impl Exhausted {
    pub fn is_request(&self) -> bool {
        matches!(self.load, Load::Request(_))
    }
}

impl MemoryReservation<'_> {
    /// Runs the work, and charges the reservation with what it leaves allocated. Work may be
    /// stopped at any point and started again, so it must have no side effects.
    pub async fn run<T: Send + 'static>(
        &mut self,
        load: Load,
        work: impl Fn() -> T + Send + Sync + 'static,
    ) -> Result<T, Exhausted> {
        let Some(result) = self.run_inline(load, &work).await else {
            return Box::pin(self.offload(load, work)).await;
        };
        self.free(work);
        result
    }

    /// Drops a value, and credits the memory that this frees.
    pub fn free<T>(&mut self, value: T) {
        let before = meter::allocated();
        drop(value);
        self.shrink(usize::try_from(before - meter::allocated()).unwrap_or(0));
    }

    /// Does the work on this thread. `None` if it is too large for that, and must be [offloaded](Self::offload).
    pub async fn run_inline<T>(
        &mut self,
        load: Load,
        work: impl FnOnce() -> T,
    ) -> Option<Result<T, Exhausted>> {
        if !load.is_small() {
            return None;
        }
        self.turn().spend(load.cost()).await;
        let before = meter::allocated();
        let value = meter::run(Rc::new(Inline::default()), work)?;
        Some(match self.adjust(meter::allocated() - before) {
            Ok(()) => Ok(value),
            Err(shortage) => Err(Exhausted { load, shortage }),
        })
    }

    /// Does the work on another thread. It stops if this future is dropped.
    pub async fn offload<T: Send + 'static>(
        &mut self,
        load: Load,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, Exhausted> {
        let exhausted = |shortage| Exhausted { load, shortage };
        let (started, permit) = (Instant::now(), self.budget.threads().acquire(&self.caller));
        // A reply waits without a time limit, since its backend has already done the work.
        let permit = match load {
            Load::Reply(_) | Load::Translation(_) => permit.await,
            Load::Request(_) => {
                let permit = tokio::time::timeout(self.time_left, permit).await;
                let permit = permit.map_err(|_| exhausted(Shortage::Threads(self.time_left)))?;
                self.time_left = self.time_left.saturating_sub(started.elapsed());
                permit
            }
        };
        // The charge moves to the thread, since the work holds its input until it notices that it
        // has been cancelled.
        let (mut reservation, waiter) = (self.split_off(), Arc::new(()));
        let awaited = Arc::downgrade(&waiter);
        let done = POOL.run(move || {
            let result = Offloaded::run(&mut reservation, load, permit, awaited, work);
            allocator::release_threads_pages();
            (result, reservation)
        });
        let (result, reservation) = done.await;
        *self = reservation;
        result.map_err(exhausted)
    }

    /// Charges or credits this many bytes.
    fn adjust(&mut self, bytes: isize) -> Result<(), Shortage> {
        let size = bytes.unsigned_abs();
        if bytes < 0 {
            self.shrink(size);
            return Ok(());
        }
        self.grow(size).map_err(|over| {
            match self.held.saturating_add(size as u64) > self.max_alone() {
                true => Shortage::Memory(self.max_alone()),
                false => Shortage::Budget(over),
            }
        })
    }
}

/// The allowance of work on the worker. It is not charged, since a worker runs one piece at a time.
#[derive(Default)]
struct Inline {
    /// Set at the first check, since most work ends before any check.
    deadline: std::cell::OnceCell<Instant>,
}

impl Allowance for Inline {
    fn grant(&self, needed: usize) -> Option<usize> {
        (needed <= INLINE_MEMORY).then_some(INLINE_MEMORY)
    }

    fn has_time(&self) -> bool {
        let now = Instant::now();
        now < *self.deadline.get_or_init(|| now + INLINE_TIME)
    }
}

/// The allowance of work on another thread.
struct Offloaded {
    reservation: RefCell<MemoryReservation<'static>>,
    load: Load,
    permit: RefCell<ThreadPermit>,
    /// What the reservation has been charged for this work.
    charged: Cell<usize>,
    started: Instant,
    /// How long it has waited for a core.
    waited: Cell<Duration>,
    awaited: Weak<()>,
    shortage: Cell<Shortage>,
}

impl Offloaded {
    fn run<T>(
        reservation: &mut MemoryReservation<'static>,
        load: Load,
        permit: ThreadPermit,
        awaited: Weak<()>,
        work: impl FnOnce() -> T,
    ) -> Result<T, Shortage> {
        let allowance = Rc::new(Self {
            started: Instant::now(),
            waited: Cell::default(),
            reservation: RefCell::new(reservation.split_off()),
            load,
            permit: RefCell::new(permit),
            charged: Cell::new(0),
            awaited,
            shortage: Cell::new(Shortage::Time),
        });
        let before = meter::allocated();
        let value = allowance
            .await_time_slice()
            .then(|| meter::run(allowance.clone(), work))
            .flatten();
        let uncharged = meter::allocated() - before - allowance.charged.get() as isize;
        *reservation = allowance.reservation.borrow_mut().split_off();
        reservation.time_left = reservation.time_left.saturating_sub(allowance.time_spent());
        let adjusted = reservation.adjust(uncharged);
        let value = value.ok_or(allowance.shortage.get())?;
        adjusted.map(|()| value)
    }

    /// Waits for a core if the time slice is over. False if nothing awaits the result any more.
    fn await_time_slice(&self) -> bool {
        let waited = self.permit.borrow_mut().wait_for_core();
        self.waited.set(self.waited.get() + waited);
        self.awaited.strong_count() > 0
    }

    /// The time that counts towards the timeout. A reply's waits do not, since its backend has
    /// already done the work.
    fn time_spent(&self) -> Duration {
        match self.load {
            Load::Request(_) => self.started.elapsed(),
            Load::Reply(_) | Load::Translation(_) => {
                self.started.elapsed().saturating_sub(self.waited.get())
            }
        }
    }
}

impl Allowance for Offloaded {
    fn grant(&self, needed: usize) -> Option<usize> {
        let wanted = needed.saturating_add(CHARGE_STEP);
        let max = self.load.max_memory();
        let granted = match needed > max {
            true => Err(Shortage::Memory(max as u64)),
            false => {
                let more = isize::try_from(wanted - self.charged.get()).unwrap_or(isize::MAX);
                self.reservation.borrow_mut().adjust(more)
            }
        };
        granted
            .map_err(|shortage| self.shortage.set(shortage))
            .ok()?;
        self.charged.set(wanted);
        self.await_time_slice().then_some(wanted)
    }

    fn has_time(&self) -> bool {
        let (is_awaited, allowed) = (self.await_time_slice(), self.reservation.borrow().time_left);
        // Report contention, not slowness: without the waits it might have ended in time.
        if matches!(self.load, Load::Request(_)) && self.waited.get() > allowed / 2 {
            self.shortage.set(Shortage::Threads(allowed));
        }
        is_awaited && self.time_spent() < allowed
    }
}
