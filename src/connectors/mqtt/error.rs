//! What can go wrong with an MQTT broker.

use std::io;

use crate::connectors::{Address, ConnectorError, tls};

#[derive(Debug, thiserror::Error)]
pub enum MqttError {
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
    pub fn while_opening(self, address: &Address) -> MqttError {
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

    fn is_unreachable(&self) -> bool {
        match self {
            Self::CannotConnect { source, .. } => source.is_unreachable(),
            Self::Io(error) => !tls::is_certificate_error(error),
            Self::TimedOut(_) | Self::Closed => true,
            Self::ConnectionRefused(code) => *code == rumqttc::ConnectReturnCode::ServiceUnavailable,
            _ => false,
        }
    }
}
