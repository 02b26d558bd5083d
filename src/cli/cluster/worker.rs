//! `cantab worker`.

use std::io;
use std::num::NonZero;
use std::path::PathBuf;
use std::sync::Arc;

use clap::Args;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};
use tracing::{info, warn};

use super::{ClusterFlags, clock_settings, compile, http, runtime};
use crate::cli::check::Checked;
use crate::cli::config::ConfigFlag;
use crate::cli::failure::{Exit, Failure};
use crate::cli::flags::ClockFlags;
use crate::cli::local_zone::local_zone_name;
use crate::cli::tables::TableFlags;
use crate::cli::{rules, terminal};
use crate::cluster::{Cluster, ClusterLayout, Names, RuleCache, RuleSet, Worker};
use crate::codec::DecodeOptions;
use crate::connectors::{Report, Reporter, nats};
use crate::telemetry::logging::{self, Style};
use crate::watchdog::limit_time_to_stop;

const DEFAULT_PARTITIONS: u16 = 8;

#[derive(Args)]
#[command(after_help = "Example:\n  cantab worker rules.cep --nats nats://localhost --metrics 127.0.0.1:9464")]
pub struct Arguments {
    /// A `.cep` file or a folder of them. The first worker's rules and clock flags become the cluster's
    rules: PathBuf,
    #[command(flatten)]
    config: ConfigFlag,
    #[command(flatten)]
    cluster: ClusterFlags,
    /// How many ways the keys are split. It is fixed by the first worker [default: 8]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u16).range(1..=256))]
    partitions: Option<u16>,
    /// How many servers keep each new stream [default: 3 on a NATS cluster, else 1]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u8).range(1..=5))]
    replicas: Option<u8>,
    /// This worker's name [default: its host and process]
    #[arg(long, value_name = "NAME", value_parser = |text: &str| Names::new(text).map(|_| text.to_owned()))]
    id: Option<String>,
    /// Serve Prometheus metrics at /metrics on this address
    #[arg(long, value_name = "ADDR")]
    metrics: Option<String>,
    /// The most attempts that one rule keeps in one partition; beyond it the oldest are dropped
    #[arg(long, value_name = "N", default_value = "5000000")]
    max_attempts: NonZero<usize>,
    #[command(flatten)]
    tables: TableFlags,
    #[command(flatten)]
    clock: ClockFlags,
}

pub fn check(arguments: &Arguments) -> Result<Checked, Failure> {
    nats::check_files(&arguments.cluster.address()?)?;
    Ok(prepare(arguments)?.checked)
}

struct Prepared {
    rule_set: RuleSet,
    cache: Arc<RuleCache>,
    checked: Checked,
}

fn prepare(arguments: &Arguments) -> Result<Prepared, Failure> {
    let sources = rules::read(&arguments.rules)?;
    let clock = clock_settings(&arguments.clock)?;
    let mut rule_set = RuleSet::new(&sources, clock, arguments.max_attempts.get(), local_zone_name());
    let files = arguments.tables.files(Some(&arguments.rules), DecodeOptions::default());
    let (cache, checked) = compile(&mut rule_set, files)?;
    Ok(Prepared { rule_set, cache, checked })
}

pub fn worker(arguments: Arguments) -> Result<Exit, Failure> {
    // A worker has nothing to load again, since `cantab cluster update` changes the rules. SIGHUP must not end it.
    _ = signal_hook::flag::register(signal_hook::consts::SIGHUP, Arc::default());
    let Prepared { rule_set, cache, .. } = prepare(&arguments)?;
    let runtime = runtime()?;
    logging::start(Style::Terminal { has_colour: terminal::has_colour(&io::stderr()) });
    let outcome = runtime.block_on(work(arguments, rule_set, cache));
    // A task that is in the middle of a round has nothing to finish.
    runtime.shutdown_background();
    logging::flush();
    outcome
}

async fn work(arguments: Arguments, rule_set: RuleSet, cache: Arc<RuleCache>) -> Result<Exit, Failure> {
    let Arguments { cluster: flags, partitions, replicas, id, metrics, .. } = arguments;
    let address = flags.address()?;
    let listener = match metrics {
        Some(at) => Some(TcpListener::bind(&at).await.map_err(|error| Failure::io(format!("listen on {at}"), &error))?),
        None => None,
    };
    let layout = ClusterLayout { partitions: partitions.unwrap_or(DEFAULT_PARTITIONS), replicas };
    let reporter: Reporter = Arc::new(LogReporter);
    let cluster = Cluster::join(&address, flags.name, &reporter, &layout, &rule_set).await?;
    let fixed = cluster.settings.partitions;
    if partitions.is_some_and(|asked| asked != fixed) {
        let failure = Failure::usage(format!("the cluster has {fixed} partitions, and that cannot change"));
        return Err(failure.help("leave --partitions out, or start another cluster with --name"));
    }
    warn_of_differences(&cluster.current_rules().await?, &rule_set);

    let worker = Arc::new(Worker::new(cluster, cache, id.unwrap_or_else(default_id)));
    let stop = stop_signal().map_err(|error| Failure::io("watch for signals", &error))?;
    if let Some(listener) = listener {
        let at = listener.local_addr().map_err(|error| Failure::io("listen", &error))?;
        reporter.listening(&format!("http://{at}"));
        tokio::spawn(http::serve(listener, Arc::clone(&worker)));
    }
    logging::write_plain("ready\n".into());
    worker.run(stop).await;
    Ok(Exit::Done)
}

struct LogReporter;

impl Report for LogReporter {
    fn note(&self, text: &str, help: &str) {
        info!(help, "{text}");
    }

    fn warn(&self, cause: &str, help: &str) {
        warn!(help, "{cause}");
    }

    fn listening(&self, address: &str) {
        logging::write_plain(format!("listening on {address}\n"));
    }
}

fn warn_of_differences(current: &RuleSet, given: &RuleSet) {
    if current.clock.upgraded() != current.clock {
        let help = "once every worker is upgraded, run `cantab cluster update` with its rules";
        warn!(help, "the cluster still judges late events as the version that made it did");
    }
    let what = if !current.has_same_text(given) {
        "rules"
    } else if current.table_files != given.table_files {
        "files for tables"
    } else if current.clock.upgraded() != given.clock
        || (current.max_attempts, current.max_rows) != (given.max_attempts, given.max_rows)
    {
        "flags"
    } else {
        return;
    };
    let help = "`cantab cluster update` changes them for every worker";
    warn!(help, "the cluster has other {what} than this worker was given, and the cluster's apply");
}

/// Catches SIGINT and SIGTERM from now on. The future ends at the first.
fn stop_signal() -> io::Result<impl Future<Output = ()>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    limit_time_to_stop()?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    })
}

fn default_id() -> String {
    let host = std::fs::read_to_string("/proc/sys/kernel/hostname").or_else(|_| std::env::var("HOSTNAME"));
    let host = host.unwrap_or_else(|_| "worker".into());
    format!("{}-{}", host.trim().replace(|c: char| !c.is_ascii_alphanumeric(), "-"), std::process::id())
}
