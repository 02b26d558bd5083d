//! `nats://` and `tls://`: core NATS, and JetStream for durable inputs and stored outputs.

mod connection;
mod consumer;
mod durable;
mod error;
pub mod jetstream;
mod sink;
mod source;
mod subjects;

use async_trait::async_trait;

pub use self::connection::{OPTIONS, connect};
use self::durable::DurableSource;
use self::sink::NatsSink;
use self::source::NatsSource;
pub use self::subjects::{SUBJECTS, escape_subject};
use super::availability::Availability;
use super::topic::Unpacker;
use super::{Address, Connector, Error, Input, Reporter, Sink};
use crate::codec::DecodePlan;

pub struct Nats;

#[async_trait]
impl Connector for Nats {
    async fn open_input(&self, address: &Address, plan: &DecodePlan, reporter: &Reporter) -> Result<Input, Error> {
        let unpacker = Unpacker::new(address, &SUBJECTS, &plan.settings)?;
        let availability = Availability::new(address)?;
        let is_up = availability.sender();
        Ok(match address.option("durable") {
            Some(name) => {
                let source = DurableSource::open(address, name, unpacker, is_up, reporter).await?;
                Input::of_broker(address, source, availability)
            }
            None => {
                Input::of_broker(address, NatsSource::open(address, unpacker, is_up, reporter).await?, availability)
            }
        })
    }

    async fn open_sink(&self, address: &Address, reporter: &Reporter) -> Result<Box<dyn Sink>, Error> {
        Ok(Box::new(NatsSink::open(address, reporter).await?))
    }
}
