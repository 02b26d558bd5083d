//! `GET` and `PUT /v1/rules`.

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::response::Response;
use serde_json::json;

use super::body::{self, Limit};
use super::parameters::Parameters;
use super::{Caller, json_answer};
use crate::server::error::{Error, Result};
use crate::server::handle::{Handle, off_thread};
use crate::server::permitted_rules::{check_new_rules, check_running_rules};
use crate::server::rules::{self, Origin, Refusal};
use crate::syntax::Sources;

pub async fn get(State(handle): State<Handle>, Caller(grant): Caller) -> Result<String> {
    let program = &handle.plan().program;
    check_running_rules(program, grant.admin()?)?;
    Ok(program.sources.files().map(|(_, text)| text).collect::<Vec<_>>().join("\n"))
}

pub async fn put(State(handle): State<Handle>, Caller(grant): Caller, request: Request) -> Result<Response> {
    let (permitted, (head, body)) = (grant.admin()?.clone(), request.into_parts());
    let running = handle.plan();
    check_running_rules(&running.program, &permitted)?;
    Parameters::new(&head.uri, &[], &[])?;
    let body = body::read(&handle, &head.headers, body, Limit(Sources::MAX_BYTES, "run fewer rules")).await?;
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(&body);
    if is_damaged {
        return Err(Error::invalid("the rules are not valid UTF-8"));
    } else if text.is_empty() {
        return Err(Error::invalid("the body is empty; to remove every rule, send a comment such as `# none`"));
    }
    let (own, sources) = (handle.clone(), Sources::one("rules", text));
    let plan = match off_thread(move || rules::compile(sources, &own.config)).await? {
        Ok(plan) => plan,
        Err(Refusal { text, diagnostics }) => {
            return Ok(json_answer(StatusCode::BAD_REQUEST, &json!({"error": text, "diagnostics": diagnostics})));
        }
    };
    let origin =
        if permitted.is_all() { Origin::Admin } else { Origin::LimitedAdmin { checked_against: running.clone() } };
    let new = plan.clone();
    off_thread(move || check_new_rules(&new.program, &running.program, &permitted)).await??;
    let warnings = rules::describe(&plan.program.warnings, &plan.program.sources);
    let mut answer = handle.change_rules(plan, origin).await?.to_json();
    answer["diagnostics"] = warnings.into();
    Ok(json_answer(StatusCode::OK, &answer))
}
