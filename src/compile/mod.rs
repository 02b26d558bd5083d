//! Checks a syntax tree, and compiles its rules to automata, plans and a dispatch index.

pub mod automaton;
pub mod check;
mod costs;
#[cfg(feature = "server")]
mod detection_fields;
mod dispatch;
pub mod expr;
pub mod field_uses;
mod fingerprint;
#[cfg(feature = "server")]
pub mod history;
mod ids;
pub mod index;
pub mod plan;
mod program;
pub mod rule;
mod rule_program;
pub mod settings;
pub mod table;
mod versions;

pub use costs::costly_parts;
pub use dispatch::Candidate;
#[cfg(feature = "server")]
pub use fingerprint::declaration_fingerprint;
pub use fingerprint::{fingerprint, key_fingerprint, look_behind_fingerprint, suppress_fingerprint};
pub use ids::RuleId;
pub use program::{CompileError, CompileOptions, Program, Tags};
pub use rule_program::RuleProgram;
pub use versions::{EarlierRules, Edition};
