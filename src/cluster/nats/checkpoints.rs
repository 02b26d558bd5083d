//! A checkpoint is some parts, and then a head that lists them. A head is replaced by compare-and-set, and only by
//! one that is further on, so a worker that wakes from a pause can neither undo nor trim what another needs.

use serde::{Deserialize, Serialize};

use super::Cluster;
use crate::cluster::flow::{Checkpoint, TaskId, seal, unseal};
use crate::connect::nats::{Failed, Outgoing};

const PART: usize = 512 << 10;

#[derive(Serialize, Deserialize)]
pub struct Head {
    pub position: u64,
    /// Their sequence numbers.
    parts: Vec<u64>,
}

impl Cluster {
    /// With its sequence number.
    pub(super) async fn head(&self, task: TaskId) -> Result<Option<(u64, Head)>, Failed> {
        let found =
            self.jetstream.last(&self.names.stream("checkpoints"), &self.names.checkpoint(task, "head")).await?;
        let read = |(sequence, bytes): (u64, Vec<u8>)| match unseal(&bytes) {
            Ok(head) => Ok((sequence, head)),
            Err(broken) => Err(Failed::Refused { code: 0, description: broken.0 }),
        };
        found.map(read).transpose()
    }

    pub(super) async fn load(&self, task: TaskId) -> Result<Option<Checkpoint>, Failed> {
        let Some((_, head)) = self.head(task).await? else { return Ok(None) };
        let mut state = Vec::new();
        for sequence in head.parts {
            let part = self.jetstream.at(&self.names.stream("checkpoints"), sequence).await?;
            state.extend(part.ok_or_else(|| Failed::Unknown("a part of it has gone".into()))?);
        }
        Ok(Some(Checkpoint { position: head.position, state }))
    }

    /// Also removes earlier checkpoints, and the inbox up to the one before this.
    pub(super) async fn store(&self, task: TaskId, checkpoint: &Checkpoint) -> Result<(), Failed> {
        let (jetstream, names) = (&self.jetstream, &self.names);
        let (revision, earlier) = self.head(task).await?.map_or((0, 0), |(revision, head)| (revision, head.position));
        if earlier >= checkpoint.position {
            return Ok(());
        }
        let mut head = Head { position: checkpoint.position, parts: Vec::new() };
        for part in checkpoint.state.chunks(PART.min(self.charter.max_message)) {
            head.parts.push(jetstream.publish(&Outgoing::new(names.checkpoint(task, "part"), part)).await?);
        }
        let message = Outgoing::new(names.checkpoint(task, "head"), seal(&head));
        match jetstream.publish(&message.with("Nats-Expected-Last-Subject-Sequence", revision)).await {
            Err(failed) if failed.is(Failed::WRONG_SEQUENCE) => return Ok(()),
            stored => stored?,
        };
        jetstream.trim(&names.stream("checkpoints"), &names.checkpoint(task, "*"), head.parts[0]).await?;
        jetstream.trim(&names.inbox_stream(task), "", earlier + 1).await
    }
}
