//! `/v1/subscriptions`.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, Request, State};
use axum::http::StatusCode;
use axum::response::Response;
use serde_json::{Value, json};

use super::body::{self, Limit};
use super::parameters::{MINUTE, OF_A_WISH, Parameters, parse_seq};
use super::{Caller, json_answer, json_text};
use crate::broker::Reservation;
use crate::event::json;
use crate::event::time::{DAY, SECOND, format_span, format_time};
use crate::server::access::Grant;
use crate::server::error::{Error, Result};
use crate::server::handle::{Handle, off_thread};
use crate::server::named::{Lent, Named, Terms};
use crate::server::webhook::Webhook;
use crate::server::{lock, wall_clock};

const MOST_PULLED: usize = 10_000;

type Name = std::result::Result<Path<String>, PathRejection>;

fn checked(name: Name) -> Result<String> {
    let is_plain = |byte: u8| byte.is_ascii_alphanumeric() || b"._-".contains(&byte);
    let name = name.ok().map(|Path(name)| name).filter(|name| name.len() <= 128 && name.bytes().all(is_plain));
    name.ok_or_else(|| Error::invalid("a subscription's name is up to 128 ASCII letters, digits, `.`, `_` and `-`"))
}

async fn parameters(handle: &Handle, request: Request, known: &[&str]) -> Result<Parameters> {
    let (head, body) = request.into_parts();
    let body = body::read(handle, &head.headers, body, Limit(2 << 20, "shorten it")).await?;
    Parameters::new(&head.uri, &body, known)
}

fn describe(handle: &Handle, named: &Named) -> Value {
    let (terms, progress) = (&named.terms, lock(&named.ledger).progress());
    let mut all = terms.wish.to_json();
    all["name"] = named.stats.name.as_str().into();
    all["cursor"] = progress.first_needed().into();
    all["unacknowledged"] = progress.pending.len().into();
    all["backlog"] = lock(&handle.hub).counts(named.feed).backlog.into();
    if let Some(overrun) = handle.overrun_of(named) {
        all["ended"] = overrun.message().into();
    }
    all["ack_within"] = format_span(terms.ack_within).into();
    if let Some((lease, expiry)) = terms.lease.zip(named.expiry()) {
        (all["lease"], all["expires"]) = (format_span(lease).into(), format_time(expiry).into());
    }
    if let Some(hook) = &terms.webhook {
        all["webhook"] = json!({"url": hook.url.text, "failure": *lock(&named.failure)});
    }
    all
}

pub async fn list(State(handle): State<Handle>, Caller(grant): Caller) -> Result<Response> {
    off_thread(move || {
        let all: Vec<Arc<Named>> = lock(&handle.named.by_name).values().cloned().collect();
        let own =
            all.iter().filter(|named| named.terms.is_open_to(&grant)).map(|named| describe(&handle, named).to_string());
        json_text(StatusCode::OK, format!("{{\"subscriptions\":[{}]}}\n", own.collect::<Vec<_>>().join(",")))
    })
    .await
}

pub async fn get(State(handle): State<Handle>, Caller(grant): Caller, name: Name) -> Result<Response> {
    Ok(json_answer(StatusCode::OK, &describe(&handle, &*handle.find_named(&checked(name)?, &grant)?)))
}

pub async fn delete(State(handle): State<Handle>, Caller(grant): Caller, name: Name) -> Result<StatusCode> {
    handle.remove_named(handle.find_named(&checked(name)?, &grant)?, "deleted").await?;
    Ok(StatusCode::NO_CONTENT)
}

pub async fn put(
    State(handle): State<Handle>,
    Caller(grant): Caller,
    name: Name,
    request: Request,
) -> Result<Response> {
    let (permitted, name) = (grant.subscribe()?.viewer.types, checked(name)?);
    let given = parameters(&handle, request, &[&OF_A_WISH[..], &["lease", "ack_within", "webhook"]].concat()).await?;
    let start = given.start()?;
    // `from` is no term, since it means nothing once the subscription is there.
    if given.names().all(|name| name == "from")
        && let Some(named) = handle.renew_named(&name, &grant).await?
    {
        return Ok(json_answer(StatusCode::OK, &describe(&handle, &named)));
    }
    let earlier = handle.find_named(&name, &grant).ok();
    let earlier_secret = earlier.and_then(|named| Some(named.terms.webhook.as_ref()?.secret.clone()));
    let webhook = given.raw("webhook").map(|given| webhook(given, earlier_secret)).transpose()?;
    webhook.iter().try_for_each(|hook| handle.config.access.check_webhook(&hook.url))?;
    let terms = Terms {
        wish: given.wish()?,
        lease: given.span("lease", SECOND / 10, 3650 * DAY)?,
        ack_within: given.span("ack_within", SECOND / 100, DAY)?.unwrap_or(30 * SECOND),
        webhook,
        owner: grant.name.clone(),
        permitted,
    };
    let (named, is_new) = handle.put_named(name, terms, start, grant).await?;
    let mut described = describe(&handle, &named);
    if let Some(hook) = &named.terms.webhook {
        described["webhook"]["secret"] = hook.secret.as_str().into();
    }
    Ok(json_answer(if is_new { StatusCode::CREATED } else { StatusCode::OK }, &described))
}

fn webhook(given: &Value, earlier_secret: Option<String>) -> Result<Webhook> {
    #[derive(serde::Deserialize)]
    #[serde(deny_unknown_fields)]
    struct Given {
        url: String,
        secret: Option<String>,
    }
    let object = if given.is_string() { json!({"url": given}) } else { given.clone() };
    let Given { url, secret } = serde_json::from_value(object)
        .map_err(|error| Error::invalid(format!("`webhook` must be a URL, or its `url` and `secret`: {error}")))?;
    Webhook::new(&url, secret.or(earlier_secret))
}

fn pulled(handle: &Handle, grant: &Grant, name: Name) -> Result<Arc<Named>> {
    let (permitted, named) = (grant.subscribe()?.viewer.types, handle.find_named(&checked(name)?, grant)?);
    if !permitted.is_all() && permitted != named.terms.permitted {
        return Err(Error::forbidden("the subscription was made with other types than the token has; PUT it again"));
    } else if named.terms.webhook.is_some() {
        return Err(Error::new(StatusCode::CONFLICT, "the subscription's events go to its webhook"));
    }
    named.renew();
    Ok(named)
}

pub async fn pull(
    State(handle): State<Handle>,
    Caller(grant): Caller,
    name: Name,
    request: Request,
) -> Result<Response> {
    let named = pulled(&handle, &grant, name)?;
    let given = parameters(&handle, request, &["max", "wait"]).await?;
    let in_range = |text: &str| text.parse().ok().filter(|most| (1..=MOST_PULLED).contains(most));
    let most = given.parsed("max", "from 1 to 10000", in_range)?.unwrap_or(100);
    let until = wall_clock() + given.span("wait", 0, 5 * MINUTE)?.unwrap_or(20 * SECOND);
    let Lent { events, memory } = handle.pull(&named, most, until).await?;
    let mut text = String::from("{\"events\":");
    json::write_joined(['[', ']'], events, &mut text, |(seq, event), out| {
        out.extend(["{\"seq\":", itoa::Buffer::new().format(seq), ",\"event\":", &event, "}"]);
    });
    Ok(json_text(StatusCode::OK, Bytes::from_owner(PullAnswer { text: text + "}\n", _memory: memory })))
}

/// It counts against the subscriptions' memory until it has been sent.
struct PullAnswer {
    text: String,
    _memory: Reservation,
}

impl AsRef<[u8]> for PullAnswer {
    fn as_ref(&self) -> &[u8] {
        self.text.as_bytes()
    }
}

pub async fn ack(
    State(handle): State<Handle>,
    Caller(grant): Caller,
    name: Name,
    request: Request,
) -> Result<Response> {
    let named = pulled(&handle, &grant, name)?;
    let given = parameters(&handle, request, &["seqs", "through"]).await?;
    let list = |text: &str| text.split(',').filter(|seq| !seq.is_empty()).map(parse_seq).collect::<Option<Vec<_>>>();
    let (seqs, through) = (given.parsed("seqs", "a list of sequence numbers", list)?, given.seq("through")?);
    if seqs.is_none() && through.is_none() {
        return Err(Error::invalid(r#"say what is acknowledged, as in {"seqs":[7,9]} or {"through":9}"#));
    }
    let (count, pending) = handle.acknowledge(&named, &seqs.unwrap_or_default(), through);
    pending.stored(&handle).await?;
    Ok(json_answer(StatusCode::OK, &json!({"acknowledged": count})))
}
