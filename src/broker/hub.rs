//! The log and every subscription to it. Each new event is matched once, through two indexes: the first finds the
//! groups of subscriptions that want its type, and each group's finds those whose conditions it satisfies.

use std::sync::Arc;
use std::task::Waker;

use foldhash::HashMap;

use super::Seq;
use super::feed::{Counts, Feed, Qos};
use super::filter::{Filter, Selector};
use super::log::{Log, Page};
use super::segment::{Kind, Segment};
use crate::compile::expr::{Attribute, Scope, Subject};
use crate::compile::index::{PredicateIndex, Routes};
use crate::compile::rule::LabelId;
use crate::event::{Cell, Event, FieldId, Header, Origin, Path, TextRange, TypeId, Value};
use crate::input::Projector;
use crate::optimisations::{Optimisation, Optimisations};

const HITS_AT_ONCE: usize = 256;

pub type FeedId = u32;
type GroupId = u32;

pub struct Hub {
    pub log: Log,
    feeds: Slots<Feed>,
    /// By feed, and apart from the feeds, since an event that the index is certain of needs none of it.
    members: Vec<Option<Member>>,
    groups: Slots<Group>,
    group_ids: HashMap<Selector, GroupId>,
    by_type: PredicateIndex<GroupId>,
    fields: Fields,
    uses_index: bool,
}

struct Member {
    filter: Arc<Filter>,
    /// The shared cell of each of the filter's fields.
    cells: Vec<FieldId>,
}

/// The subscriptions that have one selector.
struct Group {
    selector: Selector,
    unconditional: Vec<FeedId>,
    by_condition: PredicateIndex<FeedId>,
    conditions: usize,
}

impl Hub {
    pub fn new(log: Log, optimisations: Optimisations) -> Hub {
        let (feeds, members, groups, group_ids, by_type, fields) = Default::default();
        let uses_index = optimisations.has(Optimisation::RuleIndex);
        Hub { log, feeds, members, groups, group_ids, by_type, fields, uses_index }
    }

    /// For a reader at `next`. The waker is woken when there is more after a [`Page::End`].
    pub fn open(&mut self, filter: Arc<Filter>, next: Seq, qos: Qos, waker: Waker) -> FeedId {
        let id = self.feeds.insert(Feed::new(next, self.log.seqs().end, qos, waker));
        let member = Member { cells: filter.paths.iter().map(|path| self.fields.add(path)).collect(), filter };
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
        let member = self.members[id as usize].take().expect("a feed is closed once");
        self.feeds.remove(id);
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

    /// Adds the wakers of the readers that were waiting for one of these events.
    pub fn append(&mut self, segment: Arc<Segment>, woken: &mut Vec<Waker>) {
        if !self.group_ids.is_empty() {
            self.find_hits(&segment, woken);
        }
        self.log.append(segment);
    }

    fn find_hits(&mut self, segment: &Segment, woken: &mut Vec<Waker>) {
        let groups_by_kind: Vec<_> = segment.kinds.iter().map(|kind| self.groups_of(kind)).collect();
        let Hub { feeds, members, groups, fields, .. } = self;
        // Hits are filed in runs of their own, so that the cache misses on many feeds overlap.
        let mut hits = Vec::new();
        for (row, seq) in segment.seqs().enumerate() {
            let (wanting, has_conditions) = &groups_by_kind[segment.entries[row].kind as usize];
            let event = has_conditions.then(|| fields.projector().event(&segment.record(row), TypeId::OTHER, false));
            let mut hit = |id: FeedId| hits.push((id, seq));
            for &group in wanting {
                let Group { unconditional, by_condition, .. } = groups.get(group);
                unconditional.iter().copied().for_each(&mut hit);
                let Some(event) = &event else { continue };
                by_condition.candidates(event, &mut |id, is_certain| {
                    if is_certain || members[id as usize].as_ref().is_some_and(|member| member.wants(event)) {
                        hit(id);
                    }
                });
            }
            if hits.len() >= HITS_AT_ONCE || row + 1 == segment.entries.len() {
                hits.drain(..).for_each(|(id, seq)| woken.extend(feeds.get(id).hit(seq)));
            }
        }
    }

    /// And whether any of them has conditions.
    fn groups_of(&mut self, kind: &Kind) -> (Vec<GroupId>, bool) {
        let header = Header { kind: TypeId::OTHER, began: 0, time: 0, derived: false, origin: Origin::default() };
        let cells = [Cell::Text(TextRange { start: 0, end: kind.name.len() as u32 })];
        let mut found = Vec::new();
        self.by_type.candidates(&Event { header, cells: &cells, text: &kind.name }, &mut |id, _| found.push(id));
        found.retain(|id| self.groups.get(*id).selector.admits(kind));
        let has_conditions = found.iter().any(|id| self.groups.get(*id).conditions > 0);
        (found, has_conditions)
    }
}

fn type_routes(selector: &Selector, uses_index: bool) -> Routes {
    match selector {
        Selector::Types { wanted, .. } if uses_index => Routes::of_wildcards(FieldId(0), wanted.iter()),
        _ => Routes::open(),
    }
}

impl Member {
    fn routes(&self, uses_index: bool) -> Option<Routes> {
        let condition = self.filter.condition.as_ref()?;
        Some(match uses_index {
            true => Routes::renumbered(condition, None, &|field| self.cells[field.index()]),
            false => Routes::open(),
        })
    }

    fn wants(&self, event: &Event<'_>) -> bool {
        self.filter.condition.as_ref().is_none_or(|condition| condition.holds(&Renumbered(event, &self.cells)))
    }
}

/// An event with the shared cells, as one filter sees it.
struct Renumbered<'a>(&'a Event<'a>, &'a [FieldId]);

impl Scope for Renumbered<'_> {
    fn read(&self, subject: Subject, attribute: Attribute) -> Value<'_> {
        match attribute {
            Attribute::Field(field) => self.0.read(subject, Attribute::Field(self.1[field.index()])),
            _ => self.0.read(subject, attribute),
        }
    }

    fn count(&self, _: LabelId) -> usize {
        0
    }

    fn each(&self, _: LabelId, _: &mut dyn FnMut(&dyn Scope)) {}
}

/// The fields that any subscription reads, each built once for an event.
#[derive(Default)]
struct Fields {
    paths: Slots<Path>,
    /// Each path's cell, and how many filters read it.
    users: HashMap<Path, (FieldId, usize)>,
    projector: Option<Projector>,
}

impl Fields {
    fn add(&mut self, path: &Path) -> FieldId {
        let (cell, users) = self.users.entry(path.clone()).or_insert_with(|| {
            self.projector = None;
            (FieldId(self.paths.insert(path.clone())), 0)
        });
        *users += 1;
        *cell
    }

    fn remove(&mut self, path: &Path) {
        let (cell, users) = self.users.get_mut(path).expect("it was added");
        *users -= 1;
        if *users == 0 {
            self.paths.remove(cell.0);
            self.users.remove(path);
            self.projector = None;
        }
    }

    fn projector(&mut self) -> &mut Projector {
        self.projector.get_or_insert_with(|| {
            let used = self.paths.items.iter().rposition(Option::is_some).map_or(0, |last| last + 1);
            Projector::with_holes(self.paths.items[..used].iter().map(Option::as_ref), None)
        })
    }
}

/// Items with small ids, which are used again.
struct Slots<T> {
    items: Vec<Option<T>>,
    free: std::collections::BTreeSet<u32>,
}

impl<T> Default for Slots<T> {
    fn default() -> Self {
        Slots { items: Vec::new(), free: Default::default() }
    }
}

impl<T> Slots<T> {
    fn insert(&mut self, item: T) -> u32 {
        let id = self.free.pop_first().unwrap_or_else(|| {
            self.items.push(None);
            self.items.len() as u32 - 1
        });
        self.items[id as usize] = Some(item);
        id
    }

    fn remove(&mut self, id: u32) {
        self.items[id as usize] = None;
        self.free.insert(id);
    }

    #[inline]
    fn get(&mut self, id: u32) -> &mut T {
        self.items[id as usize].as_mut().expect("the id is in use")
    }
}
