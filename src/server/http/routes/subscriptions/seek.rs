//! `/v1/subscriptions/NAME/seek`.

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::response::Response;
use serde::Deserialize;
use utoipa::ToSchema;

use super::answer::{Secret, SubscriptionAnswer, describe};
use super::request::{Name, NameInPath, read_parameters};
use super::{find_and_renew, refuse_action, refuse_output};
use crate::server::error::{Error, Result};
use crate::server::http::answers::json_answer;
use crate::server::http::guard::Caller;
use crate::server::http::parameters::StartAt;
use crate::server::http::services::WithServices;
use crate::server::subscriptions::Start;

#[derive(Deserialize, ToSchema)]
struct SeekParameters {
    /// A sequence number, `start`, `now`, a time of storing, or a span before now.
    #[schema(inline, nullable = false, required)]
    to: Option<StartAt>,
}

/// Move the cursor, and forget what is lent
#[utoipa::path(
    post,
    path = "/v1/subscriptions/{name}/seek",
    operation_id = "seek",
    params(Name),
    request_body = inline(SeekParameters),
    responses((status = 200, description = "Its terms and progress.", body = SubscriptionAnswer)),
)]
pub async fn post(
    State(services): WithServices,
    Caller(caller): Caller,
    name: NameInPath,
    request: Request,
) -> Result<Response> {
    let named = find_and_renew(&services, &caller, name)?;
    refuse_action(&named.name)?;
    if named.terms.webhook.is_none() {
        refuse_output(&named)?;
    }
    let SeekParameters { to } = read_parameters(&services, request).await?;
    let to = to.ok_or_else(|| Error::invalid(r#"say where to, as in {"to":"start"}, {"to":7} or {"to":"15m"}"#))?;
    let (start, next) = (to.resolve(&services.shared.log).await?, services.shared.log.seqs().end);
    if matches!(start, Start::At(seq) if seq > next) {
        return Err(Error::invalid(format!("`to` is past the log's next number, {next}; for its end write `now`")));
    }
    let named = services.named.seek(named.name.clone(), start, caller).await?;
    Ok(json_answer(StatusCode::OK, &describe(&named, Secret::Hidden, Vec::new())))
}
