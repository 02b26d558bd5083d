//! Runs a writer off the runtime's threads, since it blocks.

use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::watch;
use tokio::task::spawn_blocking;

use super::client::lock;
use super::config::ClientSettings;
use super::error::Fault;
use super::options::OutputOptions;
use super::writer::Writer;
use crate::connectors::availability::IsUp;
use crate::connectors::backoff::Backoff;
use crate::connectors::{Address, ConnectorError, Delivered, Error, Message, Pauses, Reporter, Sink};

const CHECK_EVERY: Duration = Duration::from_secs(1);
/// A transaction takes tens of milliseconds, however little is in it.
const BATCH: usize = 8192;

pub struct KafkaSink {
    name: String,
    writer: Arc<Mutex<Writer>>,
    last_delivered: Option<String>,
    is_up: watch::Receiver<bool>,
    /// For the outages that no failed send shows.
    backoff: Backoff,
    is_fenced: bool,
    reporter: Reporter,
}

impl KafkaSink {
    pub async fn open(address: &Address, is_up: IsUp, reporter: &Reporter) -> Result<KafkaSink, Error> {
        let (options, settings) = (OutputOptions::new(address)?, ClientSettings::new(address)?);
        let watched = is_up.subscribe();
        let opened = blocking(move || Writer::open(&settings, options, is_up).map(|opened| (opened, settings))).await;
        let ((writer, last_delivered), settings) = opened.map_err(|fault| fault.at(address))?;
        settings.report_left_out(address, reporter);
        Ok(KafkaSink {
            name: address.to_string(),
            writer: Arc::new(Mutex::new(writer)),
            last_delivered,
            is_up: watched,
            backoff: Backoff::new(address, Pauses::FOR_A_BROKER, reporter),
            is_fenced: false,
            reporter: Arc::clone(reporter),
        })
    }
}

async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    match spawn_blocking(work).await.map_err(|error| error.try_into_panic()) {
        Ok(result) => result,
        Err(Ok(panic)) => std::panic::resume_unwind(panic),
        // The runtime is ending.
        Err(Err(_)) => std::future::pending().await,
    }
}

#[async_trait]
impl Sink for KafkaSink {
    fn batch_size(&self) -> usize {
        BATCH
    }

    async fn send(&mut self, messages: &[Message]) -> Delivered {
        let (writer, messages) = (Arc::clone(&self.writer), messages.to_vec());
        let mut sending = pin!(blocking(move || lock(&writer).send(&messages)));
        // The producer tries by itself for a while, and the user should know why nothing arrives.
        let delivered = tokio::select! {
            delivered = &mut sending => Some(delivered),
            _ = self.is_up.wait_for(|is_up| !is_up) => None,
        };
        let delivered = match delivered {
            Some(delivered) => delivered,
            None => {
                drop(self.backoff.failed("Kafka cannot be reached, and detections are waiting"));
                sending.await
            }
        };
        if delivered.failure.is_none() {
            self.backoff.succeeded();
        }
        delivered
    }

    fn take_last_delivered(&mut self) -> Option<String> {
        self.last_delivered.take()
    }

    async fn keep_alive(&mut self) {
        while !self.is_fenced {
            tokio::time::sleep(CHECK_EVERY).await;
            let writer = Arc::clone(&self.writer);
            match blocking(move || lock(&writer).check()).await {
                Ok(()) => self.backoff.succeeded(),
                Err(fault @ Fault::Fenced(_)) => {
                    let error = fault.at(&self.name);
                    self.reporter.warn(&format!("{error}, so nothing more is sent"), &error.help());
                    self.is_fenced = true;
                }
                Err(fault) => self.backoff.failed(fault).await,
            }
        }
    }
}
