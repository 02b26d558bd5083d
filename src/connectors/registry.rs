//! Which connector each scheme of an address stands for.

use super::availability::IsUp;
#[cfg(feature = "kafka")]
use super::kafka::Kafka;
#[cfg(feature = "mqtt")]
use super::mqtt::Mqtt;
#[cfg(feature = "nats")]
use super::nats::Nats;
#[cfg(all(connectors, not(feature = "kafka")))]
use super::not_built::NotBuilt as Kafka;
#[cfg(all(connectors, not(feature = "mqtt")))]
use super::not_built::NotBuilt as Mqtt;
#[cfg(all(connectors, not(feature = "nats")))]
use super::not_built::NotBuilt as Nats;
use super::tcp::Tcp;
use super::udp::Udp;
use super::{Address, Connector, Error, Input, InputStyle, PartitionedSource, Reporter, Sink};
use crate::codec::{DecodePlan, Offsets};

/// Those that listen on a port.
static LISTENERS: &[Listener] = &[Listener::new("tcp", &Tcp), Listener::new("udp", &Udp)];

/// Those that connect to a server, each with its plain scheme and its scheme for TLS.
static CLIENTS: &[Client] = &[
    #[cfg(connectors)]
    Client::new(Scheme::new("nats", 4222), Scheme::new("tls", 4222), &Nats),
    #[cfg(connectors)]
    Client::new(Scheme::new("mqtt", 1883), Scheme::new("mqtts", 8883), &Mqtt),
    #[cfg(connectors)]
    Client::new(Scheme::new("kafka", 9092), Scheme::new("kafkas", 9093), &Kafka),
];

pub struct Listener {
    pub scheme: &'static str,
    connector: &'static dyn Connector,
}

pub struct Client {
    pub plain: Scheme,
    pub tls: Scheme,
    connector: &'static dyn Connector,
}

#[derive(Clone, Copy)]
pub struct Scheme {
    pub name: &'static str,
    pub default_port: u16,
}

impl Listener {
    const fn new(scheme: &'static str, connector: &'static dyn Connector) -> Listener {
        Listener { scheme, connector }
    }
}

impl Client {
    const fn new(plain: Scheme, tls: Scheme, connector: &'static dyn Connector) -> Client {
        Client { plain, tls, connector }
    }
}

impl Scheme {
    const fn new(name: &'static str, default_port: u16) -> Scheme {
        Scheme { name, default_port }
    }
}

pub fn find_listener(scheme: &str) -> Option<&'static Listener> {
    LISTENERS.iter().find(|listener| listener.scheme == scheme)
}

pub fn find_client(scheme: &str) -> Option<&'static Client> {
    CLIENTS.iter().find(|client| client.plain.name == scheme || client.tls.name == scheme)
}

pub fn check_input(address: &Address, plan: &DecodePlan) -> Result<(), Error> {
    connector_of(address).check_input(address, plan)
}

pub fn check_output(address: &Address) -> Result<(), Error> {
    connector_of(address).check_output(address)
}

/// It is listening or subscribed when this returns.
pub async fn open_input(address: &Address, plan: &DecodePlan, reporter: &Reporter) -> Result<Input, Error> {
    check_input(address, plan)?;
    connector_of(address).open_input(address, plan, reporter).await
}

pub fn input_style(address: &Address) -> InputStyle {
    connector_of(address).input_style(address)
}

/// See [`Connector::open_partitioned`].
pub fn open_partitioned(
    address: &Address,
    plan: &DecodePlan,
    stored: &Offsets,
    reporter: &Reporter,
) -> Result<Box<dyn PartitionedSource>, Error> {
    check_input(address, plan)?;
    connector_of(address).open_partitioned(address, plan, stored, reporter)
}

pub async fn open_sink(address: &Address, is_up: IsUp, reporter: &Reporter) -> Result<Box<dyn Sink>, Error> {
    check_output(address)?;
    connector_of(address).open_sink(address, is_up, reporter).await
}

fn connector_of(address: &Address) -> &'static dyn Connector {
    match find_listener(address.scheme()) {
        Some(listener) => listener.connector,
        None => find_client(address.scheme()).expect("an address is made only with a known scheme").connector,
    }
}

/// For messages: `a://, b:// or c://`.
pub fn list_client_schemes() -> String {
    let mut schemes = Vec::new();
    for client in CLIENTS {
        schemes.push(format!("{}://", client.plain.name));
        schemes.push(format!("{}://", client.tls.name));
    }
    let last = schemes.pop().unwrap_or_default();
    format!("{} or {last}", schemes.join(", "))
}
