//! `/v1/subscriptions/NAME/ack`, `…/nack` and `…/extend`.

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::response::Response;
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::request::{AckWithin, Name, NameInPath, read_parameters};
use super::{find_and_renew, find_for_puller};
use crate::event::time::DAY;
use crate::server::error::{Error, Result};
use crate::server::http::answers::json_answer;
use crate::server::http::guard::Caller;
use crate::server::http::parameters::{Count, SeqList, SeqNumber, Span};
use crate::server::http::services::WithServices;
use crate::server::named::Loans;

/// A longer cause is cut short.
const LONGEST_ERROR: usize = 1024;

type Delay = Span<0, DAY>;
type Deliveries = Count<{ u32::MAX as usize }>;

#[derive(Deserialize, ToSchema)]
struct AckParameters {
    #[schema(value_type = Option<Vec<u64>>, nullable = false)]
    seqs: Option<SeqList>,
    #[schema(value_type = Option<u64>, nullable = false)]
    through: Option<SeqNumber>,
}

#[derive(Serialize, ToSchema)]
struct AckAnswer {
    acknowledged: usize,
}

/// Acknowledge pulled events, or skip one that a webhook or an action is stuck on
#[utoipa::path(
    post,
    path = "/v1/subscriptions/{name}/ack",
    operation_id = "acknowledge",
    params(Name),
    request_body = inline(AckParameters),
    responses((status = 200, description = "How many were lent.", body = inline(AckAnswer))),
)]
pub async fn acknowledge(
    State(services): WithServices,
    Caller(caller): Caller,
    name: NameInPath,
    request: Request,
) -> Result<Response> {
    let named = find_and_renew(&services, &caller, name)?;
    let AckParameters { seqs, through } = read_parameters(&services, request).await?;
    if seqs.is_none() && through.is_none() {
        return Err(Error::invalid(r#"say what is acknowledged, as in {"seqs":[7,9]} or {"through":9}"#));
    }
    let seqs = seqs.map_or(Vec::new(), |list| list.0);
    let acknowledged = named.acknowledge(&seqs, through.map(|seq| seq.0)).stored().await?;
    Ok(json_answer(StatusCode::OK, &AckAnswer { acknowledged }))
}

#[derive(Deserialize, ToSchema)]
struct NackParameters {
    #[schema(value_type = Vec<u64>, required)]
    seqs: Option<SeqList>,
    /// As the pull gave it. An event that has been lent again since is left alone.
    #[schema(value_type = Option<u32>, nullable = false, minimum = 1)]
    deliveries: Option<Deliveries>,
    /// When they come again.
    #[schema(inline, nullable = false, default = "0s")]
    delay: Option<Delay>,
    /// The cause, for the `sys.Undelivered` of one that has used up its deliveries.
    #[schema(nullable = false)]
    error: Option<String>,
}

#[derive(Serialize, ToSchema)]
struct NackAnswer {
    returned: usize,
}

/// Give pulled events back
#[utoipa::path(
    post,
    path = "/v1/subscriptions/{name}/nack",
    operation_id = "giveBack",
    params(Name),
    request_body = inline(NackParameters),
    responses((status = 200, description = "How many were with a puller.", body = inline(NackAnswer))),
)]
pub async fn give_back(
    State(services): WithServices,
    Caller(caller): Caller,
    name: NameInPath,
    request: Request,
) -> Result<Response> {
    let named = find_for_puller(&services, &caller, name)?;
    let NackParameters { seqs, deliveries, delay, error } = read_parameters(&services, request).await?;
    let error = error.as_deref().map(|error| &error[..error.floor_char_boundary(LONGEST_ERROR)]);
    let returned = named.give_back(&loans(seqs, deliveries)?, delay.map_or(0, |span| span.0), error).await?;
    Ok(json_answer(StatusCode::OK, &NackAnswer { returned }))
}

#[derive(Deserialize, ToSchema)]
struct ExtendParameters {
    #[schema(value_type = Vec<u64>, required)]
    seqs: Option<SeqList>,
    /// As the pull gave it. An event that has been lent again since is left alone.
    #[schema(value_type = Option<u32>, nullable = false, minimum = 1)]
    deliveries: Option<Deliveries>,
    /// From now. The default is the subscription's.
    #[schema(inline, nullable = false)]
    ack_within: Option<AckWithin>,
}

#[derive(Serialize, ToSchema)]
struct ExtendAnswer {
    extended: usize,
}

/// Keep pulled events for longer
#[utoipa::path(
    post,
    path = "/v1/subscriptions/{name}/extend",
    operation_id = "extend",
    params(Name),
    request_body = inline(ExtendParameters),
    responses((status = 200, description = "How many were with a puller.", body = inline(ExtendAnswer))),
)]
pub async fn extend(
    State(services): WithServices,
    Caller(caller): Caller,
    name: NameInPath,
    request: Request,
) -> Result<Response> {
    let named = find_for_puller(&services, &caller, name)?;
    let ExtendParameters { seqs, deliveries, ack_within } = read_parameters(&services, request).await?;
    let span = ack_within.map_or(named.terms.ack_within, |span| span.0);
    let extended = named.extend(&loans(seqs, deliveries)?, span).stored().await?;
    Ok(json_answer(StatusCode::OK, &ExtendAnswer { extended }))
}

fn loans(seqs: Option<SeqList>, deliveries: Option<Deliveries>) -> Result<Loans> {
    let SeqList(seqs) = seqs.ok_or_else(|| Error::invalid(r#"say which events, as in {"seqs":[7,9]}"#))?;
    Ok(Loans { seqs, deliveries: deliveries.map(|count| count.0 as u32) })
}
