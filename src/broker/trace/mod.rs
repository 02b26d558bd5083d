//! Finds the events behind a detection, by running its rule again on the log before it.
//!
//! The broker therefore stores nothing extra. A replay may start too late to know the rule's state, so it is trusted only
//! if it makes exactly the detections that the log has for the key, from this one's beginning up to it.

use std::collections::BTreeMap;
use std::hash::BuildHasher;
use std::sync::Arc;

use foldhash::HashSet;
use foldhash::quality::FixedState;

use super::access::viewer::RULES_CHANGED;
use super::log::decoder::LogDecoder;
use super::log::segment::{Class, Seq};
use super::matching::broker::NamedRows;
use crate::codec::JsonEvent;
use crate::compile::expr::RegexMemory;
use crate::compile::rule::{KeyPart, Rule};
use crate::compile::{CompileOptions, Program, Tags};
use crate::engine::{Detection, Engine, EngineOptions};
use crate::event::{Cell, Event, Nanos, Value, json};
use crate::pipeline::{Consumer, MatchStage, Output};

const ENGINE: EngineOptions = EngineOptions { max_attempts: 100_000, max_rows: 100_000 };

pub struct Tracer<'d> {
    stage: MatchStage<Comparison<'d>>,
    decoder: LogDecoder,
    cells: Vec<Cell>,
    /// Only events with the detection's key are worth feeding.
    filters_by_key: bool,
    /// It has had an event that the detection could have taken.
    has_reached_detection: bool,
    /// A private rule that feeds the detection's was edited after that, so a replay would not be of the same rules.
    is_spoiled: bool,
    /// The edit at which it goes on with this program, as the broker did.
    next_edit: Option<(Seq, Arc<Program>)>,
    file_rows: NamedRows,
}

/// The detections of one rule and key, in the log and in the replay.
struct Comparison<'d> {
    program: Arc<Program>,
    wanted: JsonEvent<'d>,
    key: Vec<Option<String>>,
    logged: Vec<u64>,
    replayed: Vec<u64>,
    /// The events of each replayed detection that looks like the wanted one, by its position.
    candidates: BTreeMap<usize, Vec<Seq>>,
}

impl<'d> Tracer<'d> {
    /// Just the rule `name`, and the private rules and tables behind it, since the log has all else that it reads.
    pub fn program(running: &Program, name: &str) -> Option<Arc<Program>> {
        let traced = running.current_rules().find(|rule| rule.name == name)?;
        let is_replayed = |rule: &Rule| rule.is_current() && (rule.private || rule.kind == traced.kind);
        let read = running.types_behind([traced.kind], is_replayed);
        let needed = running.rules.iter().filter(|rule| is_replayed(rule) && read.contains(&rule.kind));
        let needed: HashSet<_> = needed.map(|rule| rule.span).collect();
        let options = CompileOptions {
            input: running.overrides.clone(),
            tags: Tags::All,
            optimisations: running.optimisations,
            ..CompileOptions::default()
        };
        let is_needed = |span| needed.contains(&span);
        Program::with_selected_rules(running.sources.clone(), &options, &is_needed, &mut RegexMemory::default())
            .ok()
            .map(Arc::new)
    }

    /// As [`Tracer::program`] was before the last edit of any of `program`'s rules, if attempts outlasted that edit.
    pub fn program_before(running: &Program, program: &Program, name: &str) -> Option<Arc<Program>> {
        let is_traced = |name: &String| program.rules.iter().any(|rule| rule.name == *name);
        let earlier = running.earlier.iter().rfind(|earlier| earlier.names.iter().any(is_traced))?;
        let options = CompileOptions { input: running.overrides.clone(), ..CompileOptions::default() };
        Tracer::program(&Program::new(earlier.sources.clone(), &options).ok()?, name)
    }

    /// For a replay that starts under the program `before`, which the log's event `edit` changes to `after`.
    pub fn across_edit(before: &Arc<Program>, edit: Seq, after: &Arc<Program>, wanted: JsonEvent<'d>) -> Tracer<'d> {
        Tracer { next_edit: Some((edit, Arc::clone(after))), filters_by_key: false, ..Tracer::new(before, wanted) }
    }

    /// `None` if the attempts cannot go on.
    fn change_rules(&mut self, program: Arc<Program>) -> Option<()> {
        let snapshot = self.stage.engine.save();
        let program = snapshot.program_for(&program).ok()?.map_or(program, Arc::new);
        self.stage.engine = Engine::restore(Arc::clone(&program), ENGINE, &snapshot).ok()?.0;
        self.decoder = LogDecoder::new(&program);
        give_rows(&mut self.stage.engine, &self.file_rows);
        Some(())
    }

    /// `program` is [`Tracer::program`]'s for the detection.
    pub fn new(program: &Arc<Program>, wanted: JsonEvent<'d>) -> Tracer<'d> {
        let key = key_of(program, wanted.name, wanted.json);
        let comparison = Comparison {
            program: Arc::clone(program),
            wanted,
            key,
            logged: Vec::new(),
            replayed: Vec::new(),
            candidates: BTreeMap::new(),
        };
        Tracer {
            stage: MatchStage::new(Engine::new(Arc::clone(program), ENGINE), comparison),
            decoder: LogDecoder::new(program),
            cells: Vec::new(),
            // A private rule may have another key.
            filters_by_key: program.rules.len() == 1,
            has_reached_detection: false,
            is_spoiled: false,
            next_edit: None,
            file_rows: NamedRows::new(),
        }
    }

    /// Gives the tables from files the rows that they have now. If they had others, the replay differs from the log.
    pub fn with_rows(mut self, file_rows: NamedRows) -> Tracer<'d> {
        give_rows(&mut self.stage.engine, &file_rows);
        Tracer { file_rows, ..self }
    }

    /// Takes the log's events in order, from anywhere before the detection's beginning to the one before it.
    pub fn push(&mut self, seq: Seq, record: &JsonEvent<'_>, class: &Class) {
        if let Some((_, program)) = self.next_edit.take_if(|(edit, _)| *edit == seq) {
            self.is_spoiled |= self.change_rules(program).is_none();
            return;
        }
        let Tracer { stage, decoder, cells, filters_by_key, file_rows, .. } = self;
        let comparison = &mut stage.output;
        if record.name == RULES_CHANGED {
            let edited = edited_rules(record.json);
            if comparison.program.rules.iter().any(|rule| edited.contains(&rule.name)) {
                stage.engine = Engine::new(Arc::clone(&comparison.program), ENGINE);
                give_rows(&mut stage.engine, file_rows);
                self.is_spoiled =
                    self.has_reached_detection && !edited.iter().any(|name| name == comparison.wanted.name);
            }
        }
        self.has_reached_detection |= *class != Class::Notice && record.time >= comparison.wanted.began;
        if record.name == comparison.wanted.name {
            if *class == Class::Derived && comparison.concerns(record.time, record.json) {
                comparison.logged.push(fingerprint(record.json));
            }
            return;
        }
        let has_key = |event: &Event<'_>| {
            let mut parts = comparison.program.rules[0].key.iter().zip(&comparison.key);
            !*filters_by_key
                || parts.all(|(part, wanted)| wanted.as_ref().is_none_or(|it| part.value(event).identity() == *it))
        };
        let Some(event) = decoder.decode(record, class).filter(|event| *class != Class::Change && has_key(event))
        else {
            return;
        };
        // An event's tag is its number.
        event.cells.clone_into(cells);
        if let Some(whole) = stage.engine.program().whole_event_field {
            cells[whole.index()] = Cell::Int(seq as i64);
        }
        stage.event(&Event { cells, ..event });
    }

    /// The numbers of the detection's events, in order. `None` if the replay differs from the log.
    pub fn finish(mut self) -> Option<Vec<Seq>> {
        if self.is_spoiled {
            return None;
        }
        self.stage.advance(self.stage.output.wanted.time);
        let Comparison { logged, replayed, mut candidates, .. } = self.stage.output;
        if !replayed.starts_with(&logged) {
            return None;
        }
        let mut seqs = candidates.remove(&logged.len())?;
        seqs.sort_unstable();
        seqs.dedup();
        Some(seqs)
    }
}

impl Comparison<'_> {
    fn concerns(&self, time: Nanos, json: &str) -> bool {
        time >= self.wanted.began && key_of(&self.program, self.wanted.name, json) == self.key
    }
}

impl Output for Comparison<'_> {
    fn detection(&mut self, detection: &Detection<'_>) {
        if detection.name != self.wanted.name || detection.time < self.wanted.began {
            return;
        }
        let json = Detection { events: None, ..*detection }.to_json();
        if !self.concerns(detection.time, &json) {
            return;
        }
        let own = fingerprint(&json);
        if detection.time == self.wanted.time && own == fingerprint(self.wanted.json) {
            let mut seqs = Vec::new();
            add_seqs(detection.events.unwrap_or_default(), &mut seqs);
            self.candidates.insert(self.replayed.len(), seqs);
        }
        self.replayed.push(own);
    }
}

fn give_rows(engine: &mut Engine, file_rows: &NamedRows) {
    for (name, rows) in file_rows {
        let table = engine.tables().named(name).map(|table| table.rule);
        if let Some(table) = table.filter(|table| engine.program().rules[*table].table_file().is_some()) {
            engine.set_rows(table, Arc::clone(rows));
        }
    }
}

pub(super) fn key_of(program: &Program, rule: &str, detection: &str) -> Vec<Option<String>> {
    let part = |part: &KeyPart| {
        let value = json::find(&Value::Json(detection.into()), &part.path(&program.schema).0);
        if value.is_missing() { None } else { Some(value.identity().into_owned()) }
    };
    program.rules.iter().rfind(|it| it.name == rule).into_iter().flat_map(|rule| &rule.key).map(part).collect()
}

/// The same whether or not the detection shows its events.
fn fingerprint(detection: &str) -> u64 {
    let end = detection.find(r#","events":["#).unwrap_or(detection.len() - 1);
    FixedState::default().hash_one(&detection[..end])
}

/// A private rule's detection is not in the log, so its own events stand for it.
fn add_seqs(events: &[Value<'_>], seqs: &mut Vec<Seq>) {
    for event in events {
        match event {
            Value::Int(seq) => seqs.push(*seq as Seq),
            Value::Json(text) => match (json::items(text), json::members(text)) {
                (Some(items), _) => add_seqs(&items, seqs),
                (_, Some(mut members)) => add_seqs(members.remove("events").as_slice(), seqs),
                _ => {}
            },
            _ => {}
        }
    }
}

/// The rules that a `sys.RulesChanged` does not list as kept.
pub fn edited_rules(changes: &str) -> Vec<String> {
    let changes: serde_json::Value = serde_json::from_str(changes).unwrap_or_default();
    let lists = ["added", "changed", "removed"].into_iter().filter_map(|how| changes[how].as_array());
    lists.flatten().filter_map(|name| name.as_str()).map(str::to_owned).collect()
}

#[cfg(test)]
mod tests;
