//! `mqtt://` and `mqtts://`: MQTT 3.1.1 at QoS 1.
//!
//! Only rumqttc's packets are used. Its TLS needs a certificate verifier with open advisories, and its event loop
//! cannot say which message an acknowledgement is for.

mod connection;
mod sink;
mod source;

use std::io;

use async_trait::async_trait;

use self::sink::MqttSink;
use self::source::MqttSource;
use super::topic::TopicSyntax;
use super::{Address, Connector, ConnectorError, Error, Input, Reporter, Sink, tls};
use crate::codec::DecodePlan;

pub const TOPICS: TopicSyntax = TopicSyntax {
    separator: "/",
    any_level: "+",
    any_rest: "#",
    allows_whitespace: true,
    allows_empty_level: true,
    shared_prefix: Some("$share/"),
};

pub struct Mqtt;

#[async_trait]
impl Connector for Mqtt {
    async fn open_input(&self, address: &Address, plan: &DecodePlan, reporter: &Reporter) -> Result<Input, Error> {
        Ok(Input::single(address, MqttSource::open(address, &plan.program.input, reporter).await?))
    }

    async fn open_sink(&self, address: &Address, _: &Reporter) -> Result<Box<dyn Sink>, Error> {
        Ok(Box::new(MqttSink::open(address).await?))
    }
}

#[derive(Debug, thiserror::Error)]
enum MqttError {
    #[error("cannot connect to {address}: {source}")]
    CannotConnect { address: String, source: Box<MqttError> },
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    TimedOut(#[from] tokio::time::error::Elapsed),
    #[error(transparent)]
    CannotEncode(rumqttc::Error),
    #[error("it does not speak MQTT 3.1.1: {0}")]
    CannotDecode(rumqttc::Error),
    #[error("it does not speak MQTT 3.1.1")]
    NoConnAck,
    #[error("the broker has stopped answering")]
    PingsUnanswered,
    #[error("the broker closed the connection")]
    Closed,
    #[error("the broker refused the login")]
    LoginRefused,
    #[error("the broker refused the connection: {0:?}")]
    ConnectionRefused(rumqttc::ConnectReturnCode),
    #[error("the broker refused a subscription to {0}")]
    SubscriptionRefused(String),
}

impl MqttError {
    fn while_opening(self, address: &Address) -> MqttError {
        MqttError::CannotConnect { address: address.to_string(), source: Box::new(self) }
    }
}

impl ConnectorError for MqttError {
    fn help(&self) -> String {
        match self {
            Self::CannotConnect { source, .. } => source.help(),
            Self::LoginRefused => "give USER:PASSWORD@ before the host, or USER@ and ?password-file=FILE".into(),
            Self::Io(error) if tls::is_certificate_error(error) => "name the broker's authority with ?ca=FILE".into(),
            _ => String::new(),
        }
    }
}
