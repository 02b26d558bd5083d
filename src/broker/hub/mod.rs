//! The log and every subscription to it. Each new event is matched once, through two indexes: the first finds the
//! groups of subscriptions that want its type, and each group's finds those whose conditions it satisfies.

mod fields;
mod member;
mod slots;

use std::sync::Arc;
use std::task::Waker;

use foldhash::HashMap;

use self::fields::Fields;
use self::member::{Debtors, Member, Offer};
use self::slots::Slots;
use super::Seq;
use super::budget::Overrun;
use super::feed::{Counts, Feed, Qos, share_of_runs};
use super::filter::{Filter, Selection, Selector};
use super::log::{Log, Page};
use super::patterns::{is_end_of_pattern, overrun_in};
use super::segment::{Kind, Segment};
use crate::codec::JsonEvent;
use crate::compile::index::{PredicateIndex, Routes};
use crate::event::{Cell, Event, FieldId, Header, Origin, Path, TextRange, TypeId};
use crate::optimisations::{Optimisation, Optimisations};

const HITS_AT_ONCE: usize = 256;

pub type FeedId = u32;
type GroupId = u32;

pub struct Hub {
    pub log: Log,
    feeds: Slots<Feed>,
    /// By feed, and apart from the feeds, since an event that the index is certain of needs none of it.
    /// A feed that has ended has none.
    members: Vec<Option<Member>>,
    groups: Slots<Group>,
    group_ids: HashMap<Selector, GroupId>,
    by_type: PredicateIndex<GroupId>,
    fields: Fields,
    uses_index: bool,
    debtors: Debtors,
}

/// The subscriptions that have one selector.
struct Group {
    selector: Selector,
    unconditional: Vec<FeedId>,
    by_condition: PredicateIndex<FeedId>,
    conditions: usize,
}

/// The groups that want the events of one kind.
#[derive(Default)]
struct Audience {
    /// Those that see them as they are, and whether any of those has conditions.
    plain: Vec<GroupId>,
    has_conditions: bool,
    /// Those whose viewers may be shown less.
    limited: Vec<GroupId>,
}

/// What matching has found, and the feeds have yet to be told.
#[derive(Default)]
struct Findings {
    hits: Vec<(FeedId, Seq)>,
    overruns: Vec<(FeedId, Overrun)>,
    /// Working space: what one group's index gives for one event, and whether it is certain.
    candidates: Vec<(FeedId, bool)>,
}

impl Hub {
    pub fn new(log: Log, optimisations: Optimisations) -> Hub {
        let (feeds, members, groups, group_ids, by_type, fields, debtors) = Default::default();
        let uses_index = optimisations.has(Optimisation::RuleIndex);
        Hub { log, feeds, members, groups, group_ids, by_type, fields, uses_index, debtors }
    }

    /// For a reader at `next`. The waker is woken when there is more after a [`Page::End`].
    pub fn open(&mut self, filter: Arc<Filter>, next: Seq, qos: Qos, waker: Waker) -> FeedId {
        let id = self.feeds.insert(Feed::new(next, self.log.seqs().end, qos, waker));
        let cells = filter.paths.iter().map(|path| self.fields.add(path)).collect();
        let member = Member::new(filter, cells);
        let selector = &member.filter.selector;
        let group = *self.group_ids.entry(selector.clone()).or_insert_with(|| {
            let (unconditional, by_condition) = Default::default();
            let id =
                self.groups.insert(Group { selector: selector.clone(), unconditional, by_condition, conditions: 0 });
            self.by_type.insert(&type_routes(selector, self.uses_index), id);
            id
        });
        let group = self.groups.get(group);
        match member.routes(self.uses_index) {
            Some(routes) => {
                group.by_condition.insert(&routes, id);
                group.conditions += 1;
            }
            None => group.unconditional.push(id),
        }
        self.members.resize_with(self.members.len().max(id as usize + 1), || None);
        self.members[id as usize] = Some(member);
        id
    }

    pub fn close(&mut self, id: FeedId) {
        self.feeds.remove(id);
        self.stop_matching(id);
    }

    fn stop_matching(&mut self, id: FeedId) {
        let Some(member) = self.members[id as usize].take() else { return };
        let selector = &member.filter.selector;
        let group_id = self.group_ids[selector];
        let group = self.groups.get(group_id);
        match member.routes(self.uses_index) {
            Some(routes) => {
                group.by_condition.remove(&routes, id);
                group.conditions -= 1;
            }
            None => group.unconditional.retain(|other| *other != id),
        }
        if group.conditions == 0 && group.unconditional.is_empty() {
            self.groups.remove(group_id);
            self.group_ids.remove(selector);
            self.by_type.remove(&type_routes(selector, self.uses_index), group_id);
        }
        member.filter.paths.iter().for_each(|path| self.fields.remove(path));
    }

    pub fn page(&mut self, id: FeedId, next: Seq) -> Page {
        self.feeds.get(id).page(next, &self.log)
    }

    pub fn counts(&mut self, id: FeedId) -> Counts {
        self.feeds.get(id).counts()
    }

    /// Adds the wakers of the readers that were waiting for one of these events. `type_field` is the rules' setting.
    pub fn append(&mut self, segment: Arc<Segment>, type_field: Option<&Path>, woken: &mut Vec<Waker>) {
        if !self.group_ids.is_empty() {
            self.find_hits(&segment, type_field, woken);
        }
        self.log.append(segment);
    }

    fn find_hits(&mut self, segment: &Segment, type_field: Option<&Path>, woken: &mut Vec<Waker>) {
        let mut audiences = self.audiences(segment);
        let mut findings = Findings::default();
        for row in 0..segment.entries.len() {
            self.match_event(segment, row, &audiences[segment.entries[row].kind as usize], type_field, &mut findings);
            // Hits are filed in runs of their own, so that the cache misses on many feeds overlap.
            if findings.hits.len() >= HITS_AT_ONCE || row + 1 == segment.entries.len() || !findings.overruns.is_empty()
            {
                let share = share_of_runs(self.feeds.len());
                for (id, seq) in findings.hits.drain(..) {
                    woken.extend(self.feeds.get(id).hit(seq, share));
                }
            }
            if !findings.overruns.is_empty() {
                for (id, overrun) in findings.overruns.drain(..) {
                    woken.extend(self.feeds.get(id).end(overrun));
                    self.stop_matching(id);
                }
                audiences = self.audiences(segment);
            }
        }
    }

    #[inline]
    fn match_event(
        &mut self,
        segment: &Segment,
        row: usize,
        audience: &Audience,
        type_field: Option<&Path>,
        findings: &mut Findings,
    ) {
        if audience.plain.is_empty() && audience.limited.is_empty() {
            return;
        }
        let (record, kind, seq) = (segment.record(row), segment.kind(row), segment.first + row as Seq);
        if is_end_of_pattern(kind) {
            let members = (0..).zip(&self.members).filter_map(|(id, member)| Some((id, member.as_ref()?)));
            let ended = members.filter(|(_, member)| member.filter.selector.admits(kind));
            findings.overruns.extend(ended.map(|(id, _)| (id, overrun_in(record.json))));
            return;
        }
        self.debtors.next_event();
        self.match_groups(&audience.plain, audience.has_conditions, &record, seq, segment, findings);
        for &id in &audience.limited {
            let group = self.groups.get(id);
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
        let event = has_conditions.then(|| self.fields.projector().event(record, TypeId::OTHER, false));
        for &id in ids {
            let group = self.groups.get(id);
            hits.extend(group.unconditional.iter().map(|&feed| (feed, seq)));
            let Some(event) = &event else { continue };
            let offer = Offer { event, bytes: record.json.len(), now: segment.sealed };
            candidates.clear();
            group.by_condition.candidates(event, &mut |feed, is_certain| candidates.push((feed, is_certain)));
            // A condition with `or` may be found several times, and is tested once.
            candidates.sort_unstable();
            for found in candidates.chunk_by(|a, b| a.0 == b.0) {
                let (feed, is_certain) = found[found.len() - 1];
                let wanted = match &mut self.members[feed as usize] {
                    _ if is_certain && found.len() == 1 => Ok(true),
                    Some(member) => member.wants(&offer, found.len(), is_certain, &mut self.debtors),
                    None => Ok(false),
                };
                match wanted {
                    Ok(true) => hits.push((feed, seq)),
                    Ok(false) => {}
                    Err(overrun) => overruns.push((feed, overrun)),
                }
            }
        }
    }

    /// One for each of the segment's kinds.
    fn audiences(&mut self, segment: &Segment) -> Vec<Audience> {
        segment.kinds.iter().map(|kind| self.audience(kind)).collect()
    }

    fn audience(&mut self, kind: &Kind) -> Audience {
        let header = Header { kind: TypeId::OTHER, began: 0, time: 0, derived: false, origin: Origin::default() };
        let cells = [Cell::Text(TextRange { start: 0, end: kind.name.len() as u32 })];
        let mut found = Vec::new();
        self.by_type.candidates(&Event { header, cells: &cells, text: &kind.name }, &mut |id, _| found.push(id));
        found.sort_unstable();
        found.dedup();
        let mut audience = Audience::default();
        for id in found {
            let Group { selector, conditions, .. } = self.groups.get(id);
            if !selector.admits(kind) {
                continue;
            }
            if selector.viewer.may_alter(&kind.name, &kind.class) {
                audience.limited.push(id);
            } else {
                audience.plain.push(id);
                audience.has_conditions |= *conditions > 0;
            }
        }
        audience
    }
}

fn type_routes(selector: &Selector, uses_index: bool) -> Routes {
    match &selector.selection {
        Selection::Types { globs, .. } if uses_index => Routes::of_wildcards(FieldId(0), globs.iter()),
        _ => Routes::open(),
    }
}
