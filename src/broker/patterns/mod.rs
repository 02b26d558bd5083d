//! Patterns that subscribers bring, which no rule file has. Each runs in an engine of its own, within a budget.

pub mod detector;
pub mod ended;
pub mod pattern;
pub mod running;
