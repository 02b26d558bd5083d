//! From a configuration to a running server, and from there to a stop that loses nothing.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::mpsc::sync_channel;
use std::time::Duration;

use tokio::net::{TcpListener, UdpSocket};
use tokio::signal::unix::{Signal, SignalKind, signal};
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::timeout;

use super::config::Config;
use super::durable::{self, Durable, Recovered};
use super::handle::{Handle, Phase};
use super::named::Terms;
use super::rules::Origin;
use super::wish::Wanted;
use super::{driver, http, listen, lock, rules, sockets};
use crate::broker::{Broker, Hub, Log, Progress, Watch};
use crate::codec::DecodePlan;
use crate::storage::data_folder::{Change, Store, StoreError};
use crate::telemetry::logging;

/// More than the limits on connections and on their windows let queue up, at their defaults.
const QUEUED_JOBS: usize = 1 << 17;
/// How long a stop waits for publishers, and then for subscribers to read to the end.
const STOP_WITHIN: Duration = Duration::from_secs(3);

/// What could not be done, and why.
pub struct StartError(pub String);

pub struct Server {
    pub handle: Handle,
    driver: JoinHandle<Result<(), StoreError>>,
    /// A stop waits for these to end before it closes the log. They end at [`Phase::Stopping`].
    pub publishers: JoinSet<()>,
    /// It then gives these a while to send the rest of the log.
    pub relays: JoinSet<()>,
    http: JoinHandle<()>,
    signals: [Signal; 3],
}

struct Ports {
    http: TcpListener,
    tcp: Option<TcpListener>,
    syslog: Option<(TcpListener, UdpSocket)>,
}

type Restored = (String, Terms, Wanted, Option<Watch>, Progress);

impl Server {
    /// `plan` is of the rule files, or of no rules if there are none.
    pub async fn start(config: Config, plan: Arc<DecodePlan>) -> Result<Server, StartError> {
        let signals = catch_signals().map_err(|error| StartError(format!("cannot catch signals: {error}")))?;
        let fresh = Broker::new(Arc::clone(&plan), config.broker.clone(), 1);
        let opened = config.data.as_ref().map(|path| {
            let opened = open_store(path, &config, &fresh);
            opened.map_err(|error| StartError(format!("cannot use the data folder {}: {error}", path.display())))
        });
        let (store, recovered, named) = match opened.transpose()? {
            Some((store, recovered, named)) => (Some(store), Some(recovered), named),
            None => (None, None, Vec::new()),
        };
        let ports = Ports::bind(&config).await?;
        let mut log = Log::new(store.as_ref().map_or(1, |store| store.seqs().end));
        log.stored_from = store.as_ref().map(|store| store.seqs().start);
        let (hub, (sender, jobs)) = (Hub::new(log, config.compile.optimisations), sync_channel(QUEUED_JOBS));
        let running = Arc::clone(recovered.as_ref().map_or(&fresh, |recovered| &recovered.broker).plan());
        let handle = Handle::new(config, running, hub, store, sender);
        for (name, terms, wanted, watch, progress) in named {
            handle.open_named(name, terms, &wanted, watch, &progress);
        }
        let durable = recovered.as_ref().map(|recovered| Durable::start(handle.clone(), recovered));
        let (own, broker) = (handle.clone(), recovered.map_or(fresh, |recovered| recovered.broker));
        let driver = tokio::task::spawn_blocking(move || driver::drive(&own, broker, durable, &jobs));
        if let Err(error) = adopt_rule_files(&handle, plan).await {
            handle.phase.send_replace(Phase::Stopped);
            handle.submit(|turn| turn.is_last = true);
            return Err(StartError(format!("cannot change the stored rules: {}", error.message)));
        }
        let (http, publishers) = ports.serve(&handle);
        Ok(Server { handle, driver, publishers, relays: JoinSet::new(), http, signals })
    }

    /// Serves until SIGINT or SIGTERM.
    pub async fn run(mut self) -> Result<(), StartError> {
        let (handle, [interrupt, terminate, hang_up]) = (&self.handle, &mut self.signals);
        let early_end = loop {
            tokio::select! {
                _ = interrupt.recv() => break None,
                _ = terminate.recv() => break None,
                _ = hang_up.recv() => handle.reload_rules().await,
                ended = &mut self.driver => break Some(ended),
            }
        };
        tracing::info!("stopping");
        handle.phase.send_replace(Phase::Stopping);
        _ = timeout(STOP_WITHIN, self.publishers.join_all()).await;
        finish_log(handle);
        let ended = match early_end {
            Some(ended) => ended,
            None => self.driver.await,
        };
        handle.phase.send_replace(Phase::Stopped);
        _ = timeout(STOP_WITHIN, async { tokio::join!(self.http, self.relays.join_all()) }).await;
        logging::flush();
        match ended {
            Ok(stored) => stored.map_err(|error| StartError(format!("cannot use the data folder: {error}"))),
            Err(error) => Err(StartError(format!("the broker failed: {error}"))),
        }
    }
}

fn catch_signals() -> io::Result<[Signal; 3]> {
    // Then a file that reaches `ulimit -f` is a full disk, and not the end of the process.
    drop(signal(SignalKind::from_raw(signal_hook::consts::SIGXFSZ))?);
    crate::watchdog::limit_time_to_stop()?;
    Ok([signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?, signal(SignalKind::hangup())?])
}

/// Queues the broker's last job. With no store, events that are held for their lateness go on now or never.
fn finish_log(handle: &Handle) {
    let own = handle.clone();
    handle.submit(move |turn| {
        turn.is_last = true;
        if own.store.is_none() {
            turn.broker.flush(turn.now);
            let held = turn.broker.position(turn.now).held;
            if held > 0 {
                tracing::error!(count = held, help = "use --data", "events whose turn had not come are lost");
            }
        }
    });
}

fn open_store(
    path: &std::path::Path,
    config: &Config,
    fresh: &Broker,
) -> Result<(Store, Recovered, Vec<Restored>), StoreError> {
    let mut store = Store::open(path)?;
    if store.is_new() {
        durable::begin(&mut store, fresh)?;
    }
    let mut named = Vec::new();
    let recovered = durable::recover(&store, config, |recovery| {
        for (name, saved, progress) in store.subscriptions()? {
            let refused =
                |error: super::error::Error| StoreError::Io(format!("its subscription `{name}`: {}", error.message));
            let (first, terms) = (saved.pattern_first, Terms::load(saved).map_err(refused)?);
            let owner = config.access.owner(&terms.owner, &terms.permitted);
            let wanted = terms.wish.clone().compile_stored(&owner.viewer, config).map_err(refused)?;
            let watch = wanted.pattern.as_ref().map(|pattern| recovery.watch(pattern, first)).transpose()?;
            named.push((name, terms, wanted, watch, progress));
        }
        Ok(())
    })?;
    Ok((store, recovered, named))
}

/// The files replace stored rules only if they have changed since they were last loaded. Otherwise a crash would undo
/// a `PUT /v1/rules`.
async fn adopt_rule_files(handle: &Handle, plan: Arc<DecodePlan>) -> super::error::Result<()> {
    let Some(files) = &handle.config.rule_files else { return Ok(()) };
    let (checksum, running) = (rules::checksum(&plan.program.sources), rules::checksum(&handle.plan().program.sources));
    let loaded = handle.store.as_ref().map_or(Some(checksum), |store| lock(store).rule_files());
    match (loaded == Some(checksum), running == checksum) {
        (true, true) => {}
        (true, false) => {
            let help = "send SIGHUP to go back to the files";
            tracing::info!(help, "the rules last sent by PUT are running, since the files have not changed");
        }
        (false, true) => handle.call(move |turn| turn.effects.changes.push(Change::RuleFiles(checksum))).await?,
        (false, false) => _ = handle.change_rules(plan, Origin::Files).await?,
    }
    if files.is_watched {
        tokio::spawn(handle.clone().watch_rules(checksum));
    }
    Ok(())
}

impl Ports {
    async fn bind(config: &Config) -> Result<Ports, StartError> {
        let refused = |flag: &'static str, address: SocketAddr| {
            move |error: io::Error| {
                StartError(format!("cannot listen on {address}: {error}; choose another with {flag}"))
            }
        };
        let http = listen::bind(config.http).map_err(refused("--http", config.http))?;
        let tcp = config.tcp.map(|address| listen::bind(address).map_err(refused("--tcp", address))).transpose()?;
        let syslog = match config.syslog {
            Some(address) => Some(bind_both(address).await.map_err(refused("--syslog", address))?),
            None => None,
        };
        Ok(Ports { http, tcp, syslog })
    }

    /// The HTTP port's task, and those of the others.
    fn serve(self, handle: &Handle) -> (JoinHandle<()>, JoinSet<()>) {
        let (mut publishers, mut announcement) = (JoinSet::new(), String::new());
        let mut announce = |scheme: &str, listener: &TcpListener| {
            announcement.extend(listener.local_addr().map(|address| format!("listening on {scheme}://{address}\n")));
        };
        announce(if handle.config.tls.is_some() { "https" } else { "http" }, &self.http);
        if let Some(listener) = self.tcp {
            announce("tcp", &listener);
            publishers.spawn(sockets::tcp(handle.clone(), listener, false));
        }
        if let Some((listener, socket)) = self.syslog {
            announce("syslog", &listener);
            publishers.spawn(sockets::tcp(handle.clone(), listener, true));
            publishers.spawn(sockets::udp(handle.clone(), socket));
        }
        logging::write_plain(announcement);
        (tokio::spawn(listen::http(handle.clone(), self.http, http::router(handle))), publishers)
    }
}

/// One port for TCP and UDP. If any will do, a few are tried, since one that is free for TCP may not be for UDP.
async fn bind_both(address: SocketAddr) -> io::Result<(TcpListener, UdpSocket)> {
    let mut tries_left = if address.port() == 0 { 16 } else { 0 };
    loop {
        let listener = listen::bind(address)?;
        match UdpSocket::bind(listener.local_addr()?).await {
            Err(_) if tries_left > 0 => tries_left -= 1,
            socket => return Ok((listener, socket?)),
        }
    }
}
