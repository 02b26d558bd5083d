//! `GET /v1/history`: the log in the rules' order, with what a replay has to know of each event.

use std::convert::Infallible;
use std::sync::Arc;

use axum::body::{Body, Bytes};
use axum::extract::{Extension, State};
use axum::http::Uri;
use axum::response::{IntoResponse, Response};
use futures_util::{StreamExt, stream};
use serde::Deserialize;
use utoipa::IntoParams;

use crate::broker::Place;
use crate::compile::settings::name_of_zone;
use crate::event::Nanos;
use crate::server::error::Result;
use crate::server::http::connection::Connection;
use crate::server::http::framing::Framing;
use crate::server::http::guard::Caller;
use crate::server::http::history_lines::{GAP, Head, Line};
use crate::server::http::parameters::{self, PastTime, Span};
use crate::server::http::services::WithServices;
use crate::server::state::history::{first_time_from, place_before};
use crate::server::state::{EventLog, RulesOrder, Step};

/// About the most that is written at once.
const CHUNK_BYTES: usize = 64 << 10;

type Lead = Span<0, { Nanos::MAX }>;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct HistoryParameters {
    /// A time of storing, or a span before now. The default is the whole log.
    #[param(inline)]
    since: Option<PastTime>,
    /// How much to send from before that, in the events' own time. The default is all that the log has.
    #[param(inline)]
    lead: Option<Lead>,
}

/// Read the log for a backtest
#[utoipa::path(
    get,
    path = "/v1/history",
    operation_id = "history",
    params(HistoryParameters),
    responses((
        status = 200,
        description = "Lines for `cantab backtest` to read. Their form may change.",
        content_type = "application/x-ndjson",
    )),
)]
pub async fn get(
    State(services): WithServices,
    Caller(caller): Caller,
    Extension(connection): Extension<Connection>,
    uri: Uri,
) -> Result<Response> {
    caller.check_full_admin("the log for a backtest")?;
    let HistoryParameters { since, lead } = parameters::read(&uri, &[])?;
    let (shared, log) = (&services.shared, &services.shared.log);
    let (clock, end) =
        shared.jobs.call(|transaction| (transaction.broker_at_now().clock(), transaction.broker.end_place())).await?;
    let from = match since {
        Some(PastTime(since)) => Some(time_since(log, since).await?),
        None => None,
    };
    let start = place_before(log, from.zip(lead).map_or(Nanos::MIN, |(from, lead)| from.saturating_sub(lead.0))).await;
    let flags = &shared.config.compile.input;
    let head = Head {
        from,
        clock,
        lacks_start: start > Place::before(1),
        has_links: services.links.has_upstream(),
        timezone: flags.timezone.as_ref().and_then(name_of_zone),
        type_field: flags.type_field.as_ref().map(ToString::to_string),
    };
    let head = Bytes::from(serde_json::to_string(&head).expect("its keys are text") + "\n");
    // The client runs rules on each part, which may take any time.
    connection.start_streaming();
    let events = stream::unfold(RulesOrder::new(Arc::clone(log), start, end), async |mut order| {
        Some((next_chunk(&mut order).await?, order))
    });
    let body = Body::from_stream(stream::iter([head]).chain(events).map(Ok::<_, Infallible>));
    Ok((Framing::JsonLines.headers(), body).into_response())
}

/// Where a wall time of storing falls among the events' own times, which are earlier if history was replayed.
async fn time_since(log: &Arc<EventLog>, since: Nanos) -> Result<Nanos> {
    let first = log.first_stored_since(since).await?;
    Ok(first_time_from(log, first).await.map_or(since, |time| time.min(since)))
}

async fn next_chunk(order: &mut RulesOrder) -> Option<Bytes> {
    // Publishers share this thread.
    tokio::task::yield_now().await;
    let mut chunk = String::new();
    while chunk.len() < CHUNK_BYTES {
        match order.next().await {
            Step::Event(_, segment, row) => Line::write(&segment.record(row), &segment.kind(row).class, &mut chunk),
            Step::NotGiven(_) => {}
            Step::Gap(..) => chunk.extend([GAP, "\n"]),
            Step::End(_) => break,
        }
    }
    (!chunk.is_empty()).then(|| chunk.into())
}
