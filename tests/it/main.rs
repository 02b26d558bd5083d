//! Tests of the `cantab` binary, a module a topic.

mod agreement;
mod check;
mod completions;
#[cfg(feature = "nats")]
mod config;
mod corpus;
mod explain;
mod fmt;
mod formats;
mod graph;
mod input_cases;
mod input_files;
mod layers;
mod library;
mod limits;
mod live;
mod live_formats;
mod manual;
mod order;
mod output;
mod page;
mod rule_warnings;
#[cfg(feature = "server")]
mod serve;
mod snapshots;
mod state;
mod support;
mod tables;
mod threads;
