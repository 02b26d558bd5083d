//! `/v1/subscriptions/NAME/pull` and `…/ack`.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::response::Response;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::request::{BODY_LIMIT, Name, NameInPath, check_name};
use crate::broker::Reservation;
use crate::clock::wall_clock;
use crate::event::time::SECOND;
use crate::event::{Nanos, json};
use crate::server::access::Permissions;
use crate::server::error::{Error, ErrorKind, Result};
use crate::server::http::answers::{Deliveries, json_answer, json_text, write_delivery};
use crate::server::http::guard::Caller;
use crate::server::http::parameters::{self, MINUTE, SeqList, SeqNumber, Span};
use crate::server::http::services::{Services, WithServices};
use crate::server::named::{NamedSubscription, Pulled};

const DEFAULT_MAX: usize = 100;
const DEFAULT_WAIT: Nanos = 20 * SECOND;

type Wait = Span<0, { 5 * MINUTE }>;

#[derive(Deserialize, ToSchema)]
struct PullParameters {
    #[schema(value_type = Option<usize>, nullable = false, minimum = 1, maximum = 10000, default = 100)]
    max: Option<MaxEvents>,
    /// How long to wait for the first.
    #[schema(value_type = Option<String>, nullable = false, default = "20s")]
    wait: Option<Wait>,
}

#[derive(Deserialize)]
#[serde(try_from = "String")]
struct MaxEvents(usize);

impl TryFrom<String> for MaxEvents {
    type Error = &'static str;

    fn try_from(text: String) -> Result<MaxEvents, &'static str> {
        match text.parse() {
            Ok(count @ 1..=10_000) => Ok(MaxEvents(count)),
            _ => Err("from 1 to 10000"),
        }
    }
}

/// The text of an answer, which counts against the subscriptions' memory until it has been sent.
struct PullAnswer {
    text: String,
    _memory: Reservation,
}

impl AsRef<[u8]> for PullAnswer {
    fn as_ref(&self) -> &[u8] {
        self.text.as_bytes()
    }
}

/// Borrow the next events
#[utoipa::path(
    post,
    path = "/v1/subscriptions/{name}/pull",
    operation_id = "pull",
    params(Name),
    request_body = Option<PullParameters>,
    responses((status = 200, description = "They come again unless they are acknowledged.", body = inline(Deliveries))),
)]
pub async fn pull(
    State(services): WithServices,
    Caller(caller): Caller,
    name: NameInPath,
    request: Request,
) -> Result<Response> {
    let named = find_and_renew(&services, &caller, name)?;
    if named.output().is_some() {
        let receiver = if named.terms.webhook.is_some() { "its webhook" } else { "one of the server's outputs" };
        return Err(Error::new(ErrorKind::Conflict, format!("the subscription's events go to {receiver}")));
    }
    let given: PullParameters = read_parameters(&services, request).await?;
    let max = given.max.map_or(DEFAULT_MAX, |max| max.0);
    let until = wall_clock() + given.wait.map_or(DEFAULT_WAIT, |span| span.0);
    let Pulled { events, memory } = named.pull(max, until).await?;

    let mut text = String::from("{\"events\":");
    json::write_joined(['[', ']'], events, &mut text, |event, out| write_delivery(event.seq, &event.json, out));
    text += "}\n";
    Ok(json_text(StatusCode::OK, Bytes::from_owner(PullAnswer { text, _memory: memory })))
}

#[derive(Deserialize, ToSchema)]
struct AckParameters {
    #[schema(value_type = Option<Vec<u64>>, nullable = false)]
    seqs: Option<SeqList>,
    #[schema(value_type = Option<u64>, nullable = false)]
    through: Option<SeqNumber>,
}

#[derive(Serialize, ToSchema)]
struct AckAnswer {
    acknowledged: usize,
}

/// Acknowledge pulled events, or skip one that a webhook or an action is stuck on
#[utoipa::path(
    post,
    path = "/v1/subscriptions/{name}/ack",
    operation_id = "acknowledge",
    params(Name),
    request_body = inline(AckParameters),
    responses((status = 200, description = "How many were pending.", body = inline(AckAnswer))),
)]
pub async fn acknowledge(
    State(services): WithServices,
    Caller(caller): Caller,
    name: NameInPath,
    request: Request,
) -> Result<Response> {
    let named = find_and_renew(&services, &caller, name)?;
    let AckParameters { seqs, through } = read_parameters(&services, request).await?;
    if seqs.is_none() && through.is_none() {
        return Err(Error::invalid(r#"say what is acknowledged, as in {"seqs":[7,9]} or {"through":9}"#));
    }
    let seqs = seqs.map_or(Vec::new(), |list| list.0);
    let acknowledged = named.acknowledge(&seqs, through.map(|seq| seq.0));
    acknowledged.storing.stored().await?;
    Ok(json_answer(StatusCode::OK, &AckAnswer { acknowledged: acknowledged.count }))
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

async fn read_parameters<T: DeserializeOwned>(services: &Services, request: Request) -> Result<T> {
    let (head, body) = request.into_parts();
    let body = services.bodies.read(&head.headers, body, BODY_LIMIT).await?;
    parameters::read(&head.uri, &body.bytes)
}
