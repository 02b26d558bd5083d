//! `/v1/subscriptions`: making, showing and removing named subscriptions.

mod answer;
pub mod pull;
mod request;

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::response::Response;

use self::answer::{Secret, SubscriptionAnswer, SubscriptionList, describe};
use self::request::{BODY_LIMIT, Name, NameInPath, TermsParameters, WebhookParameter, WebhookSettings, check_name};
use crate::event::Nanos;
use crate::event::time::SECOND;
use crate::server::access::Permissions;
use crate::server::error::{Error, Result};
use crate::server::http::answers::{json_answer, json_text};
use crate::server::http::guard::Caller;
use crate::server::http::parameters::Parameters;
use crate::server::http::services::{Services, WithServices};
use crate::server::named::{Put, Terms, Webhook};
use crate::server::outputs::ACTION_PREFIX;
use crate::server::tasks::run_blocking;

const DEFAULT_ACK_WITHIN: Nanos = 30 * SECOND;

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
    if named.output().is_some() {
        refuse_action(&named.name)?;
    }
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
    refuse_action(&name)?;
    let (head, body) = request.into_parts();
    let body = services.bodies.read(&head.headers, body, BODY_LIMIT).await?;
    let mut parameters = Parameters::new(&head.uri, &body.bytes)?;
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
    let start = given.filter.start(&services.shared.log).await?;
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

fn refuse_action(name: &str) -> Result<()> {
    if name.starts_with(ACTION_PREFIX) {
        return Err(Error::forbidden("an action is made, changed and removed only in the server's configuration"));
    }
    Ok(())
}

/// If no secret is given, the subscription keeps the one that it has.
fn checked_webhook(services: &Services, name: &str, caller: &Permissions, given: WebhookSettings) -> Result<Webhook> {
    let mut secret = given.secret;
    if secret.is_none()
        && let Ok(Some(earlier)) = services.named.find(name, caller)
    {
        secret = earlier.terms.webhook.as_ref().map(|webhook| webhook.secret.text.clone());
    }
    let webhook = Webhook::new(&given.url, secret, given.set_aside)?;
    services.shared.config.access.check_webhook(&webhook.url)?;
    Ok(webhook)
}
