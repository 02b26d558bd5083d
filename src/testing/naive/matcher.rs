//! One rule: its keys, their paths, and which complete paths are reported.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use super::history::{History, NaiveEvent, Taken};
use super::progress::{Progress, Turn};
use super::tables::NaiveRows;
use crate::compile::rule::{AtomId, Report, Rule, Select};
use crate::event::{Nanos, Schema, Value};

const MAX_PATHS: usize = 250;

type Key = Vec<String>;

pub struct Matcher<'r> {
    pub rule: &'r Rule,
    schema: &'r Schema,
    keys: BTreeMap<Key, KeyState<'r>>,
    turns: u64,
    too_many_paths: bool,
}

#[derive(Default)]
struct KeyState<'r> {
    paths: Vec<(Progress<'r>, Vec<Taken>)>,
    /// When each look-behind last fitted.
    last_seen: BTreeMap<usize, Nanos>,
    suppressed_until: Option<Nanos>,
    /// The ends of the periods that have had their attempt.
    periods: BTreeSet<Nanos>,
}

impl<'r> Matcher<'r> {
    pub fn new(rule: &'r Rule, schema: &'r Schema) -> Self {
        Matcher { rule, schema, keys: BTreeMap::new(), turns: 0, too_many_paths: false }
    }

    /// It has given up, and its results mean nothing.
    pub fn has_too_many_paths(&self) -> bool {
        self.too_many_paths
    }

    pub fn first_due(&self) -> Option<Nanos> {
        self.keys.values().filter_map(KeyState::first_due).min()
    }

    pub fn on_event(&mut self, event: &Rc<NaiveEvent>, rows: &NaiveRows) -> Vec<NaiveEvent> {
        let rule = self.rule;
        let schema = self.schema;
        let values = self.key_values(event);
        let named = rule.atoms.iter().any(|atom| atom.kind == Some(schema.type_id(&event.kind)));
        if values.iter().any(|value| value.is_missing()) || (event.derived && !named) {
            return Vec::new();
        }
        let key: Key = values.iter().map(|value| value.identity().into_owned()).collect();
        let turn = self.next_turn(event.time, Some(event), rows);
        let state = self.keys.entry(key.clone()).or_default();
        if rule.suppress.is_some_and(|suppress| suppress.rearm.iter().any(|atom| turn.fit(atom).is_some())) {
            state.suppressed_until = None;
        }
        let mut may_begin = period_end(rule, event).is_none_or(|end| !state.periods.contains(&end));
        for (index, behind) in rule.look_behinds.iter().enumerate() {
            let in_reach = |&seen: &Nanos| behind.reach.is_none_or(|reach| event.began - seen <= reach);
            may_begin &= !state.last_seen.get(&index).is_some_and(in_reach);
            if turn.fit(behind.atom).is_some() {
                state.last_seen.insert(index, event.time);
            }
        }
        if may_begin {
            state.paths.extend(turn.begin(&rule.pattern).into_iter().map(|progress| (progress, Vec::new())));
        }
        self.take_turn(vec![key], turn)
    }

    fn key_values(&self, event: &Rc<NaiveEvent>) -> Vec<Value<'static>> {
        let taken = &[Taken { turn: 0, atom: AtomId::default(), event: Rc::clone(event) }];
        let alone = History { rule: self.rule, schema: self.schema, rows: None, taken, focus: None };
        self.rule.key.iter().map(|part| part.value(&alone).into_owned()).collect()
    }

    /// A limit can set a timer for this same instant, which then fires too.
    pub fn on_instant(&mut self, now: Nanos, rows: &NaiveRows) -> Vec<NaiveEvent> {
        let mut detections = Vec::new();
        while self.first_due() == Some(now) {
            let due = self.keys.iter().filter(|(_, state)| state.first_due() == Some(now));
            let keys = due.map(|(key, _)| key.clone()).collect();
            let turn = self.next_turn(now, None, rows);
            detections.extend(self.take_turn(keys, turn));
        }
        detections
    }

    fn next_turn<'e>(&mut self, now: Nanos, event: Option<&'e Rc<NaiveEvent>>, rows: &'e NaiveRows) -> Turn<'e>
    where
        'r: 'e,
    {
        self.turns += 1;
        Turn { rule: self.rule, schema: self.schema, rows, number: self.turns, now, event, taken: &[] }
    }

    fn take_turn(&mut self, keys: Vec<Key>, turn: Turn<'_>) -> Vec<NaiveEvent> {
        let mut matches = Vec::new();
        for (key, state) in self.keys.iter_mut().filter(|(key, _)| keys.contains(key)) {
            matches.extend(state.advance(turn).into_iter().map(|taken| (key.clone(), taken)));
            self.too_many_paths |= state.paths.len() + matches.len() > MAX_PATHS;
        }
        if self.too_many_paths {
            self.keys.clear();
            return Vec::new();
        }
        matches.sort_by_cached_key(|(_, taken)| precedence(taken));
        let mut detections = Vec::new();
        while !matches.is_empty() {
            let (key, winner) = matches.remove(0);
            let ends = |other: &[Taken]| ends(self.rule.report, &winner, other);
            matches.retain(|(own, other)| *own != key || (!ends(other) && turns(other) != turns(&winner)));
            let state = self.keys.get_mut(&key).expect("a match has a key");
            let is_next_reminder = |other: &[Taken]| self.rule.reminds && precedence(other) == precedence(&winner);
            state.paths.retain(|(_, other)| !ends(other) || is_next_reminder(other));
            let is_reported = state.suppressed_until.is_none_or(|until| turn.now >= until);
            if let Some(suppress) = self.rule.suppress
                && (is_reported || suppress.until_quiet)
            {
                state.suppressed_until = Some(suppress.nanos.map_or(Nanos::MAX, |nanos| turn.now + nanos));
            }
            if is_reported {
                detections.push(self.derive(turn.history(&winner), turn.now));
            }
        }
        detections
    }

    fn derive(&self, history: History<'_>, now: Nanos) -> NaiveEvent {
        let names = self.rule.key.iter().map(|part| part.path(self.schema).to_string());
        let keys = names.zip(self.key_values(&history.taken[0].event));
        let emitted = self.rule.emit.iter().map(|(name, expr)| (name.clone(), expr.value(&history).into_owned()));
        let began = history.taken.iter().map(|taken| taken.event.began).min().expect("a match takes an event");
        NaiveEvent {
            kind: self.rule.name.clone(),
            began,
            time: now,
            derived: true,
            fields: keys.chain(emitted).collect(),
        }
    }
}

impl KeyState<'_> {
    fn first_due(&self) -> Option<Nanos> {
        self.paths.iter().filter_map(|(progress, _)| progress.first_due()).min()
    }

    /// Gives every path the turn, and hands over those that it completes.
    fn advance(&mut self, turn: Turn<'_>) -> Vec<Vec<Taken>> {
        let may_rest = turn.rule.select != Select::Strict || turn.event.is_none();
        // An event that begins on a boundary is nothing to the period that ends there.
        let is_closing = |(_, taken): &mut (Progress<'_>, Vec<Taken>)| {
            let end = taken.first().and_then(|first| period_end(turn.rule, &first.event));
            turn.event.is_some_and(|event| event.began == turn.now && end == Some(turn.now))
        };
        let closing = self.paths.extract_if(.., is_closing).collect();
        let before = std::mem::replace(&mut self.paths, closing);
        let outcomes: Vec<_> =
            before.iter().map(|(progress, taken)| Turn { taken, ..turn }.advance(progress, Nanos::MIN)).collect();
        let mut complete = Vec::new();
        for ((_, earlier), outcomes) in before.iter().zip(outcomes) {
            for (progress, effects) in outcomes {
                if effects.stepped && earlier.is_empty() {
                    self.periods.extend(turn.event.and_then(|event| period_end(turn.rule, event)));
                }
                if (effects.stepped || (may_rest && !earlier.is_empty())) && !effects.lost_in(turn.number) {
                    let taken = [&earlier[..], &effects.taken].concat();
                    match progress {
                        Progress::Complete(_) => complete.push(taken),
                        _ => self.paths.push((progress, taken)),
                    }
                }
            }
        }
        complete
    }
}

fn period_end(rule: &Rule, event: &NaiveEvent) -> Option<Nanos> {
    Some(rule.period?.end_for(event.began, event.time, &rule.zone))
}

fn turns(taken: &[Taken]) -> BTreeSet<u64> {
    taken.iter().map(|taken| taken.turn).collect()
}

/// Lower goes first. Each list ends in a high value, so that a longer match beats its own prefix.
fn precedence(taken: &[Taken]) -> (Vec<u64>, Vec<(u64, AtomId)>) {
    let events: Vec<_> = turns(taken).into_iter().chain([u64::MAX]).collect();
    let atoms: Vec<_> =
        taken.iter().map(|taken| (taken.turn, taken.atom)).chain([(u64::MAX, AtomId::default())]).collect();
    (events, atoms)
}

fn ends(report: Report, detection: &[Taken], other: &[Taken]) -> bool {
    match report {
        Report::Disjoint => !turns(detection).is_disjoint(&turns(other)),
        Report::Serial => true,
        Report::Each => detection[0].turn == other[0].turn,
        Report::All => false,
    }
}
