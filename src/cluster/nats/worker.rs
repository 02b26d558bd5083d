//! A worker renews its lease, reads everyone's, and runs its share of the tasks.
//!
//! Leases only avoid double work. Two workers that both believe a task to be theirs send the same things.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::task::JoinHandle;
use tokio::time::{Instant, sleep, timeout};

use super::Cluster;
use super::driver::{Board, Driver};
use crate::cluster::flow::{Report, Shelf, TaskId};
use crate::cluster::share::share;
use crate::connectors::nats::{Failed, Outgoing};
use crate::connectors::{Notice, Trouble};
use crate::watchdog::StallDetector;

/// A worker that has not renewed its lease for this long is taken for dead.
pub const LEASE: Duration = Duration::from_secs(3);
const RENEW: Duration = Duration::from_millis(500);
const TICK: Duration = Duration::from_millis(200);
/// How long a worker that stops may spend on copying the last events that it read.
const SPILL_WITHIN: Duration = Duration::from_secs(5);
/// How many workers send ticks. With two, one can die without the ingress taking it for an outage.
const TICKERS: usize = 2;

/// What a lease holds, as JSON.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Lease {
    pub version: String,
    /// By name.
    pub tasks: BTreeMap<String, Report>,
}

struct Running {
    board: Arc<Board>,
    handle: JoinHandle<()>,
}

pub struct Worker {
    cluster: Arc<Cluster>,
    shelf: Arc<Shelf>,
    pub id: String,
    running: Mutex<BTreeMap<TaskId, Running>>,
    ticks: AtomicBool,
    stalls: StallDetector,
}

impl Cluster {
    /// Those whose leases are running, in the order of their names.
    pub(super) async fn workers(&self) -> Result<Vec<String>, Failed> {
        let leases = self.jetstream.state(&self.names.stream("leases"), &self.names.lease("*")).await?;
        Ok(leases.subjects.keys().filter_map(|subject| subject.rsplit('.').next()).map(String::from).collect())
    }
}

impl Worker {
    pub fn new(cluster: Cluster, shelf: Arc<Shelf>, id: String) -> Worker {
        Worker {
            cluster: Arc::new(cluster),
            shelf,
            id,
            running: Mutex::default(),
            ticks: AtomicBool::new(false),
            stalls: StallDetector::start(),
        }
    }

    fn running(&self) -> MutexGuard<'_, BTreeMap<TaskId, Running>> {
        self.running.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn reports(&self) -> Vec<(TaskId, Report)> {
        let running = self.running();
        running.iter().map(|(task, running)| (*task, running.board.lock().clone())).collect()
    }

    /// Why its rules make no progress, if they make none.
    pub fn stall(&self) -> Option<String> {
        let stalled_for = self.stalls.stalled_for()?;
        let mut text = format!("the rules have made no progress for {}s", stalled_for.as_secs());
        for (task, Running { board, .. }) in self.running().iter() {
            if board.round_started().is_some_and(|started| started.elapsed() >= stalled_for) {
                text += &format!("\n{task}: one event is taking all that time; look for a rule with too many matches");
            } else if let Some(trouble) = &board.lock().trouble {
                text += &format!("\n{task}: {trouble}");
            }
        }
        Some(text)
    }

    /// Runs until `stop`, and then gives up its lease so that the others take over at once.
    pub async fn run(&self, stop: impl Future<Output = ()>) {
        tokio::select! {
            () = self.keep_lease() => {}
            () = self.tick() => {}
            () = stop => {}
        }
        let ingress = self.running().get(&TaskId::Ingress).map(|running| Arc::clone(&running.board));
        self.take_on(&[]);
        let Cluster { jetstream, names, .. } = &*self.cluster;
        let purge = format!("STREAM.PURGE.{}", names.stream("leases"));
        // If this fails, the lease runs out.
        _ = jetstream.call(purge, &json!({"filter": names.lease(&self.id)})).await;
        // The copy matters only if someone purges the events stream before the next checkpoint.
        if let Some(board) = ingress {
            _ = timeout(SPILL_WITHIN, self.cluster.spill_through(board.last_received.load(Ordering::Relaxed))).await;
        }
    }

    async fn tick(&self) {
        loop {
            if self.ticks.load(Ordering::Relaxed) {
                _ = self.cluster.jetstream.client.publish(self.cluster.names.ticks(), Default::default()).await;
            }
            sleep(TICK).await;
        }
    }

    async fn keep_lease(&self) {
        let mut last_failure: Option<Instant> = None;
        loop {
            match self.renew().await {
                // While leases cannot be renewed they all run out, so the list is wrong until everyone is back.
                Ok(_) if last_failure.is_some_and(|at| at.elapsed() < LEASE) => {}
                Ok(workers) => {
                    let (tasks, own) = (self.cluster.charter.tasks(), workers.binary_search(&self.id));
                    let owners = share(tasks.len(), &workers);
                    let owned = tasks.into_iter().zip(owners).filter(|(_, owner)| own == Ok(*owner));
                    self.take_on(&owned.map(|(task, _)| task).collect::<Vec<_>>());
                    self.ticks.store(own.is_ok_and(|own| own < TICKERS), Ordering::Relaxed);
                    last_failure = None;
                }
                Err(failed) => {
                    if last_failure.replace(Instant::now()).is_none() {
                        let trouble = Trouble::new(format!("cannot renew its lease for now: {failed}"), "");
                        (self.cluster.voice)(Notice::Warning(trouble));
                    }
                }
            }
            sleep(RENEW).await;
        }
    }

    /// Gives the live workers, this one among them.
    async fn renew(&self) -> Result<Vec<String>, Failed> {
        let tasks = self.reports().into_iter().map(|(task, report)| (task.to_string(), report)).collect();
        let lease = json!(Lease { version: env!("CARGO_PKG_VERSION").into(), tasks }).to_string();
        self.cluster.jetstream.publish(&Outgoing::new(self.cluster.names.lease(&self.id), lease)).await?;
        let workers = self.cluster.workers().await?;
        if workers.contains(&self.id) { Ok(workers) } else { Err(Failed::Unknown("it ran out at once".into())) }
    }

    /// A task can be dropped at any point, as if its worker had died.
    fn take_on(&self, tasks: &[TaskId]) {
        let mut running = self.running();
        let is_changed = !running.keys().eq(tasks);
        for (_, ended) in running.extract_if(.., |task, running| !tasks.contains(task) || running.handle.is_finished())
        {
            ended.handle.abort();
        }
        for &id in tasks {
            running.entry(id).or_insert_with(|| {
                let (cluster, shelf, board) = (Arc::clone(&self.cluster), Arc::clone(&self.shelf), Arc::default());
                let driver = Driver { cluster, shelf, id, board: Arc::clone(&board), stalls: self.stalls.clone() };
                Running { board, handle: tokio::spawn(driver.run()) }
            });
        }
        if is_changed {
            let names: Vec<String> = tasks.iter().map(TaskId::to_string).collect();
            let names = if names.is_empty() { "nothing".into() } else { names.join(", ") };
            (self.cluster.voice)(Notice::Note(format!("{} now runs {names}", self.id)));
        }
    }
}
