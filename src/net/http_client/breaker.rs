//! Gives a backend that keeps failing a rest.

use std::time::Duration;

use parking_lot::Mutex;
use prometheus::IntGauge;
use tokio::time::Instant;

use crate::telemetry::log;
use crate::telemetry::metrics::METRICS;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct BreakerSettings {
    pub failures: u32,
    pub rest: Duration,
}

pub struct Breaker {
    api: String,
    settings: BreakerSettings,
    state: Mutex<State>,
    is_open: IntGauge,
}

#[derive(Default)]
struct State {
    failures: u32,
    next_trial: Option<Instant>,
}

impl State {
    fn retry_after(&self) -> Option<Duration> {
        self.next_trial?.checked_duration_since(Instant::now())
    }
}

impl Breaker {
    pub(super) fn new(api: &str, settings: BreakerSettings) -> Self {
        let is_open = METRICS.backend_breaker_open.with_label_values(&[api]);
        is_open.set(0);
        Self {
            api: api.to_owned(),
            settings,
            state: Mutex::default(),
            is_open,
        }
    }

    pub fn retry_after(&self) -> Option<Duration> {
        self.state.lock().retry_after()
    }

    /// After a rest one call is let through, and starts the next rest unless it goes well.
    pub fn admit(&self) -> Result<(), Duration> {
        let mut state = self.state.lock();
        if let Some(left) = state.retry_after() {
            return Err(left);
        }
        if let Some(next_trial) = &mut state.next_trial {
            *next_trial = Instant::now() + self.settings.rest;
        }
        Ok(())
    }

    pub fn note(&self, went_well: bool) {
        let mut state = self.state.lock();
        state.failures = if went_well {
            0
        } else {
            state.failures.saturating_add(1)
        };
        let (was_open, is_open) = (
            state.next_trial.is_some(),
            state.failures >= self.settings.failures,
        );
        state.next_trial = is_open.then(|| Instant::now() + self.settings.rest);
        if was_open != is_open {
            self.is_open.set(is_open.into());
            match is_open {
                true => log::event(
                    "breaker_opened",
                    &format!("{}: {} calls in a row failed", self.api, state.failures),
                ),
                false => log::event(
                    "breaker_closed",
                    &format!("{}: the backend answers again", self.api),
                ),
            }
        }
    }
}
