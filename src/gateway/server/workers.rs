//! The threads that serve requests, and the chores that run beside them.

use std::io;
use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::{Builder, Handle};
use tokio::time::sleep;

use crate::gateway::state::Gateway;
use crate::telemetry::capture;

const CLOSE_IDLE_EVERY: Duration = Duration::from_secs(1);
const EVICT_CALLERS_EVERY: Duration = Duration::from_secs(5);

pub(super) fn start(count: NonZeroUsize, gateway: &Arc<Gateway>) -> io::Result<Vec<Handle>> {
    (0..count.get())
        .map(|number| start_one(number, gateway))
        .collect()
}

fn start_one(number: usize, gateway: &Arc<Gateway>) -> io::Result<Handle> {
    let runtime = Builder::new_current_thread().enable_all().build()?;
    let (handle, gateway) = (runtime.handle().clone(), gateway.clone());
    let work = async move {
        loop {
            sleep(CLOSE_IDLE_EVERY).await;
            gateway.runtime.load().close_idle();
        }
    };
    let thread = std::thread::Builder::new().name(format!("worker-{number}"));
    thread.spawn(move || runtime.block_on(work))?;
    Ok(handle)
}

/// `worker` runs the jobs that are adopted.
pub(super) fn start_maintenance(gateway: &Arc<Gateway>, worker: &Handle) {
    worker.spawn(gateway.jobs.clone().run_maintenance(gateway.clone()));
    capture::follow(&gateway.runtime.load().catalog.settings.data);
    let exporting = gateway.clone();
    tokio::spawn(async move {
        if let Some(exporter) = &exporting.exporter {
            exporter.run().await;
        }
    });
    let gateway = gateway.clone();
    tokio::spawn(async move {
        loop {
            sleep(EVICT_CALLERS_EVERY).await;
            gateway.runtime.load().evict_idle_callers();
        }
    });
}
