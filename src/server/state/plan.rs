//! The rules that are running, and how input is decoded for them.

use std::sync::Arc;

use tokio::sync::watch;

use crate::codec::DecodePlan;

/// The broker's own plan may be ahead of this one, which changes only once the new rules are stored.
pub struct RunningPlan(watch::Sender<Arc<DecodePlan>>);

impl RunningPlan {
    pub fn new(plan: Arc<DecodePlan>) -> RunningPlan {
        RunningPlan(watch::Sender::new(plan))
    }

    pub fn get(&self) -> Arc<DecodePlan> {
        Arc::clone(&self.0.borrow())
    }

    pub fn set(&self, plan: Arc<DecodePlan>) {
        self.0.send_replace(plan);
    }

    pub fn changes(&self) -> watch::Receiver<Arc<DecodePlan>> {
        self.0.subscribe()
    }
}
