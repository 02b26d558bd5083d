//! `/v1/subscriptions`: making, showing and removing named subscriptions.

use std::sync::Arc;

use axum::extract::rejection::PathRejection;
use axum::extract::{Path, Request, State};
use axum::http::StatusCode;
use axum::response::Response;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use utoipa::{IntoParams, ToSchema};

use crate::event::Nanos;
use crate::event::time::{DAY, SECOND, format_span, format_time};
use crate::server::access::Permissions;
use crate::server::error::{Error, Result};
use crate::server::http::answers::{json_answer, json_text};
use crate::server::http::body::SizeLimit;
use crate::server::http::guard::Caller;
use crate::server::http::parameters::{FilterParameters, Parameters, Span};
use crate::server::http::services::{Services, WithServices};
use crate::server::named::{NamedSubscription, Put, Terms, Webhook};
use crate::server::tasks::run_blocking;

pub const BODY_LIMIT: SizeLimit = SizeLimit { bytes: 2 << 20, help: "shorten it" };
const LONGEST_NAME: usize = 128;
const DEFAULT_ACK_WITHIN: Nanos = 30 * SECOND;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub struct Name {
    #[param(pattern = "^[A-Za-z0-9._-]{1,128}$")]
    name: String,
}

/// A handler takes the name unchecked, so that a token that lacks its scope is told that first.
pub type NameInPath = Result<Path<Name>, PathRejection>;

pub fn check_name(path: NameInPath) -> Result<String> {
    let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    match path {
        Ok(Path(Name { name })) if name.len() <= LONGEST_NAME && name.bytes().all(is_allowed) => Ok(name),
        _ => Err(Error::invalid("a subscription's name is up to 128 ASCII letters, digits, `.`, `_` and `-`")),
    }
}

type Lease = Span<{ SECOND / 10 }, { 3650 * DAY }>;
type AckWithin = Span<{ SECOND / 100 }, DAY>;

#[derive(ToSchema)]
#[schema(as = Terms)]
struct TermsParameters {
    #[schema(inline)]
    #[serde(flatten)]
    filter: FilterParameters,
    #[schema(inline)]
    #[serde(flatten)]
    delivery: DeliveryParameters,
}

#[derive(Deserialize, ToSchema)]
struct DeliveryParameters {
    /// It lapses if it is not used for this long.
    #[schema(value_type = Option<String>, nullable = false)]
    lease: Option<Lease>,
    /// When a pulled event comes again.
    #[schema(value_type = Option<String>, nullable = false, default = "30s")]
    ack_within: Option<AckWithin>,
    #[schema(value_type = Option<WebhookSettings>, inline, nullable = false)]
    webhook: Option<WebhookParameter>,
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
struct WebhookSettings {
    url: String,
    /// `whsec_` and base64. Without it, one is made.
    #[schema(nullable = false)]
    secret: Option<String>,
}

/// A webhook's settings, or its URL alone.
#[derive(Deserialize)]
#[serde(try_from = "Value")]
struct WebhookParameter(WebhookSettings);

impl TryFrom<Value> for WebhookParameter {
    type Error = String;

    fn try_from(value: Value) -> Result<WebhookParameter, String> {
        let settings = match value {
            Value::String(url) => WebhookSettings { url, secret: None },
            _ => serde_json::from_value(value).map_err(|error| format!("a URL, or its `url` and `secret`: {error}"))?,
        };
        Ok(WebhookParameter(settings))
    }
}

#[derive(Serialize, ToSchema)]
#[schema(as = Subscription)]
struct SubscriptionAnswer {
    #[serde(flatten)]
    #[schema(value_type = FilterParameters)]
    filter: Value,
    name: String,
    /// The first event that it may still deliver.
    cursor: u64,
    unacknowledged: usize,
    backlog: u64,
    ack_within: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    lease: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false, format = DateTime)]
    expires: Option<String>,
    /// Why it finds no more events, if it has gone past a budget.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    ended: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(inline, nullable = false)]
    webhook: Option<WebhookAnswer>,
}

#[derive(Serialize, ToSchema)]
struct WebhookAnswer {
    url: String,
    /// Only the answer to a PUT with terms shows it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    secret: Option<String>,
    /// Why it is failing, if it is.
    failure: Option<String>,
}

#[derive(ToSchema)]
#[expect(dead_code, reason = "it describes an answer that is written one subscription at a time")]
struct SubscriptionList {
    subscriptions: Vec<SubscriptionAnswer>,
}

#[derive(PartialEq)]
enum Secret {
    Shown,
    Hidden,
}

/// Its members come out in the order of their names.
fn describe(named: &NamedSubscription, secret: Secret) -> Value {
    let terms = &named.terms;
    let progress = named.progress();
    let webhook = terms.webhook.as_ref().map(|webhook| WebhookAnswer {
        url: webhook.url.text.clone(),
        secret: if secret == Secret::Shown { Some(webhook.secret.clone()) } else { None },
        failure: named.webhook_failure(),
    });
    json!(SubscriptionAnswer {
        filter: terms.filter.to_json(),
        name: named.name.clone(),
        cursor: progress.first_needed(),
        unacknowledged: progress.pending.len(),
        backlog: named.backlog(),
        ack_within: format_span(terms.ack_within),
        lease: terms.lease.map(format_span),
        expires: named.expiry().map(format_time),
        ended: named.overrun().map(|overrun| overrun.message().into()),
        webhook,
    })
}

/// List named subscriptions
#[utoipa::path(
    get,
    path = "/v1/subscriptions",
    operation_id = "listSubscriptions",
    responses((status = 200, description = "Those that the token may use.", body = inline(SubscriptionList))),
)]
pub async fn list(State(services): WithServices, Caller(caller): Caller) -> Result<Response> {
    run_blocking(move || {
        // There may be hundreds of thousands, and each takes far less memory as text.
        let mut texts = Vec::new();
        for named in services.named.list(&caller) {
            texts.push(describe(&named, Secret::Hidden).to_string());
        }
        json_text(StatusCode::OK, format!("{{\"subscriptions\":[{}]}}\n", texts.join(",")))
    })
    .await
}

/// Show a named subscription
#[utoipa::path(
    get,
    path = "/v1/subscriptions/{name}",
    operation_id = "getSubscription",
    params(Name),
    responses((status = 200, description = "Its terms and progress.", body = SubscriptionAnswer)),
)]
pub async fn get(State(services): WithServices, Caller(caller): Caller, name: NameInPath) -> Result<Response> {
    let named = services.named.get(&check_name(name)?, &caller)?;
    Ok(json_answer(StatusCode::OK, &describe(&named, Secret::Hidden)))
}

/// Remove a named subscription
#[utoipa::path(
    delete,
    path = "/v1/subscriptions/{name}",
    operation_id = "deleteSubscription",
    params(Name),
    responses((status = 204, description = "It is gone.")),
)]
pub async fn delete(State(services): WithServices, Caller(caller): Caller, name: NameInPath) -> Result<StatusCode> {
    let named = services.named.get(&check_name(name)?, &caller)?;
    services.named.delete(named).await?;
    Ok(StatusCode::NO_CONTENT)
}

/// Make or change a named subscription, or with no terms renew it
#[utoipa::path(
    put,
    path = "/v1/subscriptions/{name}",
    operation_id = "putSubscription",
    params(Name),
    request_body = Option<TermsParameters>,
    responses(
        (status = 200, description = "It was there, and keeps its cursor.", body = SubscriptionAnswer),
        (status = 201, description = "It is new.", body = SubscriptionAnswer),
    ),
)]
pub async fn put(
    State(services): WithServices,
    Caller(caller): Caller,
    name: NameInPath,
    request: Request,
) -> Result<Response> {
    let permitted = caller.subscribe()?.viewer.types;
    let name = check_name(name)?;
    let (head, body) = request.into_parts();
    let mut parameters =
        Parameters::new(&head.uri, &services.bodies.read(&head.headers, body, BODY_LIMIT).await?.bytes)?;
    // `from` is not a term, since it means nothing once the subscription is there.
    let has_terms = parameters.has_any_but("from");
    let given = TermsParameters { filter: parameters.take()?, delivery: parameters.take()? };
    parameters.finish()?;

    if !has_terms && let Some(named) = services.named.renew(&name, &caller).await? {
        return Ok(json_answer(StatusCode::OK, &describe(&named, Secret::Hidden)));
    }
    let webhook = match given.delivery.webhook {
        Some(WebhookParameter(settings)) => Some(checked_webhook(&services, &name, &caller, settings)?),
        None => None,
    };
    let start = given.filter.start();
    let terms = Terms {
        filter: given.filter.into_spec(),
        lease: given.delivery.lease.map(|span| span.0),
        ack_within: given.delivery.ack_within.map_or(DEFAULT_ACK_WITHIN, |span| span.0),
        webhook,
        owner: caller.name.clone(),
        permitted,
    };
    let Put { subscription, is_new } = services.named.put(name, terms, start, Arc::clone(&caller)).await?;
    let status = if is_new { StatusCode::CREATED } else { StatusCode::OK };
    Ok(json_answer(status, &describe(&subscription, Secret::Shown)))
}

/// If no secret is given, the subscription keeps the one that it has.
fn checked_webhook(services: &Services, name: &str, caller: &Permissions, given: WebhookSettings) -> Result<Webhook> {
    let mut secret = given.secret;
    if secret.is_none()
        && let Ok(Some(earlier)) = services.named.find(name, caller)
    {
        secret = earlier.terms.webhook.as_ref().map(|webhook| webhook.secret.clone());
    }
    let webhook = Webhook::new(&given.url, secret)?;
    services.shared.config.access.check_webhook(&webhook.url)?;
    Ok(webhook)
}
