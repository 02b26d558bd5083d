//! An edition, compiled: each rule's level in the cascade, and where an event has to go.

use std::sync::{Arc, Mutex, PoisonError, Weak};

use foldhash::HashMap;

use super::edition::Edition;
use super::place::{Item, push_tag};
use super::wire::{Broken, Cargo, Field, append};
use crate::codec::DecodePlan;
use crate::compile::rule::{Pattern, Rule};
use crate::compile::{CompileOptions, Concern, Program, RuleId};
use crate::engine::{Changes, Engine, EngineOptions, OVERFLOW};
use crate::event::{Cell, Event, FieldId, Header, Origin, OwnedEvent, Path, Schema, TextRange, TypeId};
use crate::optimisations::Optimisations;

pub struct Rulebook {
    pub edition: Edition,
    /// For the ingress. Its program says which rules an event concerns.
    pub plan: Arc<DecodePlan>,
    /// For the engines. The cell meant for a whole event holds the event's tag, so each detection shows its opener's.
    pub staged: Arc<Program>,
    /// What the rules themselves read.
    pub schema: Schema,
    /// By rule: 0 if it reads no other rule, else one more than the deepest that it reads.
    levels: Vec<u32>,
    pub depth: usize,
    /// By rule: a timer can complete it.
    rings: Vec<bool>,
    /// In the order of their names.
    fields: Vec<FieldId>,
    kinds: Vec<TypeId>,
    /// By type, its place in `kinds`.
    kind_numbers: Vec<u32>,
}

/// Compiles an edition once for all of a worker's tasks.
#[derive(Default)]
pub struct Shelf {
    optimisations: Optimisations,
    books: Mutex<Vec<Weak<Rulebook>>>,
}

impl Shelf {
    pub fn new(optimisations: Optimisations) -> Shelf {
        Shelf { optimisations, books: Mutex::default() }
    }

    pub(super) fn get(&self, edition: &Edition) -> Result<Arc<Rulebook>, Broken> {
        let mut books = self.books.lock().unwrap_or_else(PoisonError::into_inner);
        books.retain(|book| book.strong_count() > 0);
        if let Some(book) = books.iter().filter_map(Weak::upgrade).find(|book| book.edition == *edition) {
            return Ok(book);
        }
        let book = Arc::new(Rulebook::new(edition, self.optimisations)?);
        books.push(Arc::downgrade(&book));
        Ok(book)
    }

    /// Whether a cluster can run these rules.
    pub fn check(&self, edition: &Edition) -> Result<(), Broken> {
        self.get(edition).map(drop)
    }

    /// What a change of editions does to each rule's state.
    pub fn changes(&self, old: &Edition, new: &Edition) -> Result<Changes, Broken> {
        let (old, new) = (self.get(old)?, self.get(new)?);
        Ok(Engine::restore(Arc::clone(&new.staged), new.engine_options(), &old.engine().save())?.1)
    }
}

/// Working space for [`Rulebook::route`].
#[derive(Default)]
pub struct Routing {
    concerned: Vec<Concern>,
    /// Partition, level and rule.
    targets: Vec<(u16, u32, RuleId)>,
    body: Vec<u8>,
}

impl Rulebook {
    fn new(edition: &Edition, optimisations: Optimisations) -> Result<Rulebook, Broken> {
        let compile = |keep_events| {
            let options = CompileOptions { keep_events, optimisations, ..CompileOptions::default() };
            Program::new(edition.sources(), &options)
                .map_err(|_| Broken("the cluster's rules do not compile with this build; use a newer Cantab".into()))
        };
        let (mut program, staged) = (compile(false)?, compile(true)?.without_cascade());
        let schema = program.schema.clone();
        if schema.type_id(OVERFLOW) != TypeId::OTHER {
            return Err(Broken(format!("a cluster's rules cannot read `{OVERFLOW}`; its metrics count overflows")));
        }
        // Events that wait for their turn are saved, and read again for changed rules, by these two.
        program.schema.add_field(&Path::name("type"));
        program.schema.add_field(&Path::default());

        let mut fields: Vec<_> = (0..schema.paths().len() as u32).map(FieldId).collect();
        fields.sort_by_key(|field| &schema.paths()[field.index()]);
        let mut kinds: Vec<_> = (0..schema.type_count() as u32).map(TypeId).collect();
        kinds.sort_by_key(|kind| schema.type_name(*kind));
        let mut kind_numbers = vec![0; kinds.len()];
        (0..).zip(&kinds).for_each(|(number, kind)| kind_numbers[kind.index()] = number);
        let levels = levels(&program.rules);
        Ok(Rulebook {
            edition: edition.clone(),
            depth: levels.iter().max().map_or(1, |deepest| *deepest as usize + 1),
            rings: program.rules.iter().map(|rule| has_timer(&rule.pattern)).collect(),
            plan: Arc::new(DecodePlan::new(Arc::new(program), edition.clock.decoding()).map_err(Broken)?),
            staged: Arc::new(staged),
            schema,
            levels,
            fields,
            kinds,
            kind_numbers,
        })
    }

    pub fn engine_options(&self) -> EngineOptions {
        EngineOptions { max_attempts: self.edition.max_attempts }
    }

    pub fn engine(&self) -> Engine {
        Engine::new(Arc::clone(&self.staged), self.engine_options())
    }

    pub fn levels_by_name(&self) -> HashMap<&str, usize> {
        self.staged.rules.iter().zip(&self.levels).map(|(rule, level)| (&rule.name[..], *level as usize)).collect()
    }

    /// Gives `send` the event once for each partition and level at which some rule has to see it.
    pub fn route(&self, event: &Event<'_>, partitions: u16, room: &mut Routing, mut send: impl FnMut(u16, u32, &[u8])) {
        let program = &self.plan.program;
        room.targets.clear();
        for &Concern { rule: id, .. } in program.dispatch.rules(event, &mut room.concerned) {
            let partition = key_hash(&program.rules[id as usize], event).map(|hash| hash % u32::from(partitions));
            room.targets.extend(partition.map(|partition| (partition as u16, self.levels[id as usize], id)));
        }
        room.targets.sort_unstable();
        for targets in room.targets.chunk_by(|a, b| (a.0, a.1) == (b.0, b.1)) {
            let cargo = Cargo {
                rules: targets.iter().map(|target| target.2).collect(),
                kind: self.kind_numbers[event.header.kind.index()],
                derived: event.header.derived,
                began: event.header.began,
                fields: self.fields.iter().map(|field| Field::of(event.cells[field.index()], event.text)).collect(),
            };
            room.body.clear();
            append(&cargo, &mut room.body);
            send(targets[0].0, targets[0].1, &room.body);
        }
    }

    /// An event that [`Rulebook::route`] sent, for an engine, and the rules that it is for.
    pub fn unpack(&self, item: &Item) -> Result<(OwnedEvent, Vec<RuleId>), Broken> {
        let Cargo { rules, kind, derived, began, fields } = postcard::from_bytes(&item.body)?;
        let fits = fields.len() == self.fields.len() && rules.iter().all(|rule| (*rule as usize) < self.levels.len());
        let Some(&kind) = self.kinds.get(kind as usize).filter(|_| fits) else {
            return Err(Broken("an event does not fit the rules; do all workers run one build?".into()));
        };
        let (mut cells, mut text) = (vec![Cell::Missing; self.staged.schema.paths().len()], String::new());
        for (id, field) in self.fields.iter().zip(fields) {
            cells[id.index()] = Cell::store(&field.value(), &mut text);
        }
        if let Some(tag) = self.staged.whole.filter(|_| rules.iter().any(|rule| self.rings[*rule as usize])) {
            let start = text.len() as u32;
            push_tag(item.mark, &item.lineage, &mut text);
            cells[tag.index()] = Cell::Text(TextRange { start, end: text.len() as u32 });
        }
        let header = Header { kind, began, time: item.mark.time, derived, origin: Origin::default() };
        Ok((OwnedEvent { header, cells, text }, rules))
    }
}

/// Stored state depends on this never changing. A rule with no key goes by its name, which spreads such rules out.
fn key_hash(rule: &Rule, event: &Event<'_>) -> Option<u32> {
    if rule.key.is_empty() {
        return Some(crc32fast::hash(rule.name.as_bytes()));
    }
    rule.key.iter().try_fold(0_u32, |hash, &field| {
        let value = Some(event.field(field)).filter(|value| !value.is_missing())?;
        Some(hash.wrapping_mul(31).wrapping_add(crc32fast::hash(value.identity().as_bytes())))
    })
}

/// `rules` is in running order.
fn levels(rules: &[Rule]) -> Vec<u32> {
    let mut by_kind: HashMap<TypeId, u32> = HashMap::default();
    let level = |rule: &Rule| {
        let sources = rule.atoms.iter().filter_map(|atom| by_kind.get(&atom.kind?));
        let level = sources.max().map_or(0, |deepest| deepest + 1);
        by_kind.insert(rule.kind, level);
        level
    };
    rules.iter().map(level).collect()
}

fn has_timer(pattern: &Pattern) -> bool {
    match pattern {
        Pattern::Wait(_) => true,
        Pattern::Atom(_) | Pattern::Not(_) => false,
        Pattern::Chain(links) => links.iter().any(|link| has_timer(&link.step)),
        Pattern::Either(parts) | Pattern::Both(parts) => parts.iter().any(has_timer),
        Pattern::Repeat { body, .. } => has_timer(body),
        Pattern::Within(body, _) | Pattern::Unless(body, _) | Pattern::Where(body, _) => has_timer(body),
    }
}
