//! Accepts connections, within the limit on them, and speaks HTTP on those of the HTTP port.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use serde_json::json;
use socket2::{SockRef, TcpKeepalive};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tokio::time::timeout;

use super::handle::{Handle, Phase};

const QUEUED_CONNECTIONS: u32 = 4096;
/// Bounds a request's head, and what a connection buffers for a subscriber that has stalled.
const CONNECTION_BUFFER: usize = 128 << 10;
/// How many connections past the limit are told so at once. Any more wait in the system's queue.
const REFUSALS_AT_ONCE: usize = 16;

/// Who sent a request.
#[derive(Clone)]
pub struct Peer(pub Arc<str>);

pub fn bind(address: SocketAddr) -> io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(cfg!(unix))?;
    socket.bind(address)?;
    socket.listen(QUEUED_CONNECTIONS)
}

/// Sends small writes at once, and finds out in the end about a peer that has vanished.
pub fn tune(stream: &TcpStream) {
    _ = stream.set_nodelay(true);
    let probes = TcpKeepalive::new().with_time(Duration::from_secs(30)).with_interval(Duration::from_secs(10));
    _ = SockRef::from(stream).set_tcp_keepalive(&probes);
}

/// Serves up to `most` connections at once, until the server stops and they have ended.
pub async fn accept<F>(handle: &Handle, listener: TcpListener, most: usize, serve: impl Fn(TcpStream, SocketAddr) -> F)
where
    F: Future<Output = ()> + Send + 'static,
{
    let mut connections = JoinSet::new();
    loop {
        let accepted = tokio::select! {
            accepted = listener.accept(), if connections.len() < most => accepted,
            Some(_) = connections.join_next() => continue,
            () = handle.reached(Phase::Stopping) => break,
        };
        match accepted {
            Ok((stream, peer)) => {
                tune(&stream);
                connections.spawn(serve(stream, peer));
            }
            Err(error) => {
                let fields = json!({"cause": error.to_string(), "mend": "raise `ulimit -n`"});
                handle.journal.warn("a connection cannot be accepted", fields);
                tokio::time::sleep(Duration::from_millis(100)).await;
            }
        }
        if connections.len() >= most {
            handle.journal.warn("new connections have to wait", json!({"mend": "raise --max-connections"}));
        }
    }
    drop(listener);
    while connections.join_next().await.is_some() {}
}

pub async fn http(handle: Handle, listener: TcpListener, router: Router) {
    let limits = handle.config.limits;
    let places = Arc::new(Semaphore::new(limits.connections));
    let serve = |stream, peer| {
        let (handle, place) = (handle.clone(), Arc::clone(&places).try_acquire_owned());
        let router = place.is_ok().then(|| router.clone());
        async move {
            match &handle.config.tls {
                None => converse(&handle, stream, peer, router).await,
                Some(tls) => match timeout(limits.timeout, tls.accept(stream)).await {
                    Ok(Ok(stream)) => converse(&handle, stream, peer, router).await,
                    Ok(Err(error)) => {
                        handle
                            .journal
                            .warn("a TLS handshake failed", json!({"peer": peer, "cause": error.to_string()}));
                    }
                    Err(_) => {}
                },
            }
            drop(place);
        }
    };
    accept(&handle, listener, limits.connections + REFUSALS_AT_ONCE, serve).await;
}

/// With no router, the connection is one too many.
async fn converse(
    handle: &Handle,
    mut stream: impl AsyncRead + AsyncWrite + Send + Unpin,
    peer: SocketAddr,
    router: Option<Router>,
) {
    let limits = handle.config.limits;
    if let Some(router) = router {
        let (routes, peer) = (TowerToHyperService::new(router), Peer(format!("http://{peer}").into()));
        let service = service_fn(move |mut request: hyper::Request<_>| {
            request.extensions_mut().insert(peer.clone());
            routes.call(request)
        });
        let mut builder = http1::Builder::new();
        builder.timer(TokioTimer::new()).header_read_timeout(limits.timeout).max_buf_size(CONNECTION_BUFFER);
        let mut connection = std::pin::pin!(builder.serve_connection(TokioIo::new(&mut stream), service));
        tokio::select! {
            ended = connection.as_mut() => if ended.is_err_and(|error| error.is_timeout()) { return },
            () = handle.reached(Phase::Stopping) => {
                connection.as_mut().graceful_shutdown();
                _ = connection.await;
                return;
            }
        }
    } else {
        let cause = format!("the limit of {} connections is reached; raise --max-connections", limits.connections);
        handle.journal.warn("a connection was refused", json!({"cause": cause}));
        let body = json!({"error": cause}).to_string();
        let head =
            "HTTP/1.1 503 Service Unavailable\r\ncontent-type: application/json\r\nretry-after: 1\r\nconnection: close";
        _ = stream.write_all(format!("{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len()).as_bytes()).await;
        _ = stream.shutdown().await;
    }
    // Closing with unread bytes resets the connection, and a client that is still sending would lose the answer.
    _ = timeout(Duration::from_secs(2), tokio::io::copy(&mut stream, &mut tokio::io::sink())).await;
}
