//! How MQTT topics are written.

use crate::connectors::topic::TopicSyntax;

pub const TOPICS: TopicSyntax = TopicSyntax {
    separator: "/",
    any_level: "+",
    any_rest: "#",
    allows_whitespace: true,
    allows_empty_level: true,
    shared_prefix: Some("$share/"),
};
