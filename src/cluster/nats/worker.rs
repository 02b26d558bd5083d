//! A worker renews its lease, reads everyone's, and runs its share of the tasks.
//!
//! Leases only avoid double work. Two workers that both believe a task to be theirs send the same things.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout};
use tracing::{info, warn};

use super::leases::{LEASE_DURATION, Lease};
use super::runner::{TaskMonitor, TaskRunner};
use super::{Cluster, ClusterError, Result};
use crate::cluster::assignment::assign;
use crate::cluster::{RuleCache, TaskId, TaskReport};
use crate::watchdog::StallDetector;

const RENEW_INTERVAL: Duration = Duration::from_millis(500);
const TICK_INTERVAL: Duration = Duration::from_millis(200);
/// How long a worker that stops may spend on copying the last events that it read.
const FINAL_SPILL_TIMEOUT: Duration = Duration::from_secs(5);
/// How many workers send ticks. With two, one can die without the ingress taking it for an outage.
const TICKING_WORKERS: usize = 2;

pub struct Worker {
    pub id: String,
    cluster: Arc<Cluster>,
    cache: Arc<RuleCache>,
    running: Mutex<BTreeMap<TaskId, RunningTask>>,
    sends_ticks: AtomicBool,
    stalls: StallDetector,
}

struct RunningTask {
    monitor: Arc<TaskMonitor>,
    handle: JoinHandle<()>,
}

impl Worker {
    pub fn new(cluster: Cluster, cache: Arc<RuleCache>, id: String) -> Worker {
        Worker {
            id,
            cluster: Arc::new(cluster),
            cache,
            running: Mutex::default(),
            sends_ticks: AtomicBool::new(false),
            stalls: StallDetector::start(),
        }
    }

    pub fn reports(&self) -> Vec<(TaskId, TaskReport)> {
        self.running().iter().map(|(task, running)| (*task, running.monitor.report().clone())).collect()
    }

    /// Why its rules make no progress, if they make none.
    pub fn describe_stall(&self) -> Option<String> {
        let stalled_for = self.stalls.stalled_for()?;
        let mut text = format!("the rules have made no progress for {}s", stalled_for.as_secs());
        for (task, RunningTask { monitor, .. }) in self.running().iter() {
            if monitor.round_started().is_some_and(|started| started.elapsed() >= stalled_for) {
                text += &format!("\n{task}: one event is taking all that time; look for a rule with too many matches");
            } else if let Some(error) = &monitor.report().error {
                text += &format!("\n{task}: {error}");
            }
        }
        Some(text)
    }

    /// Runs until `stop`, and then gives up its lease so that the others take over at once.
    pub async fn run(&self, stop: impl Future<Output = ()>) {
        tokio::select! {
            () = self.keep_lease() => {}
            () = self.send_ticks() => {}
            () = stop => {}
        }
        let ingress = self.running().get(&TaskId::Ingress).map(|running| Arc::clone(&running.monitor));
        self.run_only(&[]);
        // If this fails, the lease runs out.
        _ = self.cluster.release_lease(&self.id).await;
        // The copy matters only if someone purges the events stream before the next checkpoint.
        if let Some(monitor) = ingress {
            let last_received = monitor.last_received.load(Ordering::Relaxed);
            _ = timeout(FINAL_SPILL_TIMEOUT, self.cluster.spill_through(last_received)).await;
        }
    }

    fn running(&self) -> MutexGuard<'_, BTreeMap<TaskId, RunningTask>> {
        self.running.lock().unwrap_or_else(PoisonError::into_inner)
    }

    async fn send_ticks(&self) {
        loop {
            if self.sends_ticks.load(Ordering::Relaxed) {
                _ = self.cluster.jetstream.client.publish(self.cluster.names.ticks(), Default::default()).await;
            }
            sleep(TICK_INTERVAL).await;
        }
    }

    async fn keep_lease(&self) {
        let mut last_failure: Option<Instant> = None;
        loop {
            match self.renew_lease().await {
                // While leases cannot be renewed they all run out, so the list is wrong until everyone is back.
                Ok(_) if last_failure.is_some_and(|at| at.elapsed() < LEASE_DURATION) => {}
                Ok(workers) => {
                    self.take_share(&workers);
                    last_failure = None;
                }
                Err(error) => {
                    if last_failure.is_none() {
                        warn!("{}", error.while_retrying("renew its lease"));
                    }
                    last_failure = Some(Instant::now());
                }
            }
            sleep(RENEW_INTERVAL).await;
        }
    }

    /// Returns the live workers, this one among them.
    async fn renew_lease(&self) -> Result<Vec<String>> {
        let tasks = self.reports().into_iter().map(|(task, report)| (task.to_string(), report)).collect();
        self.cluster.write_lease(&self.id, &Lease { version: env!("CARGO_PKG_VERSION").into(), tasks }).await?;
        let workers = self.cluster.live_workers().await?;
        if !workers.contains(&self.id) {
            return Err(ClusterError::LeaseExpired);
        }
        Ok(workers)
    }

    fn take_share(&self, workers: &[String]) {
        let tasks = self.cluster.settings.tasks();
        let owners = assign(tasks.len(), workers);
        let mut own_tasks = Vec::new();
        for (task, owner) in tasks.into_iter().zip(owners) {
            if workers[owner] == self.id {
                own_tasks.push(task);
            }
        }
        self.run_only(&own_tasks);
        let sends_ticks = workers.iter().take(TICKING_WORKERS).any(|worker| *worker == self.id);
        self.sends_ticks.store(sends_ticks, Ordering::Relaxed);
    }

    /// Starts those of `tasks` that are not running, and aborts the others. That is safe at any point, as a crash is.
    fn run_only(&self, tasks: &[TaskId]) {
        let mut running = self.running();
        let is_changed = !running.keys().eq(tasks);
        let has_to_go =
            |task: &TaskId, running: &mut RunningTask| !tasks.contains(task) || running.handle.is_finished();
        for (_, ended) in running.extract_if(.., has_to_go) {
            ended.handle.abort();
        }
        for &id in tasks {
            running.entry(id).or_insert_with(|| self.spawn(id));
        }
        if is_changed {
            let names: Vec<String> = tasks.iter().map(TaskId::to_string).collect();
            let names = if names.is_empty() { "nothing".into() } else { names.join(", ") };
            info!("{} now runs {names}", self.id);
        }
    }

    fn spawn(&self, id: TaskId) -> RunningTask {
        let monitor = Arc::<TaskMonitor>::default();
        let runner = TaskRunner {
            cluster: Arc::clone(&self.cluster),
            cache: Arc::clone(&self.cache),
            id,
            monitor: Arc::clone(&monitor),
            stalls: self.stalls.clone(),
        };
        RunningTask { monitor, handle: tokio::spawn(runner.run()) }
    }
}
