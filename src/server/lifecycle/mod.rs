//! Starts the server from its configuration, and stops it without losing anything.

mod error;
mod ports;
mod restore;
mod signals;

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::task::{JoinHandle, JoinSet};
use tokio::time::timeout;

pub use self::error::ServerError;
use self::ports::Ports;
use self::restore::{Restored, restore};
use self::signals::{Request, Signals};
use super::config::Config;
use super::driver::{Driver, Persistence};
use super::http::{self, BodyReader, Services};
use super::ingest::Ingest;
use super::named::NamedSubscriptions;
use super::rules::{RuleFileLoader, RuleUpdater};
use super::state::{BatchPool, EventLog, Health, JobQueue, Phase, RunningPlan, Shared};
use super::subscriptions::Subscriptions;
use super::tables::{GenaSubscriptions, Tables};
use super::trace::Traces;
use super::trial::Trials;
use crate::codec::DecodePlan;
use crate::storage::data_folder::StoreError;
use crate::telemetry::logging;

/// How long a stop waits for publishers, and then how long for subscribers to read to the end.
const STOP_TIMEOUT: Duration = Duration::from_secs(3);

pub struct Server {
    pub(super) services: Arc<Services>,
    rule_files: RuleFileLoader,
    signals: Signals,
    driver: JoinHandle<Result<(), StoreError>>,
    http: JoinHandle<()>,
    /// A stop waits for these to end before it closes the log. They end at [`Phase::Stopping`].
    pub(super) publishers: JoinSet<()>,
    /// It then gives these a while to send the rest of the log.
    pub(super) relays: JoinSet<()>,
}

impl Server {
    /// `plan` is of the rule files, or of no rules if there are none.
    pub async fn start(config: Config, plan: Arc<DecodePlan>) -> Result<Server, ServerError> {
        let signals = Signals::catch().map_err(ServerError::Signals)?;
        let Restored { broker, store, schedule, subscriptions } = restore(&config, &plan)?;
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
            config,
        });
        let services = Arc::new(new_services(&shared));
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

        ports.announce(&shared.config);
        let mut publishers = JoinSet::new();
        ports.sockets.serve(&services.ingest, &mut publishers);
        let http = tokio::spawn(http::serve(Arc::clone(&services), ports.http));
        Ok(Server { services, rule_files, signals, driver, http, publishers, relays: JoinSet::new() })
    }

    /// Serves until SIGINT or SIGTERM, or until the driver fails.
    pub async fn run(mut self) -> Result<(), ServerError> {
        let early_outcome = loop {
            tokio::select! {
                request = self.signals.next() => match request {
                    Request::Stop => break None,
                    Request::ReloadRules => self.rule_files.reload().await,
                },
                outcome = &mut self.driver => break Some(outcome),
            }
        };
        let shared = &self.services.shared;
        tracing::info!("stopping");
        shared.health.set_phase(Phase::Stopping);
        _ = timeout(STOP_TIMEOUT, self.publishers.join_all()).await;
        submit_last_job(shared);
        let outcome = match early_outcome {
            Some(outcome) => outcome,
            None => self.driver.await,
        };
        shared.health.set_phase(Phase::Stopped);
        _ = timeout(STOP_TIMEOUT, async { tokio::join!(self.http, self.relays.join_all()) }).await;
        logging::flush();
        outcome.map_err(ServerError::Driver)?.map_err(ServerError::Store)
    }
}

fn new_services(shared: &Arc<Shared>) -> Services {
    let rules = Arc::new(RuleUpdater::new(Arc::clone(shared)));
    let subscriptions = Arc::new(Subscriptions::new(Arc::clone(shared)));
    let tables = Tables::new(Arc::clone(shared));
    Services {
        gena: Arc::new(GenaSubscriptions::new(Arc::clone(&tables))),
        tables,
        shared: Arc::clone(shared),
        bodies: BodyReader::new(&shared.config.limits),
        ingest: Arc::new(Ingest::new(Arc::clone(shared))),
        named: Arc::new(NamedSubscriptions::new(Arc::clone(shared), Arc::clone(&subscriptions))),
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
