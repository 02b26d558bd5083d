//! `/v1/links`: the connections of other brokers.

use axum::Extension;
use axum::body::Body;
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, Request, State};
use axum::http::{StatusCode, Uri, header};
use axum::response::{IntoResponse, Response};
use futures_util::TryStreamExt;

use crate::server::error::{Error, Result};
use crate::server::http::connection::Connection;
use crate::server::http::guard::Caller;
use crate::server::http::parameters;
use crate::server::http::services::WithServices;
use crate::server::links::{MEDIA_TYPE, VERSION, VERSION_HEADER};

/// Open a link from another broker
#[utoipa::path(
    post,
    path = "/v1/links",
    operation_id = "link",
    params(("Cantab-Link-Version" = u8, Header, minimum = 1, maximum = 1)),
    responses((
        status = 200,
        description = "The request's body and the answer's go on together. Only a broker can read or write them.",
        body = String,
        content_type = "application/vnd.cantab.link",
    )),
)]
pub async fn post(
    State(services): WithServices,
    Caller(caller): Caller,
    Extension(connection): Extension<Connection>,
    request: Request,
) -> Result<Response> {
    let (head, body) = request.into_parts();
    let version = head.headers.get(VERSION_HEADER).and_then(|version| version.to_str().ok()?.parse::<u8>().ok());
    parameters::refuse_any(&head.uri)?;
    let frames = services.links.accept(caller, version, body.into_data_stream().map_err(|error| error.to_string()))?;
    connection.start_streaming();
    let headers = [(header::CONTENT_TYPE.as_str(), MEDIA_TYPE.to_owned()), (VERSION_HEADER, VERSION.to_string())];
    Ok((headers, Body::from_stream(frames)).into_response())
}

/// Forget a linked broker that will not come back
#[utoipa::path(
    delete,
    path = "/v1/links/{name}",
    operation_id = "forgetLink",
    params(("name" = String, Path)),
    responses((status = 204, description = "What it asked for is no longer wanted.")),
)]
pub async fn delete(
    State(services): WithServices,
    Caller(caller): Caller,
    name: Result<Path<String>, PathRejection>,
    uri: Uri,
) -> Result<StatusCode> {
    caller.check_full_admin("a link forgotten")?;
    parameters::refuse_any(&uri)?;
    services.links.forget(&name.map_err(Error::invalid)?).await?;
    Ok(StatusCode::NO_CONTENT)
}
