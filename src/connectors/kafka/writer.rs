//! Produces messages to one topic, and waits until Kafka has them. Everything here blocks.

use std::collections::HashSet;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rdkafka::error::{KafkaError, RDKafkaErrorCode};
use rdkafka::message::{Header, OwnedHeaders};
use rdkafka::producer::{BaseProducer, BaseRecord, DeliveryResult, Producer, ProducerContext};
use rdkafka::{ClientConfig, ClientContext, Message as _};

use super::client::{ConnectionLog, START_TIMEOUT, connect, lock, partitions_of};
use super::config::ClientSettings;
use super::error::{Fault, describe};
use super::options::{OutputOptions, RecordPart};
use super::transactions::Transactions;
use crate::connectors::availability::IsUp;
use crate::connectors::{Delivered, Handling, Message, SendFailure};
use crate::event::{Value, json};

const DEFAULTS: [(&str, &str); 5] = [
    // A key then goes to the partition that the Java client would choose.
    ("partitioner", "murmur2_random"),
    ("linger.ms", "1"),
    ("delivery.timeout.ms", "30000"),
    ("transaction.timeout.ms", "60000"),
    // After a failure there is a new producer anyway, and starting over within one can lose a call that is waiting.
    ("metadata.recovery.strategy", "none"),
];
const POLL_EVERY: Duration = Duration::from_millis(1);
const CHECK_WITHIN: Duration = Duration::from_secs(3);
/// A topic that Kafka makes when it is first asked for takes a moment to appear.
const TOPIC_TRIES: u32 = 10;
const TOPIC_RETRY: Duration = Duration::from_millis(200);

pub type KafkaProducer = BaseProducer<Deliveries>;

#[derive(Default)]
pub struct Deliveries {
    connection: ConnectionLog,
    reports: Mutex<Reports>,
}

#[derive(Default)]
struct Reports {
    /// Each with its position among the messages that were sent together.
    failures: Vec<(usize, RDKafkaErrorCode)>,
    last_in_first_partition: Option<i64>,
}

impl ClientContext for Deliveries {
    fn error(&self, error: KafkaError, reason: &str) {
        self.connection.error(error, reason);
    }
}

impl ProducerContext for Deliveries {
    type DeliveryOpaque = usize;

    fn delivery(&self, result: &DeliveryResult<'_>, position: usize) {
        let mut reports = lock(&self.reports);
        match result {
            Ok(record) if record.partition() == 0 => reports.last_in_first_partition = Some(record.offset()),
            Ok(_) => {}
            Err((error, _)) => reports.failures.push((position, code_of(error))),
        }
    }
}

pub struct Writer {
    config: ClientConfig,
    options: OutputOptions,
    /// `None` after a failure that leaves its transaction in doubt.
    producer: Option<Arc<KafkaProducer>>,
    transactions: Option<Transactions>,
    /// Kafka refuses a whole batch for one record's fault, so batches are halved until that record is alone.
    most_at_once: usize,
    /// Without transactions, the ids of the messages that arrived after one that did not.
    sent_ahead: HashSet<String>,
    is_up: IsUp,
}

impl Writer {
    /// Also gives the id of the last message that an earlier process committed.
    pub fn open(
        settings: &ClientSettings,
        options: OutputOptions,
        is_up: IsUp,
    ) -> Result<(Writer, Option<String>), Fault> {
        let mut config = settings.config(&DEFAULTS);
        config.set("enable.idempotence", "true");
        let optional = [("compression.type", &options.compression), ("transactional.id", &options.transactional_id)];
        config.extend(optional.into_iter().filter_map(|(name, value)| Some((name.into(), value.clone()?))));
        let transactions = options.transactional_id.as_ref().map(|id| Transactions::new(settings, id, &options.topic));
        let mut writer = Writer {
            config,
            transactions: transactions.transpose()?,
            options,
            producer: None,
            most_at_once: usize::MAX,
            sent_ahead: HashSet::new(),
            is_up,
        };
        let last_id = writer.connect()?;
        Ok((writer, last_id))
    }

    /// Gives the id of the last message that was committed, if it has transactions.
    fn connect(&mut self) -> Result<Option<String>, Fault> {
        let producer: Arc<KafkaProducer> = Arc::new(self.config.create_with_context(Deliveries::default())?);
        connect(producer.client(), &producer.context().connection, || producer.poll(POLL_EVERY))?;
        let mut tries = 1;
        while let Err(fault) = partitions_of(producer.client(), &self.options.topic, START_TIMEOUT) {
            if tries == TOPIC_TRIES || !matches!(fault, Fault::UnknownTopic(_) | Fault::Other(_)) {
                return Err(fault);
            }
            tries += 1;
            std::thread::sleep(TOPIC_RETRY);
        }
        let last_id = self.transactions.as_mut().map(|it| it.begin_with(&producer)).transpose()?;
        self.producer = Some(producer);
        Ok(last_id)
    }

    /// For while there is nothing to send.
    pub fn check(&self) -> Result<(), Fault> {
        let outcome = match (&self.transactions, &self.producer) {
            (Some(transactions), _) => transactions.last_id(CHECK_WITHIN).map(drop),
            (None, Some(producer)) => partitions_of(producer.client(), &self.options.topic, CHECK_WITHIN).map(drop),
            (None, None) => Ok(()),
        };
        self.is_up.send_replace(outcome.is_ok());
        let outage = self.producer.as_deref().and_then(take_outage);
        outcome.map_err(|fault| if matches!(fault, Fault::Fenced(_)) { fault } else { outage.unwrap_or(fault) })
    }

    pub fn send(&mut self, messages: &[Message]) -> Delivered {
        self.try_send(messages).unwrap_or_else(|fault| {
            self.producer = None;
            let handling =
                if matches!(fault, Fault::Fenced(_)) { Handling::Stop } else { Handling::Retry(Duration::ZERO) };
            Delivered { count: 0, failure: Some(SendFailure { cause: fault.to_string(), handling }) }
        })
    }

    /// After an error the producer is not used again.
    fn try_send(&mut self, messages: &[Message]) -> Result<Delivered, Fault> {
        if self.producer.is_none() {
            let last_id = self.connect()?;
            if let Some(position) = messages.iter().position(|message| Some(&message.id) == last_id.as_ref()) {
                return Ok(Delivered { count: position + 1, failure: None });
            }
        }
        loop {
            let messages = &messages[..messages.len().min(self.most_at_once)];
            let Some((position, code)) = self.send_together(messages)? else {
                self.most_at_once = self.most_at_once.saturating_mul(2);
                self.is_up.send_replace(true);
                return Ok(Delivered { count: messages.len(), failure: None });
            };
            if !is_fault_of_record(code) {
                return Err(Fault::Other(describe(code)));
            }
            if let [message] = messages {
                let cause = format!("Kafka refuses its {} bytes: {}", message.json.len(), describe(code));
                return Ok(Delivered::first(Err(SendFailure::set_aside(cause))));
            }
            self.most_at_once = if position > 0 { position } else { messages.len() / 2 };
        }
    }

    /// Gives the first that failed, and why. With transactions none of them is then delivered.
    fn send_together(&mut self, messages: &[Message]) -> Result<Option<(usize, RDKafkaErrorCode)>, Fault> {
        let producer = self.producer.as_ref().expect("it is connected");
        if self.transactions.is_some() {
            producer.begin_transaction()?;
        }
        let Reports { failures, last_in_first_partition } = self.produce(producer, messages);
        let first_failure =
            failures.iter().copied().min_by_key(|(position, code)| (!is_fault_of_record(*code), *position));
        match &mut self.transactions {
            Some(transactions) if first_failure.is_none() => {
                // The transaction's own marker follows the last record.
                transactions.marker_offset =
                    last_in_first_partition.map_or(transactions.marker_offset, |last| last + 2);
                transactions.commit(producer, &messages[messages.len() - 1].id)?;
            }
            Some(transactions) if first_failure.is_some_and(|(_, code)| is_fault_of_record(code)) => {
                transactions.abort(producer)?;
            }
            Some(_) => {}
            None if first_failure.is_none() => {
                messages.iter().for_each(|message| _ = self.sent_ahead.remove(&message.id))
            }
            None => {
                let failed: HashSet<usize> = failures.iter().map(|(position, _)| *position).collect();
                let arrived = messages.iter().enumerate().filter(|(position, _)| !failed.contains(position));
                self.sent_ahead.extend(arrived.map(|(_, message)| message.id.clone()));
            }
        }
        Ok(first_failure)
    }

    fn produce(&self, producer: &KafkaProducer, messages: &[Message]) -> Reports {
        let deliveries = producer.context();
        for (position, message) in messages.iter().enumerate().filter(|(_, it)| !self.sent_ahead.contains(&it.id)) {
            let (key, headers) = self.key_and_headers(message);
            let record = BaseRecord::with_opaque_to(&self.options.topic, position).payload(&message.json);
            if let Err((error, _)) = producer.send(BaseRecord::<String, _, _> { key: key.as_ref(), headers, ..record })
            {
                lock(&deliveries.reports).failures.push((position, code_of(&error)));
            }
        }
        // The library's own `flush` looks only every 100 ms.
        while producer.in_flight_count() > 0 {
            if take_outage(producer).is_some() {
                self.is_up.send_replace(false);
            }
        }
        std::mem::take(&mut lock(&deliveries.reports))
    }

    /// A field that the message lacks gives no key, or no header.
    fn key_and_headers(&self, message: &Message) -> (Option<String>, Option<OwnedHeaders>) {
        let event = Value::Json(message.json.as_str().into());
        let (mut key, mut headers) = (None, None);
        for (part, path) in &self.options.fields {
            let value = json::find(&event, &path.0);
            match part {
                _ if value.is_missing() => {}
                RecordPart::Header(name) => {
                    let header = Header { key: name, value: Some(&text_of(&value)) };
                    headers = Some(headers.unwrap_or_else(OwnedHeaders::new).insert(header));
                }
                RecordPart::Key | RecordPart::Topic => key = Some(text_of(&value)),
            }
        }
        (key, headers)
    }
}

/// Runs the producer's callbacks for a moment first.
pub fn take_outage(producer: &KafkaProducer) -> Option<Fault> {
    producer.poll(POLL_EVERY);
    producer.context().connection.take_outage()
}

fn text_of(value: &Value<'_>) -> String {
    match value {
        Value::Text(text) => text.to_string(),
        value => json::to_string(value),
    }
}

fn code_of(error: &KafkaError) -> RDKafkaErrorCode {
    error.rdkafka_error_code().unwrap_or(RDKafkaErrorCode::Unknown)
}

/// Whether Kafka would never take one of the records, such as one with no key for a compacted topic.
fn is_fault_of_record(code: RDKafkaErrorCode) -> bool {
    use RDKafkaErrorCode::{InvalidRecord, MessageBatchTooLarge, MessageSizeTooLarge};
    matches!(code, MessageSizeTooLarge | MessageBatchTooLarge | InvalidRecord)
}
