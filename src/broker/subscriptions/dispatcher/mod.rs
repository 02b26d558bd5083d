//! The log and every subscription to it. Each new event is matched once, through two indexes: the first finds the
//! groups of subscriptions that want its type, and each group's finds those whose conditions it satisfies.

mod fields;
mod slots;
mod subscriber;

use std::sync::Arc;
use std::task::Waker;

use foldhash::HashMap;

use self::fields::Fields;
use self::slots::Slots;
use self::subscriber::{Debtors, Subscriber, TestedEvent};
use super::backlog::{Backlog, Counts, Qos, ranges_per_backlog};
use super::filter::{Filter, Selection, Selector};
use crate::broker::budget::Overrun;
use crate::broker::log::segment::{Class, Kind, Segment, Seq};
use crate::broker::log::turns::{Place, Release};
use crate::broker::log::{Log, Page};
use crate::broker::patterns::ended::{is_end_of_pattern, overrun_in};
use crate::codec::JsonEvent;
use crate::compile::index::{PredicateIndex, Routes};
use crate::event::{Cell, Event, FieldId, Header, Origin, Path, TextRange, TypeId};
use crate::optimisations::{Optimisation, Optimisations};

const HITS_AT_ONCE: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct SubscriberId(u32);

impl SubscriberId {
    pub(super) fn index(self) -> usize {
        self.0 as usize
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct GroupId(u32);

pub struct Dispatcher {
    pub log: Log,
    backlogs: Slots<Backlog>,
    /// By subscriber, and apart from the backlogs, since an event that the index is certain of needs none of it.
    /// One that has ended has none.
    subscribers: Vec<Option<Subscriber>>,
    groups: Slots<Group>,
    group_ids: HashMap<Selector, GroupId>,
    by_type: PredicateIndex<GroupId>,
    fields: Fields,
    uses_index: bool,
    debtors: Debtors,
    /// The subscribers that read in the rules' order, and have found no more.
    awaiting_turns: HashMap<SubscriberId, Waker>,
}

/// The subscriptions that have one selector.
struct Group {
    selector: Selector,
    unconditional: Vec<SubscriberId>,
    by_condition: PredicateIndex<SubscriberId>,
    conditions: usize,
    /// How many events it has admitted.
    offered: u64,
}

/// The groups that want the events of one kind.
#[derive(Default)]
struct Recipients {
    /// Those that see them as they are, and whether any of those has conditions.
    plain: Vec<GroupId>,
    has_conditions: bool,
    /// Those whose viewers may be shown less.
    limited: Vec<GroupId>,
}

/// What matching has found, and the backlogs have yet to be told.
#[derive(Default)]
struct Findings {
    hits: Vec<(SubscriberId, Seq)>,
    overruns: Vec<(SubscriberId, Overrun)>,
    /// Working space: what one group's index gives for one event, and whether it is certain.
    candidates: Vec<(SubscriberId, bool)>,
}

impl Dispatcher {
    pub fn new(log: Log, optimisations: Optimisations) -> Dispatcher {
        Dispatcher {
            log,
            backlogs: Slots::default(),
            subscribers: Vec::new(),
            groups: Slots::default(),
            group_ids: HashMap::default(),
            by_type: PredicateIndex::default(),
            fields: Fields::default(),
            uses_index: optimisations.has(Optimisation::RuleIndex),
            debtors: Debtors::default(),
            awaiting_turns: HashMap::default(),
        }
    }

    /// For a reader at `next`. The waker is woken when there is more after a [`Page::End`].
    pub fn open(&mut self, filter: Arc<Filter>, next: Seq, qos: Qos, waker: Waker) -> SubscriberId {
        let id = SubscriberId(self.backlogs.insert(Backlog::new(next, self.log.seqs().end, qos, waker)));
        let cells = filter.paths.iter().map(|path| self.fields.add(path)).collect();
        let mut subscriber = Subscriber::new(filter, cells);
        let selector = &subscriber.filter.selector;
        let group = *self.group_ids.entry(selector.clone()).or_insert_with(|| {
            let id = GroupId(self.groups.insert(Group {
                selector: selector.clone(),
                unconditional: Vec::new(),
                by_condition: PredicateIndex::default(),
                conditions: 0,
                offered: 0,
            }));
            self.by_type.insert(&type_routes(selector, self.uses_index), id);
            id
        });
        let group = self.groups.get(group.0);
        subscriber.offered_before = group.offered;
        match subscriber.routes(self.uses_index) {
            Some(routes) => {
                group.by_condition.insert(&routes, id);
                group.conditions += 1;
            }
            None => group.unconditional.push(id),
        }
        self.subscribers.resize_with(self.subscribers.len().max(id.index() + 1), || None);
        self.subscribers[id.index()] = Some(subscriber);
        id
    }

    /// For a reader that follows the rules' order, and so finds its own events.
    pub fn open_ordered(&mut self) -> SubscriberId {
        let id = SubscriberId(self.backlogs.insert(Backlog::new(0, 0, Qos::Reliable, Waker::noop().clone())));
        self.subscribers.resize_with(self.subscribers.len().max(id.index() + 1), || None);
        id
    }

    /// Says whether the log has nothing from `place` on. If so, the waker is woken when it has.
    pub fn await_turn(&mut self, id: SubscriberId, place: Place, waker: Waker) -> bool {
        let is_at_end = place >= self.log.end_place();
        if is_at_end {
            self.awaiting_turns.insert(id, waker);
        }
        is_at_end
    }

    pub fn close(&mut self, id: SubscriberId) {
        self.awaiting_turns.remove(&id);
        self.backlogs.remove(id.0);
        self.stop_matching(id);
    }

    fn stop_matching(&mut self, id: SubscriberId) {
        let Some(subscriber) = self.subscribers[id.index()].take() else { return };
        let selector = &subscriber.filter.selector;
        let group_id = self.group_ids[selector];
        let group = self.groups.get(group_id.0);
        match subscriber.routes(self.uses_index) {
            Some(routes) => {
                group.by_condition.remove(&routes, id);
                group.conditions -= 1;
            }
            None => group.unconditional.retain(|other| *other != id),
        }
        if group.conditions == 0 && group.unconditional.is_empty() {
            self.groups.remove(group_id.0);
            self.group_ids.remove(selector);
            self.by_type.remove(&type_routes(selector, self.uses_index), group_id);
        }
        for path in &subscriber.filter.paths {
            self.fields.remove(path);
        }
    }

    pub fn page(&mut self, id: SubscriberId, next: Seq) -> Page {
        self.backlogs.get(id.0).page(next, &self.log)
    }

    pub fn counts(&mut self, id: SubscriberId) -> Counts {
        self.backlogs.get(id.0).counts()
    }

    /// How many events of its types have come since it was opened. It is `None` once it has ended.
    pub fn offered(&mut self, id: SubscriberId) -> Option<u64> {
        let subscriber = self.subscribers[id.index()].as_ref()?;
        Some(self.groups.get(self.group_ids[&subscriber.filter.selector].0).offered - subscriber.offered_before)
    }

    /// Adds the wakers of the readers that were waiting for one of these events. `type_field` is the rules' setting.
    pub fn append(&mut self, segment: Arc<Segment>, type_field: Option<&Path>, woken: &mut Vec<Waker>) {
        if !self.group_ids.is_empty() {
            self.find_hits(&segment, type_field, woken);
        }
        self.log.append(segment);
        self.wake_ordered(woken);
    }

    /// For the releases that follow the last segment.
    pub fn add_trailing(&mut self, releases: Vec<Release>, woken: &mut Vec<Waker>) {
        if !releases.is_empty() {
            self.log.add_trailing(releases);
            self.wake_ordered(woken);
        }
    }

    fn wake_ordered(&mut self, woken: &mut Vec<Waker>) {
        woken.extend(std::mem::take(&mut self.awaiting_turns).into_values());
    }

    fn find_hits(&mut self, segment: &Segment, type_field: Option<&Path>, woken: &mut Vec<Waker>) {
        let mut recipients_by_kind = self.recipients_by_kind(segment);
        let mut findings = Findings::default();
        for row in 0..segment.entries.len() {
            self.match_event(
                segment,
                row,
                &recipients_by_kind[segment.entries[row].kind as usize],
                type_field,
                &mut findings,
            );
            // Hits are filed many at a time, so that the cache misses on different backlogs overlap.
            let is_last = row + 1 == segment.entries.len();
            if findings.hits.len() >= HITS_AT_ONCE || is_last || !findings.overruns.is_empty() {
                let share = ranges_per_backlog(self.backlogs.len());
                for (id, seq) in findings.hits.drain(..) {
                    woken.extend(self.backlogs.get(id.0).hit(seq, share));
                }
            }
            if !findings.overruns.is_empty() {
                for (id, overrun) in findings.overruns.drain(..) {
                    woken.extend(self.backlogs.get(id.0).end(overrun));
                    self.stop_matching(id);
                }
                recipients_by_kind = self.recipients_by_kind(segment);
            }
        }
    }

    #[inline]
    fn match_event(
        &mut self,
        segment: &Segment,
        row: usize,
        recipients: &Recipients,
        type_field: Option<&Path>,
        findings: &mut Findings,
    ) {
        if recipients.plain.is_empty() && recipients.limited.is_empty() {
            return;
        }
        let record = segment.record(row);
        let kind = segment.kind(row);
        let seq = segment.first + row as Seq;
        if is_end_of_pattern(kind) {
            let subscribers = (0..)
                .map(SubscriberId)
                .zip(&self.subscribers)
                .filter_map(|(id, subscriber)| Some((id, subscriber.as_ref()?)));
            let ended = subscribers.filter(|(_, subscriber)| subscriber.filter.selector.admits(kind));
            findings.overruns.extend(ended.map(|(id, _)| (id, overrun_in(record.json))));
            return;
        }
        self.debtors.next_event();
        self.match_groups(&recipients.plain, recipients.has_conditions, &record, seq, segment, findings);
        for &id in &recipients.limited {
            let group = self.groups.get(id.0);
            let has_conditions = group.conditions > 0;
            let seen = group.selector.viewer.view(record.name, &kind.class, record.json, type_field);
            if let Some(json) = seen {
                self.match_groups(&[id], has_conditions, &JsonEvent { json: &json, ..record }, seq, segment, findings);
            }
        }
    }

    /// For groups that all see the event as `record`.
    #[inline]
    fn match_groups(
        &mut self,
        ids: &[GroupId],
        has_conditions: bool,
        record: &JsonEvent<'_>,
        seq: Seq,
        segment: &Segment,
        findings: &mut Findings,
    ) {
        let Findings { hits, overruns, candidates } = findings;
        let event =
            if has_conditions { Some(self.fields.projector().event(record, TypeId::OTHER, false)) } else { None };
        for &id in ids {
            let group = self.groups.get(id.0);
            group.offered += 1;
            hits.extend(group.unconditional.iter().map(|&subscriber_id| (subscriber_id, seq)));
            let Some(event) = &event else { continue };
            let tested = TestedEvent { event, bytes: record.json.len(), now: segment.sealed };
            candidates.clear();
            group
                .by_condition
                .candidates(event, &mut |subscriber_id, is_certain| candidates.push((subscriber_id, is_certain)));
            // A condition with `or` may be found several times, and is tested once.
            candidates.sort_unstable();
            for found in candidates.chunk_by(|(one, _), (other, _)| one == other) {
                let (subscriber_id, is_certain) = found[found.len() - 1];
                let wanted = match &mut self.subscribers[subscriber_id.index()] {
                    _ if is_certain && found.len() == 1 => Ok(true),
                    Some(subscriber) => subscriber.wants(&tested, found.len(), is_certain, &mut self.debtors),
                    None => Ok(false),
                };
                match wanted {
                    Ok(true) => hits.push((subscriber_id, seq)),
                    Ok(false) => {}
                    Err(overrun) => overruns.push((subscriber_id, overrun)),
                }
            }
        }
    }

    /// One for each of the segment's kinds.
    fn recipients_by_kind(&mut self, segment: &Segment) -> Vec<Recipients> {
        segment.kinds.iter().map(|kind| self.recipients(kind, segment.entries.len() / segment.kinds.len())).collect()
    }

    /// About so many `events` of the kind are to be matched.
    fn recipients(&mut self, kind: &Kind, events: usize) -> Recipients {
        let header = Header { kind: TypeId::OTHER, began: 0, time: 0, derived: false, origin: Origin::default() };
        let cells = [Cell::Text(TextRange { start: 0, end: kind.name.len() as u32 })];
        let mut found = Vec::new();
        self.by_type.candidates(&Event { header, cells: &cells, text: &kind.name }, &mut |id, _| found.push(id));
        found.sort_unstable();
        found.dedup();
        let mut recipients = Recipients::default();
        for id in found {
            let Group { selector, conditions, by_condition, .. } = self.groups.get(id.0);
            if !selector.admits(kind) {
                continue;
            }
            by_condition.prepare(events);
            if selector.viewer.may_alter(&kind.name, if kind.is_detection() { &Class::Derived } else { &kind.class }) {
                recipients.limited.push(id);
            } else {
                recipients.plain.push(id);
                recipients.has_conditions |= *conditions > 0;
            }
        }
        recipients
    }
}

fn type_routes(selector: &Selector, uses_index: bool) -> Routes {
    match &selector.selection {
        Selection::Types { globs, .. } if uses_index => Routes::of_wildcards(FieldId(0), globs.iter()),
        _ => Routes::open(),
    }
}
