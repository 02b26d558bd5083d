//! Puts what connectors and relays have to say into the server's log.

use std::sync::Arc;

use crate::connectors::{Report, Reporter};
use crate::telemetry::logging;

pub fn log_reporter() -> Reporter {
    Arc::new(LogReporter)
}

struct LogReporter;

impl Report for LogReporter {
    fn note(&self, text: &str, _: &str) {
        tracing::info!("{text}");
    }

    fn warn(&self, cause: &str, help: &str) {
        tracing::warn!(cause, help = Some(help).filter(|help| !help.is_empty()), "an input or an output is in trouble");
    }

    fn listening(&self, address: &str) {
        logging::write_plain(format!("listening on {address}\n"));
    }
}
