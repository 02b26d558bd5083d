//! `GET /v1/status`: the log's extent and, for an admin, how each rule is doing.

use std::sync::Arc;

use axum::extract::State;
use axum::http::{StatusCode, Uri};
use axum::response::Response;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::broker::{Globs, Status, Totals};
use crate::compile::Program;
use crate::graph;
use crate::server::access::rules::check_running_rules;
use crate::server::error::Result;
use crate::server::http::answers::json_answer;
use crate::server::http::guard::Caller;
use crate::server::http::parameters;
use crate::server::http::services::WithServices;
use crate::server::rules::{EarlierVersion, RuleCounts, checksum};
use crate::server::tasks::run_blocking;

/// Room in each rule's box for a label such as `1.2K/min · 345K waiting`.
const FIGURE_COLUMNS: usize = 22;

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct StatusParameters {
    /// Whether to draw the rules.
    #[param(default = false)]
    cascade: Option<bool>,
}

#[derive(Serialize, ToSchema)]
struct StatusAnswer {
    /// SVG for people to look at. Its structure may change.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    cascade: Option<String>,
    /// It changes when the rule text does.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    edition: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(inline, nullable = false)]
    events: Option<EventCounts>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    finishing: Vec<EarlierVersion>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(inline, nullable = false)]
    hold: Option<Hold>,
    #[schema(inline)]
    log: LogExtent,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    rules: Option<Vec<RuleCounts>>,
}

#[derive(Serialize, ToSchema)]
struct EventCounts {
    accepted: u64,
    late: u64,
    rejected: u64,
}

/// How long events wait before the rules get them.
#[derive(Serialize, ToSchema)]
struct Hold {
    seconds: f64,
    /// The publisher whose delay set it.
    sender: Option<String>,
    /// What else the clock is waiting for, if anything.
    waiting_for: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct LogExtent {
    first: u64,
    id: String,
    next: u64,
}

/// Show the log's extent, and how each rule is doing
#[utoipa::path(
    get,
    path = "/v1/status",
    operation_id = "status",
    params(StatusParameters),
    responses((status = 200, description = "All but `log` is for admins.", body = inline(StatusAnswer))),
)]
pub async fn get(State(services): WithServices, Caller(caller): Caller, uri: Uri) -> Result<Response> {
    caller.check_reads()?;
    let parameters: StatusParameters = parameters::read(&uri, &[])?;
    let shared = &services.shared;
    let seqs = shared.log.seqs();
    let log = LogExtent { first: seqs.start, id: shared.log.id.clone(), next: seqs.end };
    let mut answer = StatusAnswer {
        cascade: None,
        edition: None,
        events: None,
        finishing: Vec::new(),
        hold: None,
        log,
        rules: None,
    };
    let Ok(permitted) = caller.admin().cloned() else { return Ok(json_answer(StatusCode::OK, &answer)) };

    let (status, plan) = shared
        .jobs
        .call(|transaction| (transaction.broker.status(transaction.now), Arc::clone(transaction.broker.plan())))
        .await?;
    run_blocking(move || {
        answer.add_for_admin(&permitted, &status, &plan.program, parameters.cascade.unwrap_or(false));
        json_answer(StatusCode::OK, &answer)
    })
    .await
}

impl StatusAnswer {
    fn add_for_admin(&mut self, permitted: &Globs, status: &Status, program: &Program, with_cascade: bool) {
        if permitted.is_all() {
            let Totals { accepted, late, rejected } = status.totals;
            self.events = Some(EventCounts { accepted, late, rejected });
            let (span, sender) = status.hold.clone();
            self.hold = Some(Hold { seconds: span as f64 / 1e9, sender, waiting_for: status.hold_up.clone() });
        }
        if check_running_rules(program, permitted).is_err() {
            return;
        }
        self.rules = Some(RuleCounts::list(program, status.rules.iter().map(|(_, tally)| tally)));
        self.finishing = EarlierVersion::list(&status.finishing);
        self.edition = Some(format!("{:08x}", checksum(&program.sources)));
        if with_cascade {
            let current = if program.earlier.is_empty() { None } else { program.with_earlier(&[]).ok() };
            let program = current.as_ref().unwrap_or(program);
            self.cascade = Some(graph::cascade(program).with_room_for_figures(FIGURE_COLUMNS).to_bare_svg());
        }
    }
}
