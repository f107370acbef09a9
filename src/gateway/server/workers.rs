//! The threads that serve requests.
//!
//! Each is a Pingora service of its own. One service with many threads would give no way to address
//! them, and each has upstream pools that only it can sweep.

use std::num::NonZeroUsize;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use pingora::server::{Server, ShutdownWatch};
use pingora::services::background::{BackgroundService, GenBackgroundService};
use tokio::runtime::Handle;
use tokio::sync::SetOnce;
use tokio::time::sleep;

use crate::gateway::state::Gateway;

const CLOSE_IDLE_EVERY: Duration = Duration::from_secs(1);

/// All the workers. Their runtimes become known as Pingora starts them.
#[derive(Clone)]
pub(super) struct Workers(Vec<Arc<Worker>>);

impl Workers {
    pub fn add_to(server: &mut Server, count: NonZeroUsize, gateway: &Arc<Gateway>) -> Self {
        let add = |number| {
            let worker = Arc::new(Worker {
                gateway: gateway.clone(),
                runtime: SetOnce::new(),
            });
            let name = format!("worker-{number}");
            server.add_service(GenBackgroundService::new(name, worker.clone()));
            worker
        };
        Self((0..count.get()).map(add).collect())
    }

    /// The runtime for upstream calls that belong to no connection, such as logouts.
    pub async fn first(&self) -> &Handle {
        self.0[0].runtime.wait().await
    }

    pub async fn all(&self) -> Vec<Handle> {
        let mut runtimes = Vec::new();
        for worker in &self.0 {
            runtimes.push(worker.runtime.wait().await.clone());
        }
        runtimes
    }
}

struct Worker {
    gateway: Arc<Gateway>,
    runtime: SetOnce<Handle>,
}

#[async_trait]
impl BackgroundService for Worker {
    async fn start(&self, _: ShutdownWatch) {
        let published = self.runtime.set(Handle::current());
        published.expect("Pingora starts a service once");
        loop {
            sleep(CLOSE_IDLE_EVERY).await;
            self.gateway.runtime.load().close_idle();
        }
    }
}
