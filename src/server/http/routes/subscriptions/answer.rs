//! How a named subscription is shown.

use serde::Serialize;
use serde_json::{Value, json};
use utoipa::ToSchema;

use crate::event::time::{format_span, format_time};
use crate::server::http::parameters::FilterParameters;
use crate::server::named::{NamedSubscription, Tally};

#[derive(Serialize, ToSchema)]
#[schema(as = Subscription)]
pub struct SubscriptionAnswer {
    #[serde(flatten)]
    #[schema(value_type = FilterParameters)]
    filter: Value,
    name: String,
    /// The first event that it may still deliver.
    cursor: u64,
    unacknowledged: usize,
    /// The events that are known to fit, and have yet to be pulled.
    backlog: u64,
    /// The events of the log that it has yet to test. Some may add to the backlog.
    unexamined: u64,
    /// The events of its types, or of its pattern's, that it has been offered since `counted_since`.
    offered: u64,
    /// How many matches its pattern found in those.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    matches: Option<u64>,
    /// How many of the events, or of the matches, fitted its `where`.
    fitted: u64,
    #[schema(format = DateTime)]
    counted_since: String,
    /// With links, whether every broker that can be reached sends what it wants.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    in_force: Option<bool>,
    /// Why it may never deliver.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
    ack_within: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    max_deliveries: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    order_by: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    lease: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false, format = DateTime)]
    expires: Option<String>,
    /// Why it finds no more events, if it has gone past a budget or its webhook has answered 410.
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
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    set_aside: bool,
    /// Why it is failing, if it is.
    failure: Option<String>,
}

#[derive(ToSchema)]
#[expect(dead_code, reason = "it describes an answer that is written one subscription at a time")]
pub struct SubscriptionList {
    subscriptions: Vec<SubscriptionAnswer>,
}

#[derive(PartialEq)]
pub enum Secret {
    Shown,
    Hidden,
}

/// Its members come out in the order of their names.
pub fn describe(named: &NamedSubscription, secret: Secret, warnings: Vec<String>) -> Value {
    let terms = &named.terms;
    let Tally { since, offered, matches, fitted } = named.tally();
    let (cursor, unacknowledged) = {
        let queue = named.queue();
        (queue.first_needed().seq, queue.lent_count())
    };
    let webhook = terms.webhook.as_ref().map(|webhook| WebhookAnswer {
        url: webhook.url.text.clone(),
        secret: if secret == Secret::Shown { Some(webhook.secret.text.clone()) } else { None },
        set_aside: webhook.sets_aside,
        failure: named.webhook_failure(),
    });
    json!(SubscriptionAnswer {
        filter: terms.filter.to_json(),
        name: named.name.clone(),
        cursor,
        unacknowledged,
        offered,
        matches,
        fitted,
        counted_since: format_time(since),
        in_force: named.interest.is_in_force(),
        warnings,
        max_deliveries: terms.max_deliveries,
        order_by: terms.order_by.as_ref().map(ToString::to_string),
        backlog: named.backlog(),
        unexamined: named.unexamined(),
        ack_within: format_span(terms.ack_within),
        lease: terms.lease.map(format_span),
        expires: named.expiry().map(format_time),
        ended: named.end_cause(),
        webhook,
    })
}
