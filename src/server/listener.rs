//! What the server's TCP ports share: how they are bound, when they stop, and what they log.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;

use tokio::net::{TcpListener, TcpSocket};
use tracing::warn;

use super::state::{Health, Phase};
use crate::connectors::StopSignal;
use crate::connectors::tcp::AcceptWarning;

const BACKLOG: u32 = 4096;

pub fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

pub fn stop_signal(health: &Arc<Health>) -> StopSignal {
    let health = Arc::clone(health);
    Box::pin(async move { health.reached(Phase::Stopping).await })
}

pub fn log_warning(warning: AcceptWarning) {
    match warning {
        AcceptWarning::Failed(error) => {
            warn!(cause = %error, help = "raise `ulimit -n`", "a connection cannot be accepted");
        }
        AcceptWarning::LimitReached => warn!(help = "raise --max-connections", "new connections have to wait"),
        AcceptWarning::ClientWaits => {}
    }
}
