//! Copies, in the checkpoints stream, of messages that the ingress has read since its checkpoint.
//!
//! The ingress can save its state only at certain messages, which their times decide, so it cannot do so when a full
//! stream takes no more or its worker stops. With a copy of the rest it can still start again and send the same things,
//! whatever leaves the events stream. An index lists the batches, and is replaced by compare-and-set.

use futures_util::{StreamExt, stream};
use serde::{Deserialize, Serialize};

use super::Cluster;
use super::checkpoints::decode;
use crate::cluster::flow::seal;
use crate::connectors::nats::{Failed, StoredMessage};
use crate::event::Nanos;

/// The most messages in a batch, and the bytes after which it takes no more.
const BATCH: usize = 8192;
const BATCH_BYTES: usize = 4 << 20;
/// How many messages are asked for at once.
const REQUESTS: usize = 16;

#[derive(Serialize, Deserialize)]
pub struct Batch {
    /// It has the messages after the batch before it, up to this one.
    pub last: u64,
    parts: Vec<u64>,
}

#[derive(Serialize, Deserialize)]
struct SavedMessage {
    sequence: u64,
    stored: Nanos,
    subject: String,
    payload: Vec<u8>,
}

impl Cluster {
    /// The index's sequence number, and its batches in order.
    pub(super) async fn spill_index(&self) -> Result<(u64, Vec<Batch>), Failed> {
        Ok(self.read_last(&self.names.spill("index")).await?.unwrap_or_default())
    }

    pub(super) async fn read_spilled(&self, batch: &Batch) -> Result<Vec<StoredMessage>, Failed> {
        let saved: Vec<SavedMessage> = decode(&self.read_parts(&batch.parts).await?)?;
        let restore =
            |SavedMessage { sequence, stored, subject, payload }| StoredMessage { sequence, stored, subject, payload };
        Ok(saved.into_iter().map(restore).collect())
    }

    /// Copies one batch of the messages from `first` to `last`. Gives the last that may now leave the events stream.
    pub(super) async fn spill(&self, first: u64, last: u64) -> Result<u64, Failed> {
        let (revision, mut batches) = self.spill_index().await?;
        let first = batches.last().map_or(first, |batch| first.max(batch.last + 1));
        if first > last {
            return Ok(last);
        }
        let (messages, last) = self.read_events(first, last).await?;
        let parts = self.write_parts(&self.names.spill("part"), &seal(&messages)).await?;
        batches.push(Batch { last, parts });
        match self.replace(self.names.spill("index"), revision, seal(&batches)).await? {
            Some(_) => Ok(last),
            None => Err(Failed::Unknown("another worker is copying the same messages".into())),
        }
    }

    /// Copies every message after the checkpoint, up to `last`.
    pub(super) async fn spill_through(&self, last: u64) -> Result<(), Failed> {
        let mut copied = self.events_checkpointed().await?;
        while copied < last {
            copied = self.spill(copied + 1, last).await?;
        }
        Ok(())
    }

    /// As many as make a batch, and the sequence number that it got to.
    async fn read_events(&self, first: u64, last: u64) -> Result<(Vec<SavedMessage>, u64), Failed> {
        let events = self.names.stream("events");
        let requests = stream::iter(first..=last).map(|sequence| self.jetstream.first_from(&events, ">", sequence));
        let mut answers = requests.buffered(REQUESTS);
        let (mut messages, mut bytes) = (Vec::new(), 0);
        for wanted in first..=last {
            // Only a later message shows that one was deleted. With none, the server may just be behind.
            let found = answers.next().await.transpose()?.flatten();
            let found = found.ok_or_else(|| Failed::Unknown(format!("message {wanted} cannot be read")))?;
            if found.sequence == wanted {
                bytes += found.size();
                let StoredMessage { sequence, stored, subject, payload } = found;
                messages.push(SavedMessage { sequence, stored, subject, payload });
            }
            if messages.len() >= BATCH || bytes >= BATCH_BYTES {
                return Ok((messages, wanted));
            }
        }
        Ok((messages, last))
    }

    /// Removes the batches that the ingress's checkpoint has passed.
    pub(super) async fn trim_spill(&self) -> Result<(), Failed> {
        let (revision, mut batches) = self.spill_index().await?;
        if batches.is_empty() {
            return Ok(());
        }
        let checkpointed = self.events_checkpointed().await?;
        let passed = batches.drain(..batches.partition_point(|batch| batch.last <= checkpointed)).count();
        if passed > 0
            && let Some(index) = self.replace(self.names.spill("index"), revision, seal(&batches)).await?
        {
            let first_needed = batches.first().map_or(index, |batch| batch.parts[0]);
            self.jetstream.trim(&self.names.stream("checkpoints"), &self.names.spill("*"), first_needed).await?;
        }
        Ok(())
    }
}
