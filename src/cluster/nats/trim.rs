//! Removes from the events stream what the ingress has read.
//!
//! A server that restarts learns the recent `Nats-Msg-Id`s from the messages that it still has. So a message stays for
//! the stream's duplicate window, unless the stream is close to a limit at which it would refuse producers and ticks.

use std::sync::Arc;
use std::time::Duration;

use serde_json::Value;
use tokio::time::sleep;

use super::Cluster;
use super::driver::Board;
use crate::connectors::nats::{Failed, time_of};
use crate::connectors::{Notice, Trouble};
use crate::event::Nanos;

const LOOK_EVERY: Duration = Duration::from_secs(2);
/// For a stream with a limit. It is less than the gap between ticks that the ingress takes for an outage.
const LOOK_OFTEN: Duration = Duration::from_millis(250);
/// While room is being made.
const LOOK_AGAIN: Duration = Duration::from_millis(25);
/// The room that is kept below each limit, or half of the limit if that is less.
const SPARE_BYTES: u64 = 32 << 20;
const SPARE_MESSAGES: u64 = 32_768;
/// Old messages are removed about this many times in a duplicate window.
const TRIMS_IN_A_WINDOW: Nanos = 16;
/// So many failures in a row are worth a word.
const WORTH_SAYING: u32 = 5;

pub struct Trimmer {
    cluster: Arc<Cluster>,
    /// The ingress's.
    board: Arc<Board>,
    stream: String,
    has_warned_of_limit: bool,
}

impl Trimmer {
    pub fn new(cluster: Arc<Cluster>, board: Arc<Board>) -> Trimmer {
        let stream = cluster.names.stream("events");
        Trimmer { cluster, board, stream, has_warned_of_limit: false }
    }

    pub async fn run(mut self) {
        let mut failures = 0;
        loop {
            match self.trim().await {
                Ok(pause) => {
                    failures = 0;
                    sleep(pause).await;
                }
                Err(failed) => {
                    failures += 1;
                    if failures == WORTH_SAYING {
                        self.warn(format!("cannot trim {} for now: {failed}", self.stream), "");
                    }
                    sleep(LOOK_OFTEN).await;
                }
            }
        }
    }

    fn warn(&self, cause: String, help: &str) {
        (self.cluster.voice)(Notice::Warning(Trouble::new(format!("ingress: {cause}"), help)));
    }

    /// Gives the time until it should look again.
    async fn trim(&mut self) -> Result<Duration, Failed> {
        self.cluster.trim_spill().await?;
        let info = self.cluster.jetstream.call(format!("STREAM.INFO.{}", self.stream), &Value::Null).await?;
        let (config, state) = (&info["config"], &info["state"]);
        let first = state["first_seq"].as_u64().unwrap_or_default().max(1);
        let window = config["duplicate_window"].as_i64().unwrap_or_default();
        // The server's clock stamped the messages, so it is the one to go by.
        let window_start = time_of(&info["ts"])? - window;

        let read = self.board.lock().position;
        let last_in_excess = (first - 1 + excess(config, state)).min(read);
        if last_in_excess >= first {
            self.make_room(first, last_in_excess, window_start).await?;
            return Ok(LOOK_AGAIN);
        }
        if state["messages"] != 0 && time_of(&state["first_ts"])? < window_start - window / TRIMS_IN_A_WINDOW {
            let checkpointed = self.cluster.events_checkpointed().await?;
            let keep_from = self.first_stored_since(window_start, first, checkpointed + 1).await?;
            if keep_from > first {
                self.cluster.jetstream.trim(&self.stream, "", keep_from).await?;
            }
        }
        let has_limit = ["max_bytes", "max_msgs"].iter().any(|name| limit(config, name).is_some());
        Ok(if has_limit { LOOK_OFTEN } else { LOOK_EVERY })
    }

    /// Removes some or all of the messages from `first` to `last`, which the ingress has read.
    async fn make_room(&mut self, first: u64, last: u64, window_start: Nanos) -> Result<(), Failed> {
        let checkpointed = self.cluster.events_checkpointed().await?;
        let last = if checkpointed >= first { last.min(checkpointed) } else { self.cluster.spill(first, last).await? };
        if !self.has_warned_of_limit && self.is_stored_since(window_start, last).await? {
            self.has_warned_of_limit = true;
            let cause = format!(
                "{} is near its limit, so it cannot keep messages for its whole duplicate window, and a server that \
                 restarts may forget their ids",
                self.stream
            );
            self.warn(cause, "raise its max_bytes or max_msgs");
        }
        self.cluster.jetstream.trim(&self.stream, "", last + 1).await
    }

    /// The first sequence number from `low` to `high` that was stored at `time` or later, and else `high`.
    async fn first_stored_since(&self, time: Nanos, mut low: u64, mut high: u64) -> Result<u64, Failed> {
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

    async fn is_stored_since(&self, time: Nanos, sequence: u64) -> Result<bool, Failed> {
        let found = self.cluster.jetstream.first_from(&self.stream, ">", sequence).await?;
        Ok(found.is_none_or(|message| message.stored >= time))
    }
}

fn limit(config: &Value, name: &str) -> Option<u64> {
    config[name].as_u64().filter(|limit| *limit > 0)
}

/// How many messages of average size have to go, to leave room below the stream's limits.
fn excess(config: &Value, state: &Value) -> u64 {
    let over = |amount: u64, name: &str, spare: u64| match limit(config, name) {
        Some(limit) => amount.saturating_sub(limit - spare.min(limit.div_ceil(2))),
        None => 0,
    };
    let messages = state["messages"].as_u64().unwrap_or_default();
    let bytes = state["bytes"].as_u64().unwrap_or_default();
    let average = bytes.checked_div(messages).unwrap_or_default().max(1);
    over(messages, "max_msgs", SPARE_MESSAGES).max(over(bytes, "max_bytes", SPARE_BYTES).div_ceil(average))
}
