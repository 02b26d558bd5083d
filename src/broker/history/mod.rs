//! Runs other rules on the events of the log: to compare their detections with the stored ones, or to warm them.

pub mod backtest;
mod reclassifier;
pub mod replayer;
#[cfg(test)]
mod tests;
pub mod warming;
