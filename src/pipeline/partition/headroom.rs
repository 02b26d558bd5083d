//! How many more events partitions can take before a rule that is split among them could reach its limit, which only one
//! engine can enforce.

use foldhash::HashMap;

use crate::compile::RuleId;
use crate::engine::{Engine, EngineOptions, room_left};
use crate::event::TypeId;

/// The most that some count can come to after `n` more input events: `base + n * per_event`.
#[derive(Clone, Copy, Default)]
struct Growth {
    base: usize,
    per_event: usize,
}

impl Growth {
    fn plus(self, other: Growth) -> Growth {
        Growth { base: self.base.saturating_add(other.base), per_event: self.per_event.saturating_add(other.per_event) }
    }

    fn events_within(self, room: usize) -> usize {
        room.saturating_sub(self.base) / self.per_event
    }
}

/// `rules` are in running order. An event adds at most one attempt to each, and an attempt makes at most one detection
/// that another of them reads.
pub fn headroom(engines: &[&Engine], rules: impl Iterator<Item = RuleId>, options: EngineOptions) -> usize {
    let mut detections: HashMap<TypeId, Growth> = HashMap::default();
    let mut least = usize::MAX;
    for id in rules {
        let rule = &engines[0].program().rules[id];
        let mut kinds: Vec<TypeId> = rule.atoms.iter().filter_map(|atom| atom.kind).collect();
        kinds.sort_unstable();
        kinds.dedup();
        let derived = kinds.iter().filter_map(|kind| detections.get(kind));
        let events = derived.fold(Growth { base: 0, per_event: 1 }, |all, more| all.plus(*more));
        let room = room_left(engines, id, options);
        let own_detections = events.plus(Growth { base: room.attempts_waiting, per_event: 0 });
        least = least.min(events.events_within(room.for_events));
        if rule.suppress.is_some() {
            least = least.min(own_detections.events_within(room.for_suppressions));
        }
        detections.insert(rule.kind, own_detections);
    }
    least
}
