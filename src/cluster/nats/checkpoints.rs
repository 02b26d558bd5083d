//! A checkpoint is some parts, and then a head that lists them. A head is replaced by compare-and-set, and only by
//! one that is further on, so a worker that wakes from a pause can neither undo nor trim what another needs.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::Cluster;
use crate::cluster::flow::{Checkpoint, TaskId, seal, unseal};
use crate::connectors::nats::{Failed, Outgoing};

const PART: usize = 512 << 10;

#[derive(Serialize, Deserialize)]
pub struct Head {
    pub position: u64,
    /// Their sequence numbers.
    parts: Vec<u64>,
}

impl Cluster {
    /// The last message of a subject in the checkpoints stream, with its sequence number.
    pub(super) async fn read_last<T: DeserializeOwned>(&self, subject: &str) -> Result<Option<(u64, T)>, Failed> {
        match self.jetstream.last(&self.names.stream("checkpoints"), subject).await? {
            Some((sequence, bytes)) => Ok(Some((sequence, decode(&bytes)?))),
            None => Ok(None),
        }
    }

    /// Stores a message if the subject's last is still `revision`, and then gives its sequence number.
    pub(super) async fn replace(&self, subject: String, revision: u64, bytes: Vec<u8>) -> Result<Option<u64>, Failed> {
        let message = Outgoing::new(subject, bytes).with("Nats-Expected-Last-Subject-Sequence", revision);
        match self.jetstream.publish(&message).await {
            Err(failed) if failed.is(Failed::WRONG_SEQUENCE) => Ok(None),
            stored => stored.map(Some),
        }
    }

    /// Gives the parts' sequence numbers.
    pub(super) async fn write_parts(&self, subject: &str, bytes: &[u8]) -> Result<Vec<u64>, Failed> {
        let mut parts = Vec::new();
        for part in bytes.chunks(PART.min(self.charter.max_message)) {
            parts.push(self.jetstream.publish(&Outgoing::new(subject, part)).await?);
        }
        Ok(parts)
    }

    pub(super) async fn read_parts(&self, parts: &[u64]) -> Result<Vec<u8>, Failed> {
        let mut bytes = Vec::new();
        for &sequence in parts {
            let part = self.jetstream.at(&self.names.stream("checkpoints"), sequence).await?;
            bytes.extend(part.ok_or_else(|| Failed::Unknown("a part of it has gone".into()))?);
        }
        Ok(bytes)
    }

    /// With its sequence number.
    pub(super) async fn head(&self, task: TaskId) -> Result<Option<(u64, Head)>, Failed> {
        self.read_last(&self.names.checkpoint(task, "head")).await
    }

    /// The last message of the events stream that the ingress will never need again.
    pub(super) async fn events_checkpointed(&self) -> Result<u64, Failed> {
        Ok(self.head(TaskId::Ingress).await?.map_or(self.charter.first_event - 1, |(_, head)| head.position))
    }

    pub(super) async fn load(&self, task: TaskId) -> Result<Option<Checkpoint>, Failed> {
        let Some((_, head)) = self.head(task).await? else { return Ok(None) };
        Ok(Some(Checkpoint { position: head.position, state: self.read_parts(&head.parts).await? }))
    }

    /// Also removes earlier checkpoints, and the inbox up to the one before this.
    pub(super) async fn store(&self, task: TaskId, checkpoint: &Checkpoint) -> Result<(), Failed> {
        let (jetstream, names) = (&self.jetstream, &self.names);
        let (revision, earlier) = self.head(task).await?.map_or((0, 0), |(revision, head)| (revision, head.position));
        if earlier >= checkpoint.position {
            return Ok(());
        }
        let parts = self.write_parts(&names.checkpoint(task, "part"), &checkpoint.state).await?;
        let head = Head { position: checkpoint.position, parts };
        if self.replace(names.checkpoint(task, "head"), revision, seal(&head)).await?.is_none() {
            return Ok(());
        }
        jetstream.trim(&names.stream("checkpoints"), &names.checkpoint(task, "*"), head.parts[0]).await?;
        // The events stream is kept for longer: see `trim.rs`.
        if task != TaskId::Ingress {
            jetstream.trim(&names.inbox_stream(task), "", earlier + 1).await?;
        }
        Ok(())
    }
}

pub(super) fn decode<T: DeserializeOwned>(sealed: &[u8]) -> Result<T, Failed> {
    unseal(sealed).map_err(|broken| Failed::Refused { code: 0, description: broken.0 })
}
