//! `GET /v1/status`: the log's extent and, for an admin, the clock, the inputs, the outputs, the links and the rules.

mod endpoints;
mod links;

use std::sync::Arc;

use axum::extract::State;
use axum::http::{StatusCode, Uri};
use axum::response::Response;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use self::endpoints::{Input, Output};
use self::links::Link;
use crate::broker::{Globs, Status, Totals};
use crate::clock::wall_clock;
use crate::compile::Program;
use crate::event::time::{format_time, in_seconds};
use crate::graph;
use crate::pipeline::Mismatch;
use crate::server::access::rules::check_running_rules;
use crate::server::error::Result;
use crate::server::http::answers::json_answer;
use crate::server::http::guard::Caller;
use crate::server::http::parameters;
use crate::server::http::services::{Services, WithServices};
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

#[derive(Default, Serialize, ToSchema)]
struct StatusAnswer {
    /// SVG for people to look at. Its structure may change.
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    cascade: Option<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(inline, nullable = false)]
    clock: Option<Clock>,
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
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(inline, nullable = false)]
    inputs: Option<Vec<Input>>,
    /// The settings of the `input` block that the broker's flags give, which the rules' text does not show.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    input_flags: Vec<&'static str>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(inline)]
    links: Vec<Link>,
    #[schema(inline)]
    log: LogExtent,
    /// That of `--name`.
    #[serde(skip_serializing_if = "String::is_empty")]
    name: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(inline, nullable = false)]
    outputs: Option<Vec<Output>>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    rules: Option<Vec<RuleCounts>>,
    /// What the rules name that has not come, and what actions name that the rules do not give.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
}

#[derive(Serialize, ToSchema)]
struct Clock {
    /// Null until an event has set it.
    #[schema(format = DateTime)]
    time: Option<String>,
    /// How far it is behind the wall clock, in seconds.
    behind: Option<f64>,
    /// How many events wait for their turn.
    held: usize,
    /// Those of `--wait-for`.
    #[schema(inline)]
    sources: Vec<Source>,
}

#[derive(Serialize, ToSchema)]
struct Source {
    name: String,
    /// The latest that it has sent.
    #[schema(format = DateTime)]
    time: Option<String>,
    holds_clock_back: bool,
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

#[derive(Default, Serialize, ToSchema)]
struct LogExtent {
    first: u64,
    id: String,
    next: u64,
}

/// Show the log's extent, and how the clock, the inputs, the outputs and the rules are doing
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
    let mut answer = StatusAnswer { log, ..StatusAnswer::default() };
    let Ok(permitted) = caller.admin().cloned() else { return Ok(json_answer(StatusCode::OK, &answer)) };

    let (status, plan) =
        shared.jobs.call(|transaction| (transaction.status(), Arc::clone(transaction.broker.plan()))).await?;
    run_blocking(move || {
        if permitted.is_all() {
            answer.add_for_full_admin(&status, &services);
        }
        answer.add_for_admin(&permitted, &status, &plan.program, parameters.cascade.unwrap_or(false));
        json_answer(StatusCode::OK, &answer)
    })
    .await
}

impl StatusAnswer {
    fn add_for_full_admin(&mut self, status: &Status, services: &Services) {
        let Totals { accepted, late, rejected } = status.totals;
        self.events = Some(EventCounts { accepted, late, rejected });
        let (span, sender) = status.hold.clone();
        self.hold = Some(Hold { seconds: in_seconds(span), sender, waiting_for: status.hold_up.clone() });
        let sources = status.sources.iter().map(|source| Source {
            name: source.name.clone(),
            time: source.time.map(format_time),
            holds_clock_back: source.holds_clock_back,
        });
        self.clock = Some(Clock {
            time: status.clock.map(format_time),
            behind: status.clock.map(|clock| in_seconds(wall_clock().saturating_sub(clock))),
            held: status.held,
            sources: sources.collect(),
        });
        self.inputs = Some(services.shared.inputs.figures().into_iter().map(Input::from).collect());
        self.outputs = Some(services.outputs.reports().into_iter().map(Output::from).collect());
        self.links = services.links.reports().into_iter().map(Link::from).collect();
        self.name.clone_from(&services.links.name);
        self.warnings = warnings(services);
    }

    fn add_for_admin(&mut self, permitted: &Globs, status: &Status, program: &Program, with_cascade: bool) {
        if check_running_rules(program, permitted).is_err() {
            return;
        }
        self.rules = Some(RuleCounts::list(program, status.rules.iter().map(|(_, tally)| tally)));
        self.finishing = EarlierVersion::list(&status.finishing);
        self.input_flags = program.overrides.names();
        self.edition = Some(format!("{:08x}", checksum(&program.sources)));
        if with_cascade {
            let current = if program.earlier.is_empty() { None } else { program.with_earlier(&[]).ok() };
            let program = current.as_ref().unwrap_or(program);
            self.cascade = Some(graph::cascade(program).with_room_for_figures(FIGURE_COLUMNS).to_bare_svg());
        }
    }
}

pub fn warnings(services: &Services) -> Vec<String> {
    let mut warnings = services.outputs.mismatches(&services.shared.plan.get().program);
    for Mismatch { cause, help, .. } in services.ingest.mismatches() {
        warnings.push(if help.is_empty() { cause } else { format!("{cause}; {help}") });
    }
    warnings.extend(services.links.warnings());
    warnings
}
