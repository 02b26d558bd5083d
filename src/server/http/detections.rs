//! `GET /v1/detections/SEQ`: the events behind a detection.

use axum::extract::State;
use axum::http::{StatusCode, Uri};
use axum::response::Response;

use super::parameters::{Parameters, parse_seq};
use super::{Caller, json_text};
use crate::event::json;
use crate::explain::Timeline;
use crate::server::error::{Error, Result};
use crate::server::handle::Handle;
use crate::server::trace::{Logged, Trace};

const TIMELINE_WIDTH: f64 = 380.0;

pub async fn get(State(handle): State<Handle>, Caller(grant): Caller, uri: Uri) -> Result<Response> {
    let viewer = grant.subscribe()?.viewer;
    Parameters::new(&uri, &[], &[])?;
    let seq = uri.path().rsplit('/').next().and_then(parse_seq);
    let seq = seq.ok_or_else(|| Error::invalid("a detection is named by its sequence number, as a stream gives it"))?;
    let Trace { detection, events, is_complete } = handle.trace(seq, viewer).await?;

    let (records, mut timeline): (Vec<_>, _) = (events.iter().map(Logged::record).collect(), String::new());
    _ = Timeline::of_detection(&detection.record(), &records).write_svg(TIMELINE_WIDTH, &mut timeline);
    let mut text = format!(r#"{{"seq":{seq},"event":{},"complete":{is_complete},"events":"#, detection.json);
    json::write_joined(['[', ']'], &events, &mut text, |Logged { seq, is_detection, json, .. }, out| {
        *out += &format!(r#"{{"seq":{seq},"detection":{is_detection},"event":{json}}}"#);
    });
    text += r#","timeline":"#;
    json::write_text(&timeline, &mut text);
    Ok(json_text(StatusCode::OK, text + "}\n"))
}
