//! How answers are written, and the bodies that `pub` and `sub` read too.

use axum::body::Bytes;
use axum::http::{StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::{ToResponse, ToSchema};

use crate::server::error::{Error, ErrorKind};

/// A filter that accepts every event which the rules or the subscribers could take.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct InterestAnswer {
    /// Globs. There are none if nothing is wanted.
    pub types: Vec<String>,
    /// A condition that the events of those types also satisfy, or null.
    #[serde(rename = "where")]
    pub condition: Option<String>,
    /// Some tests were left out to keep it within its limits.
    pub widened: bool,
    /// The field that gives a record its type. It is null if the rules' `input` block changes records as they are read.
    pub type_field: Option<String>,
    /// It differs whenever the rest does.
    pub version: String,
}

/// The cause, and the remedy if there is one.
#[derive(Serialize, Deserialize, ToSchema, ToResponse)]
pub struct Refusal {
    pub error: String,
}

/// What became of a publisher's records.
#[derive(Serialize, Deserialize, ToSchema)]
#[schema(as = Outcome)]
pub struct Published {
    pub accepted: u64,
    #[schema(inline)]
    pub rejected: Vec<RejectedRecord>,
    /// How many more were rejected than are listed.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub more_rejected: Option<u64>,
    /// Accepted records that came too late for the rules.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    #[schema(inline)]
    pub late: Vec<RejectedRecord>,
    /// How many more were late than are listed.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub more_late: Option<u64>,
    /// The first fault, if no record could be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    pub error: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct RejectedRecord {
    pub line: u64,
    pub error: String,
}

/// An event with its sequence number.
#[derive(ToSchema)]
#[expect(dead_code, reason = "it describes what `write_delivery` writes")]
pub struct Delivery<'a> {
    pub seq: u64,
    #[schema(value_type = Object)]
    pub event: &'a RawValue,
}

/// The events of one pull.
#[derive(Deserialize, ToSchema)]
pub struct Deliveries<'a> {
    #[serde(borrow)]
    #[schema(inline)]
    pub events: Vec<LentEvent<'a>>,
    /// If there are no events, any reasons why the pull's `where` may never find one.
    #[serde(default)]
    pub warnings: Vec<String>,
}

#[derive(Deserialize, ToSchema)]
pub struct LentEvent<'a> {
    pub seq: u64,
    #[serde(borrow)]
    #[schema(value_type = Object)]
    pub event: &'a RawValue,
    /// How often it has been delivered, this time included.
    pub deliveries: u32,
}

/// Appends a [`Delivery`]. The event is JSON already, and serde would parse it once more for each subscriber.
#[inline]
pub fn write_delivery(seq: u64, event: &str, out: &mut String) {
    out.extend(["{\"seq\":", itoa::Buffer::new().format(seq), ",\"event\":", event, "}"]);
}

/// Splits what [`write_delivery`] wrote into its number and its event, without parsing the event.
pub fn read_delivery(text: &str) -> Option<(u64, &str)> {
    let members = text.strip_prefix("{\"seq\":")?.strip_suffix('}')?;
    let (seq, event) = members.split_once(",\"event\":")?;
    Some((seq.parse().ok()?, event))
}

pub(super) fn json_text(status: StatusCode, text: impl Into<Bytes>) -> Response {
    (status, [(header::CONTENT_TYPE, "application/json")], text.into()).into_response()
}

pub(super) fn json_answer(status: StatusCode, body: &impl Serialize) -> Response {
    json_text(status, serde_json::to_string(body).expect("its keys are text") + "\n")
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let extra_header = match self.kind {
            ErrorKind::Unauthenticated => Some([(header::WWW_AUTHENTICATE, "Bearer")]),
            ErrorKind::Unavailable => Some([(header::RETRY_AFTER, "1")]),
            _ => None,
        };
        (extra_header, json_answer(status_of(self.kind), &Refusal { error: self.message })).into_response()
    }
}

pub fn status_of(kind: ErrorKind) -> StatusCode {
    match kind {
        ErrorKind::Invalid => StatusCode::BAD_REQUEST,
        ErrorKind::Unauthenticated => StatusCode::UNAUTHORIZED,
        ErrorKind::Forbidden => StatusCode::FORBIDDEN,
        ErrorKind::NotFound => StatusCode::NOT_FOUND,
        ErrorKind::MethodNotAllowed => StatusCode::METHOD_NOT_ALLOWED,
        ErrorKind::TooSlow => StatusCode::REQUEST_TIMEOUT,
        ErrorKind::Conflict => StatusCode::CONFLICT,
        ErrorKind::Gone => StatusCode::GONE,
        ErrorKind::PreconditionFailed => StatusCode::PRECONDITION_FAILED,
        ErrorKind::TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        ErrorKind::UnsupportedMediaType => StatusCode::UNSUPPORTED_MEDIA_TYPE,
        ErrorKind::Unprocessable => StatusCode::UNPROCESSABLE_ENTITY,
        ErrorKind::TooMany => StatusCode::TOO_MANY_REQUESTS,
        ErrorKind::Internal => StatusCode::INTERNAL_SERVER_ERROR,
        ErrorKind::Unavailable => StatusCode::SERVICE_UNAVAILABLE,
    }
}
