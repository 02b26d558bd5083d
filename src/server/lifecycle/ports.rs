//! Binds the ports of `--http`, `--tcp` and `--syslog`.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use tokio::net::{TcpListener, UdpSocket};
use tokio::task::JoinSet;

use super::error::ServerError;
use crate::compile::settings::Format;
use crate::connectors::Input;
use crate::connectors::udp::UdpSource;
use crate::server::config::Config;
use crate::server::ingest::{Ingest, SocketKind, serve_socket};
use crate::server::listener;
use crate::telemetry::logging;

/// With port 0, how many more ports are tried if the one that is free for TCP is not free for UDP.
const SYSLOG_RETRIES: u32 = 16;
const SYSLOG_RECEIVE_BUFFER: usize = 8 << 20;

pub struct Ports {
    pub http: TcpListener,
    pub sockets: SocketPorts,
}

/// The ports that only take events.
pub struct SocketPorts {
    tcp: Option<TcpListener>,
    syslog: Option<(TcpListener, UdpSocket)>,
}

impl Ports {
    pub async fn bind(config: &Config) -> Result<Ports, ServerError> {
        let failed = |flag, address| move |error| ServerError::Listen { address, flag, error };
        let http = listener::bind(config.http).map_err(failed("--http", config.http))?;
        let mut sockets = SocketPorts { tcp: None, syslog: None };
        if let Some(address) = config.tcp {
            sockets.tcp = Some(listener::bind(address).map_err(failed("--tcp", address))?);
        }
        if let Some(address) = config.syslog {
            sockets.syslog = Some(bind_tcp_and_udp(address).await.map_err(failed("--syslog", address))?);
        }
        Ok(Ports { http, sockets })
    }

    /// Writes the `listening on` lines.
    pub fn announce(&self, config: &Config) {
        let mut listeners = vec![(if config.tls.is_some() { "https" } else { "http" }, &self.http)];
        if let Some(listener) = &self.sockets.tcp {
            listeners.push(("tcp", listener));
        }
        if let Some((listener, _)) = &self.sockets.syslog {
            listeners.push(("syslog", listener));
        }
        let mut lines = String::new();
        for (scheme, listener) in listeners {
            if let Ok(address) = listener.local_addr() {
                lines += &format!("listening on {scheme}://{address}\n");
            }
        }
        logging::write_plain(lines);
        match &config.data {
            Some(folder) => tracing::info!(folder = %folder.display(), "keeping data"),
            None => tracing::info!("keeping nothing, so a restart forgets every event and deadline"),
        }
    }
}

impl SocketPorts {
    pub fn serve(self, ingest: &Arc<Ingest>, tasks: &mut JoinSet<()>) {
        let mut spawn = |input, kind| tasks.spawn(serve_socket(Arc::clone(ingest), input, kind));
        if let Some(listener) = self.tcp {
            spawn(Input::connections("tcp", listener), SocketKind::Lines);
        }
        if let Some((listener, socket)) = self.syslog {
            spawn(Input::connections("syslog", listener), SocketKind::Syslog);
            let name = socket.local_addr().map_or_else(|_| "udp".into(), |address| format!("udp://{address}"));
            let source = UdpSource::new(
                socket,
                Format::Syslog,
                ingest.shared.plan.get().for_input(&name),
                SYSLOG_RECEIVE_BUFFER,
            );
            spawn(Input::single(name, source), SocketKind::Syslog);
        }
    }
}

async fn bind_tcp_and_udp(address: SocketAddr) -> io::Result<(TcpListener, UdpSocket)> {
    let mut retries_left = if address.port() == 0 { SYSLOG_RETRIES } else { 0 };
    loop {
        let listener = listener::bind(address)?;
        match UdpSocket::bind(listener.local_addr()?).await {
            Ok(socket) => return Ok((listener, socket)),
            Err(_) if retries_left > 0 => retries_left -= 1,
            Err(error) => return Err(error),
        }
    }
}
