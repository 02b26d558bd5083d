//! Finds the first `event Name where COND` that a record fits.
//!
//! Most declarations require a `matches` or a `like` of one field. Those run as one automaton, so that fifty cost
//! about as much as five.

use regex_automata::hybrid::dfa::{Cache, DFA};
use regex_automata::nfa::thompson::{self, WhichCaptures};
use regex_automata::{Anchored, MatchKind, util::start};
use regex_syntax::hir::{Dot, Hir, Look, Repetition};

use crate::compile::Program;
use crate::compile::expr::wildcard::Case;
use crate::compile::expr::{Attribute, Expr, ExprKind, Subject};
use crate::event::{Event, FieldId, TypeId};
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

/// One thread's working space.
pub struct SearchSpace {
    caches: Vec<Cache>,
    candidates: Vec<u32>,
    /// For each declaration, whether some record is known to fit it.
    has_fitted: Vec<bool>,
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
            let may_give_up = automaton.get_nfa().look_set_any().contains_word_unicode();
            for &number in &declarations {
                let condition = &program.declarations[number as usize].condition;
                made.decided[number as usize] = !may_give_up && !matches!(condition.kind, ExprKind::And(_));
            }
            made.searches.push(Search { field, automaton, declarations });
        }
        made.unsearched.sort_unstable();
        made
    }

    pub fn search_space(&self) -> SearchSpace {
        let caches = self.searches.iter().map(|search| search.automaton.create_cache()).collect();
        SearchSpace { caches, candidates: Vec::new(), has_fitted: vec![false; self.decided.len()] }
    }

    /// The index in `program.declarations` of the first that `event` fits.
    pub fn first_fit(&self, event: &Event<'_>, program: &Program, space: &mut SearchSpace) -> Option<usize> {
        space.candidates.clone_from(&self.unsearched);
        for (search, cache) in self.searches.iter().zip(&mut space.caches) {
            if let Some(text) = event.field(search.field).text() {
                search.run(&text, cache, &mut space.candidates);
            }
        }
        space.candidates.sort_unstable();
        space.candidates.dedup();
        let mut candidates = space.candidates.iter().map(|number| *number as usize);
        candidates.find(|number| self.fits(*number, event, program))
    }

    fn fits(&self, candidate: usize, event: &Event<'_>, program: &Program) -> bool {
        self.decided[candidate] || program.declarations[candidate].condition.holds(event)
    }

    /// Follows [`Declarations::first_fit`], which gave `first`. Gives the types of the later declarations that the event is
    /// the first to fit.
    pub fn newly_shadowed(
        &self,
        first: usize,
        event: &Event<'_>,
        program: &Program,
        space: &mut SearchSpace,
    ) -> Vec<TypeId> {
        space.has_fitted[first] = true;
        let mut shadowed = Vec::new();
        for later in space.candidates.iter().map(|number| *number as usize).filter(|number| *number > first) {
            if !space.has_fitted[later] && self.fits(later, event, program) {
                space.has_fitted[later] = true;
                shadowed.push(program.declarations[later].kind);
            }
        }
        shadowed
    }
}

/// The field that a `matches` or a constant `like` tests, and its pattern.
fn search_of(condition: &Expr) -> Option<(FieldId, Hir)> {
    let (tested, pattern) = match &condition.unnamed().kind {
        ExprKind::Matches(tested, regexes) if let [regex] = &regexes[..] => (tested, regex.hir()),
        ExprKind::Like(tested, wildcard, Case::Matters) => (tested, wildcard_pattern(&wildcard.constant()?.text()?)),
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
    let config = DFA::config().match_kind(MatchKind::All).cache_capacity(MAX_AUTOMATON).unicode_word_boundary(true);
    DFA::builder().configure(config).build_from_nfa(states).ok()
}

impl Search {
    /// Adds each declaration whose pattern is in `text`, some of them more than once.
    fn run(&self, text: &str, cache: &mut Cache, found: &mut Vec<u32>) {
        const NEVER_FAILS: &str = "it has no limit on clearing its cache";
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
                } else if state.is_quit() {
                    // It can judge `\b` only beside ASCII, so each declaration has to be tested.
                    return found.extend(&self.declarations);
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
