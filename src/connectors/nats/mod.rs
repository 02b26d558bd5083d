//! `nats://` and `tls://`: core NATS, and JetStream for durable inputs and stored outputs.

mod connection;
mod consumer;
mod durable;
pub mod jetstream;
mod sink;
mod source;

use async_nats::{ConnectError, ConnectErrorKind, SubscribeError};
use async_trait::async_trait;

pub use self::connection::connect;
use self::consumer::ConsumerError;
use self::durable::DurableSource;
use self::jetstream::JetStreamError;
use self::sink::NatsSink;
use self::source::NatsSource;
use super::topic::{MAX_LEVEL_BYTES, TopicSyntax, Unpacker};
use super::{Address, Connector, ConnectorError, Error, Input, Reporter, Sink, tls};
use crate::codec::DecodePlan;

pub const SUBJECTS: TopicSyntax = TopicSyntax {
    separator: ".",
    any_level: "*",
    any_rest: ">",
    allows_whitespace: false,
    allows_empty_level: false,
    shared_prefix: None,
};

/// The options that any NATS address may have.
pub const OPTIONS: &[&str] = &["creds"];

/// A source takes no more messages for one read once it has this many bytes.
const READ_SIZE: usize = 256 << 10;

pub struct Nats;

#[async_trait]
impl Connector for Nats {
    async fn open_input(&self, address: &Address, plan: &DecodePlan, reporter: &Reporter) -> Result<Input, Error> {
        let unpacker = Unpacker::new(address, &SUBJECTS, &plan.program.input)?;
        match address.option("durable") {
            Some(name) => Ok(Input::single(address, DurableSource::open(address, name, unpacker, reporter).await?)),
            None => Ok(Input::single(address, NatsSource::open(address, unpacker, reporter).await?)),
        }
    }

    async fn open_sink(&self, address: &Address, reporter: &Reporter) -> Result<Box<dyn Sink>, Error> {
        Ok(Box::new(NatsSink::open(address, reporter).await?))
    }
}

/// Any name as part of a subject. Its dots still separate levels.
pub fn escape_subject(name: &str) -> String {
    let name = &name[..name.floor_char_boundary(MAX_LEVEL_BYTES)];
    name.split('.').map(|level| SUBJECTS.escape_level(level)).collect::<Vec<_>>().join(".")
}

#[derive(Debug, thiserror::Error)]
enum NatsError {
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
            Self::CannotSubscribe { .. } | Self::CannotPublish { .. } | Self::NoStreamToWrite { .. } => String::new(),
        }
    }

    fn is_usage(&self) -> bool {
        matches!(self, Self::BadDurableName)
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
