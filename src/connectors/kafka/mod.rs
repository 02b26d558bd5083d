//! `kafka://` and `kafkas://`, through librdkafka.
//!
//! ```text
//! input    watcher (a thread: partitions and their ends) -> source -> records
//!          group (a thread: commits and fencing) -> member
//! output   sink -> writer -> transactions
//! ```
//!
//! An input assigns itself every partition, since the rules need all keys. Its group never divides them.

mod client;
mod config;
mod error;
mod group;
mod marker;
mod member;
mod options;
mod partition;
mod properties;
mod records;
mod sink;
mod source;
mod start;
mod transactions;
mod watcher;
mod writer;

use async_trait::async_trait;

use self::config::ClientSettings;
use self::options::{InputOptions, OutputOptions};
use self::records::RecordLines;
use self::sink::KafkaSink;
use self::source::KafkaSource;
use super::availability::IsUp;
use super::{Address, Connector, Error, InputStyle, PartitionedSource, Reporter, Sink};
use crate::codec::{DecodePlan, Offsets};

pub struct Kafka;

#[async_trait]
impl Connector for Kafka {
    fn check_input(&self, address: &Address, plan: &DecodePlan) -> Result<(), Error> {
        let options = InputOptions::new(address, plan)?;
        RecordLines::new(address, &options.fields, &plan.settings)?;
        ClientSettings::new(address).map(drop)
    }

    fn check_output(&self, address: &Address) -> Result<(), Error> {
        OutputOptions::new(address)?;
        ClientSettings::new(address).map(drop)
    }

    fn input_style(&self, address: &Address) -> InputStyle {
        if address.option("until").is_some() { InputStyle::PartitionedToEnd } else { InputStyle::Partitioned }
    }

    fn open_partitioned(
        &self,
        address: &Address,
        plan: &DecodePlan,
        stored: &Offsets,
        reporter: &Reporter,
    ) -> Result<Box<dyn PartitionedSource>, Error> {
        Ok(Box::new(KafkaSource::open(address, plan, stored, reporter)?))
    }

    async fn open_sink(&self, address: &Address, is_up: IsUp, reporter: &Reporter) -> Result<Box<dyn Sink>, Error> {
        Ok(Box::new(KafkaSink::open(address, is_up, reporter).await?))
    }
}
