//! The task behind `nats://` and `mqtt://`.

use tokio::sync::oneshot;

use super::live::{Arrival, Flow, Live, Workbench};
use super::sockets::as_rejection;
use crate::cli::connect::voice;
use crate::connectors::{Address, Input, Trouble};

impl Live {
    /// Messages are acknowledged once the engine's thread has them.
    pub fn subscribe(&self, input: u32, address: &Address) -> Result<(), Trouble> {
        let (plan, sender) = (&self.line.plan, self.line.sender.clone());
        let mut broker = self.runtime.block_on(Input::open(address, &plan.program.input, &voice()))?;
        let (mut flow, mut bench) = (Flow::new(plan, input, ""), Workbench::new(plan));
        self.runtime.spawn(async move {
            loop {
                bench.chunk.set(&broker.next().await);
                let batch = flow.take(&mut bench, true, Box::default());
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
