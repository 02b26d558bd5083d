//! A request's parameters, from its query and from a JSON body alike. One that the route does not have is refused.

use std::collections::BTreeMap;

use axum::http::Uri;
use serde_json::Value;

use crate::broker::Seq;
use crate::event::Nanos;
use crate::event::time::{SECOND, format_span};
use crate::server::error::{Error, Result};
use crate::server::subscription::Start;
use crate::server::wish::Wish;
use crate::syntax::{did_you_mean, parse_duration, quote};

/// Those that every kind of subscription has.
pub const OF_A_WISH: [&str; 7] = ["type", "where", "match", "by", "events", "qos", "from"];

pub struct Parameters(BTreeMap<String, Value>);

fn invalid(name: &str, wanted: &str) -> Error {
    Error::invalid(format!("`{name}` must be {wanted}"))
}

impl Parameters {
    pub fn new(uri: &Uri, body: &[u8], known: &[&str]) -> Result<Parameters> {
        let mut all: BTreeMap<String, Value> = match body.trim_ascii() {
            [] => BTreeMap::new(),
            body => serde_json::from_slice(body)
                .map_err(|error| Error::invalid(format!("the body must be one JSON object: {error}")))?,
        };
        for (name, value) in form_urlencoded::parse(uri.query().unwrap_or_default().as_bytes()) {
            if all.insert(name.to_string(), value.into()).is_some() {
                return Err(Error::invalid(format!("{} is given twice; commas join a list", quote(&name))));
            }
        }
        if let Some(name) = all.keys().find(|name| !known.contains(&name.as_str())) {
            let help = did_you_mean(name, known.iter().copied()).unwrap_or_else(|| match known {
                [] => "this route has none".into(),
                _ => format!("this route has {}", known.join(", ")),
            });
            return Err(Error::invalid(format!("there is no parameter {}; {help}", quote(name))));
        }
        all.retain(|_, value| !value.is_null());
        Ok(Parameters(all))
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    pub fn raw(&self, name: &str) -> Option<&Value> {
        self.0.get(name)
    }

    /// A list's items are joined by commas.
    pub fn text(&self, name: &str) -> Result<Option<String>> {
        let item = |value: &Value| match value {
            Value::String(text) => Ok(text.clone()),
            Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
            _ => Err(invalid(name, "text")),
        };
        let text = |value: &Value| match value {
            Value::Array(items) => Ok(items.iter().map(item).collect::<Result<Vec<_>>>()?.join(",")),
            _ => item(value),
        };
        self.0.get(name).map(text).transpose()
    }

    /// `wanted` says what `parse` takes.
    pub fn parsed<T>(&self, name: &str, wanted: &str, parse: impl Fn(&str) -> Option<T>) -> Result<Option<T>> {
        self.text(name)?.map(|text| parse(&text).ok_or_else(|| invalid(name, wanted))).transpose()
    }

    pub fn switch(&self, name: &str) -> Result<Option<bool>> {
        self.parsed(name, "true or false", |text| text.parse().ok())
    }

    /// A bare number is seconds.
    pub fn span(&self, name: &str, least: Nanos, most: Nanos) -> Result<Option<Nanos>> {
        let wanted = format!("a span such as `30s`, from {} to {}", format_span(least), format_span(most));
        let parse = |text: &str| parse_duration(text).or_else(|_| parse_duration(&format!("{text}s"))).ok();
        self.parsed(name, &wanted, |text| parse(text).filter(|span| (least..=most).contains(span)))
    }

    pub fn seq(&self, name: &str) -> Result<Option<Seq>> {
        self.parsed(name, "a sequence number", parse_seq)
    }

    pub fn start(&self) -> Result<Start> {
        let parse = |text: &str| match text {
            "start" => Some(Start::Oldest),
            "now" => Some(Start::Now),
            _ => parse_seq(text).map(Start::At),
        };
        Ok(self.parsed("from", "a sequence number, `start` or `now`", parse)?.unwrap_or_default())
    }

    pub fn wish(&self) -> Result<Wish> {
        let is_best_effort =
            |text: &str| ["reliable", "best-effort"].iter().position(|qos| *qos == text).map(|at| at == 1);
        Ok(Wish {
            types: self.text("type")?,
            condition: self.text("where")?,
            pattern: self.text("match")?,
            by: self.text("by")?,
            with_events: self.switch("events")?.unwrap_or(false),
            best_effort: self.parsed("qos", "`reliable` or `best-effort`", is_best_effort)?.unwrap_or(false),
            only_detections: self.switch("detections")?.unwrap_or(false),
        })
    }
}

/// Small enough to add to, and to store as a signed number.
pub fn parse_seq(text: &str) -> Option<Seq> {
    text.trim().parse().ok().filter(|seq| *seq < 1 << 62)
}

pub const MINUTE: Nanos = 60 * SECOND;
