//! The HTTP routes, and the checks that every request passes. `openapi.json` describes them.

mod body;
mod cloudevents;
mod console;
mod detections;
mod named;
mod parameters;
mod publish;
mod rules;
mod status;
mod stream;
mod trials;

use std::sync::Arc;

use axum::Router;
use axum::body::Bytes;
use axum::extract::{FromRequestParts, Request, State};
use axum::http::request::Parts;
use axum::http::{HeaderValue, StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use serde_json::json;

use super::access::Grant;
use super::connection::Connection;
use super::error::{Error, Result};
use super::handle::{Handle, Phase, off_thread};
use super::metrics;
use crate::syntax::quote;
use crate::telemetry;

pub fn router(handle: &Handle) -> Router {
    console::router()
        .route("/v1/events", post(publish::post).get(stream::get))
        .route("/v1/subscriptions", get(named::list))
        .route("/v1/subscriptions/{name}", get(named::get).put(named::put).delete(named::delete))
        .route("/v1/subscriptions/{name}/pull", post(named::pull))
        .route("/v1/subscriptions/{name}/ack", post(named::ack))
        .route("/v1/rules", get(rules::get).put(rules::put))
        .route("/v1/detections/{seq}", get(detections::get))
        .route("/v1/status", get(status::get))
        .route("/v1/trials", post(trials::post))
        .route("/healthz", get(health))
        .route("/metrics", get(metrics))
        .route("/openapi.json", get(async || json_text(StatusCode::OK, include_str!("openapi.json"))))
        .fallback(async |request: Request| {
            let cause = format!("there is no route {}; see /openapi.json", quote(request.uri().path()));
            Error::new(StatusCode::NOT_FOUND, cause)
        })
        .method_not_allowed_fallback(async |request: Request| {
            let cause = format!("this route does not take {}; see the Allow header", request.method());
            Error::new(StatusCode::METHOD_NOT_ALLOWED, cause)
        })
        .layer(middleware::from_fn_with_state(handle.clone(), guard))
        .with_state(handle.clone())
}

async fn guard(State(handle): State<Handle>, request: Request, next: Next) -> Result<Response> {
    handle.config.access.check_site(request.headers())?;
    let mut response = next.run(request).await;
    response.headers_mut().insert(header::X_CONTENT_TYPE_OPTIONS, HeaderValue::from_static("nosniff"));
    Ok(response)
}

/// A route that takes this needs a token, if the server has any.
pub struct Caller(pub Arc<Grant>);

impl FromRequestParts<Handle> for Caller {
    type Rejection = Error;

    async fn from_request_parts(parts: &mut Parts, handle: &Handle) -> Result<Caller> {
        let grant = handle.config.access.authenticate(&parts.headers)?;
        if let Some(connection) = parts.extensions.get::<Connection>() {
            connection.set_authenticated();
        }
        Ok(Caller(grant))
    }
}

pub fn json_text(status: StatusCode, text: impl Into<Bytes>) -> Response {
    (status, [(header::CONTENT_TYPE, "application/json")], text.into()).into_response()
}

pub fn json_answer(status: StatusCode, value: &serde_json::Value) -> Response {
    json_text(status, format!("{value}\n"))
}

impl IntoResponse for Error {
    fn into_response(self) -> Response {
        let extra = match self.status {
            StatusCode::UNAUTHORIZED => Some([(header::WWW_AUTHENTICATE, "Bearer")]),
            StatusCode::SERVICE_UNAVAILABLE => Some([(header::RETRY_AFTER, "1")]),
            _ => None,
        };
        (extra, json_answer(self.status, &json!({"error": self.message}))).into_response()
    }
}

async fn health(State(handle): State<Handle>) -> Result<Response> {
    if handle.outage.borrow().is_some() || *handle.phase.borrow() > Phase::Serving {
        return Err(handle.unavailable());
    }
    if let Some(stall) = handle.stalls.stalled_for() {
        let help = "restart the server, and look for a rule that one event can keep busy";
        return Err(Error::unavailable(format!("the rules have made no progress for {}s; {help}", stall.as_secs())));
    }
    Ok(json_answer(StatusCode::OK, &json!({"status": "ok"})))
}

async fn metrics(State(handle): State<Handle>, Caller(grant): Caller) -> Result<Response> {
    if !grant.admin()?.is_all() {
        return Err(Error::forbidden("the metrics need the scope `admin` for every type"));
    }
    let status = handle.call(|turn| turn.broker.status()).await.ok();
    let page = off_thread(move || metrics::render(&handle, status.as_ref())).await?;
    Ok(([(header::CONTENT_TYPE, telemetry::metrics::CONTENT_TYPE)], page).into_response())
}
