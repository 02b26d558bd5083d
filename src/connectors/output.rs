//! Opens the relay for an address.

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

use super::availability::IsUp;
use super::registry::open_sink;
use super::{Address, Delivered, Error, Message, OutputStatus, Relay, Reporter, SendFailure, Sink};

const RETRY_WHILE_IDLE: Duration = Duration::from_secs(1);

/// What to do if an output's broker cannot be reached at the start. Later it is always tried again.
#[derive(Clone, Copy, PartialEq)]
pub enum IfAway {
    Fail,
    KeepTrying,
}

pub async fn open_output(address: &Address, if_away: IfAway, reporter: &Reporter) -> Result<Relay, Error> {
    let status = Arc::new(OutputStatus::default());
    let is_up = status.is_connected.clone();
    let sink = match open_sink(address, is_up.clone(), reporter).await {
        Ok(sink) => sink,
        Err(error) if if_away == IfAway::KeepTrying && error.is_unreachable() => {
            reporter.warn(&format!("{error}; trying again"), "");
            is_up.send_replace(false);
            Box::new(AwaySink { address: address.clone(), is_up, reporter: Arc::clone(reporter), opened: None })
        }
        Err(error) => return Err(error),
    };
    Ok(Relay::new(address.to_string(), sink, status, reporter))
}

/// A sink that is opened once its broker is there.
struct AwaySink {
    address: Address,
    is_up: IsUp,
    reporter: Reporter,
    opened: Option<Box<dyn Sink>>,
}

impl AwaySink {
    async fn open(&mut self) -> Result<(), Error> {
        self.opened = Some(open_sink(&self.address, self.is_up.clone(), &self.reporter).await?);
        self.is_up.send_replace(true);
        self.reporter.note(&format!("{}: connected", self.address), "");
        Ok(())
    }
}

#[async_trait]
impl Sink for AwaySink {
    fn max_message_size(&self) -> usize {
        self.opened.as_ref().map_or(usize::MAX, |sink| sink.max_message_size())
    }

    fn batch_size(&self) -> usize {
        self.opened.as_ref().map_or(Relay::BATCH, |sink| sink.batch_size())
    }

    async fn send(&mut self, messages: &[Message]) -> Delivered {
        match &mut self.opened {
            Some(sink) => sink.send(messages).await,
            // Nothing is sent yet, since the relay has to ask for the largest size again.
            None => {
                // The relay names the address itself.
                let prefix = format!("{}: ", self.address);
                let cause = self.open().await.err().map(|error| error.to_string());
                Delivered { count: 0, failure: cause.map(|it| SendFailure::retry(it.trim_start_matches(&prefix))) }
            }
        }
    }

    fn take_last_delivered(&mut self) -> Option<String> {
        self.opened.as_mut()?.take_last_delivered()
    }

    async fn keep_alive(&mut self) {
        while self.opened.is_none() && self.open().await.is_err() {
            tokio::time::sleep(RETRY_WHILE_IDLE).await;
        }
        if let Some(sink) = &mut self.opened {
            sink.keep_alive().await;
        }
    }
}
