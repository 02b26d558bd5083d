//! A connection to an MQTT broker: TLS, login, packets and pings.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use bytes::BytesMut;
use rumqttc::{Connect, ConnectReturnCode, Login, Packet};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::{Instant, timeout, timeout_at};
use tokio_rustls::TlsConnector;
use tokio_rustls::rustls::pki_types::ServerName;

use super::error::MqttError;
use crate::connectors::{Address, AddressError, random_name, tls};

const PING_INTERVAL: Duration = Duration::from_secs(10);
/// After this many pings with no answer, the broker is taken for gone.
const MAX_UNANSWERED_PINGS: u8 = 2;
const KEEP_ALIVE_SECONDS: u16 = 60;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);
const WRITE_TIMEOUT: Duration = Duration::from_secs(20);
const READ_SIZE: usize = 64 << 10;
/// The protocol's own limit. With a lower one, the broker would deliver a larger message again for ever.
pub const MAX_PACKET_SIZE: usize = 256 << 20;

trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}

impl<T: AsyncRead + AsyncWrite + Unpin + Send> Stream for T {}

/// All that is needed to connect, and to reconnect.
pub struct ConnectOptions {
    hosts: Vec<String>,
    tls: Option<TlsConnector>,
    connect_packet: Connect,
}

impl ConnectOptions {
    /// With `keeps_session`, the broker keeps subscriptions and messages while the client is away.
    pub fn new(address: &Address, keeps_session: bool) -> Result<ConnectOptions, AddressError> {
        let tls = if address.uses_tls { Some(Arc::new(tls::client_config(address)?).into()) } else { None };
        let password = address.password()?.unwrap_or_default();
        let mut connect_packet = Connect::new(address.option("client").map_or_else(random_name, String::from));
        connect_packet.keep_alive = KEEP_ALIVE_SECONDS;
        connect_packet.clean_session = !keeps_session;
        connect_packet.login = address.user.as_ref().map(|user| Login::new(user, password));
        Ok(ConnectOptions { hosts: address.hosts.clone(), tls, connect_packet })
    }

    /// Tries each host in turn. The error is the last one's.
    pub async fn connect(&self) -> Result<Connection, MqttError> {
        let mut last_error = MqttError::Io(io::ErrorKind::NotFound.into());
        for host in &self.hosts {
            match timeout(CONNECT_TIMEOUT, self.connect_to(host)).await {
                Ok(Ok(connection)) => return Ok(connection),
                Ok(Err(error)) => last_error = error,
                Err(elapsed) => last_error = elapsed.into(),
            }
        }
        Err(last_error)
    }

    async fn connect_to(&self, host: &str) -> Result<Connection, MqttError> {
        let mut connection = Connection {
            stream: self.open_stream(host).await?,
            read_buffer: BytesMut::new(),
            write_buffer: BytesMut::new(),
            next_ping: Instant::now() + PING_INTERVAL,
            unanswered_pings: 0,
            resumes_session: false,
        };
        connection.queue(Packet::Connect(self.connect_packet.clone()))?;
        let Packet::ConnAck(answer) = connection.next_packet().await? else { return Err(MqttError::NoConnAck) };
        connection.resumes_session = answer.session_present;
        match answer.code {
            ConnectReturnCode::Success => Ok(connection),
            ConnectReturnCode::BadUserNamePassword | ConnectReturnCode::NotAuthorized => Err(MqttError::LoginRefused),
            code => Err(MqttError::ConnectionRefused(code)),
        }
    }

    async fn open_stream(&self, host: &str) -> io::Result<Box<dyn Stream>> {
        let socket = TcpStream::connect(host).await?;
        socket.set_nodelay(true)?;
        let Some(tls) = &self.tls else { return Ok(Box::new(socket)) };
        let name = host.rsplit_once(':').map_or(host, |(name, _port)| name).trim_matches(['[', ']']);
        let name = ServerName::try_from(name.to_owned()).map_err(io::Error::other)?;
        Ok(Box::new(tls.connect(name, socket).await?))
    }
}

pub struct Connection {
    stream: Box<dyn Stream>,
    read_buffer: BytesMut,
    write_buffer: BytesMut,
    next_ping: Instant,
    /// Since the broker last sent anything.
    unanswered_pings: u8,
    /// The broker had kept this client's session.
    pub resumes_session: bool,
}

impl Connection {
    pub fn queue(&mut self, packet: Packet) -> Result<(), MqttError> {
        packet.write(&mut self.write_buffer, MAX_PACKET_SIZE).map_err(MqttError::CannotEncode)?;
        Ok(())
    }

    pub async fn flush(&mut self) -> Result<(), MqttError> {
        let write = async {
            self.stream.write_all_buf(&mut self.write_buffer).await?;
            self.stream.flush().await
        };
        Ok(timeout(WRITE_TIMEOUT, write).await??)
    }

    /// A packet that has already been read from the socket.
    pub fn buffered_packet(&mut self) -> Result<Option<Packet>, MqttError> {
        match Packet::read(&mut self.read_buffer, MAX_PACKET_SIZE) {
            Ok(packet) => Ok(Some(packet)),
            Err(rumqttc::Error::InsufficientBytes(_)) => Ok(None),
            Err(error) => Err(MqttError::CannotDecode(error)),
        }
    }

    /// Sends what is queued, and pings while it waits. Cancelling it loses nothing.
    pub async fn next_packet(&mut self) -> Result<Packet, MqttError> {
        loop {
            if Instant::now() >= self.next_ping {
                self.queue_ping()?;
            }
            self.flush().await?;
            if let Some(packet) = self.buffered_packet()? {
                return Ok(packet);
            }
            self.read_buffer.reserve(READ_SIZE);
            if let Ok(read) = timeout_at(self.next_ping, self.stream.read_buf(&mut self.read_buffer)).await {
                if read? == 0 {
                    return Err(MqttError::Closed);
                }
                self.unanswered_pings = 0;
            }
        }
    }

    fn queue_ping(&mut self) -> Result<(), MqttError> {
        if self.unanswered_pings == MAX_UNANSWERED_PINGS {
            return Err(MqttError::PingsUnanswered);
        }
        self.next_ping = Instant::now() + PING_INTERVAL;
        self.unanswered_pings += 1;
        self.queue(Packet::PingReq)
    }
}
