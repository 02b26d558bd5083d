//! Composite-event detection: pattern rules, compiled to automata, run over streams of events.

mod compile;
mod engine;
mod event;
mod input;
mod optimisations;
mod syntax;
