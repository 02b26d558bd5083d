//! Copies, in the checkpoints stream, of the events that the ingress has read since its checkpoint.
//!
//! The ingress can save its state only at certain messages, which their times decide. So it cannot checkpoint on
//! demand, when the events stream is full or its worker stops. With these copies it can still start again and send the
//! same things, whatever is removed from that stream. An index lists the batches, and is replaced by compare-and-set.

use futures_util::{StreamExt, stream};
use serde::{Deserialize, Serialize};

use super::checkpoints::Versioned;
use super::{Cluster, ClusterError, Result};
use crate::cluster::tasks::envelope;
use crate::connectors::nats::jetstream::StoredMessage;
use crate::event::Nanos;

const MAX_BATCH_MESSAGES: usize = 8192;
/// A batch takes no more messages once it has this many bytes.
const BATCH_BYTES: usize = 4 << 20;
const CONCURRENT_REQUESTS: usize = 16;

#[derive(Serialize, Deserialize)]
pub struct SpilledBatch {
    /// It has the messages after the previous batch's, up to this sequence number.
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
    /// The batches are in order.
    pub(super) async fn read_spill_index(&self) -> Result<Versioned<Vec<SpilledBatch>>> {
        let index = self.read_last(&self.names.spill("index")).await?;
        Ok(Versioned { revision: index.revision, value: index.value.unwrap_or_default() })
    }

    /// Returns the new revision, unless another worker has changed the index.
    async fn write_spill_index(&self, index: &Versioned<Vec<SpilledBatch>>) -> Result<Option<u64>> {
        self.compare_and_set(self.names.spill("index"), index.revision, envelope::encode(&index.value)).await
    }

    pub(super) async fn read_spilled(&self, batch: &SpilledBatch) -> Result<Vec<StoredMessage>> {
        let saved: Vec<SavedMessage> = envelope::decode(&self.read_parts(&batch.parts).await?)?;
        let mut messages = Vec::new();
        for SavedMessage { sequence, stored, subject, payload } in saved {
            messages.push(StoredMessage { sequence, stored, subject, payload });
        }
        Ok(messages)
    }

    /// Copies one batch of the messages from `first` to `last`. Returns the last that may now leave the events stream.
    pub(super) async fn spill_batch(&self, first: u64, last: u64) -> Result<u64> {
        let mut index = self.read_spill_index().await?;
        let first = index.value.last().map_or(first, |batch| first.max(batch.last + 1));
        if first > last {
            return Ok(last);
        }
        let (messages, last) = self.read_events(first, last).await?;
        let parts = self.write_parts(&self.names.spill("part"), &envelope::encode(&messages)).await?;
        index.value.push(SpilledBatch { last, parts });
        self.write_spill_index(&index).await?.ok_or(ClusterError::SpillConflict)?;
        Ok(last)
    }

    /// Copies every message after the checkpoint, up to `last`.
    pub(super) async fn spill_through(&self, last: u64) -> Result<()> {
        let mut copied = self.last_checkpointed_event().await?;
        while copied < last {
            copied = self.spill_batch(copied + 1, last).await?;
        }
        Ok(())
    }

    /// As many as make a batch, and the sequence number that it got to.
    async fn read_events(&self, first: u64, last: u64) -> Result<(Vec<SavedMessage>, u64)> {
        let events = self.names.stream("events");
        let requests = stream::iter(first..=last).map(|sequence| self.jetstream.first_from(&events, ">", sequence));
        let mut answers = requests.buffered(CONCURRENT_REQUESTS);
        let mut messages = Vec::new();
        let mut bytes = 0;
        for wanted in first..=last {
            // Only a later message shows that one was deleted. With none, the server may just be behind.
            let found = answers.next().await.transpose()?.flatten().ok_or(ClusterError::EventMissing(wanted))?;
            if found.sequence == wanted {
                bytes += found.size();
                let StoredMessage { sequence, stored, subject, payload } = found;
                messages.push(SavedMessage { sequence, stored, subject, payload });
            }
            if messages.len() >= MAX_BATCH_MESSAGES || bytes >= BATCH_BYTES {
                return Ok((messages, wanted));
            }
        }
        Ok((messages, last))
    }

    /// Removes the batches that the ingress's checkpoint has passed.
    pub(super) async fn trim_spill(&self) -> Result<()> {
        let mut index = self.read_spill_index().await?;
        if index.value.is_empty() {
            return Ok(());
        }
        let checkpointed = self.last_checkpointed_event().await?;
        let passed = index.value.partition_point(|batch| batch.last <= checkpointed);
        if passed == 0 {
            return Ok(());
        }
        index.value.drain(..passed);
        if let Some(revision) = self.write_spill_index(&index).await? {
            let first_needed = index.value.first().map_or(revision, |batch| batch.parts[0]);
            self.jetstream.trim(&self.names.stream("checkpoints"), &self.names.spill("*"), first_needed).await?;
        }
        Ok(())
    }
}
