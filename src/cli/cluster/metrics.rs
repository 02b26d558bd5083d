//! A worker's own tasks, for Prometheus, and its health.

use std::convert::Infallible;
use std::fmt::Write as _;
use std::sync::Arc;
use std::time::Duration;

use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::{Request, Response, StatusCode};
use hyper_util::rt::TokioIo;
use tokio::net::TcpListener;
use tokio::sync::Semaphore;
use tokio::time::{sleep, timeout};

use crate::cluster::{Report, TaskId, Worker};

const CONNECTIONS: usize = 64;
const PATIENCE: Duration = Duration::from_secs(10);

type Reading = fn(&Report) -> Option<f64>;

/// Its name, which says whether it is a counter, the only task that has it, what it means, and its value.
const METRICS: [(&str, Option<TaskId>, &str, Reading); 11] = [
    ("task_owned", None, "1 for each task that this worker runs", |_| Some(1.0)),
    ("task_lag_messages", None, "Messages in the task's inbox that it has yet to take", |task| {
        Some(task.backlog as f64)
    }),
    ("task_held", None, "Events or detections that wait for their turn", |task| Some(task.held as f64)),
    ("task_clock_seconds", None, "The event time that the task has reached", |task| Some(task.clock? as f64 / 1e9)),
    ("task_troubled", None, "1 while the task cannot run", |task| Some(task.trouble.is_some().into())),
    ("task_overflows_total", None, "Reports of attempts dropped past the limit", |task| Some(task.overflows as f64)),
    ("clock_held_back", Some(TaskId::Ingress), "1 while a source, an outage or a backlog holds the clock", |task| {
        Some(task.hold_up.is_some().into())
    }),
    ("events_total", Some(TaskId::Ingress), "Events read", |task| Some(task.read as f64)),
    ("rejected_total", Some(TaskId::Ingress), "Records that could not be read", |task| Some(task.rejected as f64)),
    ("late_total", Some(TaskId::Ingress), "Events that came behind the clock", |task| Some(task.late as f64)),
    ("detections_total", Some(TaskId::Egress), "Detections stored", |task| Some(task.detections as f64)),
];

fn render(worker: &Worker) -> String {
    let (reports, mut text) = (worker.reports(), String::new());
    for (name, only, help, reading) in METRICS {
        let kind = if name.ends_with("_total") { "counter" } else { "gauge" };
        _ = writeln!(text, "# HELP cantab_cluster_{name} {help}\n# TYPE cantab_cluster_{name} {kind}");
        for (task, report) in reports.iter().filter(|(task, _)| only.is_none_or(|only| only == *task)) {
            if let Some(value) = reading(report) {
                _ = writeln!(text, "cantab_cluster_{name}{{task=\"{task}\",worker=\"{}\"}} {value}", worker.id);
            }
        }
    }
    text
}

pub async fn serve(listener: TcpListener, worker: Arc<Worker>) {
    let places = Arc::new(Semaphore::new(CONNECTIONS));
    loop {
        let place = Arc::clone(&places).acquire_owned().await;
        let Ok((stream, _)) = listener.accept().await else {
            sleep(Duration::from_millis(100)).await;
            continue;
        };
        let worker = Arc::clone(&worker);
        let answer = service_fn(move |request: Request<_>| {
            let (status, body) = match request.uri().path() {
                "/metrics" => (StatusCode::OK, render(&worker)),
                "/healthz" => match worker.stall() {
                    Some(cause) => (StatusCode::SERVICE_UNAVAILABLE, cause + "\n"),
                    None => (StatusCode::OK, "ok\n".into()),
                },
                _ => (StatusCode::NOT_FOUND, "a worker serves /metrics and /healthz\n".into()),
            };
            let response = Response::builder().status(status).header("content-type", "text/plain; version=0.0.4");
            std::future::ready(Ok::<_, Infallible>(response.body(body).expect("its parts are valid")))
        });
        tokio::spawn(async move {
            let connection = http1::Builder::new().keep_alive(false).serve_connection(TokioIo::new(stream), answer);
            _ = timeout(PATIENCE, connection).await;
            drop(place);
        });
    }
}
