//! What a long-running command tells its operator: log lines on standard error, and metrics for Prometheus.

pub mod logging;
pub mod metrics;
