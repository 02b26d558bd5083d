//! Helpers for locks, timers and async tasks.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::error::{Error, Result};
use crate::event::Nanos;

/// A negative span becomes zero.
pub fn duration(span: Nanos) -> Duration {
    Duration::from_nanos(span.max(0) as u64)
}

/// Ignores poisoning, so that a panic in one client's task does not spread to the others.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Runs slow work on another thread, so that it does not hold up other clients.
pub async fn run_blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(Error::internal)
}

/// Runs work to its end even if the client that asked for it goes away.
pub async fn run_uncancelled<T: Send + 'static>(work: impl Future<Output = Result<T>> + Send + 'static) -> Result<T> {
    tokio::spawn(work).await.map_err(Error::internal)?
}
