//! `POST /v1/logs`: OTLP over HTTP, in JSON.

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::response::Response;
use serde::Serialize;
use utoipa::ToSchema;

use super::publish::Upload;
use crate::broker::Outcome;
use crate::compile::settings::Format;
use crate::server::access::Permissions;
use crate::server::error::{Error, ErrorKind, Result};
use crate::server::http::answers::{json_answer, status_of};
use crate::server::http::guard::Caller;
use crate::server::http::services::{Services, WithServices};
use crate::server::ingest;

/// OTLP's `ExportLogsServiceResponse`.
#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct Exported {
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    partial_success: Option<PartialSuccess>,
}

#[derive(Serialize, ToSchema)]
#[serde(rename_all = "camelCase")]
struct PartialSuccess {
    /// A number, which protobuf's JSON writes as text.
    rejected_log_records: String,
    error_message: String,
}

/// OTLP's answer to a request that failed.
#[derive(Serialize, ToSchema)]
struct ExportStatus {
    message: String,
}

/// Publish OpenTelemetry's log records as events
#[utoipa::path(
    post,
    path = "/v1/logs",
    operation_id = "export_logs",
    request_body(content = Option<Object>, content_type = "application/json"),
    responses(
        (status = 200, description = "The log records that could be read are stored.", body = Exported),
        (status = 400, description = "None could be read.", body = ExportStatus),
    ),
)]
pub async fn post(State(services): WithServices, Caller(caller): Caller, request: Request) -> Result<Response> {
    match export(&services, &caller, request).await {
        Ok(exported) => Ok(json_answer(StatusCode::OK, &exported)),
        // An exporter sends the request again only after these, and looks for `Retry-After`.
        Err(error) if matches!(error.kind, ErrorKind::Unavailable | ErrorKind::TooMany) => Err(error),
        Err(error) => Ok(json_answer(status_of(error.kind), &ExportStatus { message: error.message })),
    }
}

async fn export(services: &Services, caller: &Permissions, request: Request) -> Result<Exported> {
    let (head, body) = request.into_parts();
    let Upload { mut publisher, body, key, content_type } = Upload::read(services, caller, &head, body).await?;
    if content_type.media_type.ends_with("protobuf") {
        let cause = "only OTLP's JSON is read; give the exporter `encoding: json`, or the protocol http/json";
        return Err(Error::new(ErrorKind::UnsupportedMediaType, cause));
    }
    publisher.format = Some(Format::Otlp);
    let outcome = ingest::publish(&services.ingest, publisher, body, key).await?;
    let Outcome { accepted, rejected, unlisted, late, .. } = &*outcome;
    if *accepted == 0
        && let Some(first) = rejected.first()
    {
        let kind = if first.is_not_permitted { ErrorKind::Forbidden } else { ErrorKind::Invalid };
        return Err(Error::new(kind, &first.error));
    }
    // With a count of zero, the message is a warning.
    let partial_success = rejected.first().or(late.first()).map(|first| PartialSuccess {
        rejected_log_records: (rejected.len() as u64 + unlisted).to_string(),
        error_message: first.error.clone(),
    });
    Ok(Exported { partial_success })
}
