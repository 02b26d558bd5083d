//! CloudEvents' binary mode, turned into the JSON of its structured mode, which is an event as it stands.

use axum::http::{HeaderMap, header};
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde_json::value::RawValue;

use crate::event::json;
use crate::server::error::{Error, Result};

pub fn is_json(media_type: &str) -> bool {
    media_type.ends_with("/json") || media_type.ends_with("+json")
}

pub fn is_binary(headers: &HeaderMap, media_type: &str) -> bool {
    let has_attributes = headers.contains_key("ce-specversion") || headers.contains_key("ce-type");
    has_attributes && !media_type.starts_with("application/cloudevents")
}

pub fn to_structured(headers: &HeaderMap, media_type: &str, body: &[u8]) -> Result<String> {
    let required = ["ce-specversion", "ce-type", "ce-source", "ce-id"];
    if let Some(missing) = required.iter().find(|name| !headers.contains_key(**name)) {
        return Err(Error::invalid(format!("a CloudEvent in binary mode needs the header `{missing}`")));
    }
    let quoted = |text: &str| serde_json::Value::from(text).to_string();
    let mut members: Vec<(&str, String)> = Vec::new();
    for (name, value) in headers {
        if let Some(attribute) = name.as_str().strip_prefix("ce-") {
            members.push((attribute, quoted(&unescape(value.as_bytes()))));
        } else if name == header::CONTENT_TYPE {
            members.push(("datacontenttype", quoted(&String::from_utf8_lossy(value.as_bytes()))));
        }
    }
    members.sort_by_key(|(name, _)| *name != "type");
    // With no media type, the specification takes the data to be JSON.
    let as_json = (is_json(media_type) || media_type.is_empty()).then(|| serde_json::from_slice::<&RawValue>(body));
    let is_text = media_type.is_empty() || media_type.starts_with("text/") || media_type.ends_with("xml");
    match (as_json, str::from_utf8(body)) {
        _ if body.is_empty() => {}
        (Some(Ok(data)), _) => members.push(("data", data.get().into())),
        (Some(Err(error)), _) if !media_type.is_empty() => {
            return Err(Error::invalid(format!("the CloudEvent's data is not the JSON that it claims to be: {error}")));
        }
        (_, Ok(text)) if is_text => members.push(("data", quoted(text))),
        _ => members.push(("data_base64", quoted(&BASE64_STANDARD.encode(body)))),
    }
    let mut event = String::new();
    json::write_joined(['{', '}'], members, &mut event, |(name, value), out| {
        json::write_text(name, out);
        out.extend([":", &value]);
    });
    Ok(event)
}

/// Undoes a header's percent-encoding, in which only `%` is special.
fn unescape(value: &[u8]) -> String {
    percent_encoding::percent_decode(value).decode_utf8_lossy().into()
}
