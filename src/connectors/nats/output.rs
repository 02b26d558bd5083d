//! Messages to a subject: simply sent, or stored by a stream.

use super::{Failed, JetStream, Outgoing, Pipeline, connect};
use crate::connectors::{Address, Letter, Outage, Trouble, Voice};

/// Room for the header that carries a message's id.
const HEADER: usize = 128;

pub struct Publisher {
    jetstream: JetStream,
    /// If a stream has to acknowledge each message.
    pipeline: Option<Pipeline>,
    /// Ends each message's id. Other outputs get the same events with the same ids, and may share the stream.
    id_suffix: String,
    outage: Outage,
}

impl Publisher {
    pub async fn open(address: &Address, voice: &Voice) -> Result<Publisher, Trouble> {
        address.allow(&["only", "jetstream"])?;
        let is_stored = address.switch("jetstream")?;
        let jetstream = JetStream { client: connect(address, voice).await? };
        let pipeline = if is_stored { Some(jetstream.pipeline().await) } else { None };
        let pipeline = pipeline.transpose().map_err(|failed| Trouble::new(format!("{address}: {failed}"), ""))?;
        let identity = format!("{address} {}", address.option("only").unwrap_or_default());
        let id_suffix = format!("-{:08x}", crc32fast::hash(identity.as_bytes()));
        Ok(Publisher { jetstream, pipeline, id_suffix, outage: Outage::new(address, voice) })
    }

    pub fn largest(&self) -> usize {
        self.jetstream.client.max_payload().saturating_sub(HEADER)
    }

    /// Ends once a stream has stored them all, or else once they are sent.
    pub(in crate::connectors) async fn send(&mut self, letters: &[Letter]) {
        let Some(pipeline) = &mut self.pipeline else {
            for Letter { topic, json, .. } in letters {
                // It fails only for a message that is too large, or a subject that is not valid.
                _ = self.jetstream.client.publish(topic.clone(), json.clone().into()).await;
            }
            _ = self.jetstream.client.flush().await;
            return;
        };
        let message = |letter: &Letter| {
            let id = format!("{}{}", letter.id, self.id_suffix);
            Outgoing::new(&letter.topic, &letter.json[..]).with("Nats-Msg-Id", id)
        };
        let messages: Vec<Outgoing> = letters.iter().map(message).collect();
        let mut rest = &messages[..];
        while let (stored, Some(failed)) = pipeline.publish(rest).await {
            rest = &rest[stored..];
            match failed {
                Failed::NoResponders => self.outage.wait(format!("no stream is keeping {}", rest[0].subject)).await,
                failed => self.outage.wait(failed).await,
            }
        }
        self.outage.end();
    }
}
