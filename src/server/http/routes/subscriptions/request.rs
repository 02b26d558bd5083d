//! What a request about a named subscription has: its name, and for a `PUT` its terms.

use axum::extract::rejection::PathRejection;
use axum::extract::{Path, Request};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use utoipa::{IntoParams, ToSchema};

use crate::event::time::{DAY, SECOND};
use crate::server::error::{Error, Result};
use crate::server::http::body::SizeLimit;
use crate::server::http::parameters::{self, Count, FieldPath, FilterParameters, Span};
use crate::server::http::services::Services;
use crate::server::outputs::ACTION_PREFIX;

pub const BODY_LIMIT: SizeLimit = SizeLimit { bytes: 2 << 20, help: "shorten it" };
const LONGEST_NAME: usize = 128;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub struct Name {
    #[param(pattern = "^(action:)?[A-Za-z0-9._-]{1,128}$")]
    name: String,
}

/// A handler takes the name unchecked, so that a token that lacks its scope is told that first.
pub type NameInPath = Result<Path<Name>, PathRejection>;

pub fn check_name(path: NameInPath) -> Result<String> {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    let is_fit = |name: &str| name.len() <= LONGEST_NAME && name.bytes().all(is_allowed);
    match path {
        Ok(Path(Name { name })) if is_fit(name.strip_prefix(ACTION_PREFIX).unwrap_or(&name)) => Ok(name),
        _ => Err(Error::invalid("a subscription's name is up to 128 ASCII letters, digits, `.`, `_` and `-`")),
    }
}

type Lease = Span<{ SECOND / 10 }, { 3650 * DAY }>;
pub type AckWithin = Span<{ SECOND / 100 }, DAY>;

#[derive(ToSchema)]
pub struct TermsParameters {
    #[schema(inline)]
    #[serde(flatten)]
    pub filter: FilterParameters,
    #[schema(inline)]
    #[serde(flatten)]
    pub delivery: DeliveryParameters,
}

#[derive(Deserialize, ToSchema)]
pub struct DeliveryParameters {
    /// It lapses if it is not used for this long.
    #[schema(inline, nullable = false)]
    pub lease: Option<Lease>,
    /// When a pulled event comes again.
    #[schema(inline, nullable = false, default = "30s")]
    pub ack_within: Option<AckWithin>,
    /// An event that has been delivered so often, and is not acknowledged, becomes a `sys.Undelivered`.
    #[schema(value_type = Option<u32>, nullable = false, minimum = 1, maximum = 1000000)]
    pub max_deliveries: Option<Count<1_000_000>>,
    /// Events with one value of this field are lent one at a time, and in order.
    #[schema(value_type = Option<String>, nullable = false)]
    pub order_by: Option<FieldPath>,
    #[schema(value_type = Option<WebhookSettings>, inline, nullable = false)]
    pub webhook: Option<WebhookParameter>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields, expecting = "an object")]
pub struct WebhookSettings {
    pub url: String,
    /// `whsec_` and base64. Without it, one is made.
    #[schema(nullable = false)]
    pub secret: Option<String>,
    /// An event that it refuses for good becomes a `sys.Undelivered`, and the next is sent.
    #[serde(default)]
    pub set_aside: bool,
}

/// A webhook's settings, or its URL alone.
#[derive(Deserialize)]
#[serde(try_from = "Value")]
pub struct WebhookParameter(pub WebhookSettings);

impl TryFrom<Value> for WebhookParameter {
    type Error = String;

    fn try_from(value: Value) -> Result<WebhookParameter, String> {
        let settings = match value {
            Value::String(url) => WebhookSettings { url, secret: None, set_aside: false },
            _ => serde_json::from_value(value)
                .map_err(|error| format!("a URL, or its `url`, `secret` and `set_aside`: {error}"))?,
        };
        Ok(WebhookParameter(settings))
    }
}

pub async fn read_parameters<T: DeserializeOwned>(services: &Services, request: Request) -> Result<T> {
    let (head, body) = request.into_parts();
    let body = services.bodies.read(&head.headers, body, BODY_LIMIT).await?;
    parameters::read(&head.uri, &body.bytes)
}
