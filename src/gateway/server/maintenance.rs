//! Periodic tasks that start once this process serves.

use std::sync::Arc;
use std::time::Duration;

use tokio::runtime::Handle;
use tokio::time::sleep;

use crate::gateway::state::Gateway;
use crate::gateway::transport::Certificates;
use crate::telemetry::capture;

const EVICT_CALLERS_EVERY: Duration = Duration::from_secs(5);

/// Starts them on `background`, but for job maintenance: the jobs that it adopts call backends, so
/// it runs on `worker`.
pub(super) fn start(
    gateway: &Arc<Gateway>,
    certificates: Option<Arc<Certificates>>,
    background: &Handle,
    worker: &Handle,
) {
    worker.spawn(gateway.jobs.clone().run_maintenance(gateway.clone()));
    capture::follow(&gateway.runtime.load().catalog.settings.data);
    background.spawn(export_traces(gateway.clone()));
    background.spawn(evict_idle_callers(gateway.clone()));
    if let Some(certificates) = certificates {
        let gateway = gateway.clone();
        background.spawn(certificates.watch(move || {
            let runtime = gateway.runtime.load();
            Some(runtime.catalog.settings.tls.as_ref()?.files.clone())
        }));
    }
}

async fn export_traces(gateway: Arc<Gateway>) {
    if let Some(exporter) = &gateway.exporter {
        exporter.run().await;
    }
}

async fn evict_idle_callers(gateway: Arc<Gateway>) {
    loop {
        sleep(EVICT_CALLERS_EVERY).await;
        gateway.runtime.load().evict_idle_callers();
    }
}
