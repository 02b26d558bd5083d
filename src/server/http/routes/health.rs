//! `GET /healthz` and `/readyz`.

use axum::extract::State;
use axum::http::StatusCode;
use axum::response::Response;
use serde::Serialize;
use utoipa::ToSchema;

use crate::server::error::{Error, Result};
use crate::server::http::answers::json_answer;
use crate::server::http::services::WithServices;
use crate::server::state::Health;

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
    check_health(&services.shared.health)?;
    Ok(json_answer(StatusCode::OK, &Healthy { status: "ok" }))
}

/// Say whether events can be taken, and every input is up
#[utoipa::path(
    get,
    path = "/readyz",
    operation_id = "ready",
    security(),
    responses((status = 200, description = "Both are so.", body = inline(Healthy))),
)]
pub async fn ready(State(services): WithServices) -> Result<Response> {
    let shared = &services.shared;
    check_health(&shared.health)?;
    for input in shared.inputs.figures() {
        match input.failure {
            // This route needs no token, so it names nothing on a server that has any.
            Some(_) if shared.config.access.tokens.is_some() => {
                return Err(Error::unavailable("an input is down; see `cantab status`"));
            }
            Some(cause) => return Err(Error::unavailable(format!("the input {} is down: {cause}", input.name))),
            None => {}
        }
    }
    Ok(json_answer(StatusCode::OK, &Healthy { status: "ok" }))
}

fn check_health(health: &Health) -> Result<()> {
    health.check_available()?;
    if let Some(stall) = health.stalls.stalled_for() {
        let help = "restart the server, and look for a rule that one event can keep busy";
        return Err(Error::unavailable(format!("the rules have made no progress for {}s; {help}", stall.as_secs())));
    }
    Ok(())
}
