//! Which partitions an event goes to, and the bytes that it travels as.

use serde::{Deserialize, Serialize};

use super::compiled_rules::CompiledRules;
use super::order::{OrderedItem, push_order_tag};
use super::placement::PINNED_PARTITION;
use super::{TaskError, envelope};
use crate::compile::rule::Rule;
use crate::compile::{Candidate, RuleId};
use crate::engine::RuleWarnings;
use crate::event::{Cell, Event, Header, Nanos, Origin, OwnedEvent, TextRange, Value};

/// In place of an event, it has an engine make changes of the new rows of its tables from files.
pub const ANNOUNCE_ROWS: &[u8] = &[];

/// An event apart from its time.
#[derive(Serialize, Deserialize)]
struct WireEvent<'a> {
    /// The rules that it is for, in running order.
    rules: Vec<u32>,
    type_number: u32,
    derived: bool,
    began: Nanos,
    #[serde(borrow)]
    fields: Vec<WireValue<'a>>,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
enum WireValue<'a> {
    Missing,
    Bool(bool),
    Int(i64),
    Float(f64),
    Spelled(f64, &'a str),
    Text(&'a str),
    Time(Nanos),
    Json(&'a str),
}

/// The engine of one level, in one partition.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Target {
    pub partition: u16,
    pub level: u32,
}

pub struct Router {
    partitions: u16,
    /// About events that reach no engine, for lack of a key.
    pub warnings: RuleWarnings,
    /// These three are only buffers, used again for each event.
    concerned: Vec<Candidate>,
    targets: Vec<(Target, RuleId)>,
    body: Vec<u8>,
}

impl Router {
    pub fn new(partitions: u16) -> Router {
        Router {
            partitions,
            warnings: RuleWarnings::default(),
            concerned: Vec::new(),
            targets: Vec::new(),
            body: Vec::new(),
        }
    }

    /// Gives `send` the encoded event once for each engine in which some rule has to see it.
    pub fn route(&mut self, rules: &CompiledRules, event: &Event<'_>, mut send: impl FnMut(Target, &[u8])) {
        let program = &rules.plan.program;
        self.targets.clear();
        for &Candidate { rule, .. } in program.dispatch.rules(event, &mut self.concerned) {
            if rules.is_pinned[rule] {
                // Its own engine gives it what other rules derive.
                if !event.header.derived || !rules.plan.is_derived[event.header.kind.index()] {
                    self.targets.push((Target { partition: PINNED_PARTITION, level: 0 }, rule));
                }
            } else if let Some(hash) = key_hash(&program.rules[rule], event) {
                let partition = (hash % u32::from(self.partitions)) as u16;
                self.targets.push((Target { partition, level: rules.levels[rule] }, rule));
            } else {
                self.warnings.add_keyless(program, rule, event);
            }
        }
        self.targets.sort_unstable();
        for group in self.targets.chunk_by(|(a, _), (b, _)| a == b) {
            let fields = rules.numbering.fields.iter();
            let wire_event = WireEvent {
                rules: group.iter().map(|(_, rule)| rule.0).collect(),
                type_number: rules.numbering.type_numbers[event.header.kind.index()],
                derived: event.header.derived,
                began: event.header.began,
                fields: fields.map(|field| WireValue::new(event.cells[field.index()], event.text)).collect(),
            };
            self.body.clear();
            envelope::append_bare(&wire_event, &mut self.body);
            let (target, _) = group[0];
            send(target, &self.body);
        }
    }
}

/// Stored state depends on this never changing. A rule with no key goes by its name, which spreads such rules out.
/// `None` if the event lacks a field of the key.
fn key_hash(rule: &Rule, event: &Event<'_>) -> Option<u32> {
    if rule.key.is_empty() {
        return Some(crc32fast::hash(rule.name.as_bytes()));
    }
    let mut hash = 0_u32;
    for part in &rule.key {
        let value = part.value(event);
        if value.is_missing() {
            return None;
        }
        hash = hash.wrapping_mul(31).wrapping_add(crc32fast::hash(value.identity().as_bytes()));
    }
    Some(hash)
}

/// Decodes what [`Router::route`] sent: an event for an engine, and the rules that it is for.
pub fn decode_event(rules: &CompiledRules, item: &OrderedItem) -> Result<(OwnedEvent, Vec<RuleId>), TaskError> {
    let WireEvent { rules: readers, type_number, derived, began, fields } = postcard::from_bytes(&item.body)?;
    let readers: Vec<RuleId> = readers.into_iter().map(RuleId).collect();
    let numbering = &rules.numbering;
    let kind = *numbering.types.get(type_number as usize).ok_or(TaskError::MismatchedEvent)?;
    if fields.len() != numbering.fields.len() || readers.iter().any(|rule| rule.index() >= rules.levels.len()) {
        return Err(TaskError::MismatchedEvent);
    }
    let mut cells = vec![Cell::Missing; rules.engine_program.schema.paths().len()];
    let mut text = String::new();
    for (id, field) in numbering.fields.iter().zip(fields) {
        cells[id.index()] = Cell::store(&field.to_value(), &mut text);
    }
    // Only timers are ranked by the tag.
    if let Some(tag_field) = rules.engine_program.whole_event_field
        && readers.iter().any(|rule| rules.has_timer[*rule])
    {
        let start = text.len() as u32;
        push_order_tag(item.at, &item.lineage, &mut text);
        cells[tag_field.index()] = Cell::Text(TextRange { start, end: text.len() as u32 });
    }
    let header = Header { kind, began, time: item.at.time, derived, origin: Origin::default() };
    Ok((OwnedEvent { header, cells, text }, readers))
}

impl<'a> WireValue<'a> {
    fn new(cell: Cell, text: &'a str) -> WireValue<'a> {
        match cell {
            Cell::Missing => WireValue::Missing,
            Cell::Bool(truth) => WireValue::Bool(truth),
            Cell::Int(integer) => WireValue::Int(integer),
            Cell::Float(float) => WireValue::Float(float),
            Cell::Spelled(near, range) => WireValue::Spelled(near, range.of(text)),
            Cell::Text(range) => WireValue::Text(range.of(text)),
            Cell::Time(time) => WireValue::Time(time),
            Cell::Json(range) => WireValue::Json(range.of(text)),
        }
    }

    fn to_value(self) -> Value<'a> {
        match self {
            WireValue::Missing => Value::Missing,
            WireValue::Bool(truth) => Value::Bool(truth),
            WireValue::Int(integer) => Value::Int(integer),
            WireValue::Float(float) => Value::Float(float),
            WireValue::Spelled(near, digits) => Value::Spelled(near, digits.into()),
            WireValue::Text(text) => Value::Text(text.into()),
            WireValue::Time(time) => Value::Time(time),
            WireValue::Json(text) => Value::Json(text.into()),
        }
    }
}
