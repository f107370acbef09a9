//! What replicas have in common: a PostgreSQL database for what must last, and Redis for limits.
//!
//! This module has the connections, and each feature keeps its own statements. One thread drives
//! every connection, so that a busy worker cannot make its replica look dead.

use std::path::Path;
use std::sync::{Arc, LazyLock};

use tokio::runtime::{Builder, Runtime};
use tokio::task::JoinHandle;

use super::postgres::{Database, DatabaseSettings};
use super::redis::{Redis, RedisSettings};

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let mut builder = Builder::new_multi_thread();
    let builder = builder.worker_threads(1).thread_name("replicas");
    builder.enable_all().build().expect("a thread can be made")
});

/// The connections to the stores that replicas share. A single gateway has neither.
#[derive(Clone, Default)]
pub struct Cluster {
    pub database: Option<Arc<Database>>,
    pub redis: Option<Arc<Redis>>,
}

impl Cluster {
    /// Connects to both. The database must answer. Redis need not, since local limits stand in for it.
    pub fn join(
        database: Option<&DatabaseSettings>,
        redis: Option<&RedisSettings>,
        data: &Path,
    ) -> Result<Self, super::postgres::OpenError> {
        let database = database.map(|settings| block_on(Database::join(settings, data)));
        Ok(Self {
            database: database.transpose()?,
            redis: redis.map(|settings| block_on(Redis::connect(settings))),
        })
    }
}

/// Runs a task on the thread that drives these connections.
pub fn spawn<T: Send + 'static>(task: impl Future<Output = T> + Send + 'static) -> JoinHandle<T> {
    RUNTIME.spawn(task)
}

/// Waits for a future that uses these connections. It blocks, so it is not for threads that serve
/// requests.
pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    RUNTIME.block_on(future)
}
