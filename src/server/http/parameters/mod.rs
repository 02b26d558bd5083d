//! Reads a request's parameters into structs, from its query and from a JSON body alike.
//!
//! Every field of such a struct is an `Option`. A field's type reports a bad value by saying what it wanted, such as
//! "true or false", and the refusal is then "`name` must be true or false".

mod filter;
mod types;

use std::collections::BTreeMap;

use axum::http::Uri;
use serde::de::value::{Error as SerdeError, MapDeserializer};
use serde::de::{DeserializeOwned, Deserializer, Error as _, IntoDeserializer, Visitor};
use serde::forward_to_deserialize_any;
use serde_json::Value;

pub use self::filter::{FilterParameters, StartAt};
pub use self::types::{Count, FieldPath, FormatName, MINUTE, PastTime, SeqList, SeqNumber, Span, parse_seq};
use crate::server::error::{Error, Result};
use crate::syntax::{did_you_mean, quote};

/// Reads the parameters of a route that has only those of `T`.
pub fn read<T: DeserializeOwned>(uri: &Uri, body: &[u8]) -> Result<T> {
    let mut parameters = Parameters::new(uri, body)?;
    let taken = parameters.take()?;
    parameters.finish()?;
    Ok(taken)
}

/// For a route that has no parameters.
pub fn refuse_any(uri: &Uri) -> Result<()> {
    Parameters::new(uri, &[])?.finish()
}

/// The parameters that no struct has taken yet.
pub struct Parameters {
    given: BTreeMap<String, Value>,
    /// The fields of the structs so far.
    known: Vec<&'static str>,
}

impl Parameters {
    pub fn new(uri: &Uri, body: &[u8]) -> Result<Parameters> {
        let mut given: BTreeMap<String, Value> = match body.trim_ascii() {
            [] => BTreeMap::new(),
            body => serde_json::from_slice(body)
                .map_err(|error| Error::invalid(format!("the body must be one JSON object: {error}")))?,
        };
        let query: Vec<(String, String)> =
            serde_html_form::from_str(uri.query().unwrap_or_default()).map_err(Error::invalid)?;
        for (name, value) in query {
            if given.contains_key(&name) {
                return Err(Error::invalid(format!("{} is given twice; commas join a list", quote(&name))));
            }
            given.insert(name, value.into());
        }
        Ok(Parameters { given, known: Vec::new() })
    }

    /// Whether any parameter but this one has a value.
    pub fn has_any_but(&self, exception: &str) -> bool {
        self.given.iter().any(|(name, value)| name != exception && !value.is_null())
    }

    /// Takes out the parameters that are fields of `T`.
    pub fn take<T: DeserializeOwned>(&mut self) -> Result<T> {
        T::deserialize(self).map_err(Error::invalid)
    }

    /// Refuses any parameter that is left.
    pub fn finish(self) -> Result<()> {
        let Some(name) = self.given.keys().next() else { return Ok(()) };
        let help = match did_you_mean(name, self.known.iter().copied()) {
            Some(suggestion) => suggestion,
            None if self.known.is_empty() => "this route has none".into(),
            None => format!("this route has {}", self.known.join(", ")),
        };
        Err(Error::invalid(format!("there is no parameter {}; {help}", quote(name))))
    }
}

impl<'de> Deserializer<'de> for &mut Parameters {
    type Error = SerdeError;

    fn deserialize_struct<V: Visitor<'de>>(
        self,
        _: &'static str,
        fields: &'static [&'static str],
        visitor: V,
    ) -> Result<V::Value, SerdeError> {
        self.known.extend(fields);
        let mut taken = Vec::new();
        for &name in fields {
            if let Some(value) = self.given.remove(name) {
                taken.push((name, Parameter { name, value }));
            }
        }
        visitor.visit_map(MapDeserializer::new(taken.into_iter()))
    }

    fn deserialize_any<V: Visitor<'de>>(self, _: V) -> Result<V::Value, SerdeError> {
        Err(SerdeError::custom("parameters are read into a struct"))
    }

    forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct
        newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}

/// One parameter. A query has only text, so a body's numbers, booleans and lists are read as their text too.
struct Parameter {
    name: &'static str,
    value: Value,
}

impl Parameter {
    /// A list's items are joined by commas.
    fn into_text(self) -> Result<String, SerdeError> {
        let text_of = |value: Value| match value {
            Value::String(text) => Ok(text),
            Value::Number(_) | Value::Bool(_) => Ok(value.to_string()),
            Value::Null | Value::Array(_) | Value::Object(_) => Err(SerdeError::custom("text")),
        };
        match self.value {
            Value::Array(items) => Ok(items.into_iter().map(text_of).collect::<Result<Vec<_>, _>>()?.join(",")),
            value => text_of(value),
        }
    }
}

impl<'de> Deserializer<'de> for Parameter {
    type Error = SerdeError;

    fn deserialize_option<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, SerdeError> {
        if self.value.is_null() {
            return visitor.visit_none();
        }
        let name = self.name;
        visitor.visit_some(self).map_err(|wanted| SerdeError::custom(format!("`{name}` must be {wanted}")))
    }

    fn deserialize_string<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, SerdeError> {
        visitor.visit_string(self.into_text()?)
    }

    fn deserialize_seq<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, SerdeError> {
        self.value.deserialize_seq(visitor).map_err(|error| SerdeError::custom(format!("a list in the body: {error}")))
    }

    fn deserialize_bool<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, SerdeError> {
        // Python writes `True` in a query.
        visitor.visit_bool(
            self.into_text()?.to_ascii_lowercase().parse().map_err(|_| SerdeError::custom("true or false"))?,
        )
    }

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, SerdeError> {
        self.value.deserialize_any(visitor).map_err(SerdeError::custom)
    }

    forward_to_deserialize_any! {
        i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str bytes byte_buf unit unit_struct newtype_struct tuple
        tuple_struct map struct enum identifier ignored_any
    }
}

impl IntoDeserializer<'_> for Parameter {
    type Deserializer = Parameter;

    fn into_deserializer(self) -> Parameter {
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[derive(Debug, serde::Deserialize)]
    struct Example {
        name: Option<String>,
        follow: Option<bool>,
        seqs: Option<SeqList>,
    }

    fn example(query: &str, body: &str) -> Result<Example> {
        read(&format!("/?{query}").parse().unwrap(), body.as_bytes())
    }

    #[test]
    fn the_query_and_the_body_are_read_alike() {
        for (query, body) in [("name=7&follow=true&seqs=1,2", ""), ("follow=True", r#"{"name":7,"seqs":[1,2]}"#)] {
            let Example { name, follow, seqs } = example(query, body).unwrap();
            assert_eq!((name.as_deref(), follow, seqs.unwrap().0), (Some("7"), Some(true), vec![1, 2]));
        }
        assert_eq!(example("name=", "").unwrap().name.as_deref(), Some(""));
        assert_eq!(example("", r#"{"name":null}"#).unwrap().name, None);
    }

    #[test]
    fn a_refusal_names_the_parameter() {
        for (query, body, refusal) in [
            ("follow=yes", "", "`follow` must be true or false"),
            ("", r#"{"name":{}}"#, "`name` must be text"),
            ("seqs=1,x", "", "`seqs` must be a list of sequence numbers"),
            ("name=a", r#"{"name":"b"}"#, "`name` is given twice; commas join a list"),
            ("zzzzzz=1", "", "there is no parameter `zzzzzz`; this route has name, follow, seqs"),
        ] {
            assert_eq!(example(query, body).unwrap_err().message, refusal);
        }
    }
}
