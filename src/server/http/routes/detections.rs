//! `GET /v1/detections/SEQ`: the events behind a detection.

use axum::extract::State;
use axum::http::{StatusCode, Uri};
use axum::response::Response;
use serde::Serialize;
use serde_json::value::RawValue;
use utoipa::ToSchema;

use crate::event::time::format_time;
use crate::explain::{Timeline, absent_types};
use crate::server::error::{Error, Result};
use crate::server::http::answers::json_answer;
use crate::server::http::guard::Caller;
use crate::server::http::parameters::{self, parse_seq};
use crate::server::http::services::WithServices;
use crate::server::trace::{LoggedEvent, Trace};

const TIMELINE_WIDTH: f64 = 380.0;

#[derive(Serialize, ToSchema)]
struct Detection<'a> {
    seq: u64,
    #[schema(value_type = Object)]
    event: &'a RawValue,
    /// No event was left out.
    complete: bool,
    #[schema(inline)]
    events: Vec<EventBehind<'a>>,
    /// SVG for people to look at. Its structure may change.
    timeline: String,
}

#[derive(Serialize, ToSchema)]
struct EventBehind<'a> {
    seq: u64,
    detection: bool,
    /// As the broker read it, whichever field gave it. It is empty if the event has none.
    r#type: &'a str,
    #[schema(format = DateTime)]
    time: String,
    #[schema(value_type = Object)]
    event: &'a RawValue,
}

/// Show a detection with the events behind it
#[utoipa::path(
    get,
    path = "/v1/detections/{seq}",
    operation_id = "getDetection",
    params(("seq" = u64, Path, maximum = 4_611_686_018_427_387_903_u64)),
    responses((
        status = 200,
        description = "Those that it carries, or else those that a replay of its rule finds. \
                       The status is 410 if that fails.",
        body = inline(Detection),
    )),
)]
pub async fn get(State(services): WithServices, Caller(caller): Caller, uri: Uri) -> Result<Response> {
    let viewer = caller.subscribe()?.viewer;
    parameters::refuse_any(&uri)?;
    let Some(seq) = uri.path().rsplit('/').next().and_then(parse_seq) else {
        return Err(Error::invalid("a detection is named by its sequence number, as a stream gives it"));
    };
    let (plan, permitted) = (services.shared.plan.get(), viewer.types.clone());
    let trace = services.traces.find(seq, viewer).await?;
    let rule = plan.program.current_rules().find(|rule| rule.name == trace.detection.record().name);
    let mut absent = rule.map(|rule| absent_types(rule, &plan.program.schema)).unwrap_or_default();
    absent.retain(|name| permitted.permit(name));

    let mut events = Vec::new();
    for event in &trace.events {
        let (r#type, time) = (event.record().name, format_time(event.record().time));
        events.push(EventBehind {
            seq: event.seq,
            detection: event.is_detection,
            r#type,
            time,
            event: raw_json(event)?,
        });
    }
    let event = raw_json(&trace.detection)?;
    let answer =
        Detection { seq, event, complete: trace.is_complete, events, timeline: draw_timeline(&trace, &absent) };
    Ok(json_answer(StatusCode::OK, &answer))
}

/// Keeps the order of an event's fields, and every digit of its numbers.
fn raw_json(event: &LoggedEvent) -> Result<&RawValue> {
    serde_json::from_str(&event.json).map_err(Error::internal)
}

fn draw_timeline(trace: &Trace, absent: &[&str]) -> String {
    let records: Vec<_> = trace.events.iter().map(LoggedEvent::record).collect();
    let mut svg = String::new();
    _ = Timeline::of_detection(&trace.detection.record(), &records, absent).write_svg(TIMELINE_WIDTH, &mut svg);
    svg
}
