//! `GET /v1/events`: Server-Sent Events, or JSON Lines.

use std::convert::Infallible;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::extract::{Extension, State};
use axum::http::{HeaderMap, Uri, header};
use axum::response::{IntoResponse, Response};

use super::Caller;
use super::parameters::{MINUTE, OF_A_WISH, Parameters, parse_seq};
use crate::server::connection::Connection;
use crate::server::duration;
use crate::server::error::{Error, Result};
use crate::server::handle::{Handle, Phase};
use crate::server::subscription::{Start, Subscription};

/// About the most that is written at once.
const PIECE: usize = 32 << 10;
/// Proxies close a stream that says nothing.
const KEEP_ALIVE: Duration = Duration::from_secs(15);

struct Stream {
    handle: Handle,
    subscription: Subscription,
    is_sse: bool,
    /// How long its pattern's detector is kept for a client that comes back.
    linger: Duration,
    has_ended: bool,
}

pub async fn get(
    State(handle): State<Handle>,
    Caller(grant): Caller,
    Extension(connection): Extension<Connection>,
    uri: Uri,
    headers: HeaderMap,
) -> Result<Response> {
    let subscriber = grant.subscribe()?;
    let parameters =
        Parameters::new(&uri, &[], &[&OF_A_WISH[..], &["detections", "follow", "log", "linger"]].concat())?;
    let last_seen = headers.get("last-event-id").map(|id| {
        id.to_str().ok().and_then(parse_seq).ok_or_else(|| Error::invalid("Last-Event-ID must be a sequence number"))
    });
    let (log, end) = (parameters.text("log")?, handle.first_wanted(Start::Now, None));
    let start = match (last_seen.transpose()?, parameters.start()?) {
        _ if log.as_ref().is_some_and(|log| *log != handle.log_id) => Start::Restarted,
        (Some(seq), _) if seq >= end => Start::Restarted,
        (Some(seq), _) => Start::At(seq + 1),
        // It has read further than this log goes, as after a data folder is restored from a copy.
        (None, Start::At(seq)) if log.is_some() && seq > end => Start::Restarted,
        (None, start) => start,
    };
    let linger = duration(parameters.span("linger", 0, 5 * MINUTE)?.unwrap_or(0));
    let follows = parameters.switch("follow")?.unwrap_or(true);
    let subscription = handle.subscribe(parameters.wish()?, subscriber, start, follows).await?;
    connection.start_streaming();
    let accepts =
        |value: &axum::http::HeaderValue| value.to_str().is_ok_and(|types| types.contains("text/event-stream"));
    let is_sse = headers.get_all(header::ACCEPT).iter().any(accepts);
    let head = [
        ("content-type", if is_sse { "text/event-stream" } else { "application/x-ndjson" }.into()),
        ("cache-control", "no-store".into()),
        ("x-accel-buffering", "no".into()),
        ("cantab-log", handle.log_id.clone()),
        ("cantab-from", subscription.next().to_string()),
    ];
    let stream = Box::new(Stream { handle, subscription, is_sse, linger, has_ended: false });
    let pieces = futures_util::stream::unfold(stream, async |mut stream| {
        Some((Ok::<_, Infallible>(stream.next_piece().await?), stream))
    });
    Ok((head, Body::from_stream(pieces)).into_response())
}

impl Stream {
    async fn next_piece(&mut self) -> Option<Bytes> {
        let (bell, is_sse, mut piece) = (self.subscription.bell.clone(), self.is_sse, String::new());
        while !self.has_ended {
            let rung = bell.0.notified();
            let is_complete = self.subscription.feed().is_none() || *self.handle.phase.borrow() == Phase::Stopped;
            let mut write = |seq, event: &str| {
                let mut digits = itoa::Buffer::new();
                piece.reserve(event.len() + 40);
                piece.extend(match is_sse {
                    true => ["id: ", digits.format(seq), "\ndata: ", event, "\n\n"],
                    false => ["{\"seq\":", digits.format(seq), ",\"event\":", event, "}\n"],
                });
                piece.len() < PIECE
            };
            let is_all = self.subscription.read(&mut write).await;
            self.has_ended = is_all && is_complete;
            if let Some(overrun) = self.subscription.overrun {
                let (seq, notice) = self.subscription.end_notice(overrun);
                write(seq, &notice);
                self.has_ended = true;
            }
            if !piece.is_empty() {
                return Some(piece.into());
            } else if is_all && !is_complete {
                tokio::select! {
                    biased;
                    () = rung => {}
                    () = self.handle.reached(Phase::Stopped) => {}
                    () = tokio::time::sleep(KEEP_ALIVE), if is_sse => return Some(Bytes::from_static(b":\n\n")),
                }
            }
        }
        None
    }
}

impl Drop for Stream {
    fn drop(&mut self) {
        if let Some(watch) = self.subscription.watch.take().filter(|_| !self.linger.is_zero() && !self.has_ended) {
            let lingered = tokio::time::sleep(self.linger);
            tokio::spawn(async move {
                lingered.await;
                drop(watch);
            });
        }
    }
}
