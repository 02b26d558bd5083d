//! Finds which subscriptions want each logged event, and lets each read at its own pace.

mod alternatives;
pub mod backlog;
mod condition;
pub mod dispatcher;
pub mod filter;
pub mod reader;
#[cfg(test)]
mod tests;
