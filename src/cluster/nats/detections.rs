//! Stores each detection at the sequence number that the egress gave it, so that it can only be stored once.

use super::Cluster;
use crate::cluster::flow::Numbered;
use crate::connectors::nats::{Failed, Outgoing, Pipeline};
use crate::connectors::{Protocol, Trouble, topic};

/// How many messages, and bytes, may wait for their acknowledgements.
const WINDOW: usize = 1024;
const WINDOW_BYTES: usize = 2 << 20;

pub struct Writer<'a> {
    cluster: &'a Cluster,
    pipeline: Pipeline,
    /// The stream is known to reach this far. `None` after a failure.
    last: Option<u64>,
}

impl<'a> Writer<'a> {
    pub async fn new(cluster: &'a Cluster) -> Result<Writer<'a>, Failed> {
        Ok(Writer { cluster, pipeline: cluster.jetstream.pipeline().await?, last: None })
    }

    /// Takes what is stored off the front of `rest`. The outer error is for trying again, and the inner one is not.
    pub async fn write(&mut self, rest: &mut &[Numbered]) -> Result<Result<(), Trouble>, Failed> {
        let Cluster { jetstream, names, .. } = self.cluster;
        let stream = names.stream("detections");
        while let Some(first) = rest.first() {
            let last = match self.last.take() {
                Some(last) => last,
                None => jetstream.state(&stream, "").await?.last_seq,
            };
            let stored = rest.partition_point(|detection| detection.sequence <= last);
            if let Some(own) = rest[..stored].last() {
                if jetstream.at(&stream, own.sequence).await?.is_some_and(|found| found != own.json.as_bytes()) {
                    let cause = format!("message {} of {stream} is not the detection that belongs there", own.sequence);
                    return Ok(Err(Trouble::new(cause, "only workers may publish to that stream")));
                }
                (*rest, self.last) = (&rest[stored..], Some(last));
                continue;
            }
            let message = |Numbered { sequence, name, json }: &Numbered| {
                let subject = names.subject(format_args!("detections.{}", topic::levels(name, Protocol::Nats)));
                Outgoing::new(subject, json.as_bytes()).with("Nats-Expected-Last-Sequence", sequence - 1)
            };
            let mut bytes = 0;
            let has_room = |next: &&Numbered| {
                bytes += next.json.len();
                bytes <= WINDOW_BYTES.max(first.json.len())
            };
            let window: Vec<_> = rest.iter().take(WINDOW).take_while(has_room).map(message).collect();
            let (stored, failure) = self.pipeline.publish(&window).await;
            *rest = &rest[stored..];
            match failure {
                None => self.last = Some(first.sequence + stored as u64 - 1),
                Some(failed) if failed.is(Failed::WRONG_SEQUENCE) && stored == 0 && last + 1 < first.sequence => {
                    let cause = format!("{stream} ends at {last}, though it had acknowledged {}", first.sequence - 1);
                    return Ok(Err(Trouble::new(cause, "")));
                }
                Some(failed) => return Err(failed),
            }
        }
        Ok(Ok(()))
    }
}
