//! How a stream's items are written: as Server-Sent Events, or as JSON Lines.

use std::time::Duration;

use axum::http::{HeaderMap, header};

use super::answers::write_delivery;
use super::parameters::parse_seq;
use crate::broker::Seq;
use crate::server::error::{Error, Result};

/// Proxies close a stream that says nothing.
pub const KEEP_ALIVE: Duration = Duration::from_secs(15);
pub const SSE_COMMENT: &[u8] = b":\n\n";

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
