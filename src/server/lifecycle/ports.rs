//! Binds the ports of `--http`, `--tcp` and `--syslog`.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use tokio::net::{TcpListener, UdpSocket};
use tokio::task::JoinSet;

use super::error::ServerError;
use crate::compile::settings::Format;
use crate::connectors::Input;
use crate::connectors::udp::{DropWatch, UdpSource};
use crate::server::config::Config;
use crate::server::ingest::{Ingest, SocketKind, serve_socket};
use crate::server::listener;
use crate::server::reporter::log_reporter;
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

    pub fn http_name(&self, config: &Config) -> String {
        name_of(if config.tls.is_some() { "https" } else { "http" }, self.http.local_addr())
    }

    /// Writes the `listening on` lines.
    pub fn announce(&self, config: &Config) {
        let mut names = vec![self.http_name(config)];
        names.extend(self.sockets.tcp.iter().map(|listener| name_of("tcp", listener.local_addr())));
        names.extend(self.sockets.syslog.iter().map(|(listener, _)| name_of("syslog", listener.local_addr())));
        let lines = names.iter().map(|name| format!("listening on {name}\n")).collect();
        logging::write_plain(lines);
        match &config.data {
            Some(folder) => tracing::info!(folder = %folder.display(), "keeping data"),
            None => tracing::info!("keeping nothing, so a restart forgets every event and deadline"),
        }
    }
}

impl SocketPorts {
    pub fn serve(self, ingest: &Arc<Ingest>, tasks: &mut JoinSet<()>) {
        let inputs = &ingest.shared.inputs;
        let mut spawn = |input, status, kind| tasks.spawn(serve_socket(Arc::clone(ingest), input, status, kind));
        if let Some(listener) = self.tcp {
            let status = inputs.add(name_of("tcp", listener.local_addr()), None);
            spawn(Input::connections("tcp", listener), status, SocketKind::Lines);
        }
        if let Some((listener, socket)) = self.syslog {
            let drops = DropWatch::new(&log_reporter());
            let status = inputs.add(name_of("syslog", listener.local_addr()), Some(Arc::clone(&drops.total)));
            spawn(Input::connections("syslog", listener), Arc::clone(&status), SocketKind::Syslog);
            let name = name_of("udp", socket.local_addr());
            let plan = ingest.shared.plan.get();
            let source = UdpSource::new(socket, Format::Syslog, plan.for_input(&name), SYSLOG_RECEIVE_BUFFER, drops);
            spawn(Input::single(name, source), status, SocketKind::Syslog);
        }
    }
}

fn name_of(scheme: &str, address: io::Result<SocketAddr>) -> String {
    address.map_or_else(|_| scheme.into(), |address| format!("{scheme}://{address}"))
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
