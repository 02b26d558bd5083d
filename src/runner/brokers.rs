//! The task behind `nats://` and `mqtt://`.

use tokio::sync::oneshot;

use super::live::{Arrival, Live};
use super::options;
use super::sockets::as_rejection;
use super::workspace::Workspace;
use crate::codec::FormatHint;
use crate::connectors::{Address, Input, Notice, Trouble, Voice};
use crate::pipeline::StreamDecoder;

impl Live {
    /// Messages are acknowledged once the engine's thread has them.
    pub fn subscribe(&self, input: u32, address: &Address, notify: fn(options::Notice)) -> Result<(), Trouble> {
        let voice: Voice = std::sync::Arc::new(move |notice| match notice {
            Notice::Note(cause) => notify(options::Notice::Note { cause, help: String::new() }),
            Notice::Warning(Trouble { cause, help, .. }) => notify(options::Notice::Warning { cause, help }),
        });
        let (plan, sender) = (&self.line.plan, self.line.sender.clone());
        let mut broker = self.runtime.block_on(Input::open(address, &plan.program.input, &voice))?;
        let (mut flow, mut workspace) = (StreamDecoder::new(plan, input, FormatHint::UNNAMED), Workspace::new(plan));
        self.runtime.spawn(async move {
            loop {
                workspace.chunk.set(&broker.next().await);
                let batch = workspace.decode(&mut flow, true, Box::default());
                let batch = batch.unwrap_or_else(|unreadable| as_rejection(input, unreadable));
                let (receipt, taken) = oneshot::channel();
                // These fail only once the run is over, and then the receipt does too.
                _ = sender.send(Arrival::Batch(batch)).await;
                _ = sender.send(Arrival::Receipt(receipt)).await;
                let Ok(()) = taken.await else { return };
                broker.acknowledge().await;
            }
        });
        Ok(())
    }
}
