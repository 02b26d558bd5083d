//! Stores and loads tasks' checkpoints.
//!
//! A checkpoint is stored as some parts, and then a manifest that lists them. A manifest is replaced by
//! compare-and-set, and only by one that is further on. So a worker that wakes from a pause can neither undo nor trim
//! what another needs.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Cluster, ClusterError, Result};
use crate::cluster::tasks::{Checkpoint, TaskId, envelope};
use crate::connectors::nats::jetstream::{ErrorCode, Outgoing};

const MAX_PART_SIZE: usize = 512 << 10;

#[derive(Serialize, Deserialize)]
struct Manifest {
    position: u64,
    /// Their sequence numbers.
    parts: Vec<u64>,
}

/// The last message of a subject in the checkpoints stream.
#[derive(Default)]
pub struct Versioned<T> {
    /// Its sequence number, for a compare-and-set. It is 0 if the subject has no message.
    pub revision: u64,
    pub value: T,
}

impl Cluster {
    pub(super) async fn load_checkpoint(&self, task: TaskId) -> Result<Option<Checkpoint>> {
        let Some(manifest) = self.read_manifest(task).await?.value else { return Ok(None) };
        Ok(Some(Checkpoint { position: manifest.position, state: self.read_parts(&manifest.parts).await? }))
    }

    /// Also removes the earlier checkpoints, and the inbox up to the previous one.
    pub(super) async fn store_checkpoint(&self, task: TaskId, checkpoint: &Checkpoint) -> Result<()> {
        let Cluster { jetstream, names, .. } = self;
        let previous = self.read_manifest(task).await?;
        let previous_position = previous.value.map_or(0, |manifest| manifest.position);
        if previous_position >= checkpoint.position {
            return Ok(());
        }
        let parts = self.write_parts(&names.checkpoint(task, "part"), &checkpoint.state).await?;
        let manifest = Manifest { position: checkpoint.position, parts };
        let subject = names.checkpoint(task, "head");
        if self.compare_and_set(subject, previous.revision, envelope::encode(&manifest)).await?.is_none() {
            return Ok(());
        }
        jetstream.trim(&names.stream("checkpoints"), &names.checkpoint(task, "*"), manifest.parts[0]).await?;
        // The events stream is kept for longer: see `trim.rs`.
        if task != TaskId::Ingress {
            jetstream.trim(&names.inbox_stream(task), "", previous_position + 1).await?;
        }
        Ok(())
    }

    /// The last message of the events stream that the ingress will never need again.
    pub(super) async fn last_checkpointed_event(&self) -> Result<u64> {
        let manifest = self.read_manifest(TaskId::Ingress).await?.value;
        Ok(manifest.map_or(self.settings.first_event - 1, |manifest| manifest.position))
    }

    async fn read_manifest(&self, task: TaskId) -> Result<Versioned<Option<Manifest>>> {
        self.read_last(&self.names.checkpoint(task, "head")).await
    }

    pub(super) async fn read_last<T: DeserializeOwned>(&self, subject: &str) -> Result<Versioned<Option<T>>> {
        match self.jetstream.last_message(&self.names.stream("checkpoints"), subject).await? {
            Some(message) => {
                Ok(Versioned { revision: message.sequence, value: Some(envelope::decode(&message.payload)?) })
            }
            None => Ok(Versioned::default()),
        }
    }

    /// Stores a message if the subject is still at `revision`, and then returns the new revision.
    pub(super) async fn compare_and_set(&self, subject: String, revision: u64, bytes: Vec<u8>) -> Result<Option<u64>> {
        let message = Outgoing::new(subject, bytes).with_header("Nats-Expected-Last-Subject-Sequence", revision);
        match self.jetstream.publish(&message).await {
            Err(error) if error.has_code(ErrorCode::WRONG_SEQUENCE) => Ok(None),
            stored => Ok(Some(stored?)),
        }
    }

    /// Returns the parts' sequence numbers.
    pub(super) async fn write_parts(&self, subject: &str, bytes: &[u8]) -> Result<Vec<u64>> {
        let mut parts = Vec::new();
        for part in bytes.chunks(MAX_PART_SIZE.min(self.settings.max_message)) {
            parts.push(self.jetstream.publish(&Outgoing::new(subject, part)).await?);
        }
        Ok(parts)
    }

    pub(super) async fn read_parts(&self, parts: &[u64]) -> Result<Vec<u8>> {
        let mut bytes = Vec::new();
        for &sequence in parts {
            let part = self.jetstream.message_at(&self.names.stream("checkpoints"), sequence).await?;
            bytes.extend(part.ok_or(ClusterError::PartMissing)?.payload);
        }
        Ok(bytes)
    }
}
