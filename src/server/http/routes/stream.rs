//! `GET /v1/events`: Server-Sent Events, or JSON Lines.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::{Extension, State};
use axum::http::{HeaderMap, Uri};
use axum::response::{IntoResponse, Response};
use serde::Deserialize;
use utoipa::IntoParams;

use crate::broker::{Classes, Seq};
use crate::server::error::Result;
use crate::server::http::answers::Delivery;
use crate::server::http::connection::Connection;
use crate::server::http::framing::{Framing, KEEP_ALIVE, SSE_COMMENT, last_event_id};
use crate::server::http::guard::Caller;
use crate::server::http::parameters::{FilterParameters, MINUTE, Parameters, Span};
use crate::server::http::services::WithServices;
use crate::server::state::{EventLog, Health, Phase};
use crate::server::subscriptions::{FilterSpec, Start, Subscription};
use crate::server::tasks::duration;

/// About the most that is written at once.
const CHUNK_BYTES: usize = 32 << 10;

type Linger = Span<0, { 5 * MINUTE }>;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct StreamParameters {
    /// Leaves out all but what rules derive.
    #[param(default = false)]
    detections: Option<bool>,
    /// If false, it ends at the end of the log.
    #[param(default = true)]
    follow: Option<bool>,
    /// The log that `from` counts in.
    log: Option<String>,
    /// How long the pattern's detector, or the logging of a table's changes, outlasts the stream.
    #[param(value_type = Option<String>, default = "0s")]
    linger: Option<Linger>,
}

/// Stream events
#[utoipa::path(
    get,
    path = "/v1/events",
    operation_id = "stream",
    params(FilterParameters, StreamParameters, ("Last-Event-ID" = Option<u64>, Header, nullable = false)),
    responses((
        status = 200,
        description = "Server-Sent Events if they are asked for, and otherwise a Delivery on each line.",
        headers(
            ("Cantab-Log" = String, description = "The log's id."),
            ("Cantab-From" = u64, description = "Where the stream starts."),
        ),
        content((Delivery = "application/x-ndjson"), (String = "text/event-stream")),
    )),
)]
pub async fn get(
    State(services): WithServices,
    Caller(caller): Caller,
    Extension(connection): Extension<Connection>,
    uri: Uri,
    headers: HeaderMap,
) -> Result<Response> {
    let subscriber = caller.subscribe()?;
    let mut parameters = Parameters::new(&uri, &[])?;
    let filter: FilterParameters = parameters.take()?;
    let options: StreamParameters = parameters.take()?;
    parameters.finish()?;

    let log = &services.shared.log;
    let start = resume_point(log, options.log.as_deref(), last_event_id(&headers)?, filter.start(log).await?);
    let classes = if options.detections == Some(true) { Classes::Detections } else { Classes::All };
    let spec = FilterSpec { classes, ..filter.into_spec() };
    let follows = options.follow.unwrap_or(true);
    let subscription = services.subscriptions.open_stream(spec, subscriber, start, follows).await?;
    connection.start_streaming();

    let framing = Framing::accepted_by(&headers);
    let head = [("cantab-log", log.id.clone()), ("cantab-from", subscription.resume_point(start).to_string())];
    let stream = Box::new(Stream {
        health: Arc::clone(&services.shared.health),
        subscription,
        framing,
        linger: options.linger.map_or(Duration::ZERO, |span| duration(span.0)),
        has_ended: false,
    });
    let chunks = futures_util::stream::unfold(stream, async |mut stream| {
        let chunk = stream.next_chunk().await?;
        Some((Ok::<_, Infallible>(chunk), stream))
    });
    Ok((framing.headers(), head, Body::from_stream(chunks)).into_response())
}

/// `log_id` names the log that the client was reading, if it says.
fn resume_point(log: &EventLog, log_id: Option<&str>, last_seen: Option<Seq>, from: Start) -> Start {
    if log_id.is_some_and(|id| id != log.id) {
        return Start::Restarted;
    }
    // A client has read further than this log goes if, for example, the data folder was restored from a copy.
    let end = log.seqs().end;
    match (last_seen, from) {
        (Some(seq), _) if seq >= end => Start::Restarted,
        (Some(seq), _) => Start::At(seq + 1),
        (None, Start::At(seq)) if log_id.is_some() && seq > end => Start::Restarted,
        (None, from) => from,
    }
}

struct Stream {
    health: Arc<Health>,
    subscription: Subscription,
    framing: Framing,
    /// How long its pattern's detector, and its tables' changes, are kept for a client that comes back.
    linger: Duration,
    has_ended: bool,
}

impl Stream {
    async fn next_chunk(&mut self) -> Option<Bytes> {
        let new_events = Arc::clone(&self.subscription.new_events);
        let framing = self.framing;
        let mut chunk = String::new();
        while !self.has_ended {
            let has_new_events = new_events.0.notified();
            // This is asked before reading, so that no event can be logged between the last read and the end.
            let expects_more = self.subscription.subscriber().is_some() && self.health.phase() < Phase::Stopped;
            let reading = self.subscription.read(|item| {
                framing.write(item.seq, item.json, &mut chunk);
                chunk.len() < CHUNK_BYTES
            });
            let has_read_all = reading.await;
            self.has_ended = has_read_all && !expects_more;
            if let Some(overrun) = self.subscription.overrun {
                framing.write(
                    self.subscription.next_place().seq - 1,
                    &self.subscription.end_notice(overrun),
                    &mut chunk,
                );
                self.has_ended = true;
            }
            if !chunk.is_empty() {
                return Some(chunk.into());
            }
            if has_read_all && expects_more {
                tokio::select! {
                    biased;
                    () = has_new_events => {}
                    () = self.health.reached(Phase::Stopped) => {}
                    () = tokio::time::sleep(KEEP_ALIVE), if framing == Framing::ServerSentEvents => {
                        return Some(Bytes::from_static(SSE_COMMENT));
                    }
                }
            }
        }
        None
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        if self.linger.is_zero() || self.has_ended {
            return;
        }
        let kept = (self.subscription.pattern_handle.take(), Arc::clone(&self.subscription.named_types));
        let lingering = tokio::time::sleep(self.linger);
        tokio::spawn(async move {
            lingering.await;
            drop(kept);
        });
    }
}
