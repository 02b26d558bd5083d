//! `POST /v1/events`.

use std::net::SocketAddr;

use axum::body::{Body, Bytes};
use axum::extract::{Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, StatusCode};
use axum::response::{IntoResponse, Response};
use encoding_rs::UTF_8;
use serde::Deserialize;
use utoipa::openapi::RefOr;
use utoipa::openapi::schema::{ArrayBuilder, Object, OneOfBuilder, Schema};
use utoipa::{IntoParams, PartialSchema, ToSchema};

use crate::broker::{Outcome, Rejection};
use crate::codec::format_of_media_type;
use crate::compile::settings::Format;
use crate::server::access::Permissions;
use crate::server::error::{Error, ErrorKind, Result};
use crate::server::http::answers::{Published, RejectedRecord, json_answer};
use crate::server::http::body::{Received, SizeLimit};
use crate::server::http::cloudevents;
use crate::server::http::connection::Connection;
use crate::server::http::content_type::ContentType;
use crate::server::http::guard::Caller;
use crate::server::http::parameters::{self, Count, FormatName};
use crate::server::http::services::{Services, WithServices};
use crate::server::ingest::{self, Publisher};

const LONGEST_KEY: usize = 255;
const MAX_SKIPPED_LINES: usize = 1_000_000;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct PublishParameters {
    #[param(inline)]
    format: Option<FormatName>,
    /// The name of the file that the body is from, which picks the rules' `input` block.
    name: Option<String>,
    /// How many lines at the start were published before. They are read, for a header say, but not taken.
    #[param(value_type = Option<u64>, minimum = 1, maximum = 1_000_000)]
    skip_lines: Option<Count<MAX_SKIPPED_LINES>>,
}

/// Describes a JSON body, which is one event or an array of them.
enum JsonEvents {}

impl PartialSchema for JsonEvents {
    fn schema() -> RefOr<Schema> {
        OneOfBuilder::new().item(Object::new()).item(ArrayBuilder::new().items(Object::new())).into()
    }
}

impl ToSchema for JsonEvents {}

/// Publish events
#[utoipa::path(
    post,
    path = "/v1/events",
    operation_id = "publish",
    params(
        PublishParameters,
        (
            "Idempotency-Key" = Option<String>,
            Header,
            nullable = false,
            max_length = 255,
            description = "A repeated key stores nothing twice.",
        ),
    ),
    request_body(content(
        (inline(JsonEvents) = "application/json"),
        (String = "application/x-ndjson"),
        (Object = "application/cloudevents+json"),
        (Vec<Object> = "application/cloudevents-batch+json"),
        (String = "text/csv"),
        (String = "text/plain"),
    )),
    responses(
        (status = 200, description = "The events that could be read are stored.", body = Published),
        (status = 202, description = "All are stored, and the request had `Prefer: reply` or `Prefer: return=minimal`."),
        (status = 400, description = "None could be read.", body = Published),
    ),
)]
pub async fn post(State(services): WithServices, Caller(caller): Caller, request: Request) -> Result<Response> {
    let (head, body) = request.into_parts();
    let parameters: PublishParameters = parameters::read(&head.uri, &[])?;
    let Upload { mut publisher, mut body, key, content_type } = Upload::read(&services, &caller, &head, body).await?;
    let media_type = &content_type.media_type;
    publisher.format = parameters.format.map(|name| name.0).or(format_of(media_type));
    publisher.file_name = parameters.name;
    publisher.lines_to_skip = parameters.skip_lines.map_or(0, |count| count.0 as u64);
    publisher.sends_cloudevents = cloudevents::is_structured(media_type);
    if cloudevents::is_binary(&head.headers, media_type) {
        if let Some(encoding) = publisher.encoding.replace(UTF_8).filter(|encoding| *encoding != UTF_8) {
            body = encoding.decode(&body).0.into_owned().into();
        }
        body = cloudevents::to_structured(&head.headers, media_type, &body)?.into();
        publisher.format = Some(Format::Json);
        publisher.sends_cloudevents = true;
    } else if publisher.sends_cloudevents && publisher.format.is_none() {
        return Err(Error::new(ErrorKind::UnsupportedMediaType, "of CloudEvents' formats, only JSON is read"));
    }
    if body.trim_ascii().is_empty() {
        return Err(Error::invalid("the body is empty; send a JSON object, an array of them, or JSON Lines"));
    }
    let outcome = ingest::publish(&services.ingest, publisher, body, key).await?;
    if outcome.rejected.is_empty() && cloudevents::wants_empty_answer(&head.headers) {
        return Ok(StatusCode::ACCEPTED.into_response());
    }
    Ok(answer(&outcome))
}

/// A request's body, and who sent it.
pub struct Upload {
    /// It has no format yet.
    pub publisher: Publisher,
    pub body: Bytes,
    pub key: Option<String>,
    pub content_type: ContentType,
}

impl Upload {
    pub async fn read(services: &Services, caller: &Permissions, head: &Parts, body: Body) -> Result<Upload> {
        let permitted = caller.publish()?.clone();
        let key = idempotency_key(&head.headers, &caller.name)?;
        let limit =
            SizeLimit { bytes: services.shared.config.limits.body, help: "send it in parts, or raise --max-body" };
        let Received { bytes: body, sent_size } = services.bodies.read(&head.headers, body, limit).await?;
        let content_type = ContentType::of(&head.headers);
        let name = head.extensions.get::<Connection>().map_or_else(|| "http".into(), Connection::peer);
        let peer = name.split_once("://").and_then(|(_, peer)| peer.parse::<SocketAddr>().ok());
        let publisher = Publisher {
            token: Some(caller.name.to_string()),
            permitted,
            request_size: Some(sent_size),
            address: peer.map(|peer| peer.ip()),
            encoding: content_type.encoding(&body)?,
            ..Publisher::trusted(&name, &services.shared.inputs.http, None)
        };
        Ok(Upload { publisher, body, key, content_type })
    }
}

/// It starts with the token's name, so that one token's keys do not clash with another's.
fn idempotency_key(headers: &HeaderMap, token: &str) -> Result<Option<String>> {
    let Some(key) = headers.get("idempotency-key") else { return Ok(None) };
    match key.to_str() {
        Ok(key) if (1..=LONGEST_KEY).contains(&key.len()) => Ok(Some(format!("{token} {key}"))),
        _ => Err(Error::invalid("an Idempotency-Key is 1 to 255 ASCII characters")),
    }
}

fn format_of(media_type: &str) -> Option<Format> {
    match format_of_media_type(media_type) {
        None if cloudevents::is_json(media_type) => Some(Format::Json),
        format => format,
    }
}

fn answer(outcome: &Outcome) -> Response {
    let list = |records: &[Rejection]| {
        records.iter().map(|record| RejectedRecord { line: record.line, error: record.error.clone() }).collect()
    };
    let mut published = Published {
        accepted: outcome.accepted,
        rejected: list(&outcome.rejected),
        more_rejected: Some(outcome.unlisted).filter(|count| *count > 0),
        late: list(&outcome.late),
        more_late: Some(outcome.late_count.saturating_sub(outcome.late.len() as u64)).filter(|count| *count > 0),
        error: None,
    };
    let mut status = StatusCode::OK;
    let is_none_readable = outcome.accepted == 0 && outcome.late_count == 0;
    if is_none_readable && let Some(first) = outcome.rejected.first() {
        let is_forbidden = outcome.rejected.iter().all(|rejection| rejection.is_not_permitted);
        status = if is_forbidden { StatusCode::FORBIDDEN } else { StatusCode::BAD_REQUEST };
        published.error = Some(format!("line {}: {}", first.line, first.error));
    }
    json_answer(status, &published)
}
