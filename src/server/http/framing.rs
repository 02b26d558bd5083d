//! How a stream's items are written: as Server-Sent Events, or as JSON Lines.

use std::time::Duration;

use axum::body::Bytes;
use axum::http::{HeaderMap, header};
use tokio::time::Instant;

use super::answers::write_delivery;
use super::parameters::{MINUTE, Span, parse_seq};
use crate::broker::Seq;
use crate::event::time::SECOND;
use crate::server::error::{Error, Result};
use crate::server::tasks::duration;

/// Proxies close a stream that says nothing.
const SSE_KEEP_ALIVE: Duration = Duration::from_secs(15);

pub type KeepAliveSpan = Span<{ SECOND / 10 }, { 5 * MINUTE }>;

/// What a stream sends when it has had nothing to send for a while.
#[derive(Clone, Copy)]
pub struct KeepAlive {
    framing: Framing,
    after: Option<Duration>,
}

impl KeepAlive {
    pub fn new(framing: Framing, asked_for: Option<KeepAliveSpan>) -> KeepAlive {
        let unasked = (framing == Framing::ServerSentEvents).then_some(SSE_KEEP_ALIVE);
        KeepAlive { framing, after: asked_for.map(|span| duration(span.0)).or(unasked) }
    }

    pub fn is_due(self, quiet_since: Instant) -> bool {
        self.after.is_some_and(|after| quiet_since.elapsed() >= after)
    }

    pub async fn until_due(self, quiet_since: Instant) {
        match self.after {
            Some(after) => tokio::time::sleep_until(quiet_since + after).await,
            None => std::future::pending().await,
        }
    }

    /// A comment, or an empty line.
    pub fn chunk(self) -> Bytes {
        Bytes::from_static(if self.framing == Framing::ServerSentEvents { b":\n\n" } else { b"\n" })
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Framing {
    ServerSentEvents,
    JsonLines,
}

impl Framing {
    pub fn accepted_by(headers: &HeaderMap) -> Framing {
        for accepted in headers.get_all(header::ACCEPT) {
            if accepted.to_str().is_ok_and(|types| types.contains("text/event-stream")) {
                return Framing::ServerSentEvents;
            }
        }
        Framing::JsonLines
    }

    pub fn headers(self) -> [(&'static str, &'static str); 3] {
        [("content-type", self.media_type()), ("cache-control", "no-store"), ("x-accel-buffering", "no")]
    }

    fn media_type(self) -> &'static str {
        match self {
            Framing::ServerSentEvents => "text/event-stream",
            Framing::JsonLines => "application/x-ndjson",
        }
    }

    #[inline]
    pub fn write(self, seq: Seq, event: &str, out: &mut String) {
        out.reserve(event.len() + 40);
        match self {
            Framing::ServerSentEvents => {
                out.extend(["id: ", itoa::Buffer::new().format(seq), "\ndata: ", event, "\n\n"]);
            }
            Framing::JsonLines => {
                write_delivery(seq, event, out);
                out.push('\n');
            }
        }
    }
}

pub fn last_event_id(headers: &HeaderMap) -> Result<Option<Seq>> {
    let Some(id) = headers.get("last-event-id") else { return Ok(None) };
    match id.to_str().ok().and_then(parse_seq) {
        Some(seq) => Ok(Some(seq)),
        None => Err(Error::invalid("Last-Event-ID must be a sequence number")),
    }
}
