//! A [`Broker`](crate::broker::Broker) on the network and on disk.
//!
//! ```text
//! http, sockets -> ingest -> driver (one thread) -> durable (one thread, with --data) -> hub
//! hub -> subscription -> http streams, named (pull, webhook)
//! ```
//!
//! Everything that publishes or subscribes does so through a [`Handle`], over the network or in this process.

mod access;
pub mod client;
mod config;
mod connection;
#[cfg(connectors)]
mod connectors;
mod driver;
mod durable;
mod error;
mod handle;
mod http;
mod ingest;
mod listen;
mod message_id;
mod metrics;
mod named;
mod permitted_rules;
mod rules;
mod sockets;
mod start;
mod subscription;
mod trace;
pub mod trial;
mod webhook;
mod wish;

use std::sync::{Mutex, MutexGuard};
use std::time::Duration;

pub use self::access::{Access, Tokens};
pub use self::config::{Config, Limits, RuleFiles};
pub use self::start::{Server, StartError};
pub use self::subscription::{OWN_END, OWN_GAP};
use crate::clock::wall_clock;
use crate::event::Nanos;

/// A negative span is none.
pub fn duration(span: Nanos) -> Duration {
    Duration::from_nanos(span.max(0) as u64)
}

/// A panic in one client's task must not take the others with it.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
}

pub fn random<const N: usize>() -> [u8; N] {
    let mut bytes = [0; N];
    ring::rand::SecureRandom::fill(&ring::rand::SystemRandom::new(), &mut bytes).expect("the system has randomness");
    bytes
}
