//! `POST /v1/events`.

use axum::extract::{Request, State};
use axum::http::{HeaderMap, StatusCode, header};
use axum::response::Response;
use serde::Deserialize;
use utoipa::openapi::RefOr;
use utoipa::openapi::schema::{ArrayBuilder, Object, OneOfBuilder, Schema};
use utoipa::{IntoParams, PartialSchema, ToSchema};

use crate::broker::{Outcome, Rejection};
use crate::codec::format_of_media_type;
use crate::compile::settings::Format;
use crate::server::error::{Error, ErrorKind, Result};
use crate::server::http::answers::{Published, RejectedRecord, json_answer};
use crate::server::http::body::{Received, SizeLimit};
use crate::server::http::cloudevents;
use crate::server::http::connection::Connection;
use crate::server::http::guard::Caller;
use crate::server::http::parameters::{self, FormatName};
use crate::server::http::services::WithServices;
use crate::server::ingest::{self, Publisher};

const LONGEST_KEY: usize = 255;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct PublishParameters {
    #[param(inline)]
    format: Option<FormatName>,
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
        (status = 400, description = "None could be read.", body = Published),
    ),
)]
pub async fn post(State(services): WithServices, Caller(caller): Caller, request: Request) -> Result<Response> {
    let permitted = caller.publish()?.clone();
    let (head, body) = request.into_parts();
    let parameters: PublishParameters = parameters::read(&head.uri, &[])?;
    let key = idempotency_key(&head.headers, &caller.name)?;
    let limit = SizeLimit { bytes: services.shared.config.limits.body, help: "send it in parts, or raise --max-body" };
    let Received { bytes: mut body, sent_size } = services.bodies.read(&head.headers, body, limit).await?;

    let media_type = media_type(&head.headers);
    let mut format = parameters.format.map(|name| name.0).or(format_of(&media_type));
    if cloudevents::is_binary(&head.headers, &media_type) {
        body = cloudevents::to_structured(&head.headers, &media_type, &body)?.into();
        format = Some(Format::Json);
    } else if cloudevents::is_structured(&media_type) && format.is_none() {
        return Err(Error::new(ErrorKind::UnsupportedMediaType, "of CloudEvents' formats, only JSON is read"));
    }
    if body.trim_ascii().is_empty() {
        return Err(Error::invalid("the body is empty; send a JSON object, an array of them, or JSON Lines"));
    }

    let name = head.extensions.get::<Connection>().map_or_else(|| "http".into(), Connection::peer);
    let publisher =
        Publisher { name, format, token: Some(caller.name.to_string()), permitted, request_size: Some(sent_size) };
    let outcome = ingest::publish(&services.ingest, publisher, body, key).await?;
    Ok(answer(&outcome))
}

/// It starts with the token's name, so that one token's keys do not clash with another's.
fn idempotency_key(headers: &HeaderMap, token: &str) -> Result<Option<String>> {
    let Some(key) = headers.get("idempotency-key") else { return Ok(None) };
    match key.to_str() {
        Ok(key) if (1..=LONGEST_KEY).contains(&key.len()) => Ok(Some(format!("{token} {key}"))),
        _ => Err(Error::invalid("an Idempotency-Key is 1 to 255 ASCII characters")),
    }
}

/// The `Content-Type` in lower case and without its parameters. It is empty if there is none.
fn media_type(headers: &HeaderMap) -> String {
    let whole = headers.get(header::CONTENT_TYPE).and_then(|value| value.to_str().ok()).unwrap_or_default();
    whole.split(';').next().unwrap_or_default().trim().to_ascii_lowercase()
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
