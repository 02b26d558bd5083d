//! Gives logged events the types and groups of other `event` declarations than those that they were logged under.

use std::sync::Arc;

use foldhash::HashSet;

use crate::codec::{Batch, DecodeOptions, DecodePlan, Finisher, JsonEvent, Projector, Role, Row};
use crate::compile::rule::Declaration;
use crate::compile::{Program, declaration_fingerprint};
use crate::event::{Event, TypeId};

pub struct Reclassifier {
    plan: DecodePlan,
    projector: Projector,
    finisher: Finisher,
    batch: Batch,
    /// The declared types that an event keeps.
    kept: HashSet<String>,
    /// The other declared types, old and new. An event has one only if it fits the new declaration.
    declared: HashSet<String>,
}

impl Reclassifier {
    /// `None` if neither has any declarations.
    pub fn new(program: &Arc<Program>, running: &Program) -> Option<Reclassifier> {
        if program.declarations.is_empty() && running.declarations.is_empty() {
            return None;
        }
        // An event may have been logged under any earlier declarations, so it is classified again wherever that is sound.
        // The log has the declared type and the groups in place of the record's own fields of those names.
        let read = |declaration: &Declaration| -> Vec<String> {
            declaration
                .condition
                .reads()
                .fields()
                .map(|it| program.schema.paths()[it.field.index()].to_string())
                .collect()
        };
        let read_by_any: HashSet<String> = program.declarations.iter().flat_map(read).collect();
        let overwrites = |declaration: &&Declaration| {
            let mut searches = declaration.condition.searches();
            searches.any(|(_, regex)| regex.groups().any(|(_, name)| read_by_any.contains(name)))
        };
        // The first that fits wins, so one gives the same events only if all before it are the same too.
        let pairs = program.declarations.iter().zip(&running.declarations);
        let unchanged = pairs.take_while(|(new, old)| {
            declaration_fingerprint(new, &program.schema) == declaration_fingerprint(old, &running.schema)
        });
        let reading_type = program.declarations.iter().filter(|it| read(it).iter().any(|field| field == "type"));
        let kept = unchanged.map(|(new, _)| new).filter(overwrites).chain(reading_type).map(|it| it.name.clone());
        let declared = program.declarations.iter().chain(&running.declarations).map(|it| it.name.clone());
        let plan = DecodePlan::new(Arc::clone(program), DecodeOptions::default()).expect("its settings were sound");
        Some(Reclassifier {
            projector: Projector::for_plan(&plan),
            finisher: Finisher::default(),
            batch: Batch::default(),
            kept: kept.collect(),
            declared: declared.collect(),
            plan,
        })
    }

    /// For an input event. `None` if it keeps the type that it has.
    pub fn reclassify(&mut self, record: &JsonEvent<'_>) -> Option<Event<'_>> {
        if self.kept.contains(record.name) {
            return None;
        }
        let Reclassifier { plan, batch, .. } = self;
        let is_declared = self.declared.contains(record.name);
        let kind = if is_declared { TypeId::OTHER } else { plan.program.schema.type_id(record.name) };
        let JsonEvent { began, time, .. } = *record;
        batch.reset(0, plan.width());
        batch.from_json = true;
        batch.rows.push(Row { time, began, line: 0, kind, copies: 1, source: 0, role: Role::Typed, stamped: false });
        self.projector.append(record.name, record.json, &mut batch.cells, &mut batch.text);
        self.finisher.finish(batch, plan);
        Some(batch.event(0, plan.field_count()))
    }
}
