//! Pulls a named subscription's events: it reads for the queue, and waits for what is not there yet.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::subscription::NamedSubscription;
use crate::broker::{Gap, GapReason, NextStep, NoRoom, Overrun, Place, Pull, PullError, Template};
use crate::clock::wall_clock;
use crate::codec::JsonEvent;
use crate::event::Nanos;
use crate::event::time::SECOND;
use crate::server::error::{Error, ErrorKind, Result};
use crate::server::state::Phase;
use crate::server::subscriptions::{Item, Notice, Subscription, no_room};
use crate::server::tasks::duration;

/// One step reads so many new events, and then other pulls have their turns.
const NEW_EVENTS_AT_ONCE: usize = 4096;
/// A pull that has an event looks for more for this long at most.
const LONGEST_SEARCH: Nanos = SECOND;

/// Why a step got no more events.
enum Stop {
    /// There may be more at once.
    Paused,
    /// There are no more until events come, are acknowledged or fall overdue.
    Drained,
    Failed(PullError),
    Ended(Overrun),
}

impl NamedSubscription {
    /// Gives up to `max` events that fit the template, overdue ones first. It waits until the wall time `until` for the first.
    pub async fn pull(self: &Arc<Self>, max: usize, template: Option<Template>, until: Nanos) -> Result<Pull> {
        let memory = self.queue().pool().reserve(0);
        let mut pull = Pull { max, template, now: 0, due: 0, events: Vec::new(), memory };
        loop {
            let has_new_events = self.new_events.0.notified();
            if self.is_closed() {
                return Ok(pull);
            }
            let stop = self.fill(&mut pull).await;
            if !pull.events.is_empty() {
                return Ok(pull);
            }
            match stop {
                Stop::Failed(error) => return Err(self.refusal(error)),
                Stop::Ended(overrun) if self.has_nothing_left() => return Err(ended(overrun)),
                Stop::Ended(_) | Stop::Drained | Stop::Paused => {}
            }
            let now = wall_clock();
            if now >= until || self.shared.health.phase() == Phase::Stopped {
                if self.queue().cursor().seq > self.stored_cursor.load(Ordering::Relaxed) {
                    // Otherwise a restart would scan again the events that did not fit its filter.
                    self.store_queue();
                }
                return Ok(pull);
            }

            // What another pull takes meanwhile falls overdue no sooner than `ack_within`.
            let next_due = self.queue().next_due(pull.now).unwrap_or(Nanos::MAX).min(now + self.terms.ack_within);
            let mut wake_at = until.min(next_due);
            // A lease must not lapse under a puller that is waiting. A webhook does not count as a use.
            let lease_to_renew = if self.terms.webhook.is_none() { self.terms.lease } else { None };
            if let Some(lease) = lease_to_renew {
                wake_at = wake_at.min(now + lease / 2);
            }
            tokio::select! {
                () = has_new_events => {}
                () = tokio::time::sleep(duration(wake_at - now)) => {}
                () = self.shared.health.reached(Phase::Stopped) => {}
            }
            if lease_to_renew.is_some() {
                self.renew();
            }
        }
    }

    fn has_nothing_left(&self) -> bool {
        let queue = self.queue();
        !queue.has_loans() && queue.waiting_count() == 0
    }

    /// Adds to the pull what there is now.
    async fn fill(&self, pull: &mut Pull) -> Stop {
        let mut first_found_at = None;
        for steps in 0.. {
            let stop = self.step(&mut *self.reader.lock().await, pull, steps).await;
            if !pull.events.is_empty() {
                // The client may go at any wait, and what it has been lent then counts as delivered.
                self.last_loans.notify_waiters();
                first_found_at.get_or_insert_with(wall_clock);
            }
            if !matches!(stop, Stop::Paused) {
                return stop;
            }
            let longest = LONGEST_SEARCH.min(self.terms.ack_within / 4);
            if self.is_closed() || first_found_at.is_some_and(|found_at| wall_clock() - found_at > longest) {
                break;
            }
            tokio::task::yield_now().await;
        }
        Stop::Paused
    }

    async fn step(&self, reader: &mut Subscription, pull: &mut Pull, steps: u32) -> Stop {
        let now = wall_clock();
        pull.due = now.saturating_add(self.terms.ack_within);
        if steps == 0 {
            pull.now = now;
            let trimmed = Gap { seqs: 0..self.shared.log.seqs().start, reason: GapReason::Retention };
            if self.queue().can_lend_to(pull) {
                self.lose_waiting(reader, pull, Place::before(0), &trimmed);
            }
            if let Err(error) = self.queue().begin(pull) {
                return Stop::Failed(error);
            }
        }
        let next_step = self.queue().next_step(pull, steps);
        let mut outcome = Ok(());
        let lost = match next_step {
            NextStep::Stop => return Stop::Drained,
            NextStep::ReadNew => return self.read_new(reader, pull).await,
            NextStep::Index(events) => {
                let index = |place, record: &JsonEvent<'_>| {
                    self.queue().index(place, record);
                    true
                };
                self.read_again(&events, index).await
            }
            NextStep::Try(events) => {
                let offer = |place, record: &JsonEvent<'_>| {
                    let mut queue = self.queue();
                    outcome = queue.offer_waiting(place, record, pull);
                    outcome.is_ok() && queue.can_lend_to(pull)
                };
                self.read_again(&events, offer).await
            }
        };
        if let Err((place, gap)) = lost {
            self.lose_waiting(reader, pull, place, &gap);
        }
        outcome.map_or_else(Stop::Failed, |()| Stop::Paused)
    }

    /// Gives the pull a gap in place of the waiting events from `place` on that the log has lost, if there are any.
    fn lose_waiting(&self, reader: &Subscription, pull: &mut Pull, place: Place, lost: &Gap) {
        let mut queue = self.queue();
        let Some((first, (place, last))) = queue.lose_waiting(place, lost.seqs.end) else { return };
        let notice = reader.report_gap(&Gap { seqs: first..last + 1, reason: lost.reason });
        queue.offer_gap(place, last, &Item::gap(last, place, &notice).record, pull);
        self.new_events.0.notify_waiters();
    }

    async fn read_new(&self, reader: &mut Subscription, pull: &mut Pull) -> Stop {
        let (mut refused, mut count) = (None, 0);
        let take = |Item { seq, place, record, notice }: Item<'_>| {
            let mut queue = self.queue();
            if notice == Some(Notice::Gap) {
                queue.offer_gap(place, seq, &record, pull);
            } else if let Err(error) = queue.offer(place, seq, &record, pull) {
                refused = Some((place, error));
            }
            count += 1;
            refused.is_none() && count < NEW_EVENTS_AT_ONCE && queue.can_lend_to(pull)
        };
        let is_all = reader.read(take).await;
        if let Some((place, _)) = refused {
            reader.give_back(place);
        }
        self.queue().advance_to(reader.next_place());
        match (refused, reader.overrun) {
            (Some((_, error)), _) => Stop::Failed(error),
            (None, Some(overrun)) => Stop::Ended(self.end(overrun)),
            (None, None) if is_all => Stop::Drained,
            (None, None) => Stop::Paused,
        }
    }

    fn refusal(&self, error: PullError) -> Error {
        match error {
            PullError::NoMemory => no_room(NoRoom::Memory, &self.shared.config),
            PullError::TooManyPassedOver => Error::too_many(format!(
                "there is no room to pass over more than the {} events that wait; \
                 pull and acknowledge those, seek past them, or have the operator raise --max-subscription-memory",
                self.queue().waiting_count()
            )),
            PullError::TooMuchWork => {
                Error::new(ErrorKind::Unprocessable, "`where` takes too much work for one event; simplify it")
            }
        }
    }
}

fn ended(overrun: Overrun) -> Error {
    let cause = format!("the subscription has ended: {}. A PUT with terms goes on from its cursor", overrun.message());
    Error::new(ErrorKind::Gone, cause)
}
