//! A [`Broker`](crate::broker::Broker) on the network and on disk.
//!
//! ```text
//! http, connectors, files, links -> ingest -> job queue -> driver (one thread) -> writer (one thread, with a data folder) -> log
//! log -> subscriptions -> HTTP streams, named subscriptions (pull, webhook, outputs)
//! log -> links
//! ```
//!
//! Each module uses only those in the groups above its own.

// Building blocks.
mod error;
mod random;
mod reporter;
mod tasks;

// What the operator has set.
mod access;
mod config;
mod link_settings;

// What all tasks and threads share.
mod listener;
mod state;

// The services. Each has one job, and none knows about HTTP requests.
mod driver;
mod ingest;
mod links;
mod named;
mod outputs;
mod rewind;
mod rules;
mod subscriptions;
mod tables;
mod trace;
pub mod trial;

// The routes, which call the services.
mod http;

// Starting and stopping.
mod lifecycle;

pub use self::access::rules::input_block;
pub use self::access::{Access, TokenFile};
pub use self::config::{Config, Endpoints, Limits, RuleFiles, UnreadableRules};
pub use self::http::{answers, history_lines};
pub use self::lifecycle::{HangUps, Server, ServerError};
pub use self::link_settings::{LinkAddress, LinkSettings, MirrorSetting, is_broker_name};
pub use self::links::{MAX_TABLES as MAX_MIRRORS, undeclared as undeclared_mirror};
pub use self::random::random;
pub use self::rewind::rewind;
pub use self::subscriptions::Notice;
pub use self::subscriptions::wants_more;
pub use self::tasks::duration;
