//! Starts the server from its configuration, and stops it without losing anything.

mod endpoints;
mod error;
mod mismatches;
mod ports;
mod reload;
mod restore;
mod signals;

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::{Notify, mpsc};
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::timeout;

use self::endpoints::{UnopenedInput, open_outputs};
pub use self::error::ServerError;
use self::mismatches::MismatchLog;
use self::ports::Ports;
use self::restore::{Restored, restore};
pub use self::signals::HangUps;
use self::signals::{Request, Signals};
use super::config::{Config, Endpoints};
use super::driver::{Driver, Persistence};
use super::http::{self, BodyReader, Services};
use super::ingest::{FileFollower, Ingest};
use super::links::Links;
use super::named::NamedSubscriptions;
use super::outputs::Outputs;
use super::rules::{RuleFileLoader, RuleUpdater};
use super::state::{BatchPool, EventLog, Health, Inputs, JobQueue, Phase, RunningPlan, Shared};
use super::subscriptions::Subscriptions;
use super::tables::{GenaSubscriptions, Tables};
use super::trace::Traces;
use super::trial::Trials;
use crate::codec::DecodePlan;
use crate::connectors::{self, InputStyle, input_style};
use crate::storage::data_folder::{StoreError, StoredLinks};
use crate::telemetry::logging;

/// How long a stop waits for publishers, and then how long for subscribers to read to the end.
const STOP_TIMEOUT: Duration = Duration::from_secs(3);
const CHECK_MISMATCHES_EVERY: Duration = Duration::from_millis(500);

pub struct Server {
    services: Arc<Services>,
    rule_files: RuleFileLoader,
    signals: Signals,
    driver: JoinHandle<Result<(), StoreError>>,
    http: JoinHandle<()>,
    tasks: StopTasks,
    /// Of an input that cannot go on, which stops the server.
    input_failures: mpsc::Receiver<connectors::Error>,
}

/// Those that a stop waits for.
#[derive(Default)]
struct StopTasks {
    /// Publishers, and actions that a restart goes on with. They end at [`Phase::Stopping`].
    before_log_ends: JoinSet<()>,
    /// The other outputs and the links, which get a while to send the rest of the log.
    after_log_ends: JoinSet<()>,
}

impl Server {
    /// `plan` is of the rule files, or of no rules if there are none.
    pub async fn start(
        config: Config,
        endpoints: Endpoints,
        plan: Arc<DecodePlan>,
        hang_ups: HangUps,
    ) -> Result<Server, ServerError> {
        let signals = Signals::catch(hang_ups).map_err(ServerError::Signals)?;
        let Restored { broker, store, schedule, subscriptions, files, offsets, links } = restore(&config, &plan)?;
        let ports = Ports::bind(&config).await?;

        let health = Arc::new(Health::start());
        let (jobs, job_receiver) = JobQueue::new(Arc::clone(&health));
        let shared = Arc::new(Shared {
            health,
            log: Arc::new(EventLog::new(store, &config)),
            plan: RunningPlan::new(Arc::clone(broker.plan())),
            jobs,
            spare_batches: BatchPool::default(),
            table_changes: Notify::new(),
            reloads: Notify::new(),
            inputs: Inputs::new(ports.http_name(&config)),
            backlogs: Arc::default(),
            config,
        });
        // Their backlogs are known before the driver starts, so that its clock waits for them.
        let backlog_of_files = (!endpoints.files.is_empty()).then(|| shared.backlogs.add());
        let backlog_of = |address| (input_style(address) != InputStyle::Pushed).then(|| shared.backlogs.add());
        let backlogs: Vec<_> = endpoints.from.iter().map(backlog_of).collect();
        let services = Arc::new(new_services(&shared, links));
        for subscription in subscriptions {
            services.named.open(subscription);
        }
        let persistence = schedule.map(|schedule| Persistence::start(Arc::clone(&shared), schedule));
        let driver = Driver::new(Arc::clone(&shared), broker, persistence, job_receiver);
        let driver = tokio::task::spawn_blocking(move || driver.run());

        let rule_files = RuleFileLoader::new(Arc::clone(&shared), Arc::clone(&services.rules));
        if let Err(error) = rule_files.start(plan).await {
            shared.health.set_phase(Phase::Stopped);
            shared.jobs.submit(|transaction| transaction.effects.is_last = true);
            return Err(ServerError::ChangeRules(error));
        }

        services.rules.table_files.start().await;

        // The first commit shows subscribers what the recovery has added to the log.
        _ = shared.jobs.call(|_| ()).await;

        // Outputs come first, so that they miss nothing.
        let mut tasks = StopTasks::default();
        open_outputs(&services, &endpoints.to, endpoints.actions, &mut tasks).await?;

        ports.announce(&shared.config);
        ports.sockets.serve(&services.ingest, &mut tasks.before_log_ends);
        if let Some(backlog) = backlog_of_files {
            let follower = FileFollower::new(&services.ingest, endpoints.files, endpoints.from_end, files, backlog);
            tasks.before_log_ends.spawn_blocking(move || follower.run());
        }
        let from = endpoints.from.into_iter().zip(backlogs);
        let unopened: Vec<_> = from.map(|(address, backlog)| UnopenedInput::new(address, backlog, &services)).collect();
        let http = tokio::spawn(http::serve(Arc::clone(&services), ports.http));
        services.links.start(&mut tasks.after_log_ends);
        let (failed, input_failures) = mpsc::channel(1);
        for input in unopened {
            input.open(&services, &offsets, &failed, &mut tasks).await?;
        }
        Ok(Server { services, rule_files, signals, driver, http, tasks, input_failures })
    }

    /// Serves until SIGINT or SIGTERM, or until the driver or an input fails.
    pub async fn run(mut self) -> Result<(), ServerError> {
        let mut mismatches = MismatchLog::default();
        let mut input_failure = None;
        let early_outcome = loop {
            mismatches.check(&self.services, false);
            tokio::select! {
                request = self.signals.next() => match request {
                    Request::Stop => break None,
                    Request::Reload => reload::reload(&self.services, &self.rule_files).await,
                },
                () = tokio::time::sleep(CHECK_MISMATCHES_EVERY) => {}
                Some(error) = self.input_failures.recv() => {
                    input_failure = Some(error);
                    break None;
                }
                outcome = &mut self.driver => break Some(outcome),
            }
        };
        let shared = &self.services.shared;
        mismatches.check(&self.services, true);
        tracing::info!("stopping");
        shared.health.set_phase(Phase::Stopping);
        _ = timeout(STOP_TIMEOUT, self.tasks.before_log_ends.join_all()).await;
        submit_last_job(shared);
        let outcome = match early_outcome {
            Some(outcome) => outcome,
            None => self.driver.await,
        };
        shared.health.set_phase(Phase::Stopped);
        _ = timeout(STOP_TIMEOUT, async { tokio::join!(self.http, self.tasks.after_log_ends.join_all()) }).await;
        logging::flush();
        outcome.map_err(ServerError::Driver)?.map_err(ServerError::Store)?;
        input_failure.map_or(Ok(()), |error| Err(ServerError::Connector(error)))
    }
}

fn new_services(shared: &Arc<Shared>, stored_links: StoredLinks) -> Services {
    let subscriptions = Arc::new(Subscriptions::new(Arc::clone(shared)));
    let interests = &subscriptions.interests;
    let rules = Arc::new(RuleUpdater::new(Arc::clone(shared), Arc::clone(interests)));
    let ingest = Arc::new(Ingest::new(Arc::clone(shared)));
    let tables = Tables::new(Arc::clone(shared));
    let named = Arc::new(NamedSubscriptions::new(Arc::clone(shared), Arc::clone(&subscriptions)));
    let table_files = Arc::clone(&rules.table_files);
    Services {
        links: Links::new(Arc::clone(&ingest), Arc::clone(interests), Arc::clone(&tables), table_files, stored_links),
        gena: Arc::new(GenaSubscriptions::new(Arc::clone(&tables))),
        tables,
        shared: Arc::clone(shared),
        bodies: BodyReader::new(&shared.config.limits),
        ingest,
        outputs: Outputs::new(Arc::clone(shared), Arc::clone(&named)),
        named,
        traces: Traces::new(Arc::clone(shared), Arc::clone(&rules)),
        trials: Trials::new(shared.config.limits.trials),
        rules,
        subscriptions,
    }
}

fn submit_last_job(shared: &Shared) {
    let has_store = shared.log.has_store();
    shared.jobs.submit(move |transaction| {
        transaction.effects.is_last = true;
        if has_store {
            return;
        }
        // Nothing is kept, so this is the last chance for the events that only the lateness holds.
        transaction.broker.flush(transaction.now);
        let held = transaction.broker.position(transaction.now).order.held;
        if held > 0 {
            tracing::error!(count = held, help = "leave out --in-memory", "events whose turn had not come are lost");
        }
    });
}
