//! Speaks HTTP on each connection of the HTTP port, or refuses it if there are too many.

use std::collections::VecDeque;
use std::error::Error;
use std::io;
use std::net::SocketAddr;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use axum::Router;
use hyper::server::conn::http1;
use hyper::service::{Service, service_fn};
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use serde_json::json;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, oneshot};
use tokio::time::{sleep, timeout};

use super::connection::{Connection, WriteTimeout};
use super::routes::router;
use super::services::Services;
use crate::connectors::tcp;
use crate::server::listener;
use crate::server::state::{Phase, Shared};

/// Bounds a request's head, and what a connection buffers for a subscriber that has stalled.
const CONNECTION_BUFFER: usize = 128 << 10;
/// How many connections past the limit are given time to read their refusal. Each further one evicts the oldest.
const REFUSALS_AT_ONCE: usize = 128;
/// An evicted connection still gets this long, since its task may not have run yet.
const EVICTION_DELAY: Duration = Duration::from_millis(20);
/// How long a client's remaining bytes are read and discarded before its connection is closed.
const LINGER: Duration = Duration::from_secs(2);

/// Runs until the server stops and the connections have ended.
pub async fn serve(services: Arc<Services>, listener: TcpListener) {
    let shared = &services.shared;
    let router = router(&services);
    let max_connections = shared.config.limits.connections;
    let mut admissions = Admissions { permits: Arc::new(Semaphore::new(max_connections)), refusals: VecDeque::new() };
    let serve_one = |stream, peer| {
        let shared = Arc::clone(shared);
        let router = router.clone();
        let admission = admissions.admit();
        async move {
            match admission {
                Admission::Served(_permit) => run_connection(&shared, stream, peer, Some(router)).await,
                Admission::Refused { evicted } => tokio::select! {
                    biased;
                    () = run_connection(&shared, stream, peer, None) => {}
                    () = wait_for_eviction(evicted) => {}
                },
            }
        }
    };
    // The extra room is for connections that are being refused, and for those that are being evicted.
    let max_open = max_connections + 2 * REFUSALS_AT_ONCE;
    tcp::accept(listener, max_open, listener::stop_signal(&shared.health), serve_one, listener::log_warning).await;
}

struct Admissions {
    permits: Arc<Semaphore>,
    /// The latest refusals. Dropping one of these evicts its connection.
    refusals: VecDeque<oneshot::Sender<()>>,
}

enum Admission {
    Served(OwnedSemaphorePermit),
    Refused { evicted: oneshot::Receiver<()> },
}

impl Admissions {
    fn admit(&mut self) -> Admission {
        if let Ok(permit) = Arc::clone(&self.permits).try_acquire_owned() {
            return Admission::Served(permit);
        }
        if self.refusals.len() == REFUSALS_AT_ONCE {
            self.refusals.pop_front();
        }
        let (sender, evicted) = oneshot::channel();
        self.refusals.push_back(sender);
        Admission::Refused { evicted }
    }
}

async fn wait_for_eviction(evicted: oneshot::Receiver<()>) {
    _ = evicted.await;
    sleep(EVICTION_DELAY).await;
}

/// With no router, the connection is refused.
async fn run_connection(shared: &Shared, stream: TcpStream, peer: SocketAddr, router: Option<Router>) {
    let connection = Connection::new(peer);
    let limit = shared.config.limits.timeout;
    let stream = WriteTimeout::new(stream, connection.clone(), limit);
    let Some(tls) = &shared.config.tls else { return answer(shared, stream, connection, router).await };
    match timeout(limit, tls.acceptor().accept(stream)).await {
        Ok(Ok(stream)) => answer(shared, stream, connection, router).await,
        Ok(Err(error)) => tracing::warn!(%peer, cause = %error, "a TLS handshake failed"),
        Err(_) => {}
    }
}

async fn answer(
    shared: &Shared,
    mut stream: impl AsyncRead + AsyncWrite + Send + Unpin,
    connection: Connection,
    router: Option<Router>,
) {
    let may_still_be_sending = match router {
        Some(router) => answer_requests(shared, &mut stream, connection, router).await,
        None => refuse(shared, &mut stream).await.is_ok(),
    };
    // Closing with unread bytes resets the connection, and a client that is still sending would lose the answer.
    if may_still_be_sending {
        _ = timeout(LINGER, tokio::io::copy(&mut stream, &mut tokio::io::sink())).await;
    }
}

/// Answers requests until the connection is to end. Says whether the client may still be sending.
async fn answer_requests(
    shared: &Shared,
    stream: impl AsyncRead + AsyncWrite + Send + Unpin,
    connection: Connection,
    router: Router,
) -> bool {
    let routes = TowerToHyperService::new(router);
    let service = service_fn(|mut request: hyper::Request<_>| {
        connection.start_request();
        request.extensions_mut().insert(connection.clone());
        routes.call(request)
    });
    let limit = shared.config.limits.timeout;
    let mut builder = http1::Builder::new();
    builder.timer(TokioTimer::new()).header_read_timeout(limit).max_buf_size(CONNECTION_BUFFER);
    let mut serving = pin!(builder.serve_connection(TokioIo::new(stream), service));
    // A client with no token could otherwise keep its place for ever, with requests that need none.
    let lacks_token = async {
        sleep(limit).await;
        shared.config.access.tokens.is_some() && !connection.is_authenticated()
    };
    let access = &shared.config.access;
    // A stream or a pull would otherwise outlast its token.
    let is_revoked = access.wait_until(|| connection.token().is_some_and(|token| !access.is_current(&token)));
    tokio::select! {
        () = is_revoked => false,
        ended = serving.as_mut() => !ended.is_err_and(|error| is_connection_lost(&error)),
        true = lacks_token => {
            serving.as_mut().graceful_shutdown();
            // The request that is under way may be the first to show a token.
            if timeout(limit, serving.as_mut()).await.is_err() && connection.is_authenticated() {
                _ = serving.await;
            }
            false
        }
        () = shared.health.reached(Phase::Stopping) => {
            serving.as_mut().graceful_shutdown();
            _ = serving.await;
            false
        }
    }
}

fn is_connection_lost(error: &hyper::Error) -> bool {
    error.is_timeout() || error.source().is_some_and(|cause| cause.is::<io::Error>())
}

/// Answers 503 without waiting for a request.
async fn refuse(shared: &Shared, stream: &mut (impl AsyncWrite + Unpin)) -> io::Result<()> {
    let limit = shared.config.limits.connections;
    let cause = format!("the limit of {limit} connections is reached; raise --max-connections");
    tracing::warn!(cause, "a connection was refused");
    let body = json!({"error": cause}).to_string();
    let head =
        "HTTP/1.1 503 Service Unavailable\r\ncontent-type: application/json\r\nretry-after: 1\r\nconnection: close";
    stream.write_all(format!("{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len()).as_bytes()).await?;
    stream.shutdown().await
}
