//! What can go wrong with a NATS source or sink.

use async_nats::{ConnectError, ConnectErrorKind, SubscribeError};

use super::consumer::ConsumerError;
use super::jetstream::JetStreamError;
use crate::connectors::{ConnectorError, tls};

#[derive(Debug, thiserror::Error)]
pub enum NatsError {
    #[error("cannot connect to {address}: {source}")]
    CannotConnect { address: String, source: ConnectError },
    #[error("cannot read {address}: {source}")]
    CannotSubscribe { address: String, source: SubscribeError },
    #[error("cannot read {address}: {source}")]
    CannotConsume { address: String, source: ConsumerError },
    #[error("{address}: {source}")]
    CannotPublish { address: String, source: JetStreamError },
    #[error("the name after durable= is not fit")]
    BadDurableName,
    #[error("no stream keeps {address}")]
    NoStreamToRead { address: String },
    #[error("{address} spans the streams {}", streams.join(" and "))]
    SeveralStreams { address: String, streams: Vec<String> },
    #[error("the server's permissions do not let this login use {subject}")]
    NotPermitted { subject: String },
    #[error("no stream is keeping {subject}")]
    NoStreamToWrite { subject: String },
}

impl ConnectorError for NatsError {
    fn help(&self) -> String {
        match self {
            Self::CannotConnect { source, .. } => connect_help(source).into(),
            Self::CannotConsume { source, .. } => source.help(),
            Self::BadDurableName => "use letters, digits, `-` and `_`".into(),
            Self::NoStreamToRead { .. } => "make one, or leave durable= out to take what passes".into(),
            Self::SeveralStreams { .. } => "give each stream an input of its own, with a narrower subject".into(),
            Self::NotPermitted { .. } => "allow that subject in the server's configuration".into(),
            Self::CannotSubscribe { .. } | Self::CannotPublish { .. } | Self::NoStreamToWrite { .. } => String::new(),
        }
    }

    fn is_usage(&self) -> bool {
        matches!(self, Self::BadDurableName)
    }

    fn is_unreachable(&self) -> bool {
        use ConnectErrorKind::{Dns, Io, TimedOut};
        matches!(self, Self::CannotConnect { source, .. }
            if matches!(source.kind(), Dns | Io | TimedOut) && !tls::is_certificate_error(source))
    }
}

fn connect_help(error: &ConnectError) -> &'static str {
    if matches!(error.kind(), ConnectErrorKind::Authentication | ConnectErrorKind::AuthorizationViolation) {
        "give USER:PASSWORD@ or TOKEN@ before the host, or ?password-file=FILE or ?creds=FILE after it"
    } else if tls::is_certificate_error(error) {
        "name the server's authority with ?ca=FILE"
    } else {
        ""
    }
}
