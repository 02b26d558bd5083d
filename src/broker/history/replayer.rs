//! Feeds the log's input events, in the rules' order, to rules that were not running then.

use std::sync::Arc;

use super::reclassifier::Reclassifier;
use crate::broker::log::decoder::LogDecoder;
use crate::broker::log::segment::Class;
use crate::broker::matching::broker::NamedRows;
use crate::codec::JsonEvent;
use crate::compile::{Program, RuleId};
use crate::engine::{Engine, EngineOptions, Outputs};
use crate::event::{Nanos, Path};
use crate::pipeline::{Consumer, MatchStage, Output};

/// After it, the log's times start again from earlier.
pub const REWOUND: &str = "sys.Rewound";

/// A warning, if `new` rules read something that the log was not given under the `running` ones.
pub fn lacking_in_log(new: &Program, running: &Program) -> Option<&'static str> {
    let reads_name = |program: &Program| program.schema.field_id(&Path::of_input_name()).is_some();
    let warning = "the log has no `input_name()` for its events, since the running rules do not read that, \
                   so what depends on it sees none of the past";
    (reads_name(new) && !reads_name(running)).then_some(warning)
}

pub struct Replayer<O> {
    pub stage: MatchStage<O>,
    options: EngineOptions,
    decoder: LogDecoder,
    reclassifier: Option<Reclassifier>,
    /// By type, whether a rule makes it.
    is_derived: Vec<bool>,
    file_rows: NamedRows,
    /// The tables from files whose first rows are no changes for the rules that read them.
    pub quiet_tables: Vec<RuleId>,
    /// That of the first event since it began, or last began again.
    pub first_time: Option<Nanos>,
}

impl<O: Output> Replayer<O> {
    /// `running` are the rules that the events were logged under.
    pub fn new(
        program: &Arc<Program>,
        running: &Program,
        options: EngineOptions,
        file_rows: NamedRows,
        output: O,
    ) -> Self {
        let mut is_derived = vec![false; program.schema.type_count()];
        for rule in &program.rules {
            is_derived[rule.kind.index()] = true;
        }
        Replayer {
            stage: MatchStage::new(Engine::new(Arc::clone(program), options), output),
            options,
            decoder: LogDecoder::new(program),
            reclassifier: Reclassifier::new(program, running),
            is_derived,
            file_rows,
            quiet_tables: Vec::new(),
            first_time: None,
        }
    }

    /// For when events are missing, since a state that was built across them would be wrong.
    pub fn begin_again(&mut self) {
        if self.first_time.take().is_some() {
            self.stage.replace_engine(Engine::new(Arc::clone(self.stage.engine.program()), self.options));
        }
    }

    pub fn push(&mut self, record: &JsonEvent<'_>, class: &Class) {
        if record.name == REWOUND {
            return self.begin_again();
        }
        if !matches!(class, Class::Input | Class::Report) {
            return;
        }
        if self.first_time.is_none() {
            self.begin_at(record.time);
        }
        let reclassifier = self.reclassifier.as_mut().filter(|_| *class == Class::Input);
        let event = reclassifier.and_then(|it| it.reclassify(record)).or_else(|| self.decoder.decode(record, class));
        // The broker would reject an event that has the type of one of these rules.
        match event.filter(|event| !self.is_derived[event.header.kind.index()]) {
            Some(event) => self.stage.event(&event),
            None => self.stage.advance(record.time.saturating_sub(1)),
        }
    }

    fn begin_at(&mut self, time: Nanos) {
        self.first_time = Some(time);
        let engine = &mut self.stage.engine;
        for (name, rows) in &self.file_rows {
            if let Some(table) = engine.tables().named(name).map(|table| table.rule) {
                engine.set_rows(table, Arc::clone(rows));
            }
        }
        if !self.quiet_tables.is_empty() {
            engine.announce_rows(time, &|table| !self.quiet_tables.contains(&table), &mut Outputs::to(&mut |_| {}));
        }
    }

    /// Fires the timers before the broker's clock, as that has.
    pub fn finish_at(&mut self, clock: Nanos) {
        self.stage.advance(clock.saturating_sub(1));
    }
}
