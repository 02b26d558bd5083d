//! What the cascade does when it is a table's turn, and how a table's changes go on from there.

use super::cascade::{Cascade, Outputs};
use super::derived::DerivedQueue;
use super::detection::Detection;
use super::scope::EventScope;
use super::state::ids::{Handle, TableId};
use super::state::key_text::key_of;
use super::tables::from_events::TableTurn;
use super::tables::{Contents, RowView, TableState, Tables};
use super::timers::{NEVER, Timer};
use crate::compile::rule::AtomRange;
use crate::compile::{Program, RuleId};
use crate::event::Event;

impl Cascade {
    #[inline(never)]
    pub fn give_to_table(&mut self, rule: RuleId, event: &Event<'_>, program: &Program, outputs: &mut Outputs<'_>) {
        let definition = &program.rules[rule];
        let Some(plan) = definition.table_plan() else { return };
        let state = &mut self.rules[rule];
        state.event_number = state.event_number.next().max(self.least_event_number);
        let scope = EventScope { rows: Some(&self.tables), ..EventScope::of(event) };
        let fits = |atoms: AtomRange| {
            atoms.iter().map(|atom| &definition.atoms[atom]).any(|atom| {
                atom.kind.map_or(!event.header.derived, |kind| kind == event.header.kind)
                    && atom.condition.as_ref().is_none_or(|condition| condition.holds(&scope))
            })
        };
        let is_taken = fits(plan.taken);
        if !is_taken && !fits(plan.removing) {
            return;
        }
        let Some(key) = key_of(event, &definition.key, &mut self.buffers.key_text, || None) else {
            state.tally.keyless += 1;
            return self.warnings.add_keyless(program, rule, event);
        };
        let Contents::Events(table) = &mut self.tables[state.table].contents else { return };
        let turn = TableTurn { rule: definition, plan, now: self.clock, event_number: state.event_number.0 };
        if is_taken {
            let dropped = table.take(&turn, key, event, self.options.max_rows);
            self.count_dropped(rule, dropped);
        } else {
            table.remove(&turn, key.text);
        }
        self.finish_table_turn(rule, program, outputs);
    }

    #[inline(never)]
    pub fn fire_table_timer(&mut self, rule: RuleId, program: &Program, outputs: &mut Outputs<'_>) {
        let definition = &program.rules[rule];
        let contents = &mut self.tables[self.rules[rule].table].contents;
        let (Some(plan), Contents::Events(table)) = (definition.table_plan(), contents) else { return };
        table.alarm = NEVER;
        table.expire(&TableTurn { rule: definition, plan, now: self.clock, event_number: 0 });
        self.finish_table_turn(rule, program, outputs);
    }

    #[inline]
    pub fn count_dropped(&mut self, rule: RuleId, count: u64) {
        if count > 0 {
            self.rules[rule].tally.dropped += count;
            self.overflowed.push(rule);
        }
    }

    /// Sets the table's timer, and passes its changes on.
    #[inline]
    pub fn finish_table_turn(&mut self, rule: RuleId, program: &Program, outputs: &mut Outputs<'_>) {
        let id = self.rules[rule].table;
        let contents = &mut self.tables[id].contents;
        let (Some(plan), Contents::Events(table)) = (program.rules[rule].table_plan(), contents) else { return };
        let due = table.first_due(plan);
        if due < table.alarm {
            table.alarm = due;
            self.timers.push(Timer { due, rule, target: Handle::NONE });
        }
        self.rules[rule].tally.detections += table.changed.len() as u64;
        if self.tables.changed.last() != Some(&id) {
            self.tables.changed.push(id);
        }
        let state = &self.tables[id];
        if let (true, Contents::Events(table)) = (is_read(state, program), &state.contents) {
            for &row in &table.changed {
                pass_on(
                    &state.latest_change(&table.rows, row),
                    state,
                    &self.tables,
                    &mut self.derived,
                    program,
                    outputs,
                );
            }
        }
        if let Contents::Events(table) = &mut self.tables[id].contents {
            table.changed.clear();
        }
    }

    /// Makes changes, at the clock, of what is new in the tables from files. That is a moment of its own. The others
    /// than those that `is_passed_on` chooses only note the time.
    #[cold]
    pub fn announce_rows(
        &mut self,
        is_passed_on: &dyn Fn(RuleId) -> bool,
        program: &Program,
        outputs: &mut Outputs<'_>,
    ) {
        self.tables.end_moment();
        self.tables.has_news = false;
        let now = self.clock;
        let mut all_news: Vec<(TableId, _)> = Vec::new();
        for id in self.tables.ids() {
            let TableState { rule, contents: Contents::File(table), .. } = &mut self.tables[id] else { continue };
            if !table.is_loaded {
                self.warnings.add_unloaded(program, *rule, now);
            }
            all_news.push((id, table.announce(now)));
        }
        for (id, (rows, gone)) in all_news {
            let rule = self.tables[id].rule;
            self.rules[rule].tally.detections += (rows.len() + gone.len()) as u64;
            self.deliver_all_before(rule, program, outputs);
            let state = &self.tables[id];
            let Contents::File(table) = &state.contents else { continue };
            if is_passed_on(rule) && is_read(state, program) {
                let changes = rows.iter().map(|row| state.file_change(table, *row as usize));
                for change in changes.chain(gone.iter().map(|key| state.file_removal(key, now))) {
                    pass_on(&change, state, &self.tables, &mut self.derived, program, outputs);
                }
            }
        }
        self.finish(program, outputs);
    }
}

#[inline]
fn is_read(table: &TableState, program: &Program) -> bool {
    table.is_watched || program.dispatch.is_read(program.rules[table.rule].kind)
}

fn pass_on(
    row: &RowView<'_>,
    table: &TableState,
    tables: &Tables,
    derived: &mut DerivedQueue,
    program: &Program,
    outputs: &mut Outputs<'_>,
) {
    let change = Detection { tables: Some(tables), ..row.as_change(row.time.unwrap_or_default()) };
    if table.is_watched {
        (outputs.sink)(&change);
    }
    derived.push(&change, program.rules[table.rule].kind, program);
}
