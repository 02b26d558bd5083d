//! A subject or topic, some of whose levels are `{fields}`. A source reads those fields from each message's topic, and
//! a sink writes them into it.

mod template;
#[cfg(all(test, feature = "nats", feature = "mqtt"))]
mod tests;
mod unpack;

pub use self::template::TopicTemplate;
pub use self::unpack::Unpacker;
use super::{Address, ConnectorError};
use crate::event::Path;
use crate::syntax::parse_path;

/// A level made from a value is cut to this many bytes, since a server drops a client that sends a very long subject.
pub const MAX_LEVEL_BYTES: usize = 200;

/// How a protocol spells its topics.
pub struct TopicSyntax {
    pub separator: &'static str,
    /// The wildcard for one level.
    pub any_level: &'static str,
    /// The wildcard for all the remaining levels.
    pub any_rest: &'static str,
    pub allows_whitespace: bool,
    pub allows_empty_level: bool,
    /// A filter that starts with one of these is shared by a group. So many of its first levels are no part of a topic.
    pub shared_prefixes: &'static [(&'static str, usize)],
}

enum Level {
    Fixed(String),
    Wildcard(&'static str),
    Field(Path),
}

#[derive(Debug, thiserror::Error)]
pub enum TopicError {
    #[error("{address}: {fault}")]
    Malformed { address: String, fault: Malformed, separator: &'static str },
    #[error("{address}: an output cannot have a wildcard")]
    WildcardInOutput { address: String },
}

#[derive(Debug, thiserror::Error)]
pub enum Malformed {
    #[error("it names no subject or topic")]
    Empty,
    #[error("`{0}` is not a field")]
    Field(String),
    #[error("`{0}` cannot be a level; a wildcard or a field has to be a whole one")]
    Level(String),
}

impl ConnectorError for TopicError {
    fn help(&self) -> String {
        match self {
            Self::Malformed { separator, .. } => {
                format!("after the host, write something like /{}", ["sensors", "{room}", "{type}"].join(separator))
            }
            Self::WildcardInOutput { .. } => "use a field, such as {type}".into(),
        }
    }

    fn is_usage(&self) -> bool {
        true
    }
}

impl TopicSyntax {
    /// Any text as exactly one level, with `_` for each character that cannot be in one.
    pub fn escape_level(&self, text: &str) -> String {
        if text.is_empty() {
            return "_".into();
        }
        text[..text.floor_char_boundary(MAX_LEVEL_BYTES)].replace(|character| !self.allows(character), "_")
    }

    /// How many of its levels only say that it is shared.
    pub fn sharing_levels(&self, filter: &str) -> usize {
        self.shared_prefixes.iter().find(|(prefix, _)| filter.starts_with(prefix)).map_or(0, |(_, levels)| *levels)
    }

    fn allows(&self, character: char) -> bool {
        if character.is_whitespace() && !self.allows_whitespace {
            return false;
        }
        let is_noncharacter = matches!(character, '\u{fdd0}'..='\u{fdef}') || u32::from(character) & 0xfffe == 0xfffe;
        let is_reserved =
            [self.separator, self.any_level, self.any_rest].iter().any(|sign| sign.starts_with(character));
        !is_reserved && !is_noncharacter && !character.is_control()
    }

    fn parse(&self, address: &Address) -> Result<Vec<Level>, TopicError> {
        let malformed =
            |fault| TopicError::Malformed { address: address.to_string(), fault, separator: self.separator };
        if address.topic.is_empty() {
            return Err(malformed(Malformed::Empty));
        }
        let parts = self.split(&address.topic);
        let mut levels = Vec::new();
        for (index, part) in parts.iter().enumerate() {
            levels.push(self.parse_level(part, index + 1 == parts.len()).map_err(malformed)?);
        }
        Ok(levels)
    }

    /// Splits at each separator that is not within braces, since a field's path may have dots.
    fn split<'t>(&self, topic: &'t str) -> Vec<&'t str> {
        let mut in_braces = false;
        let is_boundary = |character| {
            match character {
                '{' => in_braces = true,
                '}' => in_braces = false,
                _ => {}
            }
            !in_braces && self.separator.starts_with(character)
        };
        topic.split(is_boundary).collect()
    }

    fn parse_level(&self, part: &str, is_last: bool) -> Result<Level, Malformed> {
        if let Some(field) = part.strip_prefix('{').and_then(|rest| rest.strip_suffix('}')) {
            return parse_path(field).map(Level::Field).map_err(|_| Malformed::Field(part.into()));
        }
        if part == self.any_level {
            return Ok(Level::Wildcard(self.any_level));
        }
        if part == self.any_rest && is_last {
            return Ok(Level::Wildcard(self.any_rest));
        }
        let has_bad_character = part.contains(['{', '}']) || part.contains(|character| !self.allows(character));
        if has_bad_character || (part.is_empty() && !self.allows_empty_level) {
            return Err(Malformed::Level(part.into()));
        }
        Ok(Level::Fixed(part.into()))
    }
}
