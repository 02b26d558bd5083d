//! `SUBSCRIBE` and `UNSUBSCRIBE` on a row. OpenAPI has no way to describe these methods.

use std::time::Duration;

use axum::extract::State;
use axum::http::{HeaderMap, Method, Uri, header};
use axum::response::{IntoResponse, Response};

use super::{key_text, name_and_key};
use crate::http_client::Url;
use crate::server::error::{Error, ErrorKind, Result};
use crate::server::http::guard::Caller;
use crate::server::http::services::{Services, WithServices};
use crate::server::tables::RowAddress;

/// In seconds.
const USUAL_LEASE: u64 = 1_800;
const LONGEST_LEASE: u64 = 86_400;
const MAX_CALLBACKS: usize = 4;
const SERVER: &str = concat!("unix/1 UPnP/2.0 cantab/", env!("CARGO_PKG_VERSION"));

/// It gets every method but `GET`.
pub async fn other_method(
    State(services): WithServices,
    method: Method,
    Caller(caller): Caller,
    uri: Uri,
    headers: HeaderMap,
) -> Result<Response> {
    if !matches!(method.as_str(), "SUBSCRIBE" | "UNSUBSCRIBE") {
        let error =
            Error::new(ErrorKind::MethodNotAllowed, format!("this route does not take {method}; see the Allow header"));
        return Ok(([(header::ALLOW, "GET,HEAD,SUBSCRIBE,UNSUBSCRIBE")], error).into_response());
    }
    let (name, parts) = name_and_key(&uri)?;
    let table = services.tables.find(&name, &caller.subscribe()?.viewer)?;
    let row = RowAddress { token: caller.name.clone(), key: key_text(&table, &parts)?, table: name };
    let text = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or_default().trim());
    let seconds = lease(text("timeout"));
    let lease = Duration::from_secs(seconds);
    let sid = match (method.as_str(), text("sid"), text("nt"), text("callback")) {
        ("UNSUBSCRIBE", Some(sid), None, None) => {
            return services.gena.unsubscribe(sid, &row).map(IntoResponse::into_response);
        }
        (_, Some(sid), None, None) => services.gena.renew(sid, &row, lease).map(|()| sid.to_owned())?,
        (_, Some(_), ..) => return Err(Error::invalid("SID does not go with NT or CALLBACK")),
        ("UNSUBSCRIBE", None, ..) => return Err(unmet("it needs the SID of the subscription")),
        (_, None, Some("upnp:event"), Some(callbacks)) => {
            services.gena.subscribe(row, table, checked_callbacks(callbacks, &services)?, lease, caller).await?
        }
        _ => return Err(unmet("it needs `NT: upnp:event` and `CALLBACK: <URL>`, or a SID to renew")),
    };
    Ok([("sid", sid), ("timeout", format!("Second-{seconds}")), ("server", SERVER.into())].into_response())
}

fn unmet(cause: impl std::fmt::Display) -> Error {
    Error::new(ErrorKind::PreconditionFailed, cause)
}

/// In seconds. `Second-infinite` and anything else that is not a number get the usual.
fn lease(timeout: Option<&str>) -> u64 {
    let asked = timeout.and_then(|text| text.to_ascii_lowercase().strip_prefix("second-")?.parse::<u64>().ok());
    asked.map_or(USUAL_LEASE, |seconds| seconds.clamp(1, LONGEST_LEASE))
}

/// `<URL>`, once or more.
fn checked_callbacks(header: &str, services: &Services) -> Result<Vec<Url>> {
    let malformed = || unmet(format!("CALLBACK is from 1 to {MAX_CALLBACKS} URLs, each between `<` and `>`"));
    let mut urls = Vec::new();
    for bracketed in header.strip_suffix('>').ok_or_else(malformed)?.split('>') {
        let text =
            bracketed.trim_start().strip_prefix('<').filter(|_| urls.len() < MAX_CALLBACKS).ok_or_else(malformed)?;
        let url = Url::parse(text).map_err(|cause| unmet(format!("the callback's URL {cause}")))?;
        services.shared.config.access.check_webhook(&url)?;
        urls.push(url);
    }
    Ok(urls)
}
