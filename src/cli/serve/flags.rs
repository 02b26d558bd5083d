//! The flags of `cantab serve`.

use std::net::{SocketAddr, ToSocketAddrs};
use std::num::NonZero;
use std::path::PathBuf;
use std::str::FromStr;

use clap::{Args, ValueEnum};

use super::links::LinkFlags;
use crate::cli::config::ConfigFlag;
use crate::cli::failure::Failure;
use crate::cli::flags::{ClockFlags, RecordFlags, parse_size, parse_timeout};
use crate::cli::tables::TableFlags;
use crate::event::Nanos;
use crate::syntax::parse_duration;

#[derive(Args)]
#[command(after_help = "Examples:
  cantab serve rules.cep --tcp 127.0.0.1:7879 --data /var/lib/cantab
  cantab serve --config /etc/cantab/cantab.toml")]
pub struct Arguments {
    /// A `.cep` file or a folder of them [default: the stored rules, or none]
    pub(super) rules: Option<PathBuf>,
    /// The rules as text, in place of RULES
    #[arg(short = 'e', value_name = "TEXT", conflicts_with = "rules")]
    pub(super) inline: Vec<String>,
    #[command(flatten)]
    config: ConfigFlag,
    /// Load the rules again whenever their files change
    #[arg(long, requires = "rules")]
    pub(super) watch: bool,
    /// When the rule files are loaded, end the waiting attempts of edited rules, which otherwise finish as they began
    #[arg(long)]
    pub(super) drop_waiting: bool,
    /// Add the whole events behind each detection
    #[arg(long)]
    pub(super) events: bool,
    /// Where to serve HTTP
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7878")]
    pub(super) http: ListenAddress,
    /// Take JSON Lines over TCP
    #[arg(long, value_name = "ADDR")]
    pub(super) tcp: Option<ListenAddress>,
    /// Take syslog over UDP and TCP
    #[arg(long, value_name = "ADDR")]
    pub(super) syslog: Option<ListenAddress>,
    /// Take events from nats://HOST/SUBJECT, mqtt://HOST/TOPIC or kafka://HOST/TOPICS, or follow a file, a folder or a glob
    #[arg(long, value_name = "URL|FILE")]
    pub(super) from: Vec<String>,
    /// On the first start, follow those files from their end
    #[arg(long, requires = "from")]
    pub(super) from_end: bool,
    /// Publish detections to a NATS, MQTT or Kafka address
    #[arg(long, value_name = "URL")]
    pub(super) to: Vec<String>,
    /// The folder that keeps the log, the subscriptions and the rules' state [default: cantab-data/NAME, named after RULES]
    #[arg(long, value_name = "DIR")]
    pub(super) data: Option<PathBuf>,
    /// Keep nothing on disk, so that a restart forgets every event, subscription and deadline
    #[arg(long, conflicts_with = "data")]
    pub(super) in_memory: bool,
    /// How much of the log to keep: a size, an age, or both [default: 4GiB, or 512MiB with --in-memory]
    #[arg(long, value_name = "SIZE|SPAN", value_delimiter = ',', value_parser = parse_bound)]
    pub(super) retain: Vec<Bound>,
    /// After a restart, how long the clock waits for what publishers could not send [default: as long as it was down, from 5s to 1m]
    #[arg(long, value_name = "SPAN", value_parser = parse_duration)]
    pub(super) grace: Option<Nanos>,
    /// How many threads may match [default: one for each core, up to 8]
    #[arg(long, value_name = "N")]
    pub(super) threads: Option<NonZero<u16>>,
    /// How the server's own log is written to standard error
    #[arg(long, value_enum, value_name = "FORMAT", default_value = "text")]
    pub(super) log_format: LogFormat,
    #[command(flatten)]
    pub(super) links: LinkFlags,
    #[command(flatten)]
    pub(super) security: SecurityFlags,
    #[command(flatten)]
    pub(super) limits: LimitFlags,
    #[command(flatten)]
    pub(super) tables: TableFlags,
    #[command(flatten)]
    pub(super) records: RecordFlags,
    #[command(flatten)]
    pub(super) clock: ClockFlags,
}

#[derive(Args)]
#[command(next_help_heading = "Security")]
pub(super) struct SecurityFlags {
    /// Require a token from this file, whose lines are NAME SECRET SCOPE[=TYPES]…
    #[arg(long, value_name = "FILE")]
    pub(super) tokens: Option<PathBuf>,
    /// Let ports that check no token listen beyond loopback
    #[arg(long)]
    pub(super) insecure: bool,
    /// Serve HTTPS with this certificate chain, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    pub(super) tls_cert: Option<PathBuf>,
    /// The certificate's private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    pub(super) tls_key: Option<PathBuf>,
    /// Names that clients may reach the server by, besides localhost and addresses
    #[arg(long, value_name = "NAME,…", value_delimiter = ',')]
    pub(super) allow_host: Vec<String>,
    /// Where webhooks may go, as globs [default: nowhere]
    #[arg(long, value_name = "HOST[:PORT],…", value_delimiter = ',', value_parser = parse_webhook_host)]
    pub(super) allow_webhook: Vec<String>,
}

#[derive(Args)]
#[command(next_help_heading = "Limits")]
pub(super) struct LimitFlags {
    /// The most attempts that one rule keeps; beyond it the oldest are dropped
    #[arg(long, value_name = "N", default_value = "5000000")]
    pub(super) max_attempts: NonZero<usize>,
    /// The most patterns of subscribers' own at once
    #[arg(long, value_name = "N", default_value = "64")]
    pub(super) max_patterns: usize,
    /// The most attempts that each of those keeps
    #[arg(long, value_name = "N", default_value = "100000")]
    pub(super) max_pattern_attempts: NonZero<usize>,
    /// The most named subscriptions
    #[arg(long, value_name = "N", default_value = "200000")]
    pub(super) max_subscriptions: usize,
    /// The most memory for subscriptions' conditions, patterns and unacknowledged events
    #[arg(long, value_name = "SIZE", default_value = "256MiB", value_parser = parse_any_size)]
    pub(super) max_subscription_memory: usize,
    /// How many of its events a best-effort subscriber may fall behind
    #[arg(long, value_name = "N", default_value = "10000")]
    pub(super) max_backlog: NonZero<u64>,
    /// The most connections to each port
    #[arg(long, value_name = "N", default_value = "4096")]
    pub(super) max_connections: NonZero<u32>,
    /// The most trials of rules at once, from the console or /v1/trials; 0 allows none
    #[arg(long, value_name = "N", default_value = "2")]
    pub(super) max_trials: u8,
    /// The largest request
    #[arg(long, value_name = "SIZE", default_value = "64MiB", value_parser = |text: &str| parse_size(text, 1 << 30))]
    pub(super) max_body: usize,
    /// How long an HTTP connection may be idle, or take over a request
    #[arg(long, value_name = "SPAN", default_value = "30s", value_parser = parse_timeout)]
    pub(super) timeout: Nanos,
    /// How long a TCP publisher may go without completing a record
    #[arg(long, value_name = "SPAN", default_value = "1h", value_parser = parse_timeout)]
    pub(super) tcp_timeout: Nanos,
}

#[derive(Clone, Copy, ValueEnum)]
pub(super) enum LogFormat {
    /// key=value pairs
    Text,
    /// One JSON object a line
    Json,
}

/// One value of `--retain`.
#[derive(Clone, Copy)]
pub(super) enum Bound {
    Size(u64),
    Age(Nanos),
}

/// A host and a port. A name that cannot be looked up is no fault in the flags, since at boot it soon may be.
#[derive(Clone)]
pub(super) struct ListenAddress {
    host: String,
    port: u16,
}

impl FromStr for ListenAddress {
    type Err = &'static str;

    /// A port alone is on loopback.
    fn from_str(text: &str) -> Result<ListenAddress, &'static str> {
        let (host, port) = text.rsplit_once(':').unwrap_or(("", text));
        let host = if host.is_empty() { "127.0.0.1" } else { host };
        let port = port.parse().ok().filter(|_| !host.contains('/'));
        let port = port.ok_or("write an address and a port, such as 127.0.0.1:7878")?;
        Ok(ListenAddress { host: host.into(), port })
    }
}

impl ListenAddress {
    pub fn resolve(&self) -> Result<SocketAddr, Failure> {
        let found = format!("{}:{}", self.host, self.port).to_socket_addrs();
        let ipv4_if_any = found.map(|all| all.min_by_key(SocketAddr::is_ipv6));
        let found = ipv4_if_any.and_then(|found| found.ok_or(std::io::ErrorKind::NotFound.into()));
        found.map_err(|error| Failure::io(format!("find the address of {}", self.host), &error))
    }
}

/// `10m` is minutes, and `10M` and `10MiB` are sizes.
fn parse_bound(text: &str) -> Result<Bound, String> {
    if let Ok(age @ 1..) = parse_duration(text) {
        return Ok(Bound::Age(age));
    }
    match parse_any_size(text) {
        Ok(size) => Ok(Bound::Size(size as u64)),
        Err(_) => Err("write a size such as 512MiB, an age such as 24h, or both with a comma between".into()),
    }
}

fn parse_any_size(text: &str) -> Result<usize, String> {
    parse_size(text, usize::MAX)
}

fn parse_webhook_host(text: &str) -> Result<String, String> {
    if text.contains('/') {
        return Err("write a host, or a host and a port, and not a URL".into());
    }
    Ok(text.into())
}
