//! `POST /v1/trials`: other rules on a sample, apart from those that are running.

use axum::extract::{Request, State};
use axum::response::Response;

use super::body::{self, Limit};
use super::parameters::Parameters;
use super::{Caller, json_text};
use crate::compile::settings::Format;
use crate::server::error::{Error, Result};
use crate::server::handle::Handle;
use crate::server::trial::Trial;

const LIMIT: Limit = Limit(4 << 20, "try a shorter sample, or use `cantab explain`");

pub async fn post(State(handle): State<Handle>, Caller(grant): Caller, request: Request) -> Result<Response> {
    grant.check_reads()?;
    let (head, body) = request.into_parts();
    let body = body::read(&handle, &head.headers, body, LIMIT).await?;
    let parameters = Parameters::new(&head.uri, &body, &["rules", "events", "format", "rule", "key"])?;
    let known = |name: &str| name.parse::<Format>().ok().map(|_| name.to_owned());
    let trial = Trial {
        rules: parameters.text("rules")?.ok_or_else(|| Error::invalid("a trial needs `rules`, which is their text"))?,
        events: parameters.text("events")?.unwrap_or_default(),
        format: parameters.parsed("format", "jsonl, json, csv, tsv, syslog or lines", known)?,
        rule: parameters.text("rule")?,
        key: parameters.text("key")?,
    };
    let (status, answer) = handle.run_trial(&trial).await?;
    Ok(json_text(status, answer))
}
