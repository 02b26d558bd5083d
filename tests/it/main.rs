//! Tests of the `cantab` binary, a module a topic.

mod agreement;
mod check;
mod completions;
mod corpus;
mod explain;
mod formats;
mod graph;
mod layers;
mod library;
mod limits;
mod live;
mod manual;
mod order;
mod output;
mod rule_warnings;
#[cfg(feature = "server")]
mod serve;
mod snapshots;
mod state;
mod support;
mod tables;
mod threads;
