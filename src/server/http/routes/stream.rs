//! `GET /v1/events`: Server-Sent Events, or JSON Lines.

use std::convert::Infallible;
use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::{Extension, State};
use axum::http::{HeaderMap, HeaderValue, Uri};
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use serde::Deserialize;
use tokio::time::Instant;
use utoipa::IntoParams;

use crate::broker::Seq;
use crate::server::error::Result;
use crate::server::http::answers::Delivery;
use crate::server::http::connection::Connection;
use crate::server::http::framing::{Framing, KeepAlive, KeepAliveSpan, last_event_id};
use crate::server::http::guard::Caller;
use crate::server::http::parameters::{FilterParameters, MINUTE, Parameters, Span};
use crate::server::http::services::WithServices;
use crate::server::state::{EventLog, Health, Phase};
use crate::server::subscriptions::{Lingering, Start, Subscription};
use crate::server::tasks::duration;

/// About the most that is written at once.
const CHUNK_BYTES: usize = 32 << 10;

const DEFAULT_LINGER: Duration = Duration::from_secs(30);

type Linger = Span<0, { 5 * MINUTE }>;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct StreamParameters {
    /// If false, it ends at the end of the log.
    #[param(default = true)]
    follow: Option<bool>,
    /// The log that `from` counts in.
    log: Option<String>,
    /// How long the pattern's detector, the logging of a table's changes, and what links bring for it outlast the stream.
    #[param(inline, default = "30s")]
    linger: Option<Linger>,
    /// After this long with nothing else, it sends an empty line, or a comment. Server-Sent Events do after `15s` anyway.
    #[param(inline)]
    keep_alive: Option<KeepAliveSpan>,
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
            ("Cantab-In-Force" = bool, description = "With links, whether every broker that can be reached sends what it wants."),
            ("Cantab-Warnings" = String, description = "If it may never deliver, a JSON list of the reasons."),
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
    let last_seen = last_event_id(&headers)?;
    let start = resume_point(log, options.log.as_deref(), last_seen, filter.start(log).await?);
    let subscriptions = &services.subscriptions;
    let (compiled, warnings) = subscriptions.compile_with_advice(filter.into_spec(), &subscriber.viewer).await?;
    let subscription =
        subscriptions.open_stream(&compiled, subscriber.name, start, options.follow.unwrap_or(true)).await?;
    let is_in_force = match subscription.interest() {
        Some(interest) => interest.await_in_force().await,
        None => None,
    };
    connection.start_streaming();

    let framing = Framing::accepted_by(&headers);
    let first = subscription.resume_point(start);
    let head = [("cantab-log", log.id.clone()), ("cantab-from", first.to_string())];
    let warnings = (!warnings.is_empty()).then(|| [("cantab-warnings", in_header(&warnings))]);
    // A browser that has had an id sends it when it comes back, even if no event came with it.
    let needs_id = framing == Framing::ServerSentEvents && last_seen.is_none() && start != Start::Restarted;
    let opening = (needs_id && first <= log.seqs().end).then(|| Bytes::from(format!("id: {}\n\n", first - 1)));
    let running = services.shared.plan.get();
    let is_table = |name: &str| running.program.tables().any(|(_, table)| table.name == name);
    let has_something_to_keep =
        is_in_force.is_some() || compiled.pattern.is_some() || compiled.filter.named_types().any(is_table);
    let linger = options.linger.map_or(DEFAULT_LINGER, |span| duration(span.0));
    let stream = Box::new(Stream {
        health: Arc::clone(&services.shared.health),
        subscription,
        framing,
        keep_alive: KeepAlive::new(framing, options.keep_alive),
        linger: if has_something_to_keep { linger } else { Duration::ZERO },
        lingering: Arc::clone(&subscriptions.lingering),
        has_ended: false,
    });
    let chunks = stream::unfold(stream, async |mut stream| Some((stream.next_chunk().await?, stream)));
    let body = Body::from_stream(stream::iter(opening).chain(chunks).map(Ok::<_, Infallible>));
    let in_force = is_in_force.map(|is_in_force| [("cantab-in-force", is_in_force.to_string())]);
    Ok((framing.headers(), head, warnings, in_force, body).into_response())
}

/// As JSON in ASCII, which is all that clients agree on in a header.
fn in_header(texts: &[String]) -> HeaderValue {
    let json = serde_json::to_string(texts).expect("they are texts");
    let escape = |unit: u16| if unit < 0x7f { char::from(unit as u8).to_string() } else { format!("\\u{unit:04x}") };
    HeaderValue::try_from(json.encode_utf16().map(escape).collect::<String>()).expect("JSON escapes control characters")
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
    keep_alive: KeepAlive,
    /// How long its pattern's detector, its tables' changes and its interest are kept for a client that comes back.
    linger: Duration,
    lingering: Arc<Lingering>,
    has_ended: bool,
}

impl Stream {
    async fn next_chunk(&mut self) -> Option<Bytes> {
        let new_events = Arc::clone(&self.subscription.new_events);
        let framing = self.framing;
        let mut chunk = String::new();
        let quiet_since = Instant::now();
        while !self.has_ended {
            if self.keep_alive.is_due(quiet_since) {
                return Some(self.keep_alive.chunk());
            }
            let has_new_events = new_events.0.notified();
            // This is asked before reading, so that no event can be logged between the last read and the end.
            let expects_more = self.subscription.subscriber().is_some() && self.health.phase() < Phase::Stopped;
            let reading = self.subscription.read(|item| {
                framing.write(item.seq, item.record.json, &mut chunk);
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
                    () = self.keep_alive.until_due(quiet_since) => {}
                }
            }
        }
        None
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        if !self.linger.is_zero() && !self.has_ended {
            self.lingering.keep(&mut self.subscription, self.linger);
        }
    }
}
