//! Where events come from and go to: files, sockets and other systems' brokers.
//!
//! ```text
//! Address -> registry -> Connector -> Input -> Source -> forward -> Destination   (the engine's thread, or the broker)
//!                                 \-> Sink  <- Relay <- Supply                    (the engine, or a subscription)
//! ```
//!
//! A connector is a folder with its [`Connector`] in `mod.rs`, and a `source.rs`, a `sink.rs` or both. The loops,
//! retries and acknowledgement are shared. `run` and `serve` differ only in the destination or supply that they pass.
//!
//! Files and partitions are read on demand, without a runtime, and so are not behind [`Source`].

mod address;
mod availability;
mod backoff;
mod connector;
mod destination;
mod error;
pub mod file;
mod forward;
mod input;
#[cfg(feature = "kafka")]
mod kafka;
mod message_id;
#[cfg(feature = "mqtt")]
mod mqtt;
#[cfg(feature = "nats")]
pub mod nats;
#[cfg(all(connectors, not(all(feature = "nats", feature = "mqtt", feature = "kafka"))))]
mod not_built;
mod output;
mod output_status;
mod partitioned;
#[cfg(connectors)]
mod payload;
mod rate_limit;
#[cfg(nats_or_mqtt)]
mod receipts;
mod registry;
mod relay;
mod report;
mod sink;
mod source;
pub mod tcp;
#[cfg(nats_or_mqtt)]
mod tls;
#[cfg(nats_or_mqtt)]
pub mod topic;
pub mod udp;
mod unacknowledged;
#[cfg(feature = "server")]
pub mod webhook;

use std::hash::{BuildHasher, RandomState};

pub use self::address::{Address, AddressError};
pub use self::backoff::Pauses;
pub use self::connector::{Connector, InputStyle};
pub use self::destination::{Closed, Destination, Destinations, Receipt, StopSignal};
pub use self::error::{ConnectorError, Error};
pub use self::input::{ConnectionLimits, Input};
pub use self::message_id::message_id;
pub use self::output::{IfAway, open_output};
pub use self::output_status::{OutputFigures, OutputStatus};
pub use self::partitioned::{Backlog, OffsetCommitter, PartitionedSource, check_topics_differ};
pub use self::rate_limit::Rate;
pub use self::registry::{check_input, check_output, input_style, open_input, open_partitioned};
pub use self::relay::{Relay, Supply};
pub use self::report::{Report, Reporter};
pub use self::sink::{Delivered, Handling, Message, SendFailure, Sink};
pub use self::source::{Framing, Position, Read, ReadError, Source, Window};

/// Short enough for any MQTT broker to take as a client's id.
pub fn random_name() -> String {
    format!("cantab{:016x}", RandomState::new().hash_one(0))
}
