//! A cluster as seen from outside: its workers, and each task's owner and lag.

use std::collections::BTreeMap;

use super::leases::Lease;
use super::retry::with_retries;
use super::{Cluster, Result};
use crate::cluster::tasks::VersionReport;
use crate::cluster::{RuleSet, TaskId, TaskReport};
use crate::compile::Edition;
use crate::engine::Finishing;

pub struct Overview {
    pub workers: Vec<WorkerStatus>,
    pub tasks: Vec<TaskStatus>,
}

pub struct WorkerStatus {
    pub id: String,
    pub lease: Lease,
}

pub struct TaskStatus {
    pub id: TaskId,
    pub owner: Option<String>,
    /// The messages in its inbox that it has yet to take.
    pub lag: u64,
    pub report: TaskReport,
}

impl Overview {
    /// Whether every partition has said that it runs these rules.
    pub fn runs(&self, rules: &RuleSet) -> bool {
        let checksum = Some(rules.checksum());
        self.tasks.iter().all(|task| !matches!(task.id, TaskId::Partition(_)) || task.report.rules == checksum)
    }

    /// The earlier versions that have attempts in any partition.
    pub fn finishing(&self) -> Vec<Finishing> {
        let mut versions: BTreeMap<(&str, Edition), Finishing> = BTreeMap::new();
        for VersionReport { rule, edition, attempts, until } in
            self.tasks.iter().flat_map(|task| &task.report.finishing)
        {
            let none = || Finishing { rule: rule.clone(), edition: *edition, attempts: 0, until: *until };
            let version = versions.entry((rule, *edition)).or_insert_with(none);
            version.attempts += attempts;
            version.until = version.until.max(*until);
        }
        versions.into_values().collect()
    }

    /// How many attempts of each rule the last change of rules ended.
    pub fn ended(&self) -> Vec<(String, u64)> {
        let mut totals: BTreeMap<String, u64> = BTreeMap::new();
        for (rule, count) in self.tasks.iter().flat_map(|task| &task.report.ended) {
            *totals.entry(rule.clone()).or_default() += count;
        }
        totals.into_iter().collect()
    }

    /// What keeps detections behind the events that have been published, if anything does.
    pub fn hold_up(&self) -> Option<String> {
        if let Some(task) = self.tasks.iter().find(|task| task.owner.is_none()) {
            return Some(format!("no worker runs {}", task.id));
        }
        for task in &self.tasks {
            if let Some(error) = &task.report.error {
                return Some(format!("{}: {error}", task.id));
            }
        }
        let with_backlog = self.tasks.iter().filter(|task| task.report.backlog > 0);
        if let Some(slowest) = with_backlog.min_by_key(|task| task.report.clock) {
            return Some(format!("{} is working through a backlog", slowest.id));
        }
        self.tasks.iter().find_map(|task| task.report.hold_up.clone())
    }
}

impl Cluster {
    pub async fn overview(&self) -> Result<Overview> {
        let mut workers = Vec::new();
        for id in with_retries("list the workers", async || self.live_workers().await).await? {
            if let Some(lease) = with_retries("read a lease", async || self.read_lease(&id).await).await? {
                workers.push(WorkerStatus { id, lease });
            }
        }
        let mut tasks = Vec::new();
        for id in self.settings.tasks() {
            tasks.push(self.task_status(id, &workers).await?);
        }
        Ok(Overview { workers, tasks })
    }

    async fn task_status(&self, id: TaskId, workers: &[WorkerStatus]) -> Result<TaskStatus> {
        // While a task moves, two workers may run it. The one that is further on counts.
        let name = id.to_string();
        let claims = workers.iter().filter_map(|worker| Some((&worker.id, worker.lease.tasks.get(&name)?)));
        let (owner, report) = claims.max_by_key(|(_, report)| report.position).unzip();
        let report = report.cloned().unwrap_or_default();

        let stream = self.names.inbox_stream(id);
        let read_state = async || Ok(self.jetstream.state(&stream, "").await?);
        let inbox = with_retries(&format!("read the stream {stream}"), read_state).await?;
        let last_taken = report.position.max(inbox.first_seq.saturating_sub(1));
        Ok(TaskStatus { id, owner: owner.cloned(), lag: inbox.last_seq.saturating_sub(last_taken), report })
    }
}
