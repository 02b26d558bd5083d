//! A syntax tree to checked rules, and those to automata.

pub mod check;
pub mod expr;
pub mod rule;
pub mod settings;
