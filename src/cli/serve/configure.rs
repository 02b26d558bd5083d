//! Turns the flags into the server's configuration, and reads the files that they name.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use super::flags::{Arguments, Bound, ListenAddress, SecurityFlags};
use crate::broker::{BrokerOptions, MemoryPool, Retention, TableReaders};
use crate::cli::connect::addresses;
use crate::cli::failure::Failure;
use crate::cli::inputs::thread_count;
use crate::cli::local_zone::local_zone;
use crate::cli::rules;
use crate::codec::DecodeOptions;
use crate::connectors::file::{ListError, TableFiles, list_files};
use crate::engine::EngineOptions;
use crate::server::{Access, Config, Endpoints, Limits, RuleFiles, TokenFile, UnreadableRules, duration};
use crate::storage::data_folder::default_folder;
use crate::syntax::Sources;
use crate::tls::ServerCertificate;

const RETAINED_IN_MEMORY: u64 = 512 << 20;
const RETAINED_ON_DISK: u64 = 4 << 30;

/// It has no actions yet.
pub fn endpoints(arguments: &Arguments) -> Result<Endpoints, Failure> {
    // A mistyped address must not be waited for as a file that may yet come.
    let is_address = |text: &String| {
        let first_part = text.split('/').next().unwrap_or_default();
        text.contains("://") || first_part.contains(':') && !Path::new(text).exists()
    };
    let (from, files): (Vec<String>, Vec<String>) = arguments.from.iter().cloned().partition(is_address);
    for file in &files {
        if file == "-" {
            return Err(Failure::usage("--from cannot be standard input").help("send that with `cantab pub`"));
        }
        if let Err(error @ ListError::NotAGlob { .. }) = list_files(Path::new(file)) {
            return Err(error.into());
        }
    }
    Ok(Endpoints {
        from: addresses(&from)?,
        files: files.into_iter().map(PathBuf::from).collect(),
        from_end: arguments.from_end,
        to: addresses(&arguments.to)?,
        actions: None,
    })
}

pub fn configure(arguments: Arguments) -> Result<Config, Failure> {
    let Arguments { http, tcp, syslog, links, security, limits, tables, records, clock, .. } = arguments;
    let http = http.resolve()?;
    let tcp = tcp.as_ref().map(ListenAddress::resolve).transpose()?;
    let syslog = syslog.as_ref().map(ListenAddress::resolve).transpose()?;
    check_exposure(&security, http, tcp, syslog)?;
    let data = match arguments.data {
        None if arguments.in_memory => None,
        None => Some(default_folder(arguments.rules.as_deref())),
        named => named,
    };
    let tokens = security.tokens.as_deref().map(TokenFile::open).transpose().map_err(Failure::usage)?;
    let tls = match (&security.tls_cert, &security.tls_key) {
        (Some(chain), Some(key)) => Some(ServerCertificate::open(chain, key).map_err(Failure::usage)?),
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
    let links = links.settings()?;
    let mirrored = links.mirrors.iter().map(|mirror| mirror.table.clone()).collect();
    let waited_for = links.addresses.iter().filter(|address| !address.is_peer);
    Ok(Config {
        table_files: TableFiles { unread: mirrored, ..tables.files(place_of_rules, decode.clone()) },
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
            links: waited_for.map(|address| address.url.text.clone()).collect(),
        },
        threads: thread_count(arguments.threads),
        retention,
        data,
        grace: arguments.grace,
        links,
        limits: Limits {
            body: limits.max_body,
            connections: limits.max_connections.get() as usize,
            named_subscriptions: limits.max_subscriptions,
            trials: limits.max_trials.into(),
            backlog: limits.max_backlog.get(),
            timeout: duration(limits.timeout),
            tcp_timeout: duration(limits.tcp_timeout),
        },
        has_file_changed: Box::new(|| false),
    })
}

/// Refuses a port that other machines could use with no token, unless `--insecure` allows that.
fn check_exposure(
    security: &SecurityFlags,
    http: SocketAddr,
    tcp: Option<SocketAddr>,
    syslog: Option<SocketAddr>,
) -> Result<(), Failure> {
    if security.insecure {
        return Ok(());
    }
    let check = |flag: &str, address: SocketAddr, help: &str| {
        if address.ip().is_loopback() {
            return Ok(());
        }
        Err(Failure::usage(format!("{flag} {address} would be open to other machines")).help(help))
    };
    if security.tokens.is_none() {
        check("--http", http, "require tokens with --tokens FILE, or trust the network with --insecure")?;
    }
    for (flag, address) in [("--tcp", tcp), ("--syslog", syslog)] {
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
