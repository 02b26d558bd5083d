//! `GET` and `PUT /v1/rules`.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::response::Response;
use serde::{Deserialize, Serialize};
use utoipa::{IntoParams, ToSchema};

use crate::broker::lacking_in_log;
use crate::engine::Changes;
use crate::server::access::rules::{check_new_rules, check_running_rules};
use crate::server::error::{Error, ErrorKind, Result};
use crate::server::http::answers::json_answer;
use crate::server::http::body::SizeLimit;
use crate::server::http::guard::Caller;
use crate::server::http::parameters;
use crate::server::http::services::WithServices;
use crate::server::rules::{
    EarlierVersion, InvalidRules, Origin, Replaced, Replacement, RuleDiagnostic, WarmingReport, compile,
};
use crate::server::tasks::run_blocking;
use crate::syntax::Sources;

const BODY_LIMIT: SizeLimit = SizeLimit { bytes: Sources::MAX_BYTES, help: "run fewer rules" };

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct PutParameters {
    /// Ends the waiting attempts of edited rules, which otherwise finish under the rules that began them.
    #[param(default = false)]
    drop_waiting: Option<bool>,
    /// Only says what would happen.
    #[param(default = false)]
    dry_run: Option<bool>,
    /// First runs new rules, new or changed tables and new look-behinds on the log, without reporting what they detect.
    #[param(default = false)]
    warm: Option<bool>,
}

#[derive(Serialize, ToSchema)]
struct EndedAttempts {
    attempts: u64,
    rule: String,
}

#[derive(Serialize, ToSchema)]
struct RulesReplaced {
    added: Vec<String>,
    changed: Vec<String>,
    diagnostics: Vec<RuleDiagnostic>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[schema(inline)]
    ended: Vec<EndedAttempts>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    finishing: Vec<EarlierVersion>,
    kept: Vec<String>,
    removed: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    #[schema(nullable = false)]
    warming: Option<WarmingReport>,
    /// Of actions that these rules leave with nothing to do, and of what the log cannot warm.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    warnings: Vec<String>,
}

/// Show the rules
#[utoipa::path(
    get,
    path = "/v1/rules",
    operation_id = "getRules",
    responses((status = 200, description = "Their text.", body = String, content_type = "text/plain")),
)]
pub async fn get(State(services): WithServices, Caller(caller): Caller) -> Result<String> {
    let plan = services.shared.plan.get();
    check_running_rules(&plan.program, caller.admin()?)?;
    let texts: Vec<&str> = plan.program.sources.files().map(|(_, text)| text).collect();
    Ok(texts.join("\n"))
}

/// Replace the rules
#[utoipa::path(
    put,
    path = "/v1/rules",
    operation_id = "putRules",
    params(PutParameters),
    request_body(content = String, content_type = "text/plain"),
    responses(
        (status = 200, description = "What became of each rule, and any warnings.", body = inline(RulesReplaced)),
        (status = 400, description = "Nothing has changed.", body = InvalidRules),
    ),
)]
pub async fn put(State(services): WithServices, Caller(caller): Caller, request: Request) -> Result<Response> {
    let permitted = caller.admin()?.clone();
    let running = services.shared.plan.get();
    check_running_rules(&running.program, &permitted)?;
    let (head, body) = request.into_parts();
    let PutParameters { drop_waiting, dry_run, warm } = parameters::read(&head.uri, &[])?;
    let sources = read_sources(&services.bodies.read(&head.headers, body, BODY_LIMIT).await?.bytes)?;

    let shared = Arc::clone(&services.shared);
    let plan = match run_blocking(move || compile(sources, &shared.config)).await? {
        Ok(plan) => plan,
        Err(invalid) => return Ok(json_answer(StatusCode::BAD_REQUEST, &invalid)),
    };
    let origin =
        if permitted.is_all() { Origin::Admin } else { Origin::LimitedAdmin { checked_against: Arc::clone(&running) } };
    let mut warnings = if permitted.is_all() { services.outputs.mismatches(&plan.program) } else { Vec::new() };
    warnings.extend(lacking_in_log(&plan.program, &running.program).filter(|_| warm == Some(true)).map(String::from));
    let new = Arc::clone(&plan);
    run_blocking(move || check_new_rules(&new.program, &running.program, &permitted)).await??;

    let diagnostics = RuleDiagnostic::warnings_of(&plan.program);
    let replacement =
        Replacement { plan, origin, drops_waiting: drop_waiting == Some(true), warms: warm == Some(true) };
    let outcome = match dry_run {
        Some(true) => services.rules.preview(replacement).await,
        _ => services.rules.replace(replacement).await,
    };
    let Replaced { changes, warming } = match outcome {
        // A table's file cannot be used.
        Err(error) if error.kind == ErrorKind::Invalid => {
            return Ok(json_answer(StatusCode::BAD_REQUEST, &InvalidRules::with_no_place(error)));
        }
        outcome => outcome?,
    };
    let Changes { added, changed, kept, removed, finishing, ended } = changes;
    let ended = ended.into_iter().map(|(rule, attempts)| EndedAttempts { attempts, rule }).collect();
    let finishing = EarlierVersion::list(&finishing);
    let answer = RulesReplaced { added, changed, diagnostics, ended, finishing, kept, removed, warming, warnings };
    Ok(json_answer(StatusCode::OK, &answer))
}

fn read_sources(body: &[u8]) -> Result<Sources> {
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(body);
    if is_damaged {
        return Err(Error::invalid("the rules are not valid UTF-8"));
    }
    if text.is_empty() {
        return Err(Error::invalid("the body is empty; to remove every rule, send a comment such as `# none`"));
    }
    Ok(Sources::one("rules", text))
}
