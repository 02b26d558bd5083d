//! The parameters that streams and named subscriptions share.

use std::sync::Arc;

use serde::Deserialize;
use utoipa::openapi::RefOr;
use utoipa::openapi::schema::Schema;
use utoipa::{IntoParams, PartialSchema, ToSchema};

use super::types::{PastTime, SPAN_PATTERN, TIME_PATTERN, parse_seq, text_or_number};
use crate::broker::Classes;
use crate::server::error::Result;
use crate::server::state::EventLog;
use crate::server::subscriptions::{FilterSpec, Start};

#[derive(Deserialize, IntoParams, ToSchema)]
#[into_params(parameter_in = Query)]
#[schema(as = Filter)]
pub struct FilterParameters {
    /// Globs for event types, with commas between. Without it, all but the broker's own. It does not go with `match`.
    #[serde(rename = "type")]
    #[schema(nullable = false)]
    types: Option<String>,
    /// Leaves out all but what rules derive.
    #[param(default = false)]
    #[schema(nullable = false, default = false)]
    detections: Option<bool>,
    /// A condition on each event.
    #[serde(rename = "where")]
    #[schema(nullable = false)]
    condition: Option<String>,
    /// A pattern, which may have a rule's clauses after it.
    #[serde(rename = "match")]
    #[schema(nullable = false)]
    pattern: Option<String>,
    /// The pattern's key fields, with commas between.
    #[schema(nullable = false)]
    by: Option<String>,
    /// A pattern's detections show their events.
    #[param(default = false)]
    #[schema(nullable = false, default = false)]
    events: Option<bool>,
    #[param(inline)]
    #[schema(inline, nullable = false)]
    qos: Option<Qos>,
    #[param(inline)]
    #[schema(inline, nullable = false)]
    order: Option<Order>,
    /// A sequence number, `start`, `now`, a time of storing, or a span before now.
    #[param(inline, default = "now")]
    #[schema(inline, nullable = false, default = "now")]
    from: Option<StartAt>,
}

impl FilterParameters {
    pub async fn start(&self, log: &Arc<EventLog>) -> Result<Start> {
        self.from.unwrap_or(StartAt::Place(Start::Now)).resolve(log).await
    }

    pub fn into_spec(self) -> FilterSpec {
        FilterSpec {
            types: self.types,
            condition: self.condition,
            pattern: self.pattern,
            by: self.by,
            with_events: self.events.unwrap_or(false),
            best_effort: self.qos == Some(Qos::BestEffort),
            is_ordered: self.order == Some(Order::Time),
            classes: if self.detections == Some(true) { Classes::Detections } else { Classes::All },
        }
    }
}

/// Whether to skip ahead rather than fall behind.
#[derive(PartialEq, Deserialize, ToSchema)]
#[serde(try_from = "String", rename_all = "kebab-case")]
#[schema(default = "reliable")]
enum Qos {
    Reliable,
    BestEffort,
}

impl TryFrom<String> for Qos {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Qos, &'static str> {
        match text.as_str() {
            "reliable" => Ok(Qos::Reliable),
            "best-effort" => Ok(Qos::BestEffort),
            _ => Err("`reliable` or `best-effort`"),
        }
    }
}

/// Whether events come as they arrive, or as the rules get them.
#[derive(PartialEq, Deserialize, ToSchema)]
#[serde(try_from = "String", rename_all = "kebab-case")]
#[schema(default = "arrival")]
enum Order {
    Arrival,
    Time,
}

impl TryFrom<String> for Order {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Order, &'static str> {
        match text.as_str() {
            "arrival" => Ok(Order::Arrival),
            "time" => Ok(Order::Time),
            _ => Err("`arrival` or `time`"),
        }
    }
}

#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
pub enum StartAt {
    Place(Start),
    Time(PastTime),
}

impl PartialSchema for StartAt {
    fn schema() -> RefOr<Schema> {
        text_or_number(&format!("start|now|[0-9]+|{SPAN_PATTERN}|{TIME_PATTERN}")).into()
    }
}

impl ToSchema for StartAt {}

impl StartAt {
    pub async fn resolve(self, log: &Arc<EventLog>) -> Result<Start> {
        Ok(match self {
            StartAt::Place(start) => start,
            StartAt::Time(PastTime(time)) => Start::At(log.first_stored_since(time).await?),
        })
    }
}

impl TryFrom<String> for StartAt {
    type Error = &'static str;

    fn try_from(text: String) -> Result<StartAt, &'static str> {
        const WANTED: &str =
            "a sequence number, `start`, `now`, a time such as 2024-03-25T10:00:00Z, or a span such as 15m";
        Ok(match text.as_str() {
            "start" => StartAt::Place(Start::Oldest),
            "now" => StartAt::Place(Start::Now),
            _ if let Some(seq) = parse_seq(&text) => StartAt::Place(Start::At(seq)),
            _ => StartAt::Time(PastTime::try_from(text).map_err(|_| WANTED)?),
        })
    }
}
