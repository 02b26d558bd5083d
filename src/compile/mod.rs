//! A syntax tree to checked rules, and those to automata.

pub mod automaton;
pub mod check;
mod dispatch;
pub mod expr;
pub mod index;
mod meaning;
pub mod plan;
mod program;
pub mod rule;
pub mod settings;

pub use dispatch::{Concern, RuleId};
pub use meaning::meaning;
pub use program::{CompileOptions, Machine, Program};
