//! Starts the deliveries of notifications that are due.
//!
//! Each receiver has its own limit on deliveries in flight, so one that hangs delays only its own events.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::sleep;

use super::store::{self, Store};
use super::{CurrentConfig, Jobs, notify};

const MAX_IN_FLIGHT_PER_RECEIVER: usize = 32;
/// The minimum interval between two queries for due events, however many jobs end.
const MIN_POLL_INTERVAL: Duration = Duration::from_millis(20);
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// An event is due again this long after its attempt's timeout, in case its sender has died.
const MARGIN: Duration = Duration::from_secs(5);

#[derive(Default)]
struct Deliveries {
    tasks: JoinSet<()>,
    /// Delivery permits by receiver URL. `None` is for operations whose policy no longer has
    /// `notify`.
    permits: HashMap<Option<String>, Arc<Semaphore>>,
}

impl Jobs {
    pub(super) async fn send_events(&self, config: &dyn CurrentConfig) {
        let mut deliveries = Deliveries::default();
        loop {
            while deliveries.tasks.try_join_next().is_some() {}
            if let Some(store) = self.store.get() {
                // The maintenance loop logs store failures.
                let _ = deliveries.start_due(store, config).await;
            }
            sleep(MIN_POLL_INTERVAL).await;
            tokio::select! {
                () = self.has_events.notified() => {}
                Some(_) = deliveries.tasks.join_next() => {}
                () = sleep(POLL_INTERVAL) => {}
            }
        }
    }
}

impl Deliveries {
    async fn start_due(
        &mut self,
        store: &Arc<dyn Store>,
        config: &dyn CurrentConfig,
    ) -> store::Result<()> {
        self.permits.retain(|_, it| Arc::strong_count(it) > 1);
        for source in store.event_sources().await? {
            let to = config.notify(&source.api, &source.operation);
            let receiver = to.as_ref().map(|to| to.endpoint.url().to_string());
            let permits = (self.permits.entry(receiver))
                .or_insert_with(|| Arc::new(Semaphore::new(MAX_IN_FLIGHT_PER_RECEIVER)));
            let (available, retry_after) = (permits.available_permits(), notify::TIMEOUT + MARGIN);
            if available == 0 {
                continue;
            }
            for event in store.take_events(&source, available, retry_after).await? {
                let (store, to) = (store.clone(), to.clone());
                let permit = permits.clone().try_acquire_owned();
                self.tasks.spawn(async move {
                    notify::deliver(&*store, event, to).await;
                    drop(permit);
                });
            }
        }
        Ok(())
    }
}
