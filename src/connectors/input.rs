//! An opened input: one source, or a port that has a source for each connection.

use std::time::Duration;

use tokio::net::TcpListener;

use super::availability::Availability;
use super::forward::forward;
use super::tcp::{self, TcpSource};
use super::{Destinations, Framing, Source};

pub struct Input {
    /// Its address, with the port that it got if it listens.
    pub name: String,
    sources: Sources,
}

enum Sources {
    Single(Box<dyn Source>),
    #[cfg_attr(not(nats_or_mqtt), expect(dead_code, reason = "only a connector has a broker"))]
    OfBroker(Box<dyn Source>, Availability),
    Connections(TcpListener),
}

/// They apply only to an input that accepts connections.
#[derive(Clone, Copy)]
pub struct ConnectionLimits {
    pub max_connections: usize,
    /// A connection that completes no record for this long is closed.
    pub idle_timeout: Option<Duration>,
}

impl Input {
    pub fn single(name: impl ToString, source: impl Source + 'static) -> Input {
        Input { name: name.to_string(), sources: Sources::Single(Box::new(source)) }
    }

    #[cfg(nats_or_mqtt)]
    pub fn of_broker(name: impl ToString, source: impl Source + 'static, availability: Availability) -> Input {
        Input { name: name.to_string(), sources: Sources::OfBroker(Box::new(source), availability) }
    }

    pub fn connections(name: impl ToString, listener: TcpListener) -> Input {
        Input { name: name.to_string(), sources: Sources::Connections(listener) }
    }

    pub fn is_of_broker(&self) -> bool {
        matches!(self.sources, Sources::OfBroker(..))
    }

    /// Forwards each of its sources to a destination, until they have all ended after the stop signal.
    pub async fn run(self, destinations: impl Destinations, limits: ConnectionLimits) {
        match self.sources {
            Sources::Single(source) => {
                let destination = destinations.open(source.framing(), None);
                forward(source, destination, None, destinations.stop_signal()).await;
            }
            Sources::OfBroker(source, availability) => {
                let destination = destinations.open(source.framing(), None);
                tokio::select! {
                    () = forward(source, destination, None, destinations.stop_signal()) => {}
                    () = availability.report_changes(&destinations) => {}
                }
            }
            Sources::Connections(listener) => {
                let serve = |stream, peer| {
                    let source = Box::new(TcpSource::new(stream));
                    let destination = destinations.open(Framing::Stream, Some(peer));
                    forward(source, destination, limits.idle_timeout, destinations.stop_signal())
                };
                let warn = |warning| destinations.warn(warning);
                tcp::accept(listener, limits.max_connections, destinations.stop_signal(), serve, warn).await;
            }
        }
    }
}
