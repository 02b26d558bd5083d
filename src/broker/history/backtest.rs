//! Compares what candidate rules detect in the log's input with the detections that the log has.
//!
//! Two detections stand for the same thing if they have the same rule, key and time.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use foldhash::HashMap;

use super::replayer::{REWOUND, Replayer};
use crate::broker::log::segment::Class;
use crate::broker::matching::broker::NamedRows;
use crate::broker::trace::key_of;
use crate::codec::JsonEvent;
use crate::compile::Program;
use crate::engine::{Detection, EngineOptions, OVERFLOW, Tally};
use crate::event::{Nanos, json};
use crate::pipeline::Output;

#[derive(Debug, PartialEq)]
pub enum Difference {
    New(String),
    Gone(String),
    Different { stored: String, candidate: String },
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Counts {
    pub same: u64,
    pub new: u64,
    pub gone: u64,
    pub different: u64,
}

pub struct Backtest {
    replayer: Replayer<Comparison>,
    /// Events before the first that it has had are missing, or may be.
    lacks_start: bool,
}

/// The JSON of one rule's detections at one instant.
#[derive(Default)]
struct Sides {
    stored: Vec<String>,
    candidate: Vec<String>,
}

struct Comparison {
    program: Arc<Program>,
    /// Earlier detections are not compared.
    from: Nanos,
    /// By time and rule, until the clock has passed them.
    pending: BTreeMap<(Nanos, String), Sides>,
    counts: BTreeMap<String, Counts>,
    /// With their rules, until they are taken.
    differences: Vec<(String, Difference)>,
}

impl Output for Comparison {
    fn detection(&mut self, detection: &Detection<'_>) {
        if detection.rule.is_some() && detection.time >= self.from {
            self.pending
                .entry((detection.time, detection.name.into()))
                .or_default()
                .candidate
                .push(detection.to_json());
        }
    }
}

impl Backtest {
    /// It compares from the time `from` on. With `lacks_start`, the first event is not the first that the broker had.
    pub fn new(
        candidate: &Arc<Program>,
        running: &Program,
        options: EngineOptions,
        file_rows: NamedRows,
        from: Nanos,
        lacks_start: bool,
    ) -> Backtest {
        let public = candidate.rules.iter().chain(&running.rules).filter(|rule| !rule.private);
        let comparison = Comparison {
            program: Arc::clone(candidate),
            from,
            pending: BTreeMap::new(),
            counts: public.map(|rule| (rule.name.clone(), Counts::default())).collect(),
            differences: Vec::new(),
        };
        Backtest { replayer: Replayer::new(candidate, running, options, file_rows, comparison), lacks_start }
    }

    /// Takes the log's events in the rules' order.
    pub fn push(&mut self, record: &JsonEvent<'_>, class: &Class) {
        if record.name == REWOUND {
            return self.skip_gap();
        }
        // No replay could make a detection whose first events are missing.
        let is_out_of_reach = self.lacks_start && self.replayer.first_time.is_none_or(|first| record.began < first);
        let comparison = &mut self.replayer.stage.output;
        match class {
            Class::Derived if record.time < comparison.from || is_out_of_reach || record.name == OVERFLOW => {}
            Class::Derived => {
                comparison
                    .pending
                    .entry((record.time, record.name.into()))
                    .or_default()
                    .stored
                    .push(record.json.into());
            }
            Class::Input | Class::Report => {
                self.replayer.push(record, class);
                self.replayer.stage.output.compare_before(record.time);
            }
            Class::Notice | Class::Change | Class::Match(_) => {}
        }
    }

    /// For when events are missing. What was detected at the last instant before them may be incomplete, and is left out.
    pub fn skip_gap(&mut self) {
        self.replayer.begin_again();
        self.replayer.stage.output.pending.clear();
        self.lacks_start = true;
    }

    /// `clock` is the broker's, at the end of the log.
    pub fn finish(&mut self, clock: Option<Nanos>) {
        if let Some(clock) = clock {
            self.replayer.finish_at(clock);
        }
        self.replayer.stage.output.compare_before(Nanos::MAX);
    }

    /// Those since the last call, in order of time, each with its rule.
    pub fn take_differences(&mut self) -> Vec<(String, Difference)> {
        std::mem::take(&mut self.replayer.stage.output.differences)
    }

    pub fn counts(&self) -> &BTreeMap<String, Counts> {
        &self.replayer.stage.output.counts
    }

    /// The time of the first event, if events before that are missing.
    pub fn incomplete_before(&self) -> Option<Nanos> {
        self.replayer.first_time.filter(|_| self.lacks_start)
    }

    pub fn tallies(&self) -> Vec<Tally> {
        self.replayer.stage.tallies()
    }
}

impl Comparison {
    fn compare_before(&mut self, time: Nanos) {
        while let Some(first) = self.pending.first_entry().filter(|first| first.key().0 < time) {
            let ((_, rule), sides) = first.remove_entry();
            self.compare(rule, sides);
        }
    }

    fn compare(&mut self, rule: String, mut sides: Sides) {
        let counts = self.counts.entry(rule.clone()).or_default();
        if sides.stored == sides.candidate {
            counts.same += sides.stored.len() as u64;
            return;
        }
        let emits_events =
            self.program.rules.iter().any(|it| it.name == rule && it.emit.iter().any(|(name, _)| name == "events"));
        counts.same += sides.take_pairs(|detection| content_of(detection, emits_events)).len() as u64;
        let changed = sides.take_pairs(|detection| key_of(&self.program, &rule, detection));
        counts.different += changed.len() as u64;
        counts.gone += sides.stored.len() as u64;
        counts.new += sides.candidate.len() as u64;
        let changed = changed.into_iter().map(|(stored, candidate)| Difference::Different { stored, candidate });
        let gone = sides.stored.into_iter().map(Difference::Gone);
        let new = sides.candidate.into_iter().map(Difference::New);
        self.differences.extend(changed.chain(gone).chain(new).map(|difference| (rule.clone(), difference)));
    }
}

impl Sides {
    /// Removes the stored and candidate detections that have the same identity, and gives them in pairs.
    fn take_pairs<K: std::hash::Hash + Eq>(&mut self, identity: impl Fn(&str) -> K) -> Vec<(String, String)> {
        let mut positions: HashMap<K, VecDeque<usize>> = HashMap::default();
        for (position, stored) in self.stored.iter().enumerate() {
            positions.entry(identity(stored)).or_default().push_back(position);
        }
        let mut pairs = Vec::new();
        for candidate in std::mem::take(&mut self.candidate) {
            match positions.get_mut(&identity(&candidate)).and_then(VecDeque::pop_front) {
                Some(position) => pairs.push((std::mem::take(&mut self.stored[position]), candidate)),
                None => self.candidate.push(candidate),
            }
        }
        self.stored.retain(|stored| !stored.is_empty());
        pairs
    }
}

/// Its fields in any order, and without the events that `serve --events` adds.
fn content_of(detection: &str, emits_events: bool) -> Vec<(String, String)> {
    let members = json::members(detection).unwrap_or_default().into_iter();
    let own = members.filter(|(name, _)| emits_events || name != "events");
    own.map(|(name, value)| (name, json::to_string(&value))).collect()
}
