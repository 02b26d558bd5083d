//! Keeps a task from running far ahead of the egress, which bounds the queues between the two.
//!
//! A task waits only for the egress to reach a watermark that it has already sent, so the slowest task never waits.

use std::collections::VecDeque;

use futures_util::StreamExt;
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::Cluster;
use crate::cluster::tasks::{LogicalTime, envelope};

pub struct Backpressure {
    egress_watermark: watch::Receiver<LogicalTime>,
    /// The rounds whose output has yet to pass the egress.
    in_flight: VecDeque<Round>,
    bytes_in_flight: usize,
    limit: usize,
}

struct Round {
    watermark: LogicalTime,
    bytes: usize,
}

impl Backpressure {
    /// It follows the egress for as long as `background` lives.
    pub fn start(cluster: &Cluster, limit: usize, background: &mut JoinSet<()>) -> Backpressure {
        let (sender, egress_watermark) = watch::channel(LogicalTime::START);
        let client = cluster.jetstream.client.clone();
        let subject = cluster.names.egress_watermark();
        background.spawn(async move {
            let Ok(mut messages) = client.subscribe(subject).await else { return };
            while let Some(message) = messages.next().await {
                if let Ok(watermark) = envelope::decode::<LogicalTime>(&message.payload) {
                    sender.send_modify(|known| *known = watermark.max(*known));
                }
            }
        });
        Backpressure { egress_watermark, in_flight: VecDeque::new(), bytes_in_flight: 0, limit }
    }

    /// Counts the bytes that a round has sent, and then waits while more than the limit are in flight.
    pub async fn add_round(&mut self, watermark: LogicalTime, bytes: usize, on_wait: impl Fn()) {
        if bytes > 0 {
            self.in_flight.push_back(Round { watermark, bytes });
            self.bytes_in_flight += bytes;
        }
        loop {
            let passed = *self.egress_watermark.borrow_and_update();
            while let Some(round) = self.in_flight.pop_front_if(|round| round.watermark <= passed) {
                self.bytes_in_flight -= round.bytes;
            }
            if self.bytes_in_flight <= self.limit {
                return;
            }
            on_wait();
            if self.egress_watermark.changed().await.is_err() {
                return;
            }
        }
    }
}
