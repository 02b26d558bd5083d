//! Warms new rules on the log while the old ones go on running.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use serde::Serialize;
use tokio::runtime::Handle;
use utoipa::ToSchema;

use crate::broker::{Broker, ColdRule, NamedRows, Place, WarmState, Warming};
use crate::codec::DecodePlan;
use crate::compile::history::History;
use crate::event::Nanos;
use crate::event::time::{SECOND, format_span};
use crate::server::error::{Error, ErrorKind, Result};
use crate::server::state::history::{END_OF_LOG, first_time_from, place_before};
use crate::server::state::{Phase, RulesOrder, Shared, Step};
use crate::server::tasks::run_blocking;

/// Once it is no more than this many events behind, the rest is read while the old rules wait.
const NEARLY_CAUGHT_UP: u64 = 2_000;

/// How far back the log goes, against what the cold rules need.
pub struct Coverage {
    pub cold: Vec<ColdRule>,
    /// Links have not been bringing all that the rules take, so none of the log is of use to them.
    pub lacks_events: bool,
    clock: Option<Nanos>,
    /// That of the oldest event from which the log is whole.
    first_time: Option<Nanos>,
    events_replayed: u64,
}

#[derive(Serialize, ToSchema)]
#[schema(as = Warming)]
pub struct WarmingReport {
    /// How many of the log's events were replayed.
    events: u64,
    /// How far the log goes back from the clock.
    log_has: String,
    /// Links have not been bringing all that the new rules take, so the log is of no use to them.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    lacks_linked_events: bool,
    #[schema(inline)]
    rules: Vec<WarmedRule>,
}

#[derive(Serialize, ToSchema)]
struct WarmedRule {
    /// How far back its state goes. It is null if that has no limit.
    needs: Option<String>,
    rule: String,
    /// How much of that the log lacks, if any.
    short_by: Option<String>,
}

impl Coverage {
    pub async fn find(shared: &Shared, cold: Vec<ColdRule>, lacks_events: bool) -> Result<Coverage> {
        let clock = shared.jobs.call(|transaction| transaction.broker_at_now().clock()).await?;
        let first_time = first_time_from(&shared.log, shared.log.seqs().start).await.filter(|_| !lacks_events);
        Ok(Coverage { cold, lacks_events, clock, first_time, events_replayed: 0 })
    }

    pub fn report(&self) -> WarmingReport {
        let covered = self.clock.zip(self.first_time).map_or(0, |(clock, first)| clock.saturating_sub(first).max(0));
        let covered = covered - covered % SECOND;
        let describe = |rule: &ColdRule| {
            let needed = Some(rule.history.needed).filter(|needed| *needed < Nanos::MAX);
            let short_by = needed.map(|needed| needed - covered).filter(|missing| *missing > 0);
            WarmedRule { needs: needed.map(format_span), rule: rule.name.clone(), short_by: short_by.map(format_span) }
        };
        let rules = self.cold.iter().map(describe).collect();
        let (events, lacks_linked_events) = (self.events_replayed, self.lacks_events);
        WarmingReport { events, log_has: format_span(covered), lacks_linked_events, rules }
    }
}

/// A warming that has nearly caught up with the running rules.
pub struct Warmer {
    shared: Arc<Shared>,
    /// The rules that it is to replace.
    running: Arc<DecodePlan>,
    warming: Warming,
    coverage: Coverage,
    next: Place,
    /// Some events that it needed could not be read.
    has_met_gap: bool,
}

/// Tells the replay's thread to stop when the request is given up.
struct CancelOnDrop(Arc<AtomicBool>);

impl Drop for CancelOnDrop {
    fn drop(&mut self) {
        self.0.store(true, Ordering::Relaxed);
    }
}

impl Warmer {
    pub async fn catch_up(
        shared: &Arc<Shared>,
        running: Arc<DecodePlan>,
        new: Arc<DecodePlan>,
        rows: NamedRows,
        coverage: Coverage,
    ) -> Result<Warmer> {
        let longest = coverage.cold.iter().map(|rule| rule.history).fold(History::default(), History::max);
        let from = match coverage.clock {
            Some(clock) if longest.replayed < Nanos::MAX => clock.saturating_sub(longest.replayed),
            _ => Nanos::MIN,
        };
        let next = place_before(&shared.log, from).await;
        let cancel = CancelOnDrop(Arc::default());
        let (shared, is_cancelled) = (Arc::clone(shared), Arc::clone(&cancel.0));
        run_blocking(move || {
            let (cold, options) = (coverage.cold.clone(), shared.config.broker.engine);
            let warming = Warming::new(cold, &new.program, &running.program, options, rows);
            let mut warmer = Warmer { shared, running, warming, coverage, next, has_met_gap: false };
            let mut last_count = u64::MAX;
            loop {
                let count = warmer.read_to_end(&is_cancelled)?;
                // If events come faster than it reads them, only pausing the broker lets it catch up.
                if count <= NEARLY_CAUGHT_UP || count >= last_count {
                    return Ok(warmer);
                }
                last_count = count;
            }
        })
        .await?
    }

    /// Reads as far as the log now goes, and says how many events that was. This blocks.
    fn read_to_end(&mut self, is_cancelled: &AtomicBool) -> Result<u64> {
        const CHECK_EVERY: u64 = 256;
        let mut order = RulesOrder::new(Arc::clone(&self.shared.log), self.next, END_OF_LOG);
        let replayer = &mut self.warming.replayer;
        let mut count = 0;
        Handle::current().block_on(async {
            loop {
                match order.next().await {
                    Step::Event(_, segment, row) => replayer.push(&segment.record(row), &segment.kind(row).class),
                    Step::NotGiven(_) => continue,
                    Step::Gap(..) => {
                        replayer.begin_again();
                        self.has_met_gap = true;
                        continue;
                    }
                    Step::End(place) => break self.next = place,
                }
                count += 1;
                if count % CHECK_EVERY == 0
                    && (is_cancelled.load(Ordering::Relaxed) || self.shared.health.phase() > Phase::Serving)
                {
                    return Err(Error::unavailable("the server is stopping, and the rules stay as they were"));
                }
            }
            self.coverage.events_replayed += count;
            Ok(count)
        })
    }

    /// Runs on the broker's thread, when the log has all that the broker has done.
    pub fn finish(mut self, broker: &mut Broker, now: Nanos) -> Result<(WarmState, WarmingReport)> {
        if !Arc::ptr_eq(&self.running, broker.plan()) {
            return Err(Error::new(
                ErrorKind::Conflict,
                "the rules were changed while these were warmed; send them again",
            ));
        }
        self.read_to_end(&AtomicBool::new(false))?;
        self.coverage.clock = broker.fix_clock(now);
        if self.has_met_gap {
            self.coverage.first_time = self.warming.replayer.first_time;
        }
        Ok((self.warming.finish(self.coverage.clock), self.coverage.report()))
    }
}
