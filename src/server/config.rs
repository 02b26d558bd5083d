//! All that an operator can set.

use std::net::SocketAddr;
use std::path::PathBuf;
use std::time::Duration;

use tokio_rustls::TlsAcceptor;

use super::access::Access;
use crate::broker::{BrokerOptions, Retention};
use crate::codec::DecodeOptions;
use crate::compile::CompileOptions;
use crate::event::Nanos;
use crate::syntax::Sources;

pub struct Config {
    pub http: SocketAddr,
    pub tcp: Option<SocketAddr>,
    pub syslog: Option<SocketAddr>,
    pub tls: Option<TlsAcceptor>,
    pub access: Access,
    pub rule_files: Option<RuleFiles>,
    pub compile: CompileOptions,
    pub decode: DecodeOptions,
    pub broker: BrokerOptions,
    pub retention: Retention,
    pub data: Option<PathBuf>,
    /// How long the clock waits for publishers' backlogs after a restart.
    pub grace: Nanos,
    pub limits: Limits,
}

pub struct RuleFiles {
    /// Reads them as they are now. The error is for the operator.
    pub read: Box<dyn Fn() -> Result<Sources, String> + Send + Sync>,
    pub is_watched: bool,
}

#[derive(Clone, Copy, Debug)]
pub struct Limits {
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
