//! MQTT 3.1.1 at QoS 1.
//!
//! Only rumqttc's packets are used. Its TLS needs a certificate verifier with open advisories, and its event loop
//! cannot say which message an acknowledgement is for.

use std::collections::BTreeSet;
use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::BytesMut;
use rumqttc::{Connect, ConnectReturnCode, Login, Packet, PubAck, Publish, QoS, Subscribe, SubscribeReasonCode};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::pki_types::ServerName;

use super::topic::Unpacker;
use super::{Address, Letter, Outage, Trouble, Voice, random_name};

/// A ping goes out this often, and a broker that is silent for twice as long is taken for gone.
const PING: Duration = Duration::from_secs(10);
const KEEP_ALIVE_SECONDS: u16 = 60;
const PATIENCE: Duration = Duration::from_secs(10);
/// The protocol's own limit. Any lower one would let a large message be delivered again for ever.
const LARGEST_PACKET: usize = 256 << 20;
pub const LARGEST_PAYLOAD: usize = LARGEST_PACKET - (128 << 10);
/// How many messages may wait for their acknowledgements.
const WINDOW: usize = 20;

trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send> Stream for T {}

struct Connection {
    stream: Box<dyn Stream>,
    unread: BytesMut,
    unsent: BytesMut,
    next_ping: Instant,
    /// Pings since the broker last sent anything.
    unanswered: u8,
}

impl Connection {
    fn queue(&mut self, packet: Packet) -> io::Result<()> {
        packet.write(&mut self.unsent, LARGEST_PACKET).map(drop).map_err(io::Error::other)
    }

    async fn flush(&mut self) -> io::Result<()> {
        timeout(2 * PING, async { self.stream.write_all_buf(&mut self.unsent).await.and(self.stream.flush().await) })
            .await?
    }

    fn buffered(&mut self) -> io::Result<Option<Packet>> {
        match Packet::read(&mut self.unread, LARGEST_PACKET) {
            Ok(packet) => Ok(Some(packet)),
            Err(rumqttc::Error::InsufficientBytes(_)) => Ok(None),
            Err(error) => Err(io::Error::other(format!("it does not speak MQTT 3.1.1: {error}"))),
        }
    }

    /// Sends what is queued first. It can be cancelled.
    async fn next(&mut self) -> io::Result<Packet> {
        loop {
            if Instant::now() >= self.next_ping {
                if self.unanswered == 2 {
                    return Err(io::Error::other("the broker has stopped answering"));
                }
                self.queue(Packet::PingReq)?;
                (self.next_ping, self.unanswered) = (Instant::now() + PING, self.unanswered + 1);
            }
            self.flush().await?;
            if let Some(packet) = self.buffered()? {
                return Ok(packet);
            }
            self.unread.reserve(64 << 10);
            match timeout_at(self.next_ping, self.stream.read_buf(&mut self.unread)).await {
                Ok(Ok(0)) => return Err(io::Error::other("the broker closed the connection")),
                Ok(read) => self.unanswered = read.map(|_| 0)?,
                Err(_) => {}
            }
        }
    }
}

/// How to connect, again and again.
struct Dialler {
    hosts: Vec<String>,
    tls: Option<TlsConnector>,
    hello: Connect,
    outage: Outage,
}

impl Dialler {
    fn new(address: &Address, voice: &Voice) -> Result<Dialler, Trouble> {
        let tls = address.uses_tls.then(|| address.tls()).transpose()?;
        let mut hello = Connect::new(address.option("client").map_or_else(random_name, String::from));
        (hello.keep_alive, hello.clean_session) = (KEEP_ALIVE_SECONDS, address.option("client").is_none());
        let password = address.password()?.unwrap_or_default();
        hello.login = address.user.as_ref().map(|user| Login::new(user, password));
        let (hosts, tls) = (address.hosts.clone(), tls.map(|config| Arc::new(config).into()));
        Ok(Dialler { hosts, tls, hello, outage: Outage::new(address, voice) })
    }

    /// Also says whether the broker has kept this client's session.
    async fn dial(&self) -> io::Result<(Connection, bool)> {
        let mut outcome = Err(io::ErrorKind::NotFound.into());
        for host in &self.hosts {
            outcome = timeout(PATIENCE, self.dial_host(host)).await.unwrap_or_else(|late| Err(late.into()));
            if outcome.is_ok() {
                break;
            }
        }
        outcome
    }

    async fn dial_host(&self, host: &str) -> io::Result<(Connection, bool)> {
        let socket = TcpStream::connect(host).await?;
        socket.set_nodelay(true)?;
        let stream: Box<dyn Stream> = match &self.tls {
            Some(tls) => {
                let name = host.rsplit_once(':').map_or(host, |(name, _)| name).trim_matches(['[', ']']);
                Box::new(tls.connect(ServerName::try_from(name.to_owned()).map_err(io::Error::other)?, socket).await?)
            }
            None => Box::new(socket),
        };
        let (unread, unsent) = Default::default();
        let mut connection = Connection { stream, unread, unsent, next_ping: Instant::now() + PING, unanswered: 0 };
        connection.queue(Packet::Connect(self.hello.clone()))?;
        match connection.next().await? {
            Packet::ConnAck(answer) => match answer.code {
                ConnectReturnCode::Success => Ok((connection, answer.session_present)),
                ConnectReturnCode::BadUserNamePassword | ConnectReturnCode::NotAuthorized => {
                    Err(io::Error::new(io::ErrorKind::PermissionDenied, "the broker refused the login"))
                }
                code => Err(io::Error::other(format!("the broker refused the connection: {code:?}"))),
            },
            _ => Err(io::Error::other("it does not speak MQTT 3.1.1")),
        }
    }
}

fn cannot_connect(address: &Address, error: &io::Error) -> Trouble {
    let help = match error.kind() {
        io::ErrorKind::PermissionDenied => "give USER:PASSWORD@ before the host, or USER@ and ?password-file=FILE",
        _ if error.to_string().contains("certificate") => "name the broker's authority with ?ca=FILE",
        _ => "",
    };
    Trouble::new(format!("cannot connect to {address}: {error}"), help)
}

pub struct Subscriber {
    dialler: Dialler,
    connection: Option<Connection>,
    takes_retained: bool,
    /// What came before the subscription was confirmed.
    early: Vec<Publish>,
    /// The packet ids that are still to acknowledge, on this connection.
    taken: Vec<u16>,
}

impl Subscriber {
    pub async fn open(address: &Address, filter: &str, voice: &Voice) -> Result<Subscriber, Trouble> {
        address.allow(&["type", "client", "retained"])?;
        let (dialler, takes_retained) = (Dialler::new(address, voice)?, address.switch("retained")?);
        let mut subscriber =
            Subscriber { dialler, connection: None, takes_retained, early: Vec::new(), taken: Vec::new() };
        subscriber.subscribe(filter, true).await.map_err(|error| cannot_connect(address, &error))?;
        Ok(subscriber)
    }

    /// A kept session has its subscription, unless it is from an earlier run with another topic.
    async fn subscribe(&mut self, filter: &str, is_first: bool) -> io::Result<()> {
        let (mut connection, has_session) = self.dialler.dial().await?;
        (self.early, self.taken) = Default::default();
        if is_first || !has_session {
            connection.queue(Packet::Subscribe(Subscribe { pkid: 1, ..Subscribe::new(filter, QoS::AtLeastOnce) }))?;
            loop {
                match connection.next().await? {
                    Packet::SubAck(answer) if answer.return_codes.contains(&SubscribeReasonCode::Failure) => {
                        return Err(io::Error::other(format!("the broker refused a subscription to {filter}")));
                    }
                    Packet::SubAck(_) => break,
                    Packet::Publish(message) => self.early.push(message),
                    _ => {}
                }
            }
        }
        self.connection = Some(connection);
        Ok(())
    }

    /// Waits for a message, and adds those that have come behind it.
    pub async fn gather(&mut self, unpacker: &mut Unpacker) {
        while let Err(error) = self.try_gather(unpacker).await {
            self.connection = None;
            self.dialler.outage.wait(error).await;
        }
    }

    async fn try_gather(&mut self, unpacker: &mut Unpacker) -> io::Result<()> {
        if self.connection.is_none() {
            self.subscribe(&unpacker.filter, false).await?;
            self.dialler.outage.end();
        }
        let connection = self.connection.as_mut().ok_or(io::ErrorKind::NotConnected)?;
        let mut messages = std::mem::take(&mut self.early);
        while messages.is_empty() {
            messages.extend(as_message(connection.next().await?));
        }
        while let Some(packet) = connection.buffered()? {
            messages.extend(as_message(packet));
        }
        for message in messages {
            self.taken.extend((message.qos != QoS::AtMostOnce).then_some(message.pkid));
            // A kept session may also have an earlier run's subscription.
            let is_wanted = unpacker.filter.starts_with("$share/") || fits(&message.topic, &unpacker.filter);
            // The broker marks as retained only what it replays to a new subscription.
            if is_wanted && (self.takes_retained || !message.retain) {
                unpacker.add(&message.topic, &message.payload);
            }
        }
        Ok(())
    }

    /// If this fails, the next `gather` finds the connection broken.
    pub async fn acknowledge(&mut self) {
        if let Some(connection) = &mut self.connection {
            _ = self.taken.drain(..).try_for_each(|id| connection.queue(Packet::PubAck(PubAck::new(id))));
            _ = connection.flush().await;
        }
    }
}

/// rumqttc's own test panics on a topic that starts beyond ASCII.
fn fits(topic: &str, filter: &str) -> bool {
    let mut levels = topic.split('/');
    let has = |wanted| wanted == "#" || levels.next().is_some_and(|level| wanted == "+" || wanted == level);
    filter.split('/').all(has) && (filter.ends_with('#') || levels.next().is_none())
}

fn as_message(packet: Packet) -> Option<Publish> {
    if let Packet::Publish(message) = packet { Some(message) } else { None }
}

pub struct Publisher {
    dialler: Dialler,
    connection: Option<Connection>,
    retains: bool,
}

impl Publisher {
    pub async fn open(address: &Address, voice: &Voice) -> Result<Publisher, Trouble> {
        address.allow(&["only", "client", "retain"])?;
        let (mut dialler, retains) = (Dialler::new(address, voice)?, address.switch("retain")?);
        // What is not acknowledged is sent again from here, so there is nothing for the broker to keep.
        dialler.hello.clean_session = true;
        let (connection, _) = dialler.dial().await.map_err(|error| cannot_connect(address, &error))?;
        Ok(Publisher { dialler, connection: Some(connection), retains })
    }

    /// Ends once the broker has acknowledged them all.
    pub(super) async fn send(&mut self, letters: &[Letter]) {
        for window in letters.chunks(WINDOW) {
            let mut waiting: BTreeSet<u16> = (1..=window.len() as u16).collect();
            while let Err(error) = self.try_send(window, &mut waiting).await {
                self.connection = None;
                self.dialler.outage.wait(error).await;
            }
            self.dialler.outage.end();
        }
    }

    async fn try_send(&mut self, window: &[Letter], waiting: &mut BTreeSet<u16>) -> io::Result<()> {
        let connection = match &mut self.connection {
            Some(connection) => connection,
            none => none.insert(self.dialler.dial().await?.0),
        };
        for &pkid in waiting.iter() {
            let Letter { topic, json, .. } = &window[usize::from(pkid) - 1];
            let message = Publish::new(topic, QoS::AtLeastOnce, json.as_bytes());
            connection.queue(Packet::Publish(Publish { pkid, retain: self.retains, ..message }))?;
        }
        while !waiting.is_empty() {
            if let Packet::PubAck(answer) = connection.next().await? {
                waiting.remove(&answer.pkid);
            }
        }
        Ok(())
    }

    /// Keeps the connection alive, or lets it go so that the next `send` makes another.
    pub async fn idle(&mut self) {
        while let Some(connection) = &mut self.connection {
            if connection.next().await.is_err() {
                self.connection = None;
            }
        }
    }
}
