//! The routes. A new one goes into [`router`] and into the list in `openapi.rs`.

mod backup;
mod console;
mod detections;
mod health;
mod history;
mod interest;
mod links;
mod logs;
mod metrics;
mod openapi;
mod publish;
mod rules;
mod status;
mod stream;
mod subscriptions;
mod tables;
mod trials;

use std::sync::Arc;

use axum::http::{Method, Uri};
use axum::routing::{delete, get, post};
use axum::{Router, middleware};

use self::subscriptions::{pull, seek, settle};
use super::guard::check_site;
use super::services::Services;
use crate::server::error::{Error, ErrorKind};
use crate::syntax::quote;

pub fn router(services: &Arc<Services>) -> Router {
    console::router()
        .route("/v1/events", post(publish::post).get(stream::get))
        .route("/v1/logs", post(logs::post))
        .route("/v1/interest", get(interest::get))
        .route("/v1/links", post(links::post))
        .route("/v1/links/{name}", delete(links::delete))
        .route("/v1/subscriptions", get(subscriptions::list))
        .route(
            "/v1/subscriptions/{name}",
            get(subscriptions::get).put(subscriptions::put).delete(subscriptions::delete),
        )
        .route("/v1/subscriptions/{name}/pull", post(pull::pull))
        .route("/v1/subscriptions/{name}/ack", post(settle::acknowledge))
        .route("/v1/subscriptions/{name}/nack", post(settle::give_back))
        .route("/v1/subscriptions/{name}/extend", post(settle::extend))
        .route("/v1/subscriptions/{name}/seek", post(seek::post))
        .route("/v1/tables", get(tables::list))
        .route("/v1/tables/{name}", get(tables::rows).fallback(tables::gena::other_method))
        .route("/v1/tables/{name}/{*key}", get(tables::row).fallback(tables::gena::other_method))
        .route("/v1/rules", get(rules::get).put(rules::put))
        .route("/v1/detections/{seq}", get(detections::get))
        .route("/v1/status", get(status::get))
        .route("/v1/backup", get(backup::get))
        .route("/v1/history", get(history::get))
        .route("/v1/trials", post(trials::post))
        .route("/healthz", get(health::get))
        .route("/readyz", get(health::ready))
        .route("/metrics", get(metrics::get))
        .route("/openapi.json", get(openapi::get))
        .fallback(no_route)
        .method_not_allowed_fallback(wrong_method)
        .layer(middleware::from_fn_with_state(Arc::clone(services), check_site))
        .with_state(Arc::clone(services))
}

async fn no_route(uri: Uri) -> Error {
    Error::not_found(format!("there is no route {}; see /openapi.json", quote(uri.path())))
}

async fn wrong_method(method: Method) -> Error {
    Error::new(ErrorKind::MethodNotAllowed, format!("this route does not take {method}; see the Allow header"))
}
