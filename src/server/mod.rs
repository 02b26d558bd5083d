//! A [`Broker`](crate::broker::Broker) on the network and on disk.
//!
//! ```text
//! http, connectors -> ingest -> job queue -> driver (one thread) -> writer (one thread, with a data folder) -> log
//! log -> subscriptions -> HTTP streams, named subscriptions (pull, webhook)
//! ```
//!
//! Each module uses only those in the groups above its own.

// Building blocks.
pub mod client;
mod error;
mod random;
mod tasks;

// What the operator has set.
mod access;
mod config;

// What all tasks and threads share.
mod listener;
mod state;

// The services. Each has one job, and none knows about HTTP requests.
mod driver;
mod ingest;
mod named;
mod rewind;
mod rules;
mod subscriptions;
mod tables;
mod trace;
pub mod trial;

// The routes, which call the services.
mod http;

// Starting and stopping.
#[cfg(connectors)]
mod connectors;
mod lifecycle;

pub use self::access::{Access, Tokens};
pub use self::config::{Config, Limits, RuleFiles, UnreadableRules};
pub use self::http::answers;
pub use self::lifecycle::{Server, ServerError};
pub use self::random::random;
pub use self::rewind::rewind;
pub use self::subscriptions::Notice;
pub use self::tasks::duration;
