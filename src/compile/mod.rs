//! Checks a syntax tree, and compiles its rules to automata, plans and a dispatch index.

pub mod automaton;
pub mod check;
mod dispatch;
pub mod expr;
mod fingerprint;
mod ids;
pub mod index;
pub mod plan;
mod program;
pub mod rule;
mod rule_program;
pub mod settings;

pub use dispatch::Candidate;
pub use fingerprint::fingerprint;
pub use ids::RuleId;
pub use program::{CompileOptions, Program};
pub use rule_program::RuleProgram;
