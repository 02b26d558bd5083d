//! A syntax tree to checked rules, and those to automata.

pub mod expr;
pub mod rule;
pub mod settings;
