//! `--from` with partitions: their events are stored in one transaction with the offsets that they lead to.

use std::sync::Arc;
use std::thread::sleep;
use std::time::Duration;

use tokio::runtime::Handle;

use super::messages::show_change;
use super::session::Session;
use super::{Ingest, Publisher};
use crate::broker::Publication;
use crate::codec::Offsets;
use crate::connectors::{self, Address, OffsetCommitter};
use crate::event::Nanos;
use crate::pipeline::InputChange;
use crate::runner::{PartitionReader, Uncommitted};
use crate::server::error::Result;
use crate::server::reporter::log_reporter;
use crate::server::state::{InputBacklog, InputStatus, Pending, Phase, Shared, Transaction};
use crate::storage::data_folder::Change;

const POLL_EVERY: Duration = Duration::from_millis(25);
const RETRY_DELAY: Duration = Duration::from_millis(500);
/// A transaction takes no further step once its events have this many bytes, or it has this many steps.
const BYTES_AT_ONCE: usize = 1 << 20;
const STEPS_AT_ONCE: usize = 1024;

pub struct PartitionFollower {
    ingest: Arc<Ingest>,
    address: Address,
    publisher: Publisher,
    backlog: InputBacklog,
    reader: PartitionReader,
    committer: Option<Arc<dyn OffsetCommitter>>,
    /// As the reader last gave it.
    backlog_from: Option<Nanos>,
    stored: Offsets,
    /// The transaction that is on its way to the store, with the offsets that it moves. There is only ever one, so that
    /// none can be stored after one that was not. It gives the time of the next event that is held.
    unstored: Option<(Pending<Option<Nanos>>, Offsets)>,
    /// With no store, an offset is committed only once the rules have had its events.
    unmatched: Option<Uncommitted>,
}

/// Some steps of the reader, for one transaction.
#[derive(Default)]
struct Gathered {
    publication: Option<Publication>,
    offsets: Offsets,
    changes: Vec<InputChange>,
    /// The lowest before or after any of the steps, and that after the last.
    lowest_backlog_from: Option<Nanos>,
    backlog_from: Option<Nanos>,
    is_catching_up: bool,
}

impl PartitionFollower {
    /// This blocks.
    pub fn open(
        ingest: Arc<Ingest>,
        address: Address,
        status: &Arc<InputStatus>,
        backlog: InputBacklog,
        stored: Offsets,
    ) -> Result<PartitionFollower, connectors::Error> {
        let reader = open_reader(&ingest.shared, &address, &stored)?;
        Ok(PartitionFollower {
            publisher: Publisher::trusted(&address.to_string(), status, None),
            committer: reader.committer(),
            unmatched: (!ingest.shared.log.has_store()).then(Uncommitted::default),
            ingest,
            address,
            backlog,
            reader,
            backlog_from: Some(Nanos::MIN),
            stored,
            unstored: None,
        })
    }

    /// Runs until the server stops, or the input cannot go on. This blocks.
    pub fn run(mut self) -> Result<(), connectors::Error> {
        while self.is_serving() {
            let gathered = if self.backlog.wait_for_turn(POLL_EVERY) { self.gather()? } else { None };
            if self.wait_until_stored().is_err() {
                self.open_again();
            } else if let Some(gathered) = gathered {
                self.submit(gathered);
            }
        }
        _ = self.wait_until_stored();
        if let Some(committer) = &self.committer {
            committer.flush();
        }
        Ok(())
    }

    fn is_serving(&self) -> bool {
        self.ingest.shared.health.phase() == Phase::Serving
    }

    /// `None` if there is nothing to tell the broker.
    fn gather(&mut self) -> Result<Option<Gathered>, connectors::Error> {
        let mut session = Session::new(&self.ingest, self.publisher.clone());
        let plan = Arc::clone(session.plan());
        self.reader.use_plan(&plan);
        let mut gathered = Gathered { lowest_backlog_from: self.backlog_from, ..Gathered::default() };
        let (mut steps, mut bytes) = (0, 0);
        while steps < STEPS_AT_ONCE && bytes < BYTES_AT_ONCE {
            let max_wait = if steps == 0 { POLL_EVERY } else { Duration::ZERO };
            let Some(step) = self.reader.next(max_wait, || self.ingest.shared.spare_batches.take())? else { break };
            steps += 1;
            if self.unmatched.is_some() {
                // What the last transaction found to be held says nothing of this step's events.
                _ = self.wait_until_stored();
            }
            if let Some(unmatched) = &mut self.unmatched {
                unmatched.add(&step);
            }
            if let Some(batch) = step.batch {
                bytes += batch.size();
                session.add_batch(batch, &plan);
            }
            gathered.offsets.extend(step.offsets);
            gathered.changes.extend(step.changes);
            gathered.lowest_backlog_from = gathered.lowest_backlog_from.into_iter().chain(step.backlog_from).min();
            gathered.is_catching_up |= step.is_catching_up;
            self.backlog_from = step.backlog_from;
        }
        gathered.backlog_from = self.backlog_from;
        gathered.publication = session.has_unsubmitted_batches().then(|| session.take_publication(None));
        let awaits_rules = self.unmatched.as_ref().is_some_and(Uncommitted::has_any);
        Ok((steps > 0 || awaits_rules || self.backlog.get() != self.backlog_from).then_some(gathered))
    }

    fn submit(&mut self, gathered: Gathered) {
        for change in &gathered.changes {
            show_change(&self.publisher, change);
            // The reader knows the cause.
            self.publisher.input.set_failure(self.reader.failure());
        }
        let (offsets, backlog, name) =
            (gathered.offsets.clone(), self.backlog.clone(), Arc::clone(&self.publisher.name));
        let pending = self.ingest.shared.jobs.submit(move |transaction| gathered.apply(&name, &backlog, transaction));
        self.unstored = Some((pending, offsets));
    }

    fn wait_until_stored(&mut self) -> Result<()> {
        let Some((pending, offsets)) = self.unstored.take() else { return Ok(()) };
        let next_held = Handle::current().block_on(pending.stored())?;
        let safe = self.unmatched.as_mut().map_or_else(|| offsets.clone(), |it| it.take_matched(next_held));
        if let Some(committer) = &self.committer {
            committer.commit(safe);
        }
        self.stored.extend(offsets);
        Ok(())
    }

    /// After a failed write, it goes on from the stored offsets once the store works again.
    fn open_again(&mut self) {
        let shared = Arc::clone(&self.ingest.shared);
        while self.is_serving() {
            sleep(RETRY_DELAY);
            if shared.health.check_available().is_err() {
                continue;
            }
            match open_reader(&shared, &self.address, &self.stored) {
                Ok(reader) => {
                    (self.committer, self.reader, self.backlog_from) = (reader.committer(), reader, Some(Nanos::MIN));
                    // The old reader may have been down.
                    self.publisher.input.set_failure(None);
                    return;
                }
                Err(error) => _ = self.publisher.input.set_failure(Some(error.to_string())),
            }
        }
    }
}

fn open_reader(shared: &Shared, address: &Address, stored: &Offsets) -> Result<PartitionReader, connectors::Error> {
    let max_held = shared.config.broker.order.max_held;
    PartitionReader::open(address, 0, &shared.plan.get(), stored, max_held, &log_reporter())
}

impl Gathered {
    fn apply(self, input: &str, backlog: &InputBacklog, transaction: &mut Transaction<'_>) -> Option<Nanos> {
        let now = transaction.now;
        if self.is_catching_up {
            transaction.broker.note_catching_up(now);
        }
        if let Some(publication) = self.publication {
            // Events may be released between its batches, and until then the later ones are a part of the backlog.
            transaction.broker.set_backlog_from(backlog.set(self.lowest_backlog_from));
            // Only a key can be refused, and it has none.
            _ = transaction.publish(publication);
        }
        transaction.broker.set_backlog_from(backlog.set(self.backlog_from));
        for change in self.changes {
            transaction.broker.change_input(input, change, now);
        }
        transaction.broker.tick(now);
        transaction
            .effects
            .changes
            .extend(self.offsets.into_iter().map(|(partition, next)| Change::Offset(partition, next)));
        transaction.broker.next_held_time()
    }
}
