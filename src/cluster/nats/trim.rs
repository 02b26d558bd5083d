//! Removes from the events stream what the ingress has read.
//!
//! A server that restarts learns the recent `Nats-Msg-Id`s from the messages that it still has. So a message stays for
//! the stream's duplicate window, unless the stream is close to a limit at which it would refuse producers and ticks.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio::time::sleep;
use tracing::warn;

use super::runner::TaskMonitor;
use super::{Cluster, Result};
use crate::connectors::nats::jetstream::parse_time;
use crate::event::Nanos;

/// How often a stream with no limit is checked.
const SLOW_INTERVAL: Duration = Duration::from_secs(2);
/// For a stream with a limit. It is less than the gap between ticks that the ingress takes for an outage.
const FAST_INTERVAL: Duration = Duration::from_millis(250);
/// While room is being made.
const URGENT_INTERVAL: Duration = Duration::from_millis(25);
/// The room that is kept below each limit, or half of the limit if that is less.
const SPARE_BYTES: u64 = 32 << 20;
const SPARE_MESSAGES: u64 = 32_768;
/// Old messages are removed about this many times in a duplicate window.
const TRIMS_PER_WINDOW: Nanos = 16;
/// Fewer failures in a row are not reported.
const FAILURES_BEFORE_WARNING: u32 = 5;

pub struct Trimmer {
    cluster: Arc<Cluster>,
    ingress: Arc<TaskMonitor>,
    stream: String,
    has_warned_of_limit: bool,
}

impl Trimmer {
    pub fn new(cluster: Arc<Cluster>, ingress: Arc<TaskMonitor>) -> Trimmer {
        let stream = cluster.names.stream("events");
        Trimmer { cluster, ingress, stream, has_warned_of_limit: false }
    }

    pub async fn run(mut self) {
        let mut failures = 0;
        loop {
            match self.trim().await {
                Ok(interval) => {
                    failures = 0;
                    sleep(interval).await;
                }
                Err(error) => {
                    failures += 1;
                    if failures == FAILURES_BEFORE_WARNING {
                        warn!("ingress: {}", error.while_retrying(format!("trim {}", self.stream)));
                    }
                    sleep(FAST_INTERVAL).await;
                }
            }
        }
    }

    /// Returns the time until the next check.
    async fn trim(&mut self) -> Result<Duration> {
        self.cluster.trim_spill().await?;
        let info = self.cluster.jetstream.call(format!("STREAM.INFO.{}", self.stream), &Value::Null).await?;
        let config = &info["config"];
        let state = &info["state"];
        let first = state["first_seq"].as_u64().unwrap_or_default().max(1);
        let window = config["duplicate_window"].as_i64().unwrap_or_default();
        // The server's clock stamped the messages, so it is the one to go by.
        let window_start = parse_time(&info["ts"])? - window;

        let last_read = self.ingress.report().position;
        let last_in_excess = (first - 1 + excess_messages(config, state)).min(last_read);
        if last_in_excess >= first {
            self.make_room(first, last_in_excess, window_start).await?;
            return Ok(URGENT_INTERVAL);
        }
        if state["messages"] != 0 && parse_time(&state["first_ts"])? < window_start - window / TRIMS_PER_WINDOW {
            let checkpointed = self.cluster.last_checkpointed_event().await?;
            let keep_from = self.first_stored_since(window_start, first, checkpointed + 1).await?;
            if keep_from > first {
                self.cluster.jetstream.trim(&self.stream, "", keep_from).await?;
            }
        }
        let has_limit = ["max_bytes", "max_msgs"].iter().any(|name| limit(config, name).is_some());
        Ok(if has_limit { FAST_INTERVAL } else { SLOW_INTERVAL })
    }

    /// Removes some or all of the messages from `first` to `last`, which the ingress has read.
    async fn make_room(&mut self, first: u64, last: u64, window_start: Nanos) -> Result<()> {
        let checkpointed = self.cluster.last_checkpointed_event().await?;
        let last =
            if checkpointed >= first { last.min(checkpointed) } else { self.cluster.spill_batch(first, last).await? };
        if !self.has_warned_of_limit && self.is_stored_since(window_start, last).await? {
            self.has_warned_of_limit = true;
            warn!(
                help = "raise its max_bytes or max_msgs",
                "ingress: {} is near its limit, so it cannot keep messages for its whole duplicate window, and a \
                 server that restarts may forget their ids",
                self.stream
            );
        }
        Ok(self.cluster.jetstream.trim(&self.stream, "", last + 1).await?)
    }

    /// The first sequence number from `low` to `high` that was stored at `time` or later, and else `high`.
    async fn first_stored_since(&self, time: Nanos, mut low: u64, mut high: u64) -> Result<u64> {
        while low < high {
            let middle = low + (high - low) / 2;
            if self.is_stored_since(time, middle).await? {
                high = middle;
            } else {
                low = middle + 1;
            }
        }
        Ok(high)
    }

    async fn is_stored_since(&self, time: Nanos, sequence: u64) -> Result<bool> {
        let found = self.cluster.jetstream.first_from(&self.stream, ">", sequence).await?;
        Ok(found.is_none_or(|message| message.stored >= time))
    }
}

fn limit(config: &Value, name: &str) -> Option<u64> {
    config[name].as_u64().filter(|limit| *limit > 0)
}

/// How many messages of average size have to go, to leave room below the stream's limits.
fn excess_messages(config: &Value, state: &Value) -> u64 {
    let over = |amount: u64, name: &str, spare: u64| match limit(config, name) {
        Some(limit) => amount.saturating_sub(limit - spare.min(limit.div_ceil(2))),
        None => 0,
    };
    let messages = state["messages"].as_u64().unwrap_or_default();
    let bytes = state["bytes"].as_u64().unwrap_or_default();
    let average = bytes.checked_div(messages).unwrap_or_default().max(1);
    let by_count = over(messages, "max_msgs", SPARE_MESSAGES);
    let by_size = over(bytes, "max_bytes", SPARE_BYTES).div_ceil(average);
    by_count.max(by_size)
}
