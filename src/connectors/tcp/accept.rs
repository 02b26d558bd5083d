//! Accepts connections, within a limit on how many are served at once.

use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::time::Duration;

use socket2::{SockRef, TcpKeepalive};
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tokio::time::sleep;

/// After a failure to accept, which mostly means that the process has run out of file descriptors.
const RETRY_DELAY: Duration = Duration::from_millis(100);
const KEEPALIVE_AFTER: Duration = Duration::from_secs(30);
const KEEPALIVE_INTERVAL: Duration = Duration::from_secs(10);

pub enum AcceptWarning {
    Failed(io::Error),
    /// The last free place has just been taken.
    LimitReached,
    /// A client has come while there is no free place.
    ClientWaits,
}

/// Spawns `serve` for each connection until `stop`, and then waits for those tasks to end.
///
/// Clients beyond the limit wait in the system's queue, so that nothing of theirs is lost.
pub async fn accept<F>(
    listener: TcpListener,
    max_connections: usize,
    stop: impl Future<Output = ()>,
    mut serve: impl FnMut(TcpStream, SocketAddr) -> F,
    warn: impl Fn(AcceptWarning),
) where
    F: Future<Output = ()> + Send + 'static,
{
    let mut stop = pin!(stop);
    let mut connections = JoinSet::new();
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept() => accepted,
            Some(_) = connections.join_next() => continue,
            () = &mut stop => break,
        };
        let (stream, peer) = match accepted {
            Ok(connection) => connection,
            Err(error) => {
                warn(AcceptWarning::Failed(error));
                sleep(RETRY_DELAY).await;
                continue;
            }
        };
        // Those that have ended do not count.
        while connections.try_join_next().is_some() {}
        if connections.len() >= max_connections {
            warn(AcceptWarning::ClientWaits);
            tokio::select! {
                _ = connections.join_next() => {}
                () = &mut stop => break,
            }
        }
        set_options(&stream);
        connections.spawn(serve(stream, peer));
        if connections.len() >= max_connections {
            warn(AcceptWarning::LimitReached);
        }
    }
    drop(listener);
    while connections.join_next().await.is_some() {}
}

/// Sends small writes at once, and probes a silent peer so that one which has vanished gives its place back.
fn set_options(stream: &TcpStream) {
    _ = stream.set_nodelay(true);
    let probes = TcpKeepalive::new().with_time(KEEPALIVE_AFTER).with_interval(KEEPALIVE_INTERVAL);
    _ = SockRef::from(stream).set_tcp_keepalive(&probes);
}
