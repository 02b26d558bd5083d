//! `mqtt://` and `mqtts://`: MQTT 3.1.1 at QoS 1.
//!
//! Only rumqttc's packets are used. Its TLS needs a certificate verifier with open advisories, and its event loop
//! cannot say which message an acknowledgement is for.

mod connection;
mod error;
mod sink;
mod source;
mod topics;

use async_trait::async_trait;

use self::sink::MqttSink;
use self::source::MqttSource;
#[cfg(test)]
pub use self::topics::TOPICS;
use super::availability::Availability;
use super::{Address, Connector, Error, Input, Reporter, Sink};
use crate::codec::DecodePlan;

pub struct Mqtt;

#[async_trait]
impl Connector for Mqtt {
    async fn open_input(&self, address: &Address, plan: &DecodePlan, reporter: &Reporter) -> Result<Input, Error> {
        let availability = Availability::new(address)?;
        let source = MqttSource::open(address, &plan.settings, availability.sender(), reporter).await?;
        Ok(Input::of_broker(address, source, availability))
    }

    async fn open_sink(&self, address: &Address, _: &Reporter) -> Result<Box<dyn Sink>, Error> {
        Ok(Box::new(MqttSink::open(address).await?))
    }
}
