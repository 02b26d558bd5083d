//! Accepts connections, within the limit on them, and speaks HTTP on those of the HTTP port.

use std::collections::VecDeque;
use std::error::Error;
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
use tokio::sync::{Semaphore, oneshot};
use tokio::task::JoinSet;
use tokio::time::{sleep, timeout};

use super::connection::{Connection, WriteTimeout};
use super::handle::{Handle, Phase};

const QUEUED_CONNECTIONS: u32 = 4096;
/// Bounds a request's head, and what a connection buffers for a subscriber that has stalled.
const CONNECTION_BUFFER: usize = 128 << 10;
/// How many connections past the limit are given time to read their refusal. Each further one cuts the oldest short.
const REFUSALS_AT_ONCE: usize = 128;
const LINGER: Duration = Duration::from_secs(2);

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
pub async fn accept<F>(
    handle: &Handle,
    listener: TcpListener,
    most: usize,
    mut serve: impl FnMut(TcpStream, SocketAddr) -> F,
) where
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
                tracing::warn!(cause = %error, help = "raise `ulimit -n`", "a connection cannot be accepted");
                sleep(Duration::from_millis(100)).await;
            }
        }
        if connections.len() >= most {
            tracing::warn!(help = "raise --max-connections", "new connections have to wait");
        }
    }
    drop(listener);
    while connections.join_next().await.is_some() {}
}

pub async fn http(handle: Handle, listener: TcpListener, router: Router) {
    let limits = handle.config.limits;
    let places = Arc::new(Semaphore::new(limits.connections));
    let mut refusals = VecDeque::new();
    let serve = |stream, peer| {
        let (handle, router) = (handle.clone(), router.clone());
        let place = Arc::clone(&places).try_acquire_owned().map_err(|_| {
            if refusals.len() == REFUSALS_AT_ONCE {
                refusals.pop_front();
            }
            let (sender, cut_short) = oneshot::channel::<()>();
            refusals.push_back(sender);
            cut_short
        });
        async move {
            match place {
                Ok(_place) => connect(&handle, stream, peer, Some(router)).await,
                Err(cut_short) => tokio::select! {
                    biased;
                    () = connect(&handle, stream, peer, None) => {}
                    // It gets a moment to write, since it may not have had a turn yet.
                    () = async { _ = cut_short.await; sleep(Duration::from_millis(20)).await } => {}
                },
            }
        }
    };
    accept(&handle, listener, limits.connections + 2 * REFUSALS_AT_ONCE, serve).await;
}

/// With no router, the connection is one too many.
async fn connect(handle: &Handle, stream: TcpStream, peer: SocketAddr, router: Option<Router>) {
    let (connection, patience) = (Connection::new(peer), handle.config.limits.timeout);
    let stream = WriteTimeout::new(stream, connection.clone(), patience);
    let Some(tls) = &handle.config.tls else { return answer(handle, stream, connection, router).await };
    match timeout(patience, tls.accept(stream)).await {
        Ok(Ok(stream)) => answer(handle, stream, connection, router).await,
        Ok(Err(error)) => {
            tracing::warn!(%peer, cause = %error, "a TLS handshake failed")
        }
        Err(_) => {}
    }
}

async fn answer(
    handle: &Handle,
    mut stream: impl AsyncRead + AsyncWrite + Send + Unpin,
    connection: Connection,
    router: Option<Router>,
) {
    let may_be_sending = match router {
        Some(router) => converse(handle, &mut stream, connection, router).await,
        None => refuse(handle, &mut stream).await.is_ok(),
    };
    // Closing with unread bytes resets the connection, and a client that is still sending would lose the answer.
    if may_be_sending {
        _ = timeout(LINGER, tokio::io::copy(&mut stream, &mut tokio::io::sink())).await;
    }
}

/// Answers requests until the connection is to end, and says whether the client may not know that yet.
async fn converse(
    handle: &Handle,
    stream: impl AsyncRead + AsyncWrite + Send + Unpin,
    connection: Connection,
    router: Router,
) -> bool {
    let (routes, own) = (TowerToHyperService::new(router), connection.clone());
    let service = service_fn(move |mut request: hyper::Request<_>| {
        own.start_request();
        request.extensions_mut().insert(own.clone());
        routes.call(request)
    });
    let patience = handle.config.limits.timeout;
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(patience).max_buf_size(CONNECTION_BUFFER);
    let mut serving = std::pin::pin!(builder.serve_connection(TokioIo::new(stream), service));
    // A client with no token could otherwise keep its place for ever, with requests that need none.
    let lacks_token = async {
        sleep(patience).await;
        handle.config.access.tokens.is_some() && !connection.is_authenticated()
    };
    tokio::select! {
        ended = serving.as_mut() => {
            let has_failed = |error: hyper::Error| error.is_timeout() || error.source().is_some_and(|cause| cause.is::<io::Error>());
            !ended.is_err_and(has_failed)
        }
        true = lacks_token => {
            serving.as_mut().graceful_shutdown();
            // The request that is under way may be the first to show a token.
            if timeout(patience, serving.as_mut()).await.is_err() && connection.is_authenticated() {
                _ = serving.await;
            }
            false
        }
        () = handle.reached(Phase::Stopping) => {
            serving.as_mut().graceful_shutdown();
            _ = serving.await;
            false
        }
    }
}

async fn refuse(handle: &Handle, stream: &mut (impl AsyncWrite + Unpin)) -> io::Result<()> {
    let cause =
        format!("the limit of {} connections is reached; raise --max-connections", handle.config.limits.connections);
    tracing::warn!(cause, "a connection was refused");
    let body = json!({"error": cause}).to_string();
    let head =
        "HTTP/1.1 503 Service Unavailable\r\ncontent-type: application/json\r\nretry-after: 1\r\nconnection: close";
    stream.write_all(format!("{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len()).as_bytes()).await?;
    stream.shutdown().await
}
