//! Holds back rules that want more of the links than the running ones, until the clock has passed every event that was
//! left out. They would take those for absences.

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::time::{Instant, sleep};

use crate::codec::DecodePlan;
use crate::event::Nanos;
use crate::event::time::format_time;
use crate::server::error::{Error, ErrorKind, Result};
use crate::server::state::{Shared, Transaction};
use crate::server::subscriptions::{InterestEntry, Interests, wants_more};
use crate::server::tasks::{lock, run_blocking};

const LONGEST_WAIT: Duration = Duration::from_secs(5);
const CHECK_EVERY: Duration = Duration::from_millis(25);

pub struct Widening {
    shared: Arc<Shared>,
    interests: Arc<Interests>,
    /// That of the last rules which could not run yet. It stays, so that a later try finds nothing more left out.
    refused: Mutex<Option<Wanted>>,
}

/// Links bring what these rules want for as long as this is kept.
pub struct Wanted {
    plan: Arc<DecodePlan>,
    _entry: InterestEntry,
    /// No event that they want is left out after this time.
    whole_after: Option<Nanos>,
}

impl Widening {
    pub fn new(shared: Arc<Shared>, interests: Arc<Interests>) -> Widening {
        Widening { shared, interests, refused: Mutex::default() }
    }

    pub async fn needs_more(&self, running: &Arc<DecodePlan>, new: &Arc<DecodePlan>) -> Result<bool> {
        let (running, new) = (Arc::clone(running), Arc::clone(new));
        Ok(self.interests.in_force.has_upstream()
            && run_blocking(move || wants_more(&new.program, &running.program)).await?)
    }

    /// Returns once the rules may run, or fails if that is not soon. As the broker starts, they cannot wait.
    pub async fn prepare(&self, plan: &Arc<DecodePlan>) -> Result<Option<Wanted>> {
        let earlier = lock(&self.refused).take();
        if !self.needs_more(&self.shared.plan.get(), plan).await? {
            return Ok(None);
        }
        let in_force = &self.interests.in_force;
        if !in_force.is_any_connected() {
            in_force.note_wider_rules();
            return Ok(None);
        }
        let wanted = match earlier {
            Some(earlier) if !self.needs_more(&earlier.plan, plan).await? => earlier,
            _ => self.ask_for(plan).await?,
        };
        if let Some(until) = wanted.whole_after
            && let Err(error) = self.wait_until_past(until).await
        {
            *lock(&self.refused) = Some(wanted);
            return Err(error);
        }
        in_force.note_wider_rules();
        Ok(Some(wanted))
    }

    async fn ask_for(&self, plan: &Arc<DecodePlan>) -> Result<Wanted> {
        let entry = self.interests.add_program(&plan.program);
        if entry.await_in_force().await == Some(false) {
            return Err(Error::unavailable(
                "the new rules want more of the links, and one has not answered; see `cantab status`, and try again",
            ));
        }
        Ok(Wanted { plan: Arc::clone(plan), _entry: entry, whole_after: self.interests.in_force.spared_until() })
    }

    async fn wait_until_past(&self, until: Nanos) -> Result<()> {
        let is_past = move |transaction: &mut Transaction<'_>| {
            let broker = transaction.broker_at_now();
            broker.clock() >= Some(until) && broker.next_held_time().is_none_or(|next| next > until)
        };
        let deadline = Instant::now() + LONGEST_WAIT;
        while !self.shared.jobs.call(is_past).await? {
            if Instant::now() >= deadline {
                return Err(Error::new(
                    ErrorKind::Conflict,
                    format!(
                        "the new rules want events that links have left out until {}, and would take them for \
                         absences; the links now bring them, so try again once the clock here has passed that time",
                        format_time(until)
                    ),
                ));
            }
            sleep(CHECK_EVERY).await;
        }
        Ok(())
    }
}
