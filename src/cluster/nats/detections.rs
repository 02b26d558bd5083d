//! Stores each detection at the sequence number that the egress gave it, so that it can only be stored once.

use super::{Cluster, ClusterError, Result};
use crate::cluster::tasks::NumberedDetection;
use crate::connectors::nats::escape_subject;
use crate::connectors::nats::jetstream::{BatchPublisher, ErrorCode, Outgoing};

/// How many messages, and bytes, may wait for their acknowledgements.
const WINDOW_MESSAGES: usize = 1024;
const WINDOW_BYTES: usize = 2 << 20;

pub struct DetectionWriter<'a> {
    cluster: &'a Cluster,
    stream: String,
    publisher: BatchPublisher,
    /// The stream is known to reach this far. `None` after a failure.
    last_stored: Option<u64>,
}

impl<'a> DetectionWriter<'a> {
    pub async fn open(cluster: &'a Cluster) -> Result<DetectionWriter<'a>> {
        let publisher = BatchPublisher::open(&cluster.jetstream).await?;
        Ok(DetectionWriter { cluster, stream: cluster.names.stream("detections"), publisher, last_stored: None })
    }

    /// Takes what is stored off the front of `rest`. After [`ClusterError::JetStream`] it can be called again.
    pub async fn write(&mut self, rest: &mut &[NumberedDetection]) -> Result<()> {
        while !rest.is_empty() {
            let last = match self.last_stored.take() {
                Some(last) => last,
                None => self.cluster.jetstream.state(&self.stream, "").await?.last_seq,
            };
            let (stored, unstored) = rest.split_at(rest.partition_point(|detection| detection.sequence <= last));
            if let Some(detection) = stored.last() {
                self.verify(detection).await?;
                *rest = unstored;
                self.last_stored = Some(last);
            } else {
                self.last_stored = Some(self.publish_window(rest, last).await?);
            }
        }
        Ok(())
    }

    /// Checks that the stream has this detection in its place, if it still has a message there.
    async fn verify(&self, detection: &NumberedDetection) -> Result<()> {
        let found = self.cluster.jetstream.message_at(&self.stream, detection.sequence).await?;
        if found.is_some_and(|message| message.payload != detection.json.as_bytes()) {
            return Err(ClusterError::ForeignDetection { stream: self.stream.clone(), sequence: detection.sequence });
        }
        Ok(())
    }

    /// `last` is where the stream ends. Returns where it ends afterwards.
    async fn publish_window(&mut self, rest: &mut &[NumberedDetection], last: u64) -> Result<u64> {
        let expected_last = rest[0].sequence - 1;
        let published = self.publisher.publish(&self.window(rest)).await;
        *rest = &rest[published.stored..];
        let Some(error) = published.error else { return Ok(expected_last + published.stored as u64) };
        if error.has_code(ErrorCode::WRONG_SEQUENCE) && published.stored == 0 && last < expected_last {
            return Err(ClusterError::LostDetections {
                stream: self.stream.clone(),
                last,
                acknowledged: expected_last,
            });
        }
        Err(error.into())
    }

    /// The messages for the first detections: at least one.
    fn window(&self, detections: &[NumberedDetection]) -> Vec<Outgoing> {
        let mut messages = Vec::new();
        let mut bytes = 0;
        for NumberedDetection { sequence, name, json } in detections.iter().take(WINDOW_MESSAGES) {
            bytes += json.len();
            if bytes > WINDOW_BYTES && !messages.is_empty() {
                break;
            }
            let subject = self.cluster.names.subject(format_args!("detections.{}", escape_subject(name)));
            messages
                .push(Outgoing::new(subject, json.as_bytes()).with_header("Nats-Expected-Last-Sequence", sequence - 1));
        }
        messages
    }
}
