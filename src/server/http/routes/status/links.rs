//! How the status shows a link.

use serde::Serialize;
use utoipa::ToSchema;

use crate::event::time::{format_time, in_seconds};
use crate::server::links::{self, LinkKind, LinkReport, LinkState};
use crate::storage::data_folder::SavedFilter;

/// The status is asked for often, and a condition may have a megabyte.
const CONDITION_BYTES_SHOWN: usize = 2_000;

#[derive(Serialize, ToSchema)]
pub struct Link {
    /// The other broker's, or its address until it has given that.
    name: String,
    /// Null if the other broker opens the connection.
    address: Option<String>,
    #[schema(inline)]
    kind: LinkKind,
    #[schema(inline)]
    state: LinkState,
    /// Why it is not up.
    error: Option<String>,
    /// How far the other broker's rules have got, if the clock here waits for that.
    #[schema(format = DateTime)]
    clock: Option<String>,
    /// What comes from the other broker.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    taken: Option<Flow>,
    /// What goes to it.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    sent: Option<Flow>,
}

#[derive(Serialize, ToSchema)]
#[schema(as = LinkFlow)]
struct Flow {
    /// An event crosses if it fits any of them.
    #[schema(inline)]
    filters: Vec<Filter>,
    events: u64,
    /// As they were compressed.
    bytes: u64,
    /// The events that nobody wanted, and the length of their JSON.
    spared_events: u64,
    spared_bytes: u64,
    /// The events of the sender's log that it has yet to test.
    backlog: u64,
    /// How far behind the sender's log it is, in seconds. The time that it has been down counts too.
    lag: f64,
}

#[derive(Serialize, ToSchema)]
struct Filter {
    types: Vec<String>,
    /// If it is long, it is cut short with an ellipsis.
    #[serde(rename = "where")]
    condition: Option<String>,
    /// It takes only detections.
    detections: bool,
}

impl From<LinkReport> for Link {
    fn from(LinkReport { name, address, kind, state, error, clock, taken, sent }: LinkReport) -> Link {
        let (taken, sent) = (taken.map(Flow::from), sent.map(Flow::from));
        Link { name, address, kind, state, error, clock: clock.map(format_time), taken, sent }
    }
}

impl From<links::Flow> for Flow {
    fn from(links::Flow { filters, events, bytes, spared_events, spared_bytes, backlog, lag }: links::Flow) -> Flow {
        let filters = filters.into_iter().map(Filter::from).collect();
        Flow { filters, events, bytes, spared_events, spared_bytes, backlog, lag: in_seconds(lag) }
    }
}

impl From<SavedFilter> for Filter {
    fn from(SavedFilter { types, mut condition, only_detections }: SavedFilter) -> Filter {
        if let Some(text) = condition.as_mut().filter(|text| text.len() > CONDITION_BYTES_SHOWN) {
            text.replace_range(text.floor_char_boundary(CONDITION_BYTES_SHOWN).., "…");
        }
        Filter { types, condition, detections: only_detections }
    }
}
