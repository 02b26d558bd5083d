//! All that an operator can set.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use super::access::Access;
use super::link_settings::LinkSettings;
use crate::actions::Action;
use crate::broker::{BrokerOptions, Retention};
use crate::codec::DecodeOptions;
use crate::compile::CompileOptions;
use crate::connectors::Address;
use crate::connectors::file::TableFiles;
use crate::event::Nanos;
use crate::syntax::Sources;
use crate::tls::ServerCertificate;

pub struct Config {
    pub http: SocketAddr,
    pub tcp: Option<SocketAddr>,
    pub syslog: Option<SocketAddr>,
    pub tls: Option<ServerCertificate>,
    pub access: Access,
    pub rule_files: Option<RuleFiles>,
    pub table_files: TableFiles,
    pub compile: CompileOptions,
    pub decode: DecodeOptions,
    pub broker: BrokerOptions,
    /// How many may match.
    pub threads: usize,
    pub retention: Retention,
    pub data: Option<PathBuf>,
    /// How long the clock waits for publishers' backlogs after a restart. With `None` it fits the downtime.
    pub grace: Option<Nanos>,
    pub links: LinkSettings,
    pub limits: Limits,
    /// Says whether the configuration's file differs from what it was at the start.
    pub has_file_changed: Box<dyn Fn() -> bool + Send + Sync>,
}

/// The inputs and outputs that the server opens itself.
#[derive(Default)]
pub struct Endpoints {
    pub from: Vec<Address>,
    /// Files, folders and globs to follow.
    pub files: Vec<PathBuf>,
    /// If no file has been followed before, those that are there at the start are followed from their end.
    pub from_end: bool,
    pub to: Vec<Address>,
    /// `None` if there is no configuration, which leaves the cursors of earlier actions as they are.
    pub actions: Option<Vec<Action>>,
}

pub struct RuleFiles {
    /// Reads them as they are now.
    pub read: Box<dyn Fn() -> Result<Sources, UnreadableRules> + Send + Sync>,
    pub is_watched: bool,
    /// Loading them ends the waiting attempts of edited rules.
    pub drops_waiting: bool,
}

/// Why the rule files cannot be read, in words for the operator.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[error("{0}")]
pub struct UnreadableRules(pub String);

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// The largest request, in bytes.
    pub body: usize,
    /// For each port.
    pub connections: usize,
    pub named_subscriptions: usize,
    /// How many may run at once.
    pub trials: usize,
    /// How many of its events a best-effort subscriber may be behind.
    pub backlog: u64,
    /// For an HTTP connection that is idle, or is sending a request.
    pub timeout: Duration,
    /// For a TCP publisher that completes no record.
    pub tcp_timeout: Duration,
}

impl Limits {
    /// The size of request that the shared memory budgets are made for. A small `--max-body` does not shrink them.
    pub(super) fn body_for_budgets(&self) -> usize {
        self.body.max(64 << 20)
    }
}
