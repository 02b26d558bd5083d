//! `POST /v1/events`.

use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::Response;

use super::body::{self, Limit};
use super::parameters::Parameters;
use super::{Caller, cloudevents, json_text};
use crate::broker::Outcome;
use crate::compile::settings::Format;
use crate::event::json;
use crate::server::connection::Connection;
use crate::server::error::{Error, Result};
use crate::server::handle::Handle;
use crate::server::ingest::{NOT_PERMITTED, Publisher};

const LONGEST_KEY: usize = 255;

pub async fn post(State(handle): State<Handle>, Caller(grant): Caller, request: Request) -> Result<Response> {
    let (permitted, (head, body)) = (grant.publish()?.clone(), request.into_parts());
    let parameters = Parameters::new(&head.uri, &[], &["format"])?;
    let named = parameters.parsed("format", "jsonl, json, csv, tsv, syslog or lines", |name| name.parse().ok())?;
    let key = match head.headers.get("idempotency-key").map(|key| key.to_str()) {
        None => None,
        // One token's keys must not stand in the way of another's.
        Some(Ok(key)) if (1..=LONGEST_KEY).contains(&key.len()) => Some(format!("{} {key}", grant.name)),
        Some(_) => return Err(Error::invalid("an Idempotency-Key is 1 to 255 ASCII characters")),
    };
    let limit = Limit(handle.config.limits.body, "send it in parts, or raise --max-body");
    let (mut body, size) = body::read_sized(&handle, &head.headers, body, limit).await?;
    let media_type = media_type(&head.headers);
    let mut format = named.or(format_of(&media_type));
    if cloudevents::is_binary(&head.headers, &media_type) {
        (body, format) = (cloudevents::to_structured(&head.headers, &media_type, &body)?.into(), Some(Format::Json));
    } else if media_type.starts_with("application/cloudevents") && format.is_none() {
        return Err(Error::new(StatusCode::UNSUPPORTED_MEDIA_TYPE, "of CloudEvents' formats, only JSON is read"));
    }
    if body.trim_ascii().is_empty() {
        return Err(Error::invalid("the body is empty; send a JSON object, an array of them, or JSON Lines"));
    }
    let name = head.extensions.get::<Connection>().map_or_else(|| "http".into(), Connection::peer);
    let outcome = handle.publish(Publisher { name, format, permitted, request_size: Some(size) }, body, key).await?;
    Ok(answer(&outcome))
}

fn media_type(headers: &HeaderMap) -> String {
    let whole = headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default();
    whole.split(';').next().unwrap_or_default().trim().to_ascii_lowercase()
}

fn format_of(media_type: &str) -> Option<Format> {
    match media_type {
        "application/x-ndjson" | "application/ndjson" | "application/jsonl" => Some(Format::Jsonl),
        "text/csv" => Some(Format::Csv),
        "text/tab-separated-values" => Some(Format::Tsv),
        _ => cloudevents::is_json(media_type).then_some(Format::Json),
    }
}

fn answer(Outcome { accepted, rejected, unlisted, late }: &Outcome) -> Response {
    let mut text = format!(r#"{{"accepted":{accepted},"rejected":"#);
    json::write_joined(['[', ']'], rejected, &mut text, |rejection, out| {
        *out += &format!(r#"{{"line":{},"error":"#, rejection.line);
        json::write_text(&rejection.error, out);
        out.push('}');
    });
    if *unlisted > 0 {
        text += &format!(r#","more_rejected":{unlisted}"#);
    }
    let mut status = StatusCode::OK;
    if let Some(first) = rejected.first().filter(|_| accepted + late == 0) {
        let is_forbidden = rejected.iter().all(|rejection| rejection.error.starts_with(NOT_PERMITTED));
        status = if is_forbidden { StatusCode::FORBIDDEN } else { StatusCode::BAD_REQUEST };
        text += r#","error":"#;
        json::write_text(&format!("line {}: {}", first.line, first.error), &mut text);
    }
    json_text(status, text + "}\n")
}
