//! `cantab serve`.

use std::net::{SocketAddr, ToSocketAddrs};
use std::num::NonZero;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::{Args, ValueEnum};

#[cfg(connectors)]
use super::connect::addresses;
use super::failure::{Exit, Failure};
use super::flags::{ClockFlags, RecordFlags, parse_size};
use super::inputs::thread_count;
use super::local_zone::local_zone;
use super::rules;
use super::tables::TableFlags;
use crate::broker::TableReaders;
use crate::broker::{self, BrokerOptions, MemoryPool, Retention};
use crate::codec::DecodeOptions;
use crate::engine::EngineOptions;
use crate::event::Nanos;
use crate::server::{Access, Config, Limits, RuleFiles, Server, ServerError, Tokens, UnreadableRules, duration, trial};
use crate::storage::data_folder::{claim_default_folder, default_folder};
use crate::syntax::{Sources, parse_duration};
use crate::telemetry::logging::{self, Style};
use crate::tls;

const RETAINED_IN_MEMORY: u64 = 512 << 20;
const RETAINED_ON_DISK: u64 = 4 << 30;
const OTHER_PLACES: &str = "name another folder with --data DIR, or keep nothing with --in-memory";

#[derive(Args)]
#[command(after_help = "Example:\n  cantab serve rules.cep --tcp 127.0.0.1:7879 --data /var/lib/cantab")]
pub struct Arguments {
    /// A `.cep` file or a folder of them [default: the stored rules, or none]
    rules: Option<PathBuf>,
    /// The rules as text, in place of RULES
    #[arg(short = 'e', value_name = "TEXT", conflicts_with = "rules")]
    inline: Vec<String>,
    /// Load the rules again whenever their files change
    #[arg(long, requires = "rules")]
    watch: bool,
    /// When the rule files are loaded, end the waiting attempts of edited rules, which otherwise finish as they began
    #[arg(long)]
    drop_waiting: bool,
    /// Add the whole events behind each detection
    #[arg(long)]
    events: bool,
    /// Where to serve HTTP
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7878", value_parser = parse_address)]
    http: SocketAddr,
    /// Take JSON Lines over TCP
    #[arg(long, value_name = "ADDR", value_parser = parse_address)]
    tcp: Option<SocketAddr>,
    /// Take syslog over UDP and TCP
    #[arg(long, value_name = "ADDR", value_parser = parse_address)]
    syslog: Option<SocketAddr>,
    /// Take events from nats://HOST/SUBJECT or mqtt://HOST/TOPIC
    #[cfg(connectors)]
    #[arg(long, value_name = "URL")]
    from: Vec<String>,
    /// Publish detections to such an address
    #[cfg(connectors)]
    #[arg(long, value_name = "URL")]
    to: Vec<String>,
    /// The folder that keeps the log, the subscriptions and the rules' state [default: cantab-data/NAME, named after RULES]
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// Keep nothing on disk, so that a restart forgets every event, subscription and deadline
    #[arg(long, conflicts_with = "data")]
    in_memory: bool,
    /// How much of the log to keep: a size, an age, or both [default: 4GiB, or 512MiB with --in-memory]
    #[arg(long, value_name = "SIZE|SPAN", value_delimiter = ',', value_parser = parse_bound)]
    retain: Vec<Bound>,
    /// After a restart, how long the clock waits for what publishers could not send [default: as long as it was down, from 5s to 1m]
    #[arg(long, value_name = "SPAN", value_parser = parse_duration)]
    grace: Option<Nanos>,
    /// How many threads may match [default: one for each core, up to 8]
    #[arg(long, value_name = "N")]
    threads: Option<NonZero<u16>>,
    /// How the server's own log is written to standard error
    #[arg(long, value_enum, value_name = "FORMAT", default_value = "text")]
    log_format: LogFormat,
    #[command(flatten)]
    security: SecurityFlags,
    #[command(flatten)]
    limits: LimitFlags,
    #[command(flatten)]
    tables: TableFlags,
    #[command(flatten)]
    records: RecordFlags,
    #[command(flatten)]
    clock: ClockFlags,
}

#[derive(Args)]
#[command(next_help_heading = "Security")]
struct SecurityFlags {
    /// Require a token from this file, whose lines are NAME SECRET SCOPE[=TYPES]…
    #[arg(long, value_name = "FILE")]
    tokens: Option<PathBuf>,
    /// Let ports that check no token listen beyond loopback
    #[arg(long)]
    insecure: bool,
    /// Serve HTTPS with this certificate chain, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_key")]
    tls_cert: Option<PathBuf>,
    /// The certificate's private key, in PEM
    #[arg(long, value_name = "FILE", requires = "tls_cert")]
    tls_key: Option<PathBuf>,
    /// Names that clients may reach the server by, besides localhost and addresses
    #[arg(long, value_name = "NAME,…", value_delimiter = ',')]
    allow_host: Vec<String>,
    /// Where webhooks may go, as globs [default: nowhere]
    #[arg(long, value_name = "HOST[:PORT],…", value_delimiter = ',', value_parser = parse_webhook_host)]
    allow_webhook: Vec<String>,
}

#[derive(Args)]
#[command(next_help_heading = "Limits")]
struct LimitFlags {
    /// The most attempts that one rule keeps; beyond it the oldest are dropped
    #[arg(long, value_name = "N", default_value = "5000000")]
    max_attempts: NonZero<usize>,
    /// The most patterns of subscribers' own at once
    #[arg(long, value_name = "N", default_value = "64")]
    max_patterns: usize,
    /// The most attempts that each of those keeps
    #[arg(long, value_name = "N", default_value = "100000")]
    max_pattern_attempts: NonZero<usize>,
    /// The most named subscriptions
    #[arg(long, value_name = "N", default_value = "200000")]
    max_subscriptions: usize,
    /// The most memory for subscriptions' conditions, patterns and unacknowledged events
    #[arg(long, value_name = "SIZE", default_value = "256MiB", value_parser = parse_any_size)]
    max_subscription_memory: usize,
    /// How many of its events a best-effort subscriber may fall behind
    #[arg(long, value_name = "N", default_value = "10000")]
    max_backlog: NonZero<u64>,
    /// The most connections to each port
    #[arg(long, value_name = "N", default_value = "4096")]
    max_connections: NonZero<u32>,
    /// The most trials of rules at once, from the console or /v1/trials; 0 allows none
    #[arg(long, value_name = "N", default_value = "2")]
    max_trials: u8,
    /// The largest request
    #[arg(long, value_name = "SIZE", default_value = "64MiB", value_parser = |text: &str| parse_size(text, 1 << 30))]
    max_body: usize,
    /// How long an HTTP connection may be idle, or take over a request
    #[arg(long, value_name = "SPAN", default_value = "30s", value_parser = parse_timeout)]
    timeout: Nanos,
    /// How long a TCP publisher may go without completing a record
    #[arg(long, value_name = "SPAN", default_value = "1h", value_parser = parse_timeout)]
    tcp_timeout: Nanos,
}

#[derive(Clone, Copy, ValueEnum)]
enum LogFormat {
    /// key=value pairs
    Text,
    /// One JSON object a line
    Json,
}

/// One value of `--retain`.
#[derive(Clone, Copy)]
enum Bound {
    Size(u64),
    Age(Nanos),
}

/// Runs a trial, if a server started this process for one. The flag is kept from clap, since its completion scripts
/// offer even hidden flags.
pub fn trial_if_asked() -> Option<Result<Exit, Failure>> {
    if !std::env::args_os().skip(1).eq(trial::CHILD_ARGUMENTS) {
        return None;
    }
    Some(match trial::run_as_child() {
        Ok(()) => Ok(Exit::Done),
        Err(error) => Err(Failure::io("run a trial", &error)),
    })
}

pub fn serve(arguments: Arguments) -> Result<Exit, Failure> {
    #[cfg(connectors)]
    let from = addresses(&arguments.from)?;
    #[cfg(connectors)]
    let to = addresses(&arguments.to)?;
    logging::start(match arguments.log_format {
        LogFormat::Text => Style::Text,
        LogFormat::Json => Style::Json,
    });
    let uses_default_folder = arguments.data.is_none() && !arguments.in_memory;
    let rules_path = arguments.rules.clone();
    let config = configure(arguments)?;
    let sources = match &config.rule_files {
        Some(files) => (files.read)().map_err(Failure::usage)?,
        None => Sources::default(),
    };
    let program = Arc::into_inner(rules::compile(sources, &config.compile)?).expect("nothing else has it yet");
    config.table_files.load_all(&program)?;
    let plan = broker::plan(program, config.decode.clone()).map_err(Failure::usage)?;
    let runtime = tokio::runtime::Runtime::new().map_err(|error| Failure::io("start a thread", &error))?;
    let failed = |error: ServerError| match error {
        ServerError::OpenStore { .. } if uses_default_folder => Failure::new(Exit::Failed, error).help(OTHER_PLACES),
        _ => Failure::new(Exit::Failed, error),
    };
    if uses_default_folder {
        let rules = rules_path.as_deref();
        claim_default_folder(rules)
            .map_err(|error| failed(ServerError::OpenStore { path: default_folder(rules), error }))?;
    }
    let outcome = runtime.block_on(async {
        let server = Server::start(config, plan).await.map_err(failed)?;
        #[cfg(connectors)]
        let server = server.connect(&from, &to).await?;
        server.run().await.map_err(failed)
    });
    runtime.shutdown_background();
    outcome.map(|()| Exit::Done)
}

fn configure(arguments: Arguments) -> Result<Config, Failure> {
    check_exposure(&arguments)?;
    let Arguments { http, tcp, syslog, security, limits, tables, records, clock, .. } = arguments;
    let data = match arguments.data {
        None if arguments.in_memory => None,
        None => Some(default_folder(arguments.rules.as_deref())),
        named => named,
    };
    let tokens = security.tokens.as_deref().map(read_tokens).transpose()?;
    let tls = match (&security.tls_cert, &security.tls_key) {
        (Some(chain), Some(key)) => Some(tls::acceptor(chain, key).map_err(Failure::usage)?),
        _ => None,
    };
    let mut retention =
        Retention { bytes: if data.is_some() { RETAINED_ON_DISK } else { RETAINED_IN_MEMORY }, age: None };
    for bound in arguments.retain {
        match bound {
            Bound::Size(bytes) => retention.bytes = bytes,
            Bound::Age(age) => retention.age = Some(age),
        }
    }
    let decode = DecodeOptions { local_zone: local_zone(), ..records.decoding(&clock, false)? };
    // Rules that come only over HTTP have no folder.
    let place_of_rules = arguments.rules.as_deref().or((!arguments.inline.is_empty()).then_some(Path::new("")));
    Ok(Config {
        table_files: tables.files(place_of_rules, decode.clone()),
        http,
        tcp,
        syslog,
        tls,
        access: Access { tokens, hosts: security.allow_host, webhook_hosts: security.allow_webhook },
        rule_files: rule_files(arguments.rules, arguments.inline, arguments.watch, arguments.drop_waiting),
        compile: rules::options(records.settings(), arguments.events)?,
        decode,
        broker: BrokerOptions {
            order: clock.order(),
            engine: EngineOptions { max_attempts: limits.max_attempts.get(), max_rows: tables.max_rows() },
            pattern_engine: EngineOptions {
                max_attempts: limits.max_pattern_attempts.get(),
                ..EngineOptions::default()
            },
            max_patterns: limits.max_patterns,
            memory: MemoryPool::new(limits.max_subscription_memory),
            table_readers: TableReaders::default(),
        },
        threads: thread_count(arguments.threads),
        retention,
        data,
        grace: arguments.grace,
        limits: Limits {
            body: limits.max_body,
            connections: limits.max_connections.get() as usize,
            named_subscriptions: limits.max_subscriptions,
            trials: limits.max_trials.into(),
            backlog: limits.max_backlog.get(),
            timeout: duration(limits.timeout),
            tcp_timeout: duration(limits.tcp_timeout),
        },
    })
}

/// Refuses a port that other machines could use with no token, unless `--insecure` allows that.
fn check_exposure(arguments: &Arguments) -> Result<(), Failure> {
    if arguments.security.insecure {
        return Ok(());
    }
    let check = |flag: &str, address: SocketAddr, help: &str| {
        if address.ip().is_loopback() {
            return Ok(());
        }
        Err(Failure::usage(format!("{flag} {address} would be open to other machines")).help(help))
    };
    if arguments.security.tokens.is_none() {
        check("--http", arguments.http, "require tokens with --tokens FILE, or trust the network with --insecure")?;
    }
    for (flag, address) in [("--tcp", arguments.tcp), ("--syslog", arguments.syslog)] {
        if let Some(address) = address {
            check(flag, address, "this port cannot check tokens; if you trust the network, add --insecure")?;
        }
    }
    Ok(())
}

fn rule_files(path: Option<PathBuf>, inline: Vec<String>, is_watched: bool, drops_waiting: bool) -> Option<RuleFiles> {
    match path {
        Some(path) => Some(RuleFiles { read: Box::new(move || read_rules(&path)), is_watched, drops_waiting }),
        None if inline.is_empty() => None,
        None => Some(RuleFiles { read: Box::new(move || Ok(rules::from_text(&inline))), is_watched, drops_waiting }),
    }
}

fn read_rules(path: &Path) -> Result<Sources, UnreadableRules> {
    rules::read(path).map_err(|Failure { cause, help, .. }| {
        UnreadableRules(if help.is_empty() { cause } else { format!("{cause}; {help}") })
    })
}

fn read_tokens(path: &Path) -> Result<Tokens, Failure> {
    let bytes =
        std::fs::read(path).map_err(|error| Failure::usage(format!("cannot read {}: {error}", path.display())))?;
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    Tokens::parse(&text).map_err(|error| Failure::usage(format!("{}:{error}", path.display())))
}

/// A port alone is on loopback.
fn parse_address(text: &str) -> Result<SocketAddr, String> {
    if let Ok(port) = text.trim_start_matches(':').parse() {
        return Ok(SocketAddr::from(([127, 0, 0, 1], port)));
    }
    let resolved = text.to_socket_addrs().into_iter().flatten();
    let ipv4_if_any = resolved.min_by_key(SocketAddr::is_ipv6);
    ipv4_if_any.ok_or_else(|| "write an address and a port, such as 127.0.0.1:7878".into())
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

fn parse_timeout(text: &str) -> Result<Nanos, String> {
    let span = parse_duration(text).map_err(|error| error.to_string())?;
    if span <= 0 {
        return Err("it must be more than zero".into());
    }
    Ok(span)
}

fn parse_webhook_host(text: &str) -> Result<String, String> {
    if text.contains('/') {
        return Err("write a host, or a host and a port, and not a URL".into());
    }
    Ok(text.into())
}
