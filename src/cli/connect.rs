//! The addresses of `--from` and `--to`, and how connectors' notes and errors reach the terminal.

use std::sync::Arc;

use super::failure::{Exit, Failure};
use super::terminal::{self, Level};
#[cfg(feature = "server")]
use crate::connectors::Address;
use crate::connectors::{self, ConnectorError, Report, Reporter};

/// It is not a flag's own parser, because clap's error would quote the password.
#[cfg(connectors)]
pub fn addresses(texts: &[String]) -> Result<Vec<Address>, Failure> {
    texts.iter().map(|text| Ok(Address::parse(text)?)).collect()
}

#[cfg(all(feature = "server", not(connectors)))]
pub fn addresses(texts: &[String]) -> Result<Vec<Address>, Failure> {
    if texts.is_empty() {
        return Ok(Vec::new());
    }
    Err(Failure::usage("this build cannot use an address").help("build it with the features `nats` and `mqtt`"))
}

struct TerminalReporter;

impl Report for TerminalReporter {
    fn note(&self, text: &str, help: &str) {
        terminal::say(Level::Note, text, help);
    }

    fn warn(&self, cause: &str, help: &str) {
        terminal::say(Level::Warning, cause, help);
    }

    fn listening(&self, address: &str) {
        terminal::print_aside(&format!("listening on {address}\n"));
    }
}

pub fn terminal_reporter() -> Reporter {
    Arc::new(TerminalReporter)
}

impl From<connectors::Error> for Failure {
    fn from(error: connectors::Error) -> Failure {
        let exit = if error.is_usage() { Exit::Usage } else { Exit::Failed };
        Failure::new(exit, &error).help(error.help())
    }
}

impl<E: ConnectorError> From<E> for Failure {
    fn from(error: E) -> Failure {
        connectors::Error::from(error).into()
    }
}
