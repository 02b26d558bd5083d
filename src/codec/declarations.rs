//! `event Name where COND`: gives a record the type of the first declaration that fits, and its groups as fields.
//!
//! Most declarations require a `matches` or a `like` of one field. Those run as one automaton, so that fifty cost
//! about as much as five.

use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::nfa::thompson::{self, WhichCaptures};
use regex_automata::{Anchored, MatchKind, util::start};
use regex_syntax::hir::{Dot, Hir, Look, Repetition};

use super::batch::{Batch, Role};
use super::capturer::Capturer;
use super::plan::DecodePlan;
use super::raw_field::{DecimalMark, RawField};
use crate::compile::Program;
use crate::compile::expr::{Attribute, Expr, ExprKind, Subject};
use crate::event::{Cell, Event, FieldId, Path, Value};
use crate::optimisations::{Optimisation, Optimisations};

/// The most memory for one automaton, and for the states that a thread has worked out from it.
const MAX_AUTOMATON: usize = 32 << 20;

#[derive(Default)]
pub struct Declarations {
    searches: Vec<Search>,
    /// The declarations that no search covers, in order.
    unsearched: Vec<u32>,
    /// For each declaration, whether its search is its whole condition.
    decided: Vec<bool>,
    /// Whether any of them reads an event's time.
    pub read_time: bool,
}

/// Looks for the patterns of several declarations in one field at once.
struct Search {
    field: FieldId,
    automaton: DFA,
    /// By pattern.
    declarations: Vec<u32>,
}

impl Declarations {
    pub fn new(program: &Program, optimisations: Optimisations) -> Declarations {
        let conditions = || program.declarations.iter().map(|declaration| &declaration.condition);
        let mut made = Declarations {
            read_time: conditions().any(|condition| condition.reads().has_time()),
            decided: vec![false; program.declarations.len()],
            ..Declarations::default()
        };
        let mut by_field = std::collections::BTreeMap::<FieldId, (Vec<u32>, Vec<Hir>)>::new();
        for (number, condition) in (0..).zip(conditions()) {
            let required = match &condition.kind {
                ExprKind::And(all) => all.iter().find_map(search_of),
                _ => search_of(condition),
            };
            match required {
                Some((field, pattern)) if optimisations.has(Optimisation::JointSearch) => {
                    let (numbers, patterns) = by_field.entry(field).or_default();
                    numbers.push(number);
                    patterns.push(pattern);
                }
                _ => made.unsearched.push(number),
            }
        }
        for (field, (declarations, patterns)) in by_field {
            let Some(automaton) = automaton_of(&patterns) else {
                made.unsearched.extend(declarations);
                continue;
            };
            for &number in &declarations {
                let condition = &program.declarations[number as usize].condition;
                made.decided[number as usize] = !matches!(condition.kind, ExprKind::And(_));
            }
            made.searches.push(Search { field, automaton, declarations });
        }
        made.unsearched.sort_unstable();
        made
    }
}

/// The field that a `matches` or a constant `like` tests, and its pattern.
fn search_of(condition: &Expr) -> Option<(FieldId, Hir)> {
    let (tested, pattern) = match &condition.kind {
        ExprKind::Matches(tested, regex) => (tested, Hir::clone(&regex.hir)),
        ExprKind::Like(tested, wildcard) => (tested, wildcard_pattern(&wildcard.constant()?.text()?)),
        _ => return None,
    };
    let ExprKind::Read(Subject::This, Attribute::Field(field)) = tested.kind else { return None };
    Some((field, pattern))
}

fn wildcard_pattern(wildcard: &str) -> Hir {
    let pieces = wildcard.trim_matches('*').chars().map(|character| match character {
        '*' => Hir::repetition(Repetition { min: 0, max: None, greedy: true, sub: Hir::dot(Dot::AnyChar).into() }),
        '?' => Hir::dot(Dot::AnyChar),
        _ => Hir::literal(character.to_string().into_bytes()),
    });
    let mut pieces: Vec<Hir> = pieces.collect();
    if !wildcard.starts_with('*') {
        pieces.insert(0, Hir::look(Look::Start));
    }
    if !wildcard.ends_with('*') {
        pieces.push(Hir::look(Look::End));
    }
    Hir::concat(pieces)
}

fn automaton_of(patterns: &[Hir]) -> Option<DFA> {
    // An empty match may fall inside a character, which only a full search knows to pass over.
    let can_split_a_character = |pattern: &Hir| {
        pattern.properties().minimum_len() == Some(0) && pattern.properties().look_set().contains_word()
    };
    if patterns.iter().any(can_split_a_character) {
        return None;
    }
    let config = thompson::Config::new().which_captures(WhichCaptures::None).nfa_size_limit(Some(MAX_AUTOMATON));
    let states = thompson::Compiler::new().configure(config).build_many_from_hir(patterns).ok()?;
    let config = DFA::config().match_kind(MatchKind::All).cache_capacity(MAX_AUTOMATON);
    DFA::builder().configure(config).build_from_nfa(states).ok()
}

impl Search {
    /// Adds each declaration whose pattern is in `text`, some of them more than once.
    fn run(&self, text: &str, cache: &mut Cache, found: &mut Vec<u32>) {
        const NEVER_FAILS: &str = "it has no bytes to quit at and no limit on clearing its cache";
        let automaton = &self.automaton;
        let mut state = automaton.start_state(cache, &start::Config::new().anchored(Anchored::No)).expect(NEVER_FAILS);
        let mut last_noted = None;
        let mut note = |state, cache: &Cache| {
            // A state's id means something else once the cache has been cleared.
            let current = Some((state, cache.clear_count()));
            if current != last_noted {
                last_noted = current;
                let patterns =
                    (0..automaton.match_len(cache, state)).map(|at| automaton.match_pattern(cache, state, at));
                found.extend(patterns.map(|pattern| self.declarations[pattern]));
            }
        };
        for &byte in text.as_bytes() {
            state = automaton.next_state(cache, state, byte).expect(NEVER_FAILS);
            if state.is_tagged() {
                if state.is_dead() {
                    return;
                } else if state.is_match() {
                    note(state, cache);
                }
            }
        }
        state = automaton.next_eoi_state(cache, state).expect(NEVER_FAILS);
        if state.is_match() {
            note(state, cache);
        }
    }
}

/// A `matches` with groups that something reads.
struct Groups {
    /// Its position among its declaration's searches.
    search: usize,
    capturer: Capturer,
    named: Vec<NamedGroup>,
}

struct NamedGroup {
    number: usize,
    name: String,
    /// Present if a rule reads it.
    cell: Option<usize>,
}

/// A field that a declaration gives to a record.
pub struct AddedField {
    /// Empty unless whole events are wanted.
    pub name: String,
    cell: Option<usize>,
    pub value: Cell,
}

/// One thread's working space.
pub struct Classifier {
    caches: Vec<Cache>,
    candidates: Vec<u32>,
    /// By declaration, made when it first fits.
    groups: Vec<Option<Vec<Groups>>>,
    tested: String,
    /// What the last record gained.
    pub added: Vec<AddedField>,
}

impl Classifier {
    pub fn new(plan: &DecodePlan) -> Classifier {
        let caches = plan.declarations.searches.iter().map(|search| search.automaton.create_cache()).collect();
        let groups = plan.program.declarations.iter().map(|_| None).collect();
        Classifier { caches, groups, candidates: Vec::new(), tested: String::new(), added: Vec::new() }
    }

    pub fn classify(&mut self, batch: &mut Batch, row: usize, plan: &DecodePlan) {
        self.added.clear();
        let Some(number) = self.first_fit(&batch.event(row, plan.cell_slots.len()), plan) else { return };
        let declaration = &plan.program.declarations[number];
        let keeps_names = plan.whole_cell.is_some();
        let name_of = |name: &str| if keeps_names { name.to_owned() } else { String::new() };
        for groups in self.groups[number].get_or_insert_with(|| groups_of(&declaration.condition, plan)) {
            let event = batch.event(row, plan.cell_slots.len());
            let tested = declaration.condition.searches().nth(groups.search).map(|(tested, _)| tested.value(&event));
            let Some(tested) = tested.as_ref().and_then(Value::text) else { continue };
            self.tested.clear();
            self.tested.push_str(&tested);
            if groups.capturer.search(&self.tested) {
                for NamedGroup { number, name, cell } in &groups.named {
                    let value = groups.capturer.group(*number, &self.tested).store(DecimalMark::Point, &mut batch.text);
                    self.added.push(AddedField { name: name_of(name), cell: *cell, value });
                }
            }
        }
        if plan.type_cell.is_some() || keeps_names {
            let value = RawField::Text(&declaration.name).store(DecimalMark::Point, &mut batch.text);
            self.added.push(AddedField { name: name_of("type"), cell: plan.type_cell, value });
        }
        // Where two searches have a group of one name, the one with a value is written last, and so wins.
        self.added.sort_by_key(|field| field.value != Cell::Missing);
        for AddedField { cell, value, .. } in &self.added {
            if let Some(cell) = cell {
                batch.cells[row * batch.width + cell] = *value;
            }
        }
        batch.rows[row].kind = declaration.kind;
        batch.rows[row].role = Role::Typed;
    }

    fn first_fit(&mut self, event: &Event<'_>, plan: &DecodePlan) -> Option<usize> {
        let Declarations { searches, unsearched, decided, .. } = &plan.declarations;
        self.candidates.clone_from(unsearched);
        for (search, cache) in searches.iter().zip(&mut self.caches) {
            if let Some(text) = event.field(search.field).text() {
                search.run(&text, cache, &mut self.candidates);
            }
        }
        self.candidates.sort_unstable();
        self.candidates.dedup();
        let mut candidates = self.candidates.iter().map(|number| *number as usize);
        candidates.find(|number| decided[*number] || plan.program.declarations[*number].condition.holds(event))
    }
}

fn groups_of(condition: &Expr, plan: &DecodePlan) -> Vec<Groups> {
    let cell_of = |name: &str| {
        let dotted = || Path(name.split('.').flat_map(|step| Path::name(step).0).collect());
        let schema = &plan.program.schema;
        schema.field_id(&Path::name(name)).or_else(|| schema.field_id(&dotted())).map(FieldId::index)
    };
    let mut all = Vec::new();
    for (search, (_, regex)) in condition.searches().enumerate() {
        let named = regex.groups().map(|(number, name)| NamedGroup { number, name: name.into(), cell: cell_of(name) });
        let named: Vec<_> = named.filter(|group| group.cell.is_some() || plan.whole_cell.is_some()).collect();
        if !named.is_empty() {
            all.push(Groups { search, capturer: Capturer::new(regex), named });
        }
    }
    all
}
