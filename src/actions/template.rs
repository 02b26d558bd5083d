//! Fills text from an event, with each value escaped for the place where it goes.

use std::borrow::Cow;
use std::collections::HashSet;

use minijinja::value::ValueKind;
use minijinja::{Environment, UndefinedBehavior, Value as TemplateValue};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use crate::codec::MAX_NESTING;
use crate::connectors::{Message, SendFailure};
use crate::event::{Value, json};

const NAME: &str = "template";
/// The variable that has what is known besides the event's fields.
const OWN_VARIABLE: &str = "sys";
const ESCAPED_IN_URL: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

#[derive(Clone, Copy)]
pub enum Escape {
    /// The whole result is quoted afterwards, or is one argument.
    Nothing,
    /// Line ends and other control characters become JSON's escapes.
    ControlCharacters,
    UrlComponent,
}

impl Escape {
    fn apply(self, text: &str) -> Cow<'_, str> {
        match self {
            Escape::Nothing => text.into(),
            Escape::ControlCharacters => json::safe(text),
            Escape::UrlComponent => utf8_percent_encode(text, ESCAPED_IN_URL).into(),
        }
    }
}

pub struct Template {
    environment: Environment<'static>,
}

#[derive(Debug, thiserror::Error)]
#[error("the template is not valid: {}", describe(.0))]
pub struct TemplateError(minijinja::Error);

impl Template {
    pub fn new(source: &str, escape: Escape) -> Result<Template, TemplateError> {
        let mut environment = Environment::new();
        // An alert with a blank in it is better than none.
        environment.set_undefined_behavior(UndefinedBehavior::Chainable);
        environment.set_formatter(move |out, _, value| Ok(out.write_str(&escape.apply(&text_of(value)))?));
        environment.add_template_owned(NAME, source.to_owned()).map_err(TemplateError)?;
        let template = Template { environment };
        template.check_names()?;
        Ok(template)
    }

    /// The library looks up a filter only as it comes to it, so this tries the template on an event with no fields.
    fn check_names(&self) -> Result<(), TemplateError> {
        use minijinja::ErrorKind::{UnknownFilter, UnknownFunction, UnknownTest};
        match self.compiled().render(()) {
            Err(error) if matches!(error.kind(), UnknownFilter | UnknownFunction | UnknownTest) => {
                Err(TemplateError(error))
            }
            _ => Ok(()),
        }
    }

    fn compiled(&self) -> minijinja::Template<'_, '_> {
        self.environment.get_template(NAME).expect("it was added")
    }

    /// The text before its first `{{` or `{%`.
    pub fn fixed_start(&self) -> String {
        let compiled = self.compiled();
        compiled.source()[..first_placeholder(compiled.source()).unwrap_or(compiled.source().len())].into()
    }

    pub fn has_placeholder(source: &str) -> bool {
        first_placeholder(source).is_some()
    }

    pub fn is_fixed(&self) -> bool {
        !Template::has_placeholder(self.compiled().source())
    }

    /// The event's fields that it names.
    pub fn fields(&self) -> HashSet<String> {
        let mut names = self.compiled().undeclared_variables(false);
        names.retain(|name| name != OWN_VARIABLE && self.environment.globals().all(|(global, _)| global != name));
        names
    }

    pub fn render(&self, variables: &Variables) -> Result<String, SendFailure> {
        let rendered = self.compiled().render(&variables.0);
        rendered.map_err(|error| SendFailure::set_aside(format!("a template failed: {}", describe(&error))))
    }
}

fn first_placeholder(source: &str) -> Option<usize> {
    ["{{", "{%"].iter().filter_map(|opening| source.find(opening)).min()
}

fn describe(error: &minijinja::Error) -> String {
    error.detail().map_or_else(|| error.kind().to_string(), String::from)
}

/// As JSON spells it, but text has no quotes and null is nothing.
fn text_of(value: &TemplateValue) -> String {
    match value.kind() {
        ValueKind::Undefined | ValueKind::None => String::new(),
        ValueKind::String => value.to_string(),
        _ => serde_json::to_string(value).unwrap_or_else(|_| value.to_string()),
    }
}

/// JSON whose strings are templates.
pub enum JsonTemplate {
    /// The JSON of a number or a truth value.
    Literal(String),
    Text(Box<Template>),
    List(Vec<JsonTemplate>),
    Object(Vec<(String, JsonTemplate)>),
}

impl JsonTemplate {
    pub fn templates(&self) -> Vec<&Template> {
        match self {
            JsonTemplate::Literal(_) => Vec::new(),
            JsonTemplate::Text(template) => vec![template],
            JsonTemplate::List(items) => items.iter().flat_map(JsonTemplate::templates).collect(),
            JsonTemplate::Object(members) => members.iter().flat_map(|(_, value)| value.templates()).collect(),
        }
    }

    pub fn render(&self, variables: &Variables) -> Result<String, SendFailure> {
        let quoted = |text: &str| json::to_string(&Value::Text(text.into()));
        Ok(match self {
            JsonTemplate::Literal(text) => text.clone(),
            JsonTemplate::Text(template) => quoted(&template.render(variables)?),
            JsonTemplate::List(items) => {
                let items: Result<Vec<String>, _> = items.iter().map(|item| item.render(variables)).collect();
                format!("[{}]", items?.join(","))
            }
            JsonTemplate::Object(members) => {
                let mut rendered = Vec::new();
                for (name, value) in members {
                    rendered.push(format!("{}:{}", quoted(name), value.render(variables)?));
                }
                format!("{{{}}}", rendered.join(","))
            }
        })
    }
}

/// What templates can name for one event.
pub struct Variables(TemplateValue);

impl Variables {
    pub fn new(action: &str, message: &Message) -> Variables {
        let fields = fields_of(&message.json, 0);
        let own = TemplateValue::from_pairs([
            ("action", TemplateValue::from(action)),
            ("id", TemplateValue::from(&message.id)),
            ("event", TemplateValue::from_pairs(fields.clone())),
            ("json", TemplateValue::from(&message.json)),
        ]);
        Variables(TemplateValue::from_pairs(fields.into_iter().chain([(OWN_VARIABLE.into(), own)])))
    }
}

fn fields_of(object: &str, depth: u32) -> Vec<(String, TemplateValue)> {
    let members = json::members(object).unwrap_or_default();
    members.into_iter().map(|(name, value)| (name, convert(&value, depth + 1))).collect()
}

fn convert(value: &Value<'_>, depth: u32) -> TemplateValue {
    match value {
        Value::Missing => TemplateValue::UNDEFINED,
        Value::Bool(truth) => (*truth).into(),
        Value::Int(integer) => (*integer).into(),
        Value::Float(float) => (*float).into(),
        Value::Json(text) if depth > MAX_NESTING => (&**text).into(),
        Value::Json(text) => match json::items(text) {
            Some(items) => items.iter().map(|item| convert(item, depth + 1)).collect(),
            None => TemplateValue::from_pairs(fields_of(text, depth)),
        },
        // A number such as `1.50`, or a very long one, keeps its digits.
        _ => value.text().unwrap_or_default().into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn values_are_written_as_the_event_has_them_and_escaped_for_their_place() {
        let json = r#"{"s":"a/b c\n{{ 1 }}","n":1.50,"big":123456789012345678901,"ok":true,"no":null,"l":[1,"x"],"o":{"k":2}}"#;
        let variables = Variables::new("ban", &Message { seq: 1, id: "i".into(), json: json.into() });
        for (source, escape, expected) in [
            ("{{ s }}", Escape::Nothing, "a/b c\n{{ 1 }}"),
            ("<\n{{ s }}", Escape::ControlCharacters, "<\na/b c\\n{{ 1 }}"),
            ("/x/{{ s | safe }}", Escape::UrlComponent, "/x/a%2Fb%20c%0A%7B%7B%201%20%7D%7D"),
            ("{{ n }} {{ big }} {{ ok }} {{ n | float * 2 }}", Escape::Nothing, "1.50 123456789012345678901 true 3.0"),
            ("[{{ no }}{{ absent.deeper }}] {{ no | default('-') }}", Escape::Nothing, "[] -"),
            ("{{ l }} {{ o }} {{ o.k }} {{ l | join('+') }}", Escape::Nothing, r#"[1,"x"] {"k":2} 2 1+x"#),
            ("{{ sys.action }} {{ sys.id }} {{ sys.event['ok'] }}", Escape::Nothing, "ban i true"),
        ] {
            assert_eq!(Template::new(source, escape).unwrap().render(&variables).unwrap(), expected, "{source}");
        }
    }

    #[test]
    fn a_template_that_cannot_work_is_refused() {
        for source in ["{{ a", "{{ a | uper }}", "{% if a %}"] {
            assert!(Template::new(source, Escape::Nothing).is_err(), "{source}");
        }
    }
}
