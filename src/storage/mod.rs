//! What is kept outside the process: spooled bodies, TLS trust stores, PostgreSQL and Redis.

pub mod blocking;
pub mod cluster;
pub mod instance_id;
pub mod postgres;
pub mod redis;
pub mod spool;
mod trust_store;
pub use self::redis::{Redis, RedisSettings};
pub use cluster::{Cluster, block_on};
pub use postgres::{Database, DatabaseSettings};
pub use trust_store::Trust;
