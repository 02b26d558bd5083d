//! `GET /healthz`.

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;
use serde::Serialize;
use utoipa::ToSchema;

use crate::server::error::{Error, Result};
use crate::server::http::answers::json_answer;
use crate::server::http::services::WithServices;

#[derive(Serialize, ToSchema)]
struct Healthy {
    status: &'static str,
}

/// Say whether events can be taken
#[utoipa::path(
    get,
    path = "/healthz",
    operation_id = "health",
    security(),
    responses((status = 200, description = "They can.", body = inline(Healthy))),
)]
pub async fn get(State(services): WithServices) -> Result<Response> {
    let health = &services.shared.health;
    health.check_available()?;
    if let Some(stall) = health.stalls.stalled_for() {
        let help = "restart the server, and look for a rule that one event can keep busy";
        return Err(Error::unavailable(format!("the rules have made no progress for {}s; {help}", stall.as_secs())));
    }
    Ok(json_answer(StatusCode::OK, &Healthy { status: "ok" }))
}
