//! The rules that are running, and how input is decoded for them.

use std::sync::{Arc, Mutex};

use crate::codec::DecodePlan;
use crate::server::tasks::lock;

/// The broker's own plan may be ahead of this one, which changes only once the new rules are stored.
pub struct RunningPlan(Mutex<Arc<DecodePlan>>);

impl RunningPlan {
    pub fn new(plan: Arc<DecodePlan>) -> RunningPlan {
        RunningPlan(Mutex::new(plan))
    }

    pub fn get(&self) -> Arc<DecodePlan> {
        Arc::clone(&lock(&self.0))
    }

    pub fn set(&self, plan: Arc<DecodePlan>) {
        *lock(&self.0) = plan;
    }
}
