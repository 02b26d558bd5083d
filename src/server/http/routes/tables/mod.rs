//! `/v1/tables`: the tables, their rows in pages, and one row.

mod follow;
pub mod gena;

use axum::extract::{Extension, State};
use axum::http::{HeaderMap, StatusCode, Uri};
use axum::response::Response;
use percent_encoding::percent_decode_str;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use utoipa::{IntoParams, ToSchema};

use crate::compile::table::TableShape;
use crate::engine::with_key_text;
use crate::event::Value;
use crate::server::error::{Error, Result};
use crate::server::http::answers::{Delivery, json_answer, json_text};
use crate::server::http::connection::Connection;
use crate::server::http::framing::KeepAliveSpan;
use crate::server::http::guard::Caller;
use crate::server::http::parameters::{self, Count, SeqNumber};
use crate::server::http::services::WithServices;
use crate::server::subscriptions::FilterSpec;
use crate::server::tables::RowPage;
use crate::syntax::quote;

const ROWS_IN_A_PAGE: usize = 1_000;

#[derive(Serialize, ToSchema)]
struct TableList {
    #[schema(inline)]
    tables: Vec<TableAnswer>,
}

#[derive(Serialize, ToSchema)]
struct TableAnswer {
    /// It is null if a file decides them.
    columns: Option<Vec<String>>,
    key: Vec<String>,
    name: String,
    rows: usize,
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
struct RowsParameters {
    /// A condition that each row satisfies.
    #[serde(rename = "where")]
    condition: Option<String>,
    /// The `next` of the page before.
    after: Option<String>,
    /// The most rows in the page.
    #[param(value_type = Option<u64>, minimum = 1, maximum = 10_000, default = 1_000)]
    limit: Option<Count<10_000>>,
    /// Streams the rows, and then each row's latest change.
    #[param(default = false)]
    follow: Option<bool>,
    /// With `follow`, one more than the last `seq` that the client has had.
    #[param(value_type = Option<u64>, minimum = 1)]
    from: Option<SeqNumber>,
    /// With `follow`, an empty line is sent after this long with nothing else.
    #[param(inline)]
    keep_alive: Option<KeepAliveSpan>,
}

#[derive(Serialize, ToSchema)]
struct Rows {
    /// The `after` of the next page. It is null on the last.
    next: Option<String>,
    #[schema(value_type = Vec<Object>)]
    rows: Vec<Box<RawValue>>,
}

/// List the tables
#[utoipa::path(
    get,
    path = "/v1/tables",
    operation_id = "listTables",
    responses((status = 200, description = "Those that the token may subscribe to.", body = inline(TableList))),
)]
pub async fn list(State(services): WithServices, Caller(caller): Caller, uri: Uri) -> Result<Response> {
    let viewer = caller.subscribe()?.viewer;
    parameters::refuse_any(&uri)?;
    let describe = |(TableShape { name, key, columns }, rows)| TableAnswer { columns, key, name, rows };
    let tables = services.tables.list(&viewer).await?.into_iter().map(describe).collect();
    Ok(json_answer(StatusCode::OK, &TableList { tables }))
}

/// Read a table's rows, or follow it
#[utoipa::path(
    get,
    path = "/v1/tables/{name}",
    operation_id = "getRows",
    params(("name" = String, Path), RowsParameters, ("Last-Event-ID" = Option<u64>, Header, nullable = false)),
    responses((
        status = 200,
        description = "A page. With `follow`, Server-Sent Events if they are asked for, and otherwise a Delivery on each line.",
        content((inline(Rows) = "application/json"), (Delivery = "application/x-ndjson"), (String = "text/event-stream")),
    )),
)]
pub async fn rows(
    State(services): WithServices,
    Caller(caller): Caller,
    Extension(connection): Extension<Connection>,
    uri: Uri,
    headers: HeaderMap,
) -> Result<Response> {
    let viewer = caller.subscribe()?.viewer;
    let RowsParameters { condition, after, limit, follow, from, keep_alive } = parameters::read(&uri, &[])?;
    let table = services.tables.find(&name_and_key(&uri)?.0, &viewer)?.name;
    if follow == Some(true) {
        if condition.is_some() || after.is_some() || limit.is_some() {
            let help = "for changes that satisfy a condition, subscribe to the table's name in /v1/events";
            return Err(Error::invalid(format!(
                "`follow` gives the whole table, and takes only `from` and `keep_alive`; {help}"
            )));
        }
        return follow::answer(
            &services,
            table,
            from.map(|from| from.0.saturating_sub(1)),
            keep_alive,
            connection,
            &headers,
        )
        .await;
    }
    if from.is_some() || keep_alive.is_some() {
        return Err(Error::invalid("`from` and `keep_alive` need `follow=true`; the next page is `after`"));
    }
    let filter = services.subscriptions.compile(FilterSpec { condition, ..FilterSpec::default() }, &viewer).await?;
    let limit = limit.map_or(ROWS_IN_A_PAGE, |limit| limit.0);
    let RowPage { rows, next } = services.tables.page(table, filter, after, limit).await?;
    let rows = rows.iter().map(|row| RawValue::from_string(row.to_string()).expect("a row is JSON")).collect();
    Ok(json_answer(StatusCode::OK, &Rows { next: next.map(|key| key.to_string()), rows }))
}

/// Read one row
#[utoipa::path(
    get,
    path = "/v1/tables/{name}/{key}",
    operation_id = "getRow",
    params(("name" = String, Path), ("key" = String, Path, description = "The parts of a key have `/` between them.")),
    responses((status = 200, description = "Its latest change.", body = Object)),
)]
pub async fn row(State(services): WithServices, Caller(caller): Caller, uri: Uri) -> Result<Response> {
    let viewer = caller.subscribe()?.viewer;
    parameters::refuse_any(&uri)?;
    let (name, parts) = name_and_key(&uri)?;
    let table = services.tables.find(&name, &viewer)?;
    let row = services.tables.row(name, key_text(&table, &parts)?).await?;
    let absent = || Error::not_found(format!("{} has no row for {}", quote(&table.name), quote(&parts.join("/"))));
    Ok(json_text(StatusCode::OK, row.ok_or_else(absent)? + "\n"))
}

/// Each part is decoded by itself, so that it can hold a `/`.
fn name_and_key(uri: &Uri) -> Result<(String, Vec<String>)> {
    let decode = |part| percent_decode_str(part).decode_utf8().map(String::from);
    let parts: Result<Vec<String>, _> =
        uri.path().split('/').skip("/v1/tables/".matches('/').count()).map(decode).collect();
    let mut parts = parts.map_err(|_| Error::invalid("the path is not valid UTF-8"))?;
    Ok((parts.remove(0), parts))
}

/// A key of one part may hold a plain `/`, as a network does.
fn key_text(table: &TableShape, parts: &[String]) -> Result<String> {
    let parts = if table.key.len() == 1 && parts.len() > 1 { &[parts.join("/")] } else { parts };
    let key: Vec<Value<'_>> = parts.iter().map(|part| Value::Text(part.into())).collect();
    with_key_text(&key, |text| (key.len() == table.key.len()).then(|| text.to_owned())).ok_or_else(|| {
        let path: Vec<String> = table.key.iter().map(|part| format!("/{{{part}}}")).collect();
        Error::invalid(format!(
            "a row of this table is at {}",
            quote(&format!("/v1/tables/{}{}", table.name, path.concat()))
        ))
    })
}
