//! Reads and changes the rules of a running cluster.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::retry::with_retries;
use super::{Cluster, ClusterError, Overview, Result};
use crate::cluster::tasks::{RuleSet, TaskId, envelope, rules_at_checkpoint};
use crate::connectors::nats::jetstream::Outgoing;

const POLL_INTERVAL: Duration = Duration::from_millis(100);

impl Cluster {
    /// The rules in force at the ingress's latest checkpoint.
    pub async fn current_rules(&self) -> Result<RuleSet> {
        match with_retries("read the cluster's rules", async || self.load_checkpoint(TaskId::Ingress).await).await? {
            Some(checkpoint) => Ok(rules_at_checkpoint(&checkpoint.state)?),
            None => Ok(self.settings.initial_rules.clone()),
        }
    }

    /// Puts the rules in the events stream. Returns whether the ingress has checkpointed them within `timeout`.
    pub async fn change_rules(&self, rules: &RuleSet, timeout: Duration) -> Result<bool> {
        let message = Outgoing::new(self.names.rules(), envelope::encode(rules));
        check_size(&message.payload, self.settings.max_message)?;
        let sequence = with_retries("store the rules", async || Ok(self.jetstream.publish(&message).await?)).await?;
        let started = Instant::now();
        while started.elapsed() < timeout {
            if self.last_checkpointed_event().await.is_ok_and(|last| last >= sequence) {
                return Ok(true);
            }
            sleep(POLL_INTERVAL).await;
        }
        Ok(false)
    }

    /// An overview once every partition runs these rules, unless that takes longer than `timeout`.
    pub async fn overview_under(&self, rules: &RuleSet, timeout: Duration) -> Result<Option<Overview>> {
        let started = Instant::now();
        while started.elapsed() < timeout {
            let overview = self.overview().await?;
            if overview.runs(rules) {
                return Ok(Some(overview));
            }
            sleep(POLL_INTERVAL).await;
        }
        Ok(None)
    }
}

/// For a message that carries rules.
pub fn check_size(payload: &[u8], limit: usize) -> Result<()> {
    if payload.len() > limit {
        return Err(ClusterError::RulesTooLarge { size: payload.len(), limit });
    }
    Ok(())
}
