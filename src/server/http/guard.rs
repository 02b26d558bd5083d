//! The checks before a handler runs: which site a request comes from, and whose token it has.

use std::borrow::Cow;
use std::sync::Arc;

use axum::extract::{FromRequestParts, Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderMap, HeaderName, HeaderValue, header};
use axum::middleware::Next;
use axum::response::Response;

use super::connection::Connection;
use super::services::{Services, WithServices};
use crate::server::access::Permissions;
use crate::server::error::{Error, Result};

/// Every request passes through this.
pub async fn check_site(State(services): WithServices, request: Request, next: Next) -> Result<Response> {
    let access = &services.shared.config.access;
    let host = header_text(request.headers(), header::HOST);
    if let Some(host) = &host {
        access.check_host(host)?;
    }
    if let Some(origin) = header_text(request.headers(), header::ORIGIN) {
        access.check_origin(&origin, host.as_deref())?;
    }
    let mut response = next.run(request).await;
    response.headers_mut().insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    Ok(response)
}

fn header_text(headers: &HeaderMap, name: HeaderName) -> Option<Cow<'_, str>> {
    headers.get(name).map(|value| String::from_utf8_lossy(value.as_bytes()))
}

/// A handler that takes this needs a token, if the server has any.
pub struct Caller(pub Arc<Permissions>);

impl FromRequestParts<Arc<Services>> for Caller {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, services: &Arc<Services>) -> Result<Caller> {
        let permissions = services.shared.config.access.authenticate(bearer_token(&parts.headers))?;
        if let Some(connection) = parts.extensions.get::<Connection>() {
            connection.set_token(&permissions);
        }
        Ok(Caller(permissions))
    }
}

fn bearer_token(headers: &HeaderMap) -> Option<&str> {
    let (scheme, secret) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    if scheme.eq_ignore_ascii_case("bearer") { Some(secret.trim()) } else { None }
}
