//! Composite-event detection: pattern rules, compiled to automata, run over streams of events.
//!
//! Compile [`Rules`], make an [`Engine`] of them, and push events in. Each push gives back the [`Detection`]s that it
//! completed.
//!
//! ```
//! use cantab::{Engine, Rules};
//!
//! #[derive(serde::Serialize)]
//! #[serde(tag = "type")]
//! enum Login {
//!     Failed { time: u64, user: &'static str },
//!     Accepted { time: u64, user: &'static str },
//! }
//!
//! #[derive(serde::Deserialize)]
//! struct BreakIn {
//!     user: String,
//!     tries: u32,
//! }
//!
//! let rules = Rules::compile("rule BreakIn by user { match f: Failed{2,} -> Accepted within 1m emit tries: count(f) }")?;
//! let mut engine = Engine::new(&rules);
//! engine.push(&Login::Failed { time: 10, user: "root" })?;
//! engine.push(&Login::Failed { time: 12, user: "root" })?;
//! let found = engine.push(&Login::Accepted { time: 15, user: "root" })?;
//!
//! let break_in: BreakIn = found[0].parse()?;
//! assert_eq!((break_in.user.as_str(), break_in.tries), ("root", 2));
//! # Ok::<(), cantab::Error>(())
//! ```
//!
//! | To | Use |
//! |---|---|
//! | detect an absence while no event comes | [`Engine::next_deadline`] and [`Engine::advance_to`] |
//! | be called back, or await detections | [`Engine::subscribe`], [`Engine::stream`] |
//! | read a table, or give it its rows | [`Engine::row`], [`Engine::rows`], [`Engine::set_rows`] |
//! | survive a restart | [`Engine::save`] and [`Engine::restore`] |
//! | test rules | [`Rules::snapshot`] |
//!
//! The default features build the `cantab` command. A library user wants `default-features = false`.

#![warn(missing_docs)]

// Parts of the pure layers serve only some commands. A build with `nats` has all of those, and finds what is dead.
#[cfg_attr(not(feature = "nats"), allow(dead_code, unused_imports))]
mod codec;
#[cfg_attr(not(feature = "nats"), allow(dead_code, unused_imports))]
mod compile;
#[cfg_attr(not(feature = "nats"), allow(dead_code, unused_imports))]
mod engine;
#[cfg_attr(not(feature = "nats"), allow(dead_code))]
mod event;
#[cfg_attr(not(feature = "nats"), allow(dead_code))]
mod hash_table;
#[cfg_attr(not(feature = "nats"), allow(dead_code))]
mod help;
#[cfg_attr(not(feature = "nats"), allow(dead_code))]
mod optimisations;
#[cfg_attr(not(feature = "nats"), allow(dead_code, unused_imports))]
mod pipeline;
#[cfg_attr(not(feature = "nats"), allow(dead_code))]
mod prefetch;
#[cfg_attr(not(feature = "nats"), allow(dead_code))]
mod replay;
#[cfg_attr(not(feature = "nats"), allow(dead_code, unused_imports))]
mod syntax;

#[cfg(feature = "server")]
mod actions;
mod api;
#[cfg(feature = "server")]
mod broker;
#[cfg(feature = "cli")]
mod cli;
mod clock;
#[cfg(feature = "nats")]
mod cluster;
#[cfg(feature = "cli")]
#[cfg_attr(not(feature = "nats"), allow(dead_code, unused_imports))]
mod connectors;
#[cfg(feature = "cli")]
mod editor;
#[cfg(any(test, feature = "cli"))]
#[cfg_attr(not(feature = "server"), allow(dead_code, unused_imports))]
mod explain;
#[cfg(feature = "cli")]
mod format;
#[cfg(feature = "_fuzz")]
#[doc(hidden)]
pub mod fuzzing;
#[cfg(feature = "cli")]
#[cfg_attr(not(feature = "server"), allow(dead_code, unused_imports))]
mod graph;
#[cfg(feature = "server")]
mod http_client;
#[cfg(feature = "_bench")]
#[doc(hidden)]
pub mod internals;
#[cfg(feature = "cli")]
mod runner;
#[cfg(feature = "cli")]
mod secret;
#[cfg(feature = "server")]
mod server;
#[cfg(feature = "cli")]
mod storage;
#[cfg(feature = "server")]
mod telemetry;
#[cfg(test)]
mod testing;
#[cfg(feature = "server")]
mod tls;
#[cfg(feature = "cli")]
mod watchdog;

pub use api::{
    Detection, DetectionStream, Diagnostic, Engine, Error, ErrorKind, Field, Frame, Options, Row, RuleChanges, Rules,
    Subscription,
};
#[cfg(feature = "cli")]
pub use api::{Explanation, Input, Outcome, Replay};

#[cfg(doctest)]
#[doc = include_str!("../docs/library.md")]
struct LibraryPage;

/// The entry point of the `cantab` binary, and no part of the library's interface.
#[cfg(feature = "cli")]
#[doc(hidden)]
pub use cli::main as cli_main;
