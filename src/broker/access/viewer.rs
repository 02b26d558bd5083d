//! What a token may see of the log. Every way of reading it, or of testing it, goes through [`Viewer::view`].

use std::borrow::Cow;
use std::sync::Arc;

use serde_json::Value as Json;

use super::carried::CarriedEvents;
use super::globs::Globs;
use crate::broker::log::segment::Class;
use crate::codec::has_crossed;
use crate::engine::OVERFLOW;
use crate::event::{Path, Value, json};

/// The broker's events about one subscription. Their `token` says whose that is.
const SUBSCRIPTION_EVENTS: [&str; 5] = ["sys.Subscribed", "sys.Unsubscribed", "sys.Gap", UNDELIVERED, THROTTLED];
pub const UNDELIVERED: &str = "sys.Undelivered";
pub const THROTTLED: &str = "sys.Throttled";
pub const RULES_CHANGED: &str = "sys.RulesChanged";

/// Detections that are carried deeper than this lose their own events.
const MAX_DEPTH: usize = 32;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Viewer {
    pub types: Globs,
    /// It hears of this token's subscriptions alone. With `None` it hears of everyone's.
    pub token: Option<Arc<str>>,
}

impl Viewer {
    pub fn unlimited() -> Viewer {
        Viewer { types: Globs::all(), token: None }
    }

    pub fn is_unlimited(&self) -> bool {
        self.token.is_none() && self.types.is_all()
    }

    /// The event as this viewer may see it, or `None` if it may not. `type_field` is the rules' setting.
    pub fn view<'j>(
        &self,
        name: &str,
        class: &Class,
        json: &'j str,
        type_field: Option<&Path>,
    ) -> Option<Cow<'j, str>> {
        match class {
            // What a pattern may read is checked when it is subscribed to.
            Class::Match(_) => Some(self.view_detection(json, type_field, 0)),
            _ if !self.types.permit(name) => None,
            Class::Input if !self.is_unlimited() && json::starts_as_detection(json) && has_crossed(json) => {
                Some(self.view_detection(json, type_field, 0))
            }
            Class::Input | Class::Change => Some(json.into()),
            _ if name.starts_with("sys.") => self.view_own_event(name, json),
            _ => Some(self.view_detection(json, type_field, 0)),
        }
    }

    /// Whether [`Viewer::view`] can hide or change any event of this kind, though its type is permitted.
    pub fn may_alter(&self, name: &str, class: &Class) -> bool {
        match class {
            Class::Input | Class::Change => false,
            _ if SUBSCRIPTION_EVENTS.contains(&name) => self.token.is_some(),
            _ if name == OVERFLOW || name == RULES_CHANGED => !self.types.is_all(),
            Class::Report | Class::Notice => false,
            Class::Derived | Class::Match(_) => !self.is_unlimited(),
        }
    }

    /// One of the broker's own events, without other tokens' subscriptions and the names of hidden rules.
    fn view_own_event<'j>(&self, name: &str, json: &'j str) -> Option<Cow<'j, str>> {
        if !self.may_alter(name, &Class::Report) {
            return Some(json.into());
        }
        let mut event: Json = serde_json::from_str(json).ok()?;
        if SUBSCRIPTION_EVENTS.contains(&name) {
            return (event["token"].as_str() == self.token.as_deref()).then_some(json.into());
        }
        let is_hidden = |rule: &Json| rule.as_str().is_some_and(|rule| !self.types.permit(rule));
        for (member, value) in event.as_object_mut()? {
            match value {
                Json::Array(rules) => rules.retain(|rule| !is_hidden(rule) && !is_hidden(&rule["rule"])),
                _ if member == "rule" && is_hidden(value) => *value = Json::Null,
                _ => {}
            }
        }
        Some(event.to_string().into())
    }

    /// A detection, without those of the events behind it that are hidden.
    fn view_detection<'j>(&self, json: &'j str, type_field: Option<&Path>, depth: usize) -> Cow<'j, str> {
        let hides_nothing = self.types.is_all() && (self.token.is_none() || !json.contains(r#""type":"sys."#));
        if hides_nothing {
            return json.into();
        }
        let Some(carried) = CarriedEvents::of(json) else { return json.into() };
        let shown = carried.events.iter().filter_map(|event| self.view_carried(event, type_field, depth + 1));
        carried.replaced_by(shown).into()
    }

    fn view_carried<'j>(&self, json: &'j str, type_field: Option<&Path>, depth: usize) -> Option<Cow<'j, str>> {
        if !json.starts_with('{') {
            return Some(json.into());
        }
        let event = Value::Json(json.into());
        let type_in = |field: &Path| json::find(&event, &field.0).text().map(Cow::into_owned);
        let written = type_in(&Path::name("type"));
        let by_setting = type_field.and_then(type_in);
        // Its text does not say which of the two gave its type, so both must be permitted.
        let name = written.as_ref().or(by_setting.as_ref()).map_or("", String::as_str);
        if !self.types.permit(name) || by_setting.as_ref().is_some_and(|name| !self.types.permit(name)) {
            return None;
        }
        if name.starts_with("sys.") {
            self.view_own_event(name, json)
        } else if !json::starts_as_detection(json) {
            Some(json.into())
        } else if depth < MAX_DEPTH {
            Some(self.view_detection(json, type_field, depth))
        } else {
            Some(CarriedEvents::of(json).map_or(json.into(), |carried| carried.replaced_by([]).into()))
        }
    }
}
