//! A worker's HTTP port: `/metrics` and `/healthz`.

use std::convert::Infallible;
use std::future::{pending, ready};
use std::sync::Arc;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;

use super::metrics;
use crate::cluster::Worker;
use crate::connectors::tcp;

const MAX_CONNECTIONS: usize = 64;
const CONNECTION_TIMEOUT: Duration = Duration::from_secs(10);

pub async fn serve(listener: TcpListener, worker: Arc<Worker>) {
    let serve = |stream, _| serve_connection(stream, Arc::clone(&worker));
    tcp::accept(listener, MAX_CONNECTIONS, pending(), serve, |_| {}).await;
}

async fn serve_connection(stream: TcpStream, worker: Arc<Worker>) {
    let service = service_fn(|request: Request<_>| ready(Ok::<_, Infallible>(respond(request.uri().path(), &worker))));
    let connection = http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), service);
    _ = timeout(CONNECTION_TIMEOUT, connection).await;
}

fn respond(path: &str, worker: &Worker) -> Response<String> {
    let (status, body) = match path {
        "/metrics" => (StatusCode::OK, metrics::render(worker)),
        "/healthz" => match worker.describe_stall() {
            Some(cause) => (StatusCode::SERVICE_UNAVAILABLE, cause + "\n"),
            None => (StatusCode::OK, "ok\n".into()),
        },
        _ => (StatusCode::NOT_FOUND, "a worker serves /metrics and /healthz\n".into()),
    };
    let response = Response::builder().status(status).header("content-type", "text/plain; version=0.0.4");
    response.body(body).expect("its parts are valid")
}
