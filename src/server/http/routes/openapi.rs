//! `GET /openapi.json`: the description that is generated from the handlers' annotations.

use std::sync::LazyLock;

use axum::http::StatusCode;
use axum::response::Response;
use serde_json::{Map, Value, json};
use utoipa::openapi::request_body::RequestBody;
use utoipa::openapi::schema::{Schema, SchemaType, Type};
use utoipa::openapi::security::{Http, HttpAuthScheme, SecurityScheme};
use utoipa::openapi::{self, Info, Ref, RefOr};
use utoipa::{Modify, OpenApi, PartialSchema};

use super::subscriptions::{pull, seek, settle};
use super::{
    backup, console, detections, health, history, interest, links, logs, metrics, publish, rules, status, stream,
    subscriptions, tables, trials,
};
use crate::server::http::answers::{Refusal, json_text};

#[derive(OpenApi)]
#[openapi(
    paths(
        publish::post,
        logs::post,
        interest::get,
        links::post,
        links::delete,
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

/// The operations whose JSON bodies may have any members.
const BODIES_OF_EVENTS: [&str; 2] = ["publish", "export_logs"];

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

/// With what the annotations cannot say.
fn description() -> Value {
    let mut api = json!(Api::openapi());
    merge_all_of(&mut api);
    let paths = api["paths"].as_object_mut().into_iter().flat_map(Map::values_mut);
    for operation in paths.filter_map(Value::as_object_mut).flat_map(Map::values_mut) {
        let takes_events = BODIES_OF_EVENTS.iter().any(|id| operation["operationId"] == *id);
        if let Some(parameters) =
            operation.pointer_mut("/requestBody/content/application~1json/schema").filter(|_| !takes_events)
        {
            parameters["additionalProperties"] = false.into();
        }
        // A route with its own form of 400 still has the usual one, for a bad parameter.
        if let Some(schema) = operation.pointer_mut("/responses/400/content/application~1json/schema") {
            *schema = json!({"anyOf": [schema.take(), Refusal::schema()]});
        }
    }
    api
}

/// utoipa puts a field's description and default in a second schema, of the type `object`, which no text can satisfy.
/// And a flattened struct's fields have to be in one schema if others are to be forbidden.
fn merge_all_of(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(merge_all_of),
        Value::Object(members) => members.values_mut().for_each(merge_all_of),
        _ => {}
    }
    let Some([Value::Object(first), Value::Object(second)]) = value["allOf"].as_array().map(Vec::as_slice) else {
        return;
    };
    if first.contains_key("$ref") {
        return;
    }
    let mut merged = first.clone();
    for (name, more) in second {
        match (name.as_str(), merged.entry(name).or_insert(Value::Null), more) {
            ("description", Value::String(text), Value::String(more)) => *text = format!("{more} {text}"),
            (_, Value::Object(members), Value::Object(more)) => members.extend(more.clone()),
            (_, absent @ Value::Null, _) => *absent = more.clone(),
            _ => {}
        }
    }
    *value = merged.into();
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
    static TEXT: LazyLock<String> = LazyLock::new(|| format!("{:#}\n", description()));
    json_text(StatusCode::OK, TEXT.as_str())
}
