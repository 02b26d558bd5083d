//! Composite-event detection: pattern rules, compiled to automata, run over streams of events.

#[cfg(feature = "cli")]
mod cli;
mod compile;
mod engine;
mod event;
mod explain;
mod input;
mod optimisations;
mod syntax;
#[cfg(test)]
mod testing;

/// The entry point of the `cantab` binary, and no part of the library's interface.
#[cfg(feature = "cli")]
#[doc(hidden)]
pub use cli::main as cli_main;
