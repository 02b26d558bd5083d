//! Keeps a task from running far ahead of the egress, which bounds the queues between the two.
//!
//! A task waits only for the egress to reach a mark that it has already sent on, so the slowest is never held up.

use std::collections::VecDeque;

use futures_util::StreamExt;
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::Cluster;
use crate::cluster::flow::{Mark, unseal};

pub struct Credit {
    egress: watch::Receiver<Mark>,
    /// The bytes of each round that has yet to pass it.
    rounds: VecDeque<(Mark, usize)>,
    bytes: usize,
    limit: usize,
}

impl Credit {
    pub fn new(cluster: &Cluster, limit: usize, helpers: &mut JoinSet<()>) -> Credit {
        let (sender, egress) = watch::channel(Mark::START);
        let (client, subject) = (cluster.jetstream.client.clone(), cluster.names.progress());
        helpers.spawn(async move {
            let Ok(mut news) = client.subscribe(subject).await else { return };
            while let Some(message) = news.next().await {
                sender.send_modify(|known| *known = unseal(&message.payload).unwrap_or(*known).max(*known));
            }
        });
        Credit { egress, rounds: VecDeque::new(), bytes: 0, limit }
    }

    /// Counts a round's bytes, and waits while more than the limit have yet to pass the egress.
    pub async fn spend(&mut self, mark: Mark, bytes: usize, on_wait: impl Fn()) {
        self.rounds.extend((bytes > 0).then_some((mark, bytes)));
        self.bytes += bytes;
        loop {
            let passed = *self.egress.borrow_and_update();
            while let Some((_, bytes)) = self.rounds.pop_front_if(|(mark, _)| *mark <= passed) {
                self.bytes -= bytes;
            }
            if self.bytes <= self.limit {
                return;
            }
            on_wait();
            if self.egress.changed().await.is_err() {
                return;
            }
        }
    }
}
