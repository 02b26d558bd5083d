//! Retries for the requests that a command has to have answered before it can go on.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::{ClusterError, Result};

/// Long enough for servers that are starting, or have lost one of theirs, to elect leaders.
const GIVE_UP_AFTER: Duration = Duration::from_secs(30);
const RETRY_DELAY: Duration = Duration::from_millis(250);

/// Tries until there is an answer that waiting would not change. `action` is such as `read the stream x`.
pub async fn with_retries<T>(action: &str, attempt: impl AsyncFn() -> Result<T>) -> Result<T> {
    let started = Instant::now();
    loop {
        match attempt().await {
            Ok(value) => return Ok(value),
            Err(error) if error.is_transient() && started.elapsed() < GIVE_UP_AFTER => sleep(RETRY_DELAY).await,
            Err(error) => return Err(ClusterError::GaveUp { action: action.into(), source: Box::new(error) }),
        }
    }
}
