//! `/v1/subscriptions/NAME/pull`.

use std::sync::Arc;

use axum::body::Bytes;
use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::response::Response;
use serde::Deserialize;
use utoipa::ToSchema;

use super::find_for_puller;
use super::request::{Name, NameInPath, read_parameters};
use crate::broker::{Pull, PulledEvent, Reservation, Template};
use crate::clock::wall_clock;
use crate::event::time::SECOND;
use crate::event::{Nanos, json};
use crate::server::error::{Error, Result};
use crate::server::http::answers::{Deliveries, json_text, write_delivery};
use crate::server::http::guard::Caller;
use crate::server::http::parameters::{Count, MINUTE, Span};
use crate::server::http::services::{Services, WithServices};
use crate::server::named::NamedSubscription;
use crate::server::subscriptions::{CompiledFilter, FilterSpec, advise};

const LONGEST_CONDITION: usize = 4 << 10;
const DEFAULT_MAX: usize = 100;
const DEFAULT_WAIT: Nanos = 20 * SECOND;

type Wait = Span<0, { 5 * MINUTE }>;

#[derive(Deserialize, ToSchema)]
struct PullParameters {
    #[schema(value_type = Option<usize>, nullable = false, minimum = 1, maximum = 10000, default = 100)]
    max: Option<Count<10_000>>,
    /// How long to wait for the first.
    #[schema(inline, nullable = false, default = "20s")]
    wait: Option<Wait>,
    /// It takes only the events that satisfy this, and leaves the others.
    #[serde(rename = "where")]
    #[schema(nullable = false)]
    condition: Option<String>,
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
    request_body = inline(Option<PullParameters>),
    responses((status = 200, description = "They come again unless they are acknowledged.", body = inline(Deliveries))),
)]
pub async fn pull(
    State(services): WithServices,
    Caller(caller): Caller,
    name: NameInPath,
    request: Request,
) -> Result<Response> {
    let named = find_for_puller(&services, &caller, name)?;
    let PullParameters { max, wait, condition } = read_parameters(&services, request).await?;
    let compiled = match &condition {
        Some(condition) => Some(compile_template(&services, &named, condition).await?),
        None => None,
    };
    let optimisations = services.shared.config.compile.optimisations;
    let template =
        condition.zip(compiled.as_ref()).map(|(text, it)| Template::new(&text, Arc::clone(&it.filter), optimisations));
    let until = wall_clock() + wait.map_or(DEFAULT_WAIT, |span| span.0);
    let Pull { events, memory, .. } = named.pull(max.map_or(DEFAULT_MAX, |max| max.0), template, until).await?;

    let mut text = String::from("{\"events\":");
    json::write_joined(['[', ']'], &events, &mut text, |PulledEvent { event, deliveries }, out| {
        write_delivery(event.seq, &event.json, out);
        out.insert_str(out.len() - 1, &format!(",\"deliveries\":{deliveries}"));
    });
    if !events.is_empty() {
        // While nothing can be stored pulls go on, and only these counts are at risk.
        _ = named.store_queue().stored().await;
    } else if let Some(compiled) = &compiled
        && let warnings @ [_, ..] = &advise(&services.shared, compiled).await?[..]
    {
        text += &format!(",\"warnings\":{}", serde_json::json!(warnings));
    }
    text += "}\n";
    Ok(json_text(StatusCode::OK, Bytes::from_owner(PullAnswer { text, _memory: memory })))
}

async fn compile_template(services: &Services, named: &NamedSubscription, condition: &str) -> Result<CompiledFilter> {
    if condition.len() > LONGEST_CONDITION {
        return Err(Error::invalid("a pull's `where` is longer than the limit of 4 KiB"));
    }
    let spec = FilterSpec { condition: Some(condition.into()), ..named.terms.filter.clone() };
    let compiled = services.subscriptions.compile(spec, &named.viewer).await?;
    if !compiled.filter.mirrors.is_empty() {
        let help = "put that in the subscription's own `where`";
        return Err(Error::invalid(format!("a pull's `where` cannot look up a table, since the rows change; {help}")));
    }
    Ok(compiled)
}
