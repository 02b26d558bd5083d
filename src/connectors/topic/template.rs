//! Gives each outgoing event its subject or topic.

use super::{Level, TopicError, TopicSyntax};
use crate::connectors::Address;
use crate::event::{Value, json};

pub struct TopicTemplate {
    syntax: &'static TopicSyntax,
    levels: Vec<Level>,
}

impl TopicTemplate {
    pub fn new(address: &Address, syntax: &'static TopicSyntax) -> Result<TopicTemplate, TopicError> {
        let levels = syntax.parse(address)?;
        if levels.iter().any(|level| matches!(level, Level::Wildcard(_))) {
            return Err(TopicError::WildcardInOutput { address: address.to_string() });
        }
        Ok(TopicTemplate { syntax, levels })
    }

    /// `event` is JSON.
    pub fn topic_of(&self, event: &str) -> String {
        let event = Value::Json(event.into());
        let render = |level: &Level| match level {
            Level::Fixed(text) => text.clone(),
            Level::Wildcard(sign) => (*sign).into(),
            Level::Field(path) => match json::find(&event, &path.0) {
                Value::Missing => self.syntax.escape_level(""),
                value => self.syntax.escape_level(&value.identity()),
            },
        };
        self.levels.iter().map(render).collect::<Vec<_>>().join(self.syntax.separator)
    }
}
