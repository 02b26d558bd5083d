//! `POST /v1/trials`: tries other rules on a sample, apart from those that are running.

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::response::Response;
use serde::Deserialize;
use utoipa::ToSchema;

use crate::server::error::{Error, Result};
use crate::server::http::answers::json_text;
use crate::server::http::body::SizeLimit;
use crate::server::http::guard::Caller;
use crate::server::http::parameters::{self, FormatName};
use crate::server::http::services::WithServices;
use crate::server::rules::InvalidRules;
use crate::server::trial::{Trial, TrialReport, Verdict};

const BODY_LIMIT: SizeLimit = SizeLimit { bytes: 4 << 20, help: "try a shorter sample, or use `cantab explain`" };

#[derive(Deserialize, ToSchema)]
struct TrialParameters {
    #[schema(required, nullable = false)]
    rules: Option<String>,
    #[schema(nullable = false)]
    events: Option<String>,
    #[schema(inline, nullable = false)]
    format: Option<FormatName>,
    /// That of the sample's file, which picks the `input` block.
    #[schema(nullable = false)]
    name: Option<String>,
    /// The one to draw and explain.
    #[schema(nullable = false)]
    rule: Option<String>,
    /// The one whose story is told.
    #[schema(nullable = false)]
    key: Option<String>,
}

/// Try rules on a sample, apart from those that are running
#[utoipa::path(
    post,
    path = "/v1/trials",
    operation_id = "trial",
    request_body = inline(TrialParameters),
    responses(
        (
            status = 200,
            description = "What came of it. The status is 422 if a limit stopped it.",
            body = inline(TrialReport),
        ),
        (status = 400, description = "The request or its rules are invalid.", body = InvalidRules),
    ),
)]
pub async fn post(State(services): WithServices, Caller(caller): Caller, request: Request) -> Result<Response> {
    caller.check_reads()?;
    let (head, body) = request.into_parts();
    let body = services.bodies.read(&head.headers, body, BODY_LIMIT).await?;
    let given: TrialParameters = parameters::read(&head.uri, &body.bytes)?;
    let trial = Trial {
        rules: given.rules.ok_or_else(|| Error::invalid("a trial needs `rules`, which is their text"))?,
        events: given.events.unwrap_or_default(),
        format: given.format.map(|name| name.0.name().into()),
        name: given.name,
        rule: given.rule,
        key: given.key,
    };
    match services.trials.run(&trial).await? {
        Verdict::Ran(report) => Ok(json_text(StatusCode::OK, report)),
        Verdict::InvalidRules(refusal) => Ok(json_text(StatusCode::BAD_REQUEST, refusal)),
    }
}
