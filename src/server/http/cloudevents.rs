//! Turns a CloudEvent in binary mode into the JSON of structured mode, which is an event as it stands.

use axum::http::{HeaderMap, HeaderName, header};
use base64::Engine as _;
use base64::prelude::BASE64_STANDARD;
use serde_json::value::RawValue;

use crate::event::json;
use crate::server::error::{Error, Result};

const REQUIRED_HEADERS: [&str; 4] = ["ce-specversion", "ce-type", "ce-source", "ce-id"];

struct Member<'h> {
    name: &'h str,
    json: String,
}

impl<'h> Member<'h> {
    fn text(name: &'h str, text: &str) -> Member<'h> {
        Member { name, json: serde_json::Value::from(text).to_string() }
    }
}

pub fn is_json(media_type: &str) -> bool {
    media_type.ends_with("/json") || media_type.ends_with("+json")
}

/// Whether it is in structured or batch mode.
pub fn is_structured(media_type: &str) -> bool {
    media_type.starts_with("application/cloudevents")
}

pub fn is_binary(headers: &HeaderMap, media_type: &str) -> bool {
    let has_attributes = headers.contains_key("ce-specversion") || headers.contains_key("ce-type");
    has_attributes && !is_structured(media_type)
}

pub fn to_structured(headers: &HeaderMap, media_type: &str, body: &[u8]) -> Result<String> {
    if let Some(missing) = REQUIRED_HEADERS.into_iter().find(|name| !headers.contains_key(*name)) {
        return Err(Error::invalid(format!("a CloudEvent in binary mode needs the header `{missing}`")));
    }
    let mut members = Vec::new();
    for (name, value) in headers {
        if let Some(attribute) = name.as_str().strip_prefix("ce-") {
            let unquoted = unquote(value.as_bytes());
            let text = percent_encoding::percent_decode(&unquoted).decode_utf8_lossy();
            members.push(Member::text(attribute, &text));
        } else if name == header::CONTENT_TYPE {
            members.push(Member::text("datacontenttype", &String::from_utf8_lossy(value.as_bytes())));
        }
    }
    // The type goes first, as in other events.
    members.sort_by_key(|member| member.name != "type");
    if !body.is_empty() {
        members.push(data(media_type, body)?);
    }
    let mut event = String::new();
    json::write_joined(['{', '}'], members, &mut event, |member, out| {
        json::write_text(member.name, out);
        out.extend([":", &member.json]);
    });
    Ok(event)
}

/// The binding lets a sender write a value as one of HTTP's quoted strings.
fn unquote(value: &[u8]) -> Vec<u8> {
    let [b'"', inside @ .., b'"'] = value else { return value.into() };
    let mut bytes = inside.iter().copied();
    std::iter::from_fn(|| bytes.next().map(|byte| if byte == b'\\' { bytes.next().unwrap_or(byte) } else { byte }))
        .collect()
}

/// Knative asks for a reply, and takes any body that is not a CloudEvent for a failure.
pub fn wants_empty_answer(headers: &HeaderMap) -> bool {
    let preferences =
        headers.get_all("prefer").iter().filter_map(|value| value.to_str().ok()).flat_map(|it| it.split(','));
    let is_of_knative = |name: &HeaderName| name.as_str().starts_with("ce-knative") || name == "kn-namespace";
    preferences.map(str::trim).any(|it| it == "reply" || it == "return=minimal") || headers.keys().any(is_of_knative)
}

fn data(media_type: &str, body: &[u8]) -> Result<Member<'static>> {
    // With no media type, the specification takes the data to be JSON. If it is not, text is the next guess.
    let is_untyped = media_type.is_empty();
    if is_untyped || is_json(media_type) {
        match serde_json::from_slice::<&RawValue>(body) {
            Ok(data) => return Ok(Member { name: "data", json: data.get().into() }),
            Err(_) if is_untyped => {}
            Err(error) => {
                let cause = format!("the CloudEvent's data is not the JSON that it claims to be: {error}");
                return Err(Error::invalid(cause));
            }
        }
    }
    let is_text = is_untyped || media_type.starts_with("text/") || media_type.ends_with("xml");
    match str::from_utf8(body) {
        Ok(text) if is_text => Ok(Member::text("data", text)),
        _ => Ok(Member::text("data_base64", &BASE64_STANDARD.encode(body))),
    }
}
