//! A row's columns as UPnP's evented variables, and the `NOTIFY` that carries them.

use std::collections::BTreeMap;
use std::time::Duration;

use reqwest::{Method, StatusCode};

use crate::compile::table::{REMOVED, TableShape};
use crate::event::{Value, json};
use crate::http_client::{Client, Url};

/// As long as the UPnP Device Architecture has a subscriber take at most.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(30);

/// By name. A column that is missing is empty.
pub type Variables = BTreeMap<String, String>;

/// `row` is its JSON, if it is there. `earlier` has the names of variables that were sent before.
pub fn variables_of(row: Option<&str>, table: &TableShape, earlier: &Variables) -> Variables {
    let names = table.columns.iter().flatten().map(|name| xml_name(name)).chain(earlier.keys().cloned());
    let mut variables: Variables = names.map(|name| (name, String::new())).collect();
    let is_of_key = |name: &str| table.key.iter().any(|part| part == name || part.split('.').next() == Some(name));
    for (name, value) in row.and_then(json::members).unwrap_or_default() {
        if !["type", "began", "time"].contains(&name.as_str()) && !is_of_key(&name) {
            variables.insert(xml_name(&name), text_of(&value));
        }
    }
    variables.insert(REMOVED.into(), text_of(&Value::Bool(row.is_none())));
    variables
}

fn text_of(value: &Value<'_>) -> String {
    match value {
        Value::Missing => String::new(),
        Value::Bool(truth) => u8::from(*truth).to_string(),
        Value::Text(text) => text.to_string(),
        _ => json::to_string(value),
    }
}

/// UPnP allows letters, digits and `_`, with no digit first.
fn xml_name(name: &str) -> String {
    let is_allowed = |it: char| it.is_ascii_alphanumeric() || it.is_alphabetic() && it >= 'À';
    let allowed: String = name.chars().map(|it| if is_allowed(it) { it } else { '_' }).collect();
    if allowed.starts_with(|first: char| first.is_ascii_alphabetic() || first == '_') {
        allowed
    } else {
        format!("_{allowed}")
    }
}

pub fn property_set<'v>(variables: impl Iterator<Item = (&'v String, &'v String)>) -> String {
    let mut xml = String::from("<?xml version=\"1.0\"?>\n<e:propertyset xmlns:e=\"urn:schemas-upnp-org:event-1-0\">\n");
    for (name, value) in variables {
        xml += &format!("<e:property><{name}>");
        for character in value.chars() {
            match character {
                '&' => xml += "&amp;",
                '<' => xml += "&lt;",
                '>' => xml += "&gt;",
                '\r' => xml += "&#13;",
                '\t' | '\n' | ' '..='\u{fffd}' | '\u{10000}'.. => xml.push(character),
                _ => xml.push('\u{fffd}'),
            }
        }
        xml += &format!("</{name}></e:property>\n");
    }
    xml + "</e:propertyset>\n"
}

/// Tries each callback in turn until one takes it. Gives the last answer, if there was any.
pub async fn send(client: &mut Client, callbacks: &[Url], sid: &str, seq: u32, body: &str) -> Option<StatusCode> {
    let mut answer = None;
    for url in callbacks {
        let request = client
            .request(Method::from_bytes(b"NOTIFY").expect("it is a valid name"), &url.text)
            .header("content-type", "text/xml; charset=\"utf-8\"")
            .header("nt", "upnp:event")
            .header("nts", "upnp:propchange")
            .header("sid", sid)
            .header("seq", seq)
            .timeout(ANSWER_TIMEOUT)
            .body(body.to_owned());
        answer = request.send().await.ok().map(|response| response.status());
        if answer.is_some_and(|status| status.is_success()) {
            break;
        }
    }
    answer
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_and_values_stay_text() {
        let table = TableShape { name: "T".into(), key: vec!["id".into()], columns: None };
        let row = r#"{"type":"T","id":1,"a><b":"</a>&\u0000","2nd":true,"list":[1]}"#;
        insta::assert_snapshot!(property_set(variables_of(Some(row), &table, &Variables::new()).iter()), @r#"
        <?xml version="1.0"?>
        <e:propertyset xmlns:e="urn:schemas-upnp-org:event-1-0">
        <e:property><_2nd>1</_2nd></e:property>
        <e:property><a__b>&lt;/a&gt;&amp;�</a__b></e:property>
        <e:property><list>[1]</list></e:property>
        <e:property><removed>0</removed></e:property>
        </e:propertyset>
        "#);
    }
}
