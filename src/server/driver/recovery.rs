//! Brings the broker back from the store: the last checkpoint, and then a replay of the log after it.

use super::checkpoint_schedule::CheckpointSchedule;
use crate::broker::{Broker, Recovery};
use crate::clock::wall_clock;
use crate::event::Nanos;
use crate::event::time::SECOND;
use crate::pipeline::grace_after;
use crate::server::config::Config;
use crate::server::random::random;
use crate::server::rules;
use crate::storage::data_folder::{Commit, Spill, Store, StoreError, pack_checkpoint};

/// Publishers need a while to notice even the briefest restart.
const SHORTEST_GRACE: Nanos = 5 * SECOND;

pub struct Recovered {
    pub broker: Broker,
    pub schedule: CheckpointSchedule,
}

/// Gives a new store its id and its first checkpoint, so that it can be recovered like any other.
pub fn initialise(store: &mut Store, broker: &Broker) -> Result<(), StoreError> {
    let commit = Commit {
        spill: Spill::default(),
        segments: Vec::new(),
        receipts: Vec::new(),
        receipt_count: 0,
        changes: Vec::new(),
        checkpoint: Some(pack_checkpoint(&broker.checkpoint())),
        position: broker.position(wall_clock()),
    };
    store.begin(u64::from_le_bytes(random()), &commit)
}

/// `down_since` is a wall time. `add_patterns` is called before the replay, to bring back the detectors of subscribers' own patterns.
pub fn recover(
    store: &Store,
    config: &Config,
    down_since: Nanos,
    add_patterns: impl FnOnce(&mut Recovery) -> Result<(), StoreError>,
) -> Result<Recovered, StoreError> {
    store.check_newest()?;
    let (checkpoint, checkpoint_bytes) = store.checkpoint()?;
    let plan = rules::compile(checkpoint.sources.clone(), config)
        .map_err(|error| StoreError::Io(format!("its rules cannot be compiled:\n{error}")))?;
    let replay_from = checkpoint.next;
    let mut recovery = Recovery::new(plan, config.broker.clone(), checkpoint, store.seqs().end)?;
    add_patterns(&mut recovery)?;
    recovery.set_origins(store.origins()?);

    let mut replayed_bytes = 0;
    store.replay(replay_from, |segment| {
        replayed_bytes += segment.size();
        recovery.replay(segment);
    })?;
    recovery.log_held(&store.unlogged_events()?);
    let receipts = store.receipts()?;
    let now = wall_clock();
    let grace = config.grace.unwrap_or_else(|| grace_after(now.saturating_sub(down_since)).max(SHORTEST_GRACE));
    let broker = recovery.finish(&store.position(), receipts, now.saturating_add(grace));

    let mut schedule = CheckpointSchedule::after_checkpoint(checkpoint_bytes, now);
    schedule.add_logged(replayed_bytes, now);
    Ok(Recovered { broker, schedule })
}
