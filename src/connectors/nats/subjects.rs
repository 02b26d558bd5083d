//! How NATS subjects are written.

use crate::connectors::topic::{MAX_LEVEL_BYTES, TopicSyntax};

pub const SUBJECTS: TopicSyntax = TopicSyntax {
    separator: ".",
    any_level: "*",
    any_rest: ">",
    allows_whitespace: false,
    allows_empty_level: false,
    shared_prefixes: &[],
};

/// Any name as part of a subject. Its dots still separate levels.
pub fn escape_subject(name: &str) -> String {
    let name = &name[..name.floor_char_boundary(MAX_LEVEL_BYTES)];
    name.split('.').map(|level| SUBJECTS.escape_level(level)).collect::<Vec<_>>().join(".")
}
