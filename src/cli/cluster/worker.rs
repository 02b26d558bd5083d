//! `cantab worker`.

use std::num::NonZero;
use std::path::PathBuf;
use std::sync::Arc;

use clap::Args;
use tokio::net::TcpListener;
use tokio::signal::unix::{SignalKind, signal};

use super::{Place, compile, metrics, runtime};
use crate::cli::connect::voice;
use crate::cli::failure::{Exit, Failure};
use crate::cli::flags::ClockFlags;
use crate::cli::rules;
use crate::cli::terminal::{self, Level};
use crate::cluster::{ClockSettings, Cluster, Edition, Layout, Names, Shelf, Worker};
use crate::watchdog::limit_time_to_stop;

const PARTITIONS: u16 = 8;

#[derive(Args)]
#[command(after_help = "Example:\n  cantab worker rules.cep --nats nats://localhost --metrics 127.0.0.1:9464")]
pub struct Arguments {
    /// A `.cep` file or a folder of them. The first worker's rules and clock flags become the cluster's
    rules: PathBuf,
    #[command(flatten)]
    place: Place,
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
    clock: ClockFlags,
}

pub(super) fn clock_settings(flags: &ClockFlags) -> Result<ClockSettings, Failure> {
    Ok(ClockSettings::new(&flags.order(), flags.sources()?, &flags.source_field))
}

pub fn worker(arguments: Arguments) -> Result<Exit, Failure> {
    let sources = rules::read(&arguments.rules)?;
    let edition = Edition::new(&sources, clock_settings(&arguments.clock)?, arguments.max_attempts.get());
    let shelf = compile(&edition)?;
    let runtime = runtime()?;
    let outcome = runtime.block_on(work(arguments, edition, shelf));
    // A task that is in the middle of a round has nothing to finish.
    runtime.shutdown_background();
    outcome
}

async fn work(arguments: Arguments, edition: Edition, shelf: Arc<Shelf>) -> Result<Exit, Failure> {
    let Arguments { place, partitions, replicas, id, metrics, .. } = arguments;
    let address = place.address()?;
    let listener = match metrics {
        Some(at) => Some(TcpListener::bind(&at).await.map_err(|error| Failure::io(format!("listen on {at}"), &error))?),
        None => None,
    };
    let layout = Layout { partitions: partitions.unwrap_or(PARTITIONS), replicas };
    let cluster = Cluster::join(&address, place.name, &voice(), &layout, &edition).await?;
    let fixed = cluster.charter.partitions;
    if partitions.is_some_and(|asked| asked != fixed) {
        let failure = Failure::usage(format!("the cluster has {fixed} partitions, and that cannot change"));
        return Err(failure.help("leave --partitions out, or start another cluster with --name"));
    }
    let current = cluster.edition().await?;
    if !current.has_text_of(&edition)
        || (&current.clock, current.max_attempts) != (&edition.clock, edition.max_attempts)
    {
        let what = if current.has_text_of(&edition) { "flags" } else { "rules" };
        let cause = format!("the cluster has other {what} than this worker was given, and the cluster's apply");
        terminal::say(Level::Warning, &cause, "`cantab cluster update` changes them for every worker");
    }

    let worker = Arc::new(Worker::new(cluster, shelf, id.unwrap_or_else(default_id)));
    let watch = |kind| signal(kind).map_err(|error| Failure::io("watch for signals", &error));
    let (mut interrupt, mut terminate) = (watch(SignalKind::interrupt())?, watch(SignalKind::terminate())?);
    limit_time_to_stop().map_err(|error| Failure::io("watch for signals", &error))?;
    if let Some(listener) = listener {
        let at = listener.local_addr().map_err(|error| Failure::io("listen", &error))?;
        terminal::print_aside(&format!("listening on http://{at}\n"));
        tokio::spawn(metrics::serve(listener, Arc::clone(&worker)));
    }
    terminal::print_aside("ready\n");
    let stop = async {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
        }
    };
    worker.run(stop).await;
    Ok(Exit::Done)
}

fn default_id() -> String {
    let host = std::fs::read_to_string("/proc/sys/kernel/hostname").or_else(|_| std::env::var("HOSTNAME"));
    let host = host.unwrap_or_else(|_| "worker".into());
    format!("{}-{}", host.trim().replace(|c: char| !c.is_ascii_alphanumeric(), "-"), std::process::id())
}
