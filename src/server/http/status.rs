//! `GET /v1/status`: the log's extent and, for an admin, how each rule is doing.

use axum::extract::State;
use axum::http::{StatusCode, Uri};
use axum::response::Response;
use serde_json::json;

use super::parameters::Parameters;
use super::{Caller, json_answer};
use crate::graph;
use crate::server::error::Result;
use crate::server::handle::{Handle, off_thread};
use crate::server::permitted_rules::check_running_rules;
use crate::server::{lock, rules};

/// Room for such as `1.2K/min · 345K waiting`.
const FIGURE_COLUMNS: usize = 22;

pub async fn get(State(handle): State<Handle>, Caller(grant): Caller, uri: Uri) -> Result<Response> {
    grant.check_reads()?;
    let draws = Parameters::new(&uri, &[], &["cascade"])?.switch("cascade")?.unwrap_or(false);
    let seqs = lock(&handle.hub).log.seqs();
    let mut answer = json!({"log": {"id": handle.log_id, "first": seqs.start, "next": seqs.end}});
    let Ok(permitted) = grant.admin().cloned() else { return Ok(json_answer(StatusCode::OK, &answer)) };

    let (status, plan) = handle.call(|turn| (turn.broker.status(), turn.broker.plan().clone())).await?;
    off_thread(move || {
        let (program, totals) = (&plan.program, status.totals);
        if permitted.is_all() {
            answer["events"] = json!({"accepted": totals.accepted, "rejected": totals.rejected, "late": totals.late});
        }
        if check_running_rules(program, &permitted).is_ok() {
            answer["rules"] = rules::progress(program, status.rules.iter().map(|(_, tally)| tally));
            answer["edition"] = format!("{:08x}", rules::checksum(&program.sources)).into();
            if draws {
                answer["cascade"] = graph::cascade(program).with_room_for_figures(FIGURE_COLUMNS).to_bare_svg().into();
            }
        }
        json_answer(StatusCode::OK, &answer)
    })
    .await
}
