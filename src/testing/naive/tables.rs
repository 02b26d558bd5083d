//! One table: every event that it holds, and columns that are worked out afresh from them.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::rc::Rc;

use super::history::{History, NaiveEvent, Taken};
use crate::compile::expr::{Rows, TableName};
use crate::compile::rule::{AtomId, AtomRange, Rule};
use crate::compile::table::{REMOVED, TablePlan};
use crate::event::{Nanos, Path, Schema, Value, json};

type Key = Vec<String>;

/// Each row's latest change, by the table's name and the key.
#[derive(Clone, Default)]
pub struct NaiveRows(BTreeMap<(String, Key), Rc<NaiveEvent>>);

pub struct NaiveTable<'r> {
    rule: &'r Rule,
    plan: &'r TablePlan,
    schema: &'r Schema,
    held: BTreeMap<Key, Vec<Taken>>,
    turns: u64,
}

fn key_of(values: &[Value<'_>]) -> Option<Key> {
    values.iter().map(|value| (!value.is_missing()).then(|| value.identity().into_owned())).collect()
}

impl NaiveRows {
    fn row(&self, table: &TableName, key: &[Value<'_>]) -> Option<&Rc<NaiveEvent>> {
        self.0.get(&(table.name.clone(), key_of(key)?))
    }
}

impl Rows for NaiveRows {
    fn read(&self, table: &TableName, key: &[Value<'_>], column: &Path) -> Value<'_> {
        match self.row(table, key) {
            Some(row) if column.to_string() == "time" => Value::Time(row.time),
            Some(row) if column.0.is_empty() => {
                let member = |(name, value): &(String, Value<'_>)| format!("\"{name}\":{}", json::to_string(value));
                Value::Json(format!("{{{}}}", Vec::from_iter(row.fields.iter().map(member)).join(",")).into())
            }
            Some(row) => row.get(column),
            None => Value::Missing,
        }
    }

    fn has_row(&self, table: &TableName, key: &[Value<'_>]) -> bool {
        self.row(table, key).is_some()
    }

    fn has_address(&self, _: &TableName, _: IpAddr) -> bool {
        unreachable!("random cases have no addresses")
    }
}

impl<'r> NaiveTable<'r> {
    /// `None` unless the rule is a table from events.
    pub fn new(rule: &'r Rule, schema: &'r Schema) -> Option<Self> {
        Some(NaiveTable { rule, plan: rule.table_plan()?, schema, held: BTreeMap::new(), turns: 0 })
    }

    pub fn first_due(&self) -> Option<Nanos> {
        let oldest = self.held.values().map(|held| held[0].event.time).min()?;
        Some(oldest + self.plan.within?)
    }

    /// Its conditions look up `before`, and it changes `rows`.
    pub fn on_event(&mut self, event: &Rc<NaiveEvent>, before: &NaiveRows, rows: &mut NaiveRows) -> Option<NaiveEvent> {
        self.turns += 1;
        let key = key_of(&self.key_values(event))?;
        let mut held = self.held.get(&key).cloned().unwrap_or_default();
        if let Some(taken) = self.fit(self.plan.taken, event, before) {
            held.push(taken);
            held.drain(..held.len().saturating_sub(self.plan.keep.map_or(usize::MAX, |keep| keep as usize)));
        } else if self.fit(self.plan.removing, event, before).is_some() && !held.is_empty() {
            held.clear();
        } else {
            return None;
        }
        self.hold(key, held, event.time, rows)
    }

    pub fn on_instant(&mut self, now: Nanos, rows: &mut NaiveRows) -> Vec<NaiveEvent> {
        let Some(within) = self.plan.within else { return Vec::new() };
        let stays = |taken: &Taken| taken.event.time + within > now;
        let mut due: Vec<_> = self.held.clone().into_iter().filter(|(_, held)| !stays(&held[0])).collect();
        due.sort_by_key(|(_, held)| held[0].turn);
        due.into_iter()
            .filter_map(|(key, held)| self.hold(key, held.into_iter().filter(stays).collect(), now, rows))
            .collect()
    }

    fn history<'a>(&'a self, taken: &'a [Taken], rows: Option<&'a NaiveRows>) -> History<'a> {
        History { rule: self.rule, schema: self.schema, rows, taken, focus: None }
    }

    fn key_values(&self, event: &Rc<NaiveEvent>) -> Vec<Value<'static>> {
        let alone = [Taken { turn: 0, atom: AtomId::default(), event: Rc::clone(event) }];
        self.rule.key.iter().map(|part| part.value(&self.history(&alone, None)).into_owned()).collect()
    }

    fn fit(&self, atoms: AtomRange, event: &Rc<NaiveEvent>, before: &NaiveRows) -> Option<Taken> {
        atoms.iter().map(|atom| Taken { turn: self.turns, atom, event: Rc::clone(event) }).find(|taken| {
            let atom = &self.rule.atoms[taken.atom];
            let history = self.history(std::slice::from_ref(taken), Some(before));
            atom.kind.map_or(!event.derived, |kind| kind == self.schema.type_id(&event.kind))
                && atom.condition.as_ref().is_none_or(|condition| condition.holds(&history))
        })
    }

    /// Gives the key just these events, and gives back the change, if that is one.
    fn hold(&mut self, key: Key, held: Vec<Taken>, now: Nanos, rows: &mut NaiveRows) -> Option<NaiveEvent> {
        let address = (self.rule.name.clone(), key.clone());
        let before = rows.0.get(&address).cloned();
        let mut fields: Vec<(String, Value<'static>)> = match &before {
            Some(before) => before.fields[..self.rule.key.len()].into(),
            None => {
                let names = self.rule.key.iter().map(|part| part.path(self.schema).to_string());
                names.zip(self.key_values(&held[0].event)).collect()
            }
        };
        let history = self.history(&held, None);
        fields.extend(self.rule.emit.iter().map(|(name, column)| (name.clone(), column.value(&history).into_owned())));
        let mut change = NaiveEvent { kind: self.rule.name.clone(), began: now, time: now, derived: true, fields };
        if held.is_empty() {
            self.held.remove(&key);
            rows.0.remove(&address);
            change.fields.push((REMOVED.into(), Value::Bool(true)));
            return Some(change);
        }
        self.held.insert(key, held);
        let texts = |event: &NaiveEvent| Vec::from_iter(event.fields.iter().map(|(_, value)| json::to_string(value)));
        if before.is_some_and(|before| texts(&before) == texts(&change)) {
            return None;
        }
        rows.0.insert(address, Rc::new(change.clone()));
        Some(change)
    }
}
