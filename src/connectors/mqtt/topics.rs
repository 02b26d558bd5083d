//! How MQTT topics are written.

use crate::connectors::topic::TopicSyntax;

pub const TOPICS: TopicSyntax = TopicSyntax {
    separator: "/",
    any_level: "+",
    any_rest: "#",
    allows_whitespace: true,
    allows_empty_level: true,
    // The second is EMQX's, for a group with no name.
    shared_prefixes: &[("$share/", 2), ("$queue/", 1)],
};
