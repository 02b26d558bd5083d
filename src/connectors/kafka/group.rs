//! Commits an input's offsets to its group, for Kafka's tools to show, and notices when another Cantab has taken over.
//!
//! Kafka also fences a member in favour of that member's own attempt to join again, as after an outage. So a fence
//! counts only if another Cantab's marker shows, and each commits one as soon as it has joined.

use std::sync::{Arc, Condvar, Mutex, Weak};
use std::time::{Duration, Instant};

use super::client::{OffsetsByPartition, lock};
use super::error::Fault;
use super::member::Member;
use crate::codec::Offsets;
use crate::connectors::{OffsetCommitter, Reporter};

const COMMIT_EVERY: Duration = Duration::from_secs(1);
const FLUSH_WITHIN: Duration = Duration::from_secs(2);
/// How long a successor gets to commit its marker, and how often that is looked for.
const SUCCESSOR_WITHIN: Duration = Duration::from_secs(5);
const LOOK_EVERY: Duration = Duration::from_millis(100);

#[derive(Default)]
pub struct Group {
    state: Mutex<State>,
    has_committed: Condvar,
}

#[derive(Default)]
struct State {
    /// The offsets that Kafka does not have yet.
    unsent: OffsetsByPartition,
    /// Someone is waiting for them.
    is_urgent: bool,
    /// Kafka has fenced the member, and it is not known for whom.
    is_in_doubt: bool,
    failure: Option<Fault>,
}

impl Group {
    /// Commits the `first` offsets. `input` is for messages.
    pub fn start(
        member: Member,
        first: &OffsetsByPartition,
        input: String,
        reporter: &Reporter,
    ) -> Result<Arc<Group>, Fault> {
        member.commit(first)?;
        let group = Arc::<Group>::default();
        let mut committer = Committer { member, group: Arc::downgrade(&group), input, reporter: Arc::clone(reporter) };
        let work = move || {
            if let (Err(fault), Some(group)) = (committer.run(), committer.group.upgrade()) {
                lock(&group.state).failure = Some(fault);
            }
        };
        std::thread::Builder::new().name("kafka-group".into()).spawn(work).map_err(Fault::Thread)?;
        Ok(group)
    }

    /// Says whether the input may read on for now. It fails once another Cantab has taken over.
    pub fn may_read(&self) -> Result<bool, Fault> {
        let mut state = lock(&self.state);
        state.failure.take().map_or(Ok(!state.is_in_doubt), Err)
    }
}

impl OffsetCommitter for Group {
    fn commit(&self, offsets: Offsets) {
        let offsets = offsets.into_iter().map(|(partition, next)| ((partition.topic, partition.number as i32), next));
        lock(&self.state).unsent.extend(offsets);
    }

    fn flush(&self) {
        let mut state = lock(&self.state);
        state.is_urgent = true;
        let is_pending = |state: &mut State| !state.unsent.is_empty() && !state.is_in_doubt;
        drop(self.has_committed.wait_timeout_while(state, FLUSH_WITHIN, is_pending));
    }
}

struct Committer {
    member: Member,
    group: Weak<Group>,
    input: String,
    reporter: Reporter,
}

impl Committer {
    /// Until the group is dropped, or it cannot go on.
    fn run(&mut self) -> Result<(), Fault> {
        // The last in which it is known to have had no successor.
        let mut checked_generation = self.member.generation();
        let (mut tried_at, mut has_failed) = (Instant::now(), false);
        while let Some(group) = self.group.upgrade() {
            self.member.poll();
            if self.member.has_failed() {
                self.join_again(&group)?;
                checked_generation = None;
            }
            let Some(generation) = self.member.generation() else { continue };
            if checked_generation != Some(generation) {
                // librdkafka joins again by itself after an outage, during which another may have taken over.
                match self.member.has_successor() {
                    Ok(true) => return Err(self.give_way(&group)),
                    Ok(false) => checked_generation = Some(generation),
                    Err(_) => continue,
                }
            }
            if lock(&group.state).is_urgent || tried_at.elapsed() >= COMMIT_EVERY {
                let outcome = self.send(&group);
                if let Err(fault) = &outcome
                    && !has_failed
                    && !self.member.has_failed()
                {
                    let cause = format!("{}: cannot commit offsets to its group: {fault}; trying again", self.input);
                    self.reporter.warn(&cause, "");
                }
                (tried_at, has_failed) = (Instant::now(), outcome.is_err());
            }
        }
        Ok(())
    }

    /// After Kafka has fenced the member. It fails if that was for a successor.
    fn join_again(&mut self, group: &Group) -> Result<(), Fault> {
        lock(&group.state).is_in_doubt = true;
        self.member.replace_client()?;
        let started = Instant::now();
        loop {
            match self.member.has_successor() {
                Ok(true) => return Err(self.give_way(group)),
                Ok(false) if started.elapsed() >= SUCCESSOR_WITHIN => break,
                Ok(false) | Err(_) => std::thread::sleep(LOOK_EVERY),
            }
        }
        lock(&group.state).is_in_doubt = false;
        self.member.subscribe()
    }

    fn give_way(&self, group: &Group) -> Fault {
        lock(&group.state).is_in_doubt = true;
        self.member.fenced()
    }

    fn send(&self, group: &Group) -> Result<(), Fault> {
        let sent = lock(&group.state).unsent.clone();
        if !sent.is_empty() {
            self.member.commit(&sent)?;
            lock(&group.state).unsent.retain(|partition, next| sent.get(partition) != Some(next));
            group.has_committed.notify_all();
        }
        Ok(())
    }
}
