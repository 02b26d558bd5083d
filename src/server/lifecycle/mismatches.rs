//! Logs what the rules and the actions name that never comes, once for each set of rules.

use std::sync::{Arc, Weak};
use std::time::Duration;

use crate::codec::DecodePlan;
use crate::server::http::Services;

/// How long the input has, from its first event, to show every type and field.
const PATIENCE: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct MismatchLog {
    /// The rules against which each has been checked.
    actions_checked: Weak<DecodePlan>,
    input_checked: Weak<DecodePlan>,
}

impl MismatchLog {
    /// Call it now and then, and as the server stops.
    pub fn check(&mut self, services: &Services, is_stopping: bool) {
        let plan = services.shared.plan.get();
        if self.actions_checked.as_ptr() != Arc::as_ptr(&plan) {
            self.actions_checked = Arc::downgrade(&plan);
            for cause in services.outputs.mismatches(&plan.program) {
                tracing::warn!(cause, "an action does not fit the rules");
            }
        }
        let is_due = services.ingest.time_since_first_event().is_some_and(|waited| is_stopping || waited >= PATIENCE);
        if is_due && self.input_checked.as_ptr() != Arc::as_ptr(&plan) {
            self.input_checked = Arc::downgrade(&plan);
            for mismatch in services.ingest.mismatches() {
                let help = Some(mismatch.help.to_string()).filter(|help| !help.is_empty());
                tracing::warn!(cause = mismatch.cause, help, "the rules name something that has not come so far");
            }
        }
    }
}
