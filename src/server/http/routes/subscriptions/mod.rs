//! `/v1/subscriptions`: making, showing and removing named subscriptions.

mod answer;
pub mod pull;
mod request;
pub mod seek;
pub mod settle;

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::response::Response;

use self::answer::{Secret, SubscriptionAnswer, SubscriptionList, describe};
use self::request::{BODY_LIMIT, Name, NameInPath, TermsParameters, WebhookParameter, WebhookSettings, check_name};
use crate::broker::Viewer;
use crate::event::Nanos;
use crate::event::time::SECOND;
use crate::server::access::Permissions;
use crate::server::error::{Error, ErrorKind, Result};
use crate::server::http::answers::{json_answer, json_text};
use crate::server::http::guard::Caller;
use crate::server::http::parameters::Parameters;
use crate::server::http::services::{Services, WithServices};
use crate::server::named::{NamedSubscription, Put, Terms, Webhook};
use crate::server::outputs::ACTION_PREFIX;
use crate::server::subscriptions::check_order_by;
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
            texts.push(describe(&named, Secret::Hidden, Vec::new()).to_string());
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
    responses((status = 200, description = "Its terms and progress. With links, it waits a while to be `in_force`.", body = SubscriptionAnswer)),
)]
pub async fn get(State(services): WithServices, Caller(caller): Caller, name: NameInPath) -> Result<Response> {
    let named = services.named.get(&check_name(name)?, &caller)?;
    named.interest.await_in_force().await;
    let warnings = explain_silence(&services, &named).await;
    Ok(json_answer(StatusCode::OK, &describe(&named, Secret::Hidden, warnings)))
}

/// The warnings for one that is there already, unless events have fitted it.
async fn explain_silence(services: &Services, named: &NamedSubscription) -> Vec<String> {
    if named.tally().fitted > 0 {
        return Vec::new();
    }
    match check_terms(services, &named.terms, &named.viewer).await {
        Err(refusal) if refusal.kind == ErrorKind::Invalid => vec![refusal.message],
        outcome => outcome.unwrap_or_default(),
    }
}

/// Gives warnings, or refuses terms that could never deliver.
async fn check_terms(services: &Services, terms: &Terms, viewer: &Viewer) -> Result<Vec<String>> {
    let (compiled, mut warnings) = services.subscriptions.compile_with_advice(terms.filter.clone(), viewer).await?;
    if let Some(path) = &terms.order_by {
        warnings.extend(check_order_by(&services.shared, &compiled, path).await?);
    }
    Ok(warnings)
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
    request_body = inline(Option<TermsParameters>),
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
    let viewer = caller.subscribe()?.viewer;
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
        return Ok(json_answer(StatusCode::OK, &describe(&named, Secret::Hidden, Vec::new())));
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
        order_by: given.delivery.order_by.map(|path| path.0),
        max_deliveries: given.delivery.max_deliveries.map(|count| count.0 as u32),
        webhook,
        owner: caller.name.clone(),
        permitted: viewer.types.clone(),
    };
    let warnings = match services.named.find(&name, &caller)? {
        Some(same) if same.terms == terms => explain_silence(&services, &same).await,
        _ => check_terms(&services, &terms, &viewer).await?,
    };
    let Put { subscription, is_new } = services.named.put(name, terms, start, Arc::clone(&caller)).await?;
    let status = if is_new { StatusCode::CREATED } else { StatusCode::OK };
    Ok(json_answer(status, &describe(&subscription, Secret::Shown, warnings)))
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

/// Finds a subscription that the caller may pull from, and starts its lease again.
fn find_and_renew(services: &Services, caller: &Permissions, name: NameInPath) -> Result<Arc<NamedSubscription>> {
    let permitted = caller.subscribe()?.viewer.types;
    let named = services.named.get(&check_name(name)?, caller)?;
    if !permitted.is_all() && permitted != named.terms.permitted {
        return Err(Error::forbidden("the subscription was made with other types than the token has; PUT it again"));
    }
    named.renew();
    Ok(named)
}

/// As [`find_and_renew`], for what only pullers may do.
fn find_for_puller(services: &Services, caller: &Permissions, name: NameInPath) -> Result<Arc<NamedSubscription>> {
    let named = find_and_renew(services, caller, name)?;
    refuse_output(&named)?;
    Ok(named)
}

fn refuse_output(named: &NamedSubscription) -> Result<()> {
    if named.output().is_none() {
        return Ok(());
    }
    let receiver = if named.terms.webhook.is_some() { "its webhook" } else { "one of the server's outputs" };
    Err(Error::new(ErrorKind::Conflict, format!("the subscription's events go to {receiver}")))
}
