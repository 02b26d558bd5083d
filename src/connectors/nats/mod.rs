//! `nats://` and `tls://`: core NATS, and JetStream for durable inputs and stored outputs.

mod connection;
mod consumer;
mod durable;
mod error;
pub mod jetstream;
mod refusals;
mod sink;
mod source;
mod subjects;
mod trimmed;

use async_trait::async_trait;

pub use self::connection::{OPTIONS, check_files, connect};
use self::durable::DurableSource;
use self::error::NatsError;
use self::sink::NatsSink;
use self::source::NatsSource;
pub use self::subjects::{SUBJECTS, escape_subject};
use super::availability::{Availability, IsUp};
use super::topic::{TopicTemplate, Unpacker};
use super::{Address, Connector, Error, Input, Reporter, Sink};
use crate::codec::DecodePlan;

pub struct Nats;

#[async_trait]
impl Connector for Nats {
    fn check_input(&self, address: &Address, plan: &DecodePlan) -> Result<(), Error> {
        Unpacker::new(address, &SUBJECTS, &plan.settings)?;
        Availability::new(address)?;
        if let Some(name) = address.option("durable") {
            address.check_options(&["type", "durable", "hold"], OPTIONS)?;
            let is_allowed = |character: char| character.is_alphanumeric() || matches!(character, '-' | '_');
            if name.is_empty() || !name.chars().all(is_allowed) {
                return Err(NatsError::BadDurableName.into());
            }
        }
        address.check_options(&["type", "queue", "durable", "hold"], OPTIONS)?;
        Ok(check_files(address)?)
    }

    fn check_output(&self, address: &Address) -> Result<(), Error> {
        TopicTemplate::new(address, &SUBJECTS)?;
        address.check_options(&["only", "jetstream"], OPTIONS)?;
        address.boolean_option("jetstream")?;
        Ok(check_files(address)?)
    }

    async fn open_input(&self, address: &Address, plan: &DecodePlan, reporter: &Reporter) -> Result<Input, Error> {
        let unpacker = Unpacker::new(address, &SUBJECTS, &plan.settings)?;
        let availability = Availability::new(address)?;
        Ok(match address.option("durable") {
            Some(name) => {
                let source = DurableSource::open(address, name, unpacker, &availability, reporter).await?;
                Input::of_broker(address, source, availability)
            }
            None => Input::of_broker(
                address,
                NatsSource::open(address, unpacker, availability.sender(), reporter).await?,
                availability,
            ),
        })
    }

    async fn open_sink(&self, address: &Address, is_up: IsUp, reporter: &Reporter) -> Result<Box<dyn Sink>, Error> {
        Ok(Box::new(NatsSink::open(address, is_up, reporter).await?))
    }
}
