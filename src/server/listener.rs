//! Accepts TCP connections, within a limit on how many are open.

use std::io;
use std::net::SocketAddr;
use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::JoinSet;

use super::client::{PROBE_AFTER, PROBE_EVERY};
use super::state::{Health, Phase};

const BACKLOG: u32 = 4096;
const ACCEPT_RETRY: Duration = Duration::from_millis(100);

pub fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4()? } else { TcpSocket::new_v6()? };
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    socket.listen(BACKLOG)
}

/// Serves up to `max_connections` at once, until the server stops and they have ended.
pub async fn accept<F>(
    health: &Health,
    listener: TcpListener,
    max_connections: usize,
    mut serve: impl FnMut(TcpStream, SocketAddr) -> F,
) where
    F: Future<Output = ()> + Send + 'static,
{
    let mut connections = JoinSet::new();
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept(), if connections.len() < max_connections => accepted,
            Some(_) = connections.join_next() => continue,
            () = health.reached(Phase::Stopping) => break,
        };
        match accepted {
            Ok((stream, peer)) => {
                set_options(&stream);
                connections.spawn(serve(stream, peer));
            }
            Err(error) => {
                tracing::warn!(cause = %error, help = "raise `ulimit -n`", "a connection cannot be accepted");
                tokio::time::sleep(ACCEPT_RETRY).await;
            }
        }
        if connections.len() >= max_connections {
            tracing::warn!(help = "raise --max-connections", "new connections have to wait");
        }
    }
    drop(listener);
    while connections.join_next().await.is_some() {}
}

/// Small writes go at once, and keep-alive probes find a peer that has vanished.
fn set_options(stream: &TcpStream) {
    _ = stream.set_nodelay(true);
    _ = SockRef::from(stream).set_tcp_keepalive(&TcpKeepalive::new().with_time(PROBE_AFTER).with_interval(PROBE_EVERY));
}
