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
use crate::server::trial::{Trial, TrialFile, TrialReport, Verdict};

const MAX_FILES: usize = 100;
const BODY_LIMIT: SizeLimit = SizeLimit { bytes: 4 << 20, help: "try a shorter sample, or use `cantab explain`" };

#[derive(Deserialize, ToSchema)]
struct TrialParameters {
    /// Their text, unless `rule_files` has them.
    #[schema(nullable = false)]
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
    /// A time that the story has to include, such as that of a detection.
    #[schema(format = DateTime, nullable = false)]
    at: Option<String>,
    /// Several files of rules, as one set, in place of `rules`.
    #[schema(inline, nullable = false)]
    rule_files: Option<Vec<TrialFile>>,
    /// Several files of events, which are merged by time, in place of `events`.
    #[schema(inline, nullable = false)]
    samples: Option<Vec<TrialFile>>,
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
    let trial = trial_of(given)?;
    match services.trials.run(&trial).await? {
        Verdict::Ran(report) => Ok(json_text(StatusCode::OK, report)),
        Verdict::InvalidRules(refusal) => Ok(json_text(StatusCode::BAD_REQUEST, refusal)),
    }
}

fn trial_of(given: TrialParameters) -> Result<Trial> {
    let of_text = |name, text| vec![TrialFile { name, text, base64: None }];
    let rule_files = match (given.rules, given.rule_files) {
        (text @ Some(_), None) => of_text(None, text),
        (None, Some(files)) if files.iter().all(|file| file.base64.is_none()) => files,
        _ => return Err(Error::invalid("a trial needs `rules`, which is their text, or else `rule_files` with text")),
    };
    let samples = match (given.events, given.name, given.samples) {
        (text, name, None) => of_text(name, text),
        (None, None, Some(files)) => files,
        _ => return Err(Error::invalid("`samples` takes the place of `events` and `name`")),
    };
    if rule_files.len().max(samples.len()) > MAX_FILES {
        return Err(Error::invalid(format!("a trial takes up to {MAX_FILES} files of rules, and as many of events")));
    }
    if samples.iter().any(|file| file.base64.is_some() && (file.text.is_some() || file.bytes().is_err())) {
        return Err(Error::invalid("a sample has `text`, or else its bytes in standard `base64`"));
    }
    let time_of = |text: String| i64::try_from(text.parse::<jiff::Timestamp>().ok()?.as_nanosecond()).ok();
    let at = given.at.map(|text| time_of(text).ok_or_else(|| Error::invalid("`at` must be a time in RFC 3339")));
    let format = given.format.map(|name| name.0.name().into());
    Ok(Trial { rule_files, samples, format, rule: given.rule, key: given.key, at: at.transpose()? })
}
