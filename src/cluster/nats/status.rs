//! Looking at a cluster from outside, and changing its rules.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::Cluster;
use super::setup::{check_size, settled};
use super::worker::Lease;
use crate::cluster::flow::{Edition, Report, TaskId, edition_of, seal};
use crate::connectors::Trouble;
use crate::connectors::nats::Outgoing;

pub struct Overview {
    /// Each one's name and version.
    pub workers: Vec<(String, String)>,
    pub tasks: Vec<TaskStatus>,
}

pub struct TaskStatus {
    pub id: TaskId,
    pub owner: Option<String>,
    /// The messages in its inbox that it has yet to take.
    pub lag: u64,
    pub report: Report,
}

impl Overview {
    /// What keeps detections behind the events that have been published, if anything does.
    pub fn hold_up(&self) -> Option<String> {
        let ownerless = self.tasks.iter().find(|task| task.owner.is_none());
        let ownerless = ownerless.map(|task| format!("no worker runs {}", task.id));
        let trouble = |task: &TaskStatus| task.report.trouble.as_ref().map(|cause| format!("{}: {cause}", task.id));
        let slowest = self.tasks.iter().filter(|task| task.report.backlog > 0).min_by_key(|task| task.report.clock);
        let slowest = slowest.map(|task| format!("{} is working through a backlog", task.id));
        let hold_up = self.tasks.iter().find_map(|task| task.report.hold_up.clone());
        ownerless.or_else(|| self.tasks.iter().find_map(trouble)).or(slowest).or(hold_up)
    }
}

impl Cluster {
    pub async fn overview(&self) -> Result<Overview, Trouble> {
        let (jetstream, names) = (&self.jetstream, &self.names);
        let mut leases = Vec::new();
        for worker in settled("list the workers", async || self.workers().await).await? {
            let read = async || jetstream.last(&names.stream("leases"), &names.lease(&worker)).await;
            let lease = settled("read a lease", read).await?;
            leases.extend(lease.and_then(|(_, json)| Some((worker, serde_json::from_slice::<Lease>(&json).ok()?))));
        }
        let mut tasks = Vec::new();
        for id in self.charter.tasks() {
            let claims = leases.iter().filter_map(|(worker, lease)| Some((worker, lease.tasks.get(&id.to_string())?)));
            let (owner, report) = claims.max_by_key(|(_, report)| report.position).unzip();
            let report = report.cloned().unwrap_or_default();
            let stream = names.inbox_stream(id);
            let inbox =
                settled(&format!("read the stream {stream}"), async || jetstream.state(&stream, "").await).await?;
            let lag = inbox.last_seq.saturating_sub(report.position.max(inbox.first_seq.saturating_sub(1)));
            tasks.push(TaskStatus { id, owner: owner.cloned(), lag, report });
        }
        Ok(Overview { workers: leases.into_iter().map(|(worker, lease)| (worker, lease.version)).collect(), tasks })
    }

    /// The rules in force at the ingress's latest checkpoint.
    pub async fn edition(&self) -> Result<Edition, Trouble> {
        match settled("read the cluster's rules", async || self.load(TaskId::Ingress).await).await? {
            Some(checkpoint) => Ok(edition_of(&checkpoint.state)?),
            None => Ok(self.charter.edition.clone()),
        }
    }

    /// Puts the rules among the events, and says whether the ingress has taken them within `patience`.
    pub async fn change_rules(&self, edition: &Edition, patience: Duration) -> Result<bool, Trouble> {
        let message = Outgoing::new(self.names.rules(), seal(edition));
        check_size(&message.payload, self.charter.max_message)?;
        let sequence = settled("store the rules", async || self.jetstream.publish(&message).await).await?;
        let started = Instant::now();
        while started.elapsed() < patience {
            if matches!(self.head(TaskId::Ingress).await, Ok(Some((_, head))) if head.position >= sequence) {
                return Ok(true);
            }
            sleep(Duration::from_millis(100)).await;
        }
        Ok(false)
    }
}
