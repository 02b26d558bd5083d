//! `GET /openapi.json`: the description that is generated from the handlers' annotations.

use std::sync::LazyLock;

use axum::http::StatusCode;
use axum::response::Response;
use utoipa::openapi::request_body::RequestBody;
use utoipa::openapi::schema::{Schema, SchemaType, Type};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{self, Info, Ref, RefOr};
use utoipa::{Modify, OpenApi};

use super::subscriptions::{pull, seek, settle};
use super::{
    backup, console, detections, health, history, logs, metrics, publish, rules, status, stream, subscriptions, tables,
    trials,
};
use crate::server::http::answers::{Refusal, json_text};

#[derive(OpenApi)]
#[openapi(
    paths(
        publish::post,
        logs::post,
        stream::get,
        subscriptions::list,
        subscriptions::put,
        subscriptions::get,
        subscriptions::delete,
        pull::pull,
        settle::acknowledge,
        settle::give_back,
        settle::extend,
        seek::post,
        tables::list,
        tables::rows,
        tables::row,
        rules::get,
        rules::put,
        detections::get,
        status::get,
        backup::get,
        history::get,
        trials::post,
        console::page,
        health::get,
        health::ready,
        metrics::get,
        get,
    ),
    components(responses(Refusal)),
    security((), ("token" = [])),
    modifiers(&Common),
)]
struct Api;

/// Adds what holds for the whole API.
struct Common;

impl Modify for Common {
    fn modify(&self, api: &mut openapi::OpenApi) {
        api.info = Info::new("Cantab", "1");
        api.info.description = Some("Publish events, and subscribe to them and to what rules derive from them.".into());
        let bearer = SecurityScheme::Http(Http::new(HttpAuthScheme::Bearer));
        api.components.get_or_insert_default().add_security_scheme("token", bearer);
        for path in api.paths.paths.values_mut() {
            for operation in [&mut path.get, &mut path.put, &mut path.post, &mut path.delete].into_iter().flatten() {
                // These would be the names of Rust modules.
                operation.tags = None;
                if let Some(RefOr::T(body)) = &mut operation.request_body {
                    forbid_null(body);
                }
                operation.responses.responses.insert("default".into(), Ref::from_response_name("Refusal").into());
            }
        }
    }
}

/// utoipa describes an optional body as `oneOf: [BODY, null]`. Here it may be left out, but may not be `null`.
fn forbid_null(body: &mut RequestBody) {
    for content in body.content.values_mut() {
        if let RefOr::T(content) = content
            && let Some(RefOr::T(Schema::OneOf(choice))) = &content.schema
            && let [schema, RefOr::T(Schema::Object(other))] = &choice.items[..]
            && other.schema_type == SchemaType::Type(Type::Null)
        {
            content.schema = Some(schema.clone());
        }
    }
}

/// Give this description
#[utoipa::path(
    get,
    path = "/openapi.json",
    operation_id = "describe",
    security(),
    responses((status = 200, description = "OpenAPI 3.1.", body = Object)),
)]
pub async fn get() -> Response {
    static TEXT: LazyLock<String> =
        LazyLock::new(|| Api::openapi().to_pretty_json().expect("its keys are text") + "\n");
    json_text(StatusCode::OK, TEXT.as_str())
}
