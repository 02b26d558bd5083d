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

use self::connection::ConnectOptions;
use self::sink::MqttSink;
use self::source::MqttSource;
pub use self::topics::TOPICS;
use super::availability::{Availability, IsUp};
use super::topic::{TopicTemplate, Unpacker};
use super::{Address, Connector, Error, Input, Reporter, Sink};
use crate::codec::DecodePlan;

pub struct Mqtt;

#[async_trait]
impl Connector for Mqtt {
    fn check_input(&self, address: &Address, plan: &DecodePlan) -> Result<(), Error> {
        Availability::new(address)?;
        Unpacker::new(address, &TOPICS, &plan.settings)?;
        address.check_options(&["type", "client", "retained", "hold", "window"], &[])?;
        address.count_option("window")?;
        address.boolean_option("retained")?;
        ConnectOptions::new(address, false)?;
        Ok(())
    }

    fn check_output(&self, address: &Address) -> Result<(), Error> {
        TopicTemplate::new(address, &TOPICS)?;
        address.check_options(&["only", "client", "retain", "max-size"], &[])?;
        address.count_option("max-size")?;
        address.boolean_option("retain")?;
        ConnectOptions::new(address, false)?;
        Ok(())
    }

    async fn open_input(&self, address: &Address, plan: &DecodePlan, reporter: &Reporter) -> Result<Input, Error> {
        let availability = Availability::new(address)?;
        let source = MqttSource::open(address, &plan.settings, availability.sender(), reporter).await?;
        Ok(Input::of_broker(address, source, availability))
    }

    async fn open_sink(&self, address: &Address, is_up: IsUp, _: &Reporter) -> Result<Box<dyn Sink>, Error> {
        Ok(Box::new(MqttSink::open(address, is_up).await?))
    }
}
