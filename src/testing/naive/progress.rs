//! How far one path has come through a pattern, and where an event or an instant takes it.

use std::cell::RefCell;
use std::rc::Rc;

use super::history::{Happening, History, Taken};
use crate::compile::rule::{AtomId, ConditionId, Link, Pattern, Rule, Select};
use crate::event::{Nanos, Schema};

/// One side of a choice. Its rivals share the verdict.
#[derive(Clone)]
pub struct Entrant {
    number: usize,
    verdict: Rc<RefCell<Option<Verdict>>>,
}

/// The turn that settled a choice, and who won then.
type Verdict = (u64, Vec<usize>);

/// What a finished part leaves in force until the path's next step.
#[derive(Clone, Default)]
pub struct Lingering {
    forbidden: Vec<AtomId>,
    entrants: Vec<Entrant>,
}

#[derive(Clone)]
pub enum Progress<'r> {
    Complete(Lingering),
    Event(AtomId),
    Instant(Nanos),
    Parallel(Vec<Progress<'r>>),
    Under(Operator<'r>, Rc<Progress<'r>>),
}

/// An operator whose operand is under way.
#[derive(Clone)]
pub enum Operator<'r> {
    FollowedBy(&'r [Link]),
    BeginsAfter(Nanos),
    EndsBy(Nanos),
    Unless(AtomId),
    Where(ConditionId),
    Alternative(Entrant),
    Round(Rounds<'r>, Option<Entrant>),
    Lingering(Lingering),
}

#[derive(Clone, Copy)]
pub struct Rounds<'r> {
    body: &'r Pattern,
    least: u32,
    most: Option<u32>,
    done: u32,
}

/// What became of a path, or of a part of one, in a turn.
#[derive(Clone, Default)]
pub struct Effects {
    pub taken: Vec<Taken>,
    pub stepped: bool,
    idle: Vec<Entrant>,
    finished: Vec<Entrant>,
}

/// One event or one instant, as one path sees it.
#[derive(Clone, Copy)]
pub struct Turn<'a> {
    pub rule: &'a Rule,
    pub schema: &'a Schema,
    pub number: u64,
    pub now: Nanos,
    pub event: Option<&'a Rc<Happening>>,
    pub taken: &'a [Taken],
}

impl Entrant {
    fn first() -> Entrant {
        Entrant { number: 0, verdict: Rc::default() }
    }

    fn rival(&self, number: usize) -> Entrant {
        Entrant { number, ..self.clone() }
    }

    fn is_beaten(&self, turn: u64, beats: impl Fn(usize) -> bool) -> bool {
        matches!(&*self.verdict.borrow(), Some((when, winners)) if *when == turn && winners.iter().any(|&w| beats(w)))
    }
}

impl Lingering {
    fn and(&self, later: &Lingering) -> Lingering {
        Lingering {
            forbidden: [&self.forbidden[..], &later.forbidden].concat(),
            entrants: [&self.entrants[..], &later.entrants].concat(),
        }
    }
}

impl Effects {
    fn and(&self, other: &Effects) -> Effects {
        Effects {
            taken: [&self.taken[..], &other.taken].concat(),
            stepped: self.stepped || other.stepped,
            idle: [&self.idle[..], &other.idle].concat(),
            finished: [&self.finished[..], &other.finished].concat(),
        }
    }

    /// Asked once every path of the key has had the turn: a rival won while this one stood still,
    /// or an alternative written earlier finished with it.
    pub fn lost_in(&self, turn: u64) -> bool {
        self.idle.iter().any(|own| own.is_beaten(turn, |winner| winner != own.number))
            || self.finished.iter().any(|own| own.is_beaten(turn, |winner| winner < own.number))
    }
}

impl<'r> Progress<'r> {
    pub fn first_due(&self) -> Option<Nanos> {
        match self {
            Progress::Instant(due) => Some(*due),
            Progress::Under(_, operand) => operand.first_due(),
            Progress::Parallel(sides) => sides.iter().filter_map(Progress::first_due).min(),
            Progress::Complete(_) | Progress::Event(_) => None,
        }
    }

    fn complete() -> Progress<'r> {
        Progress::Complete(Lingering::default())
    }

    fn parallel(sides: Vec<Progress<'r>>) -> Progress<'r> {
        let all = sides.iter().try_fold(Lingering::default(), |all, side| match side {
            Progress::Complete(lingering) => Some(all.and(lingering)),
            _ => None,
        });
        all.map_or(Progress::Parallel(sides), Progress::Complete)
    }
}

impl<'a> Turn<'a> {
    pub fn history<'h>(&'h self, taken: &'h [Taken]) -> History<'h> {
        History { rule: self.rule, schema: self.schema, taken, focus: None }
    }

    /// The event as `atom` would take it, if it fits.
    pub fn fit(&self, id: AtomId) -> Option<Taken> {
        let (atom, event) = (&self.rule.atoms[id as usize], self.event?);
        let taken = (atom.kind.map_or(!event.derived, |kind| self.schema.type_name(kind) == Some(&event.kind)))
            .then(|| Taken { turn: self.number, atom: id, event: Rc::clone(event) })?;
        let with_it = || [self.taken, std::slice::from_ref(&taken)].concat();
        atom.condition.as_ref().is_none_or(|condition| condition.holds(&self.history(&with_it()))).then_some(taken)
    }

    /// Every way to begin a pattern.
    pub fn begin<'r>(&self, pattern: &'r Pattern) -> Vec<Progress<'r>> {
        match *pattern {
            Pattern::Atom(atom) => vec![Progress::Event(atom)],
            Pattern::Wait(span) => vec![Progress::Instant(self.now + span.nanos)],
            Pattern::Not(atom) => vec![Progress::Complete(Lingering { forbidden: vec![atom], entrants: Vec::new() })],
            Pattern::Chain(ref links) => self.begin_links(links, Lingering::default()),
            Pattern::Repeat { ref body, least, most } => self.begin_round(Rounds { body, least, most, done: 0 }),
            Pattern::Within(ref body, span) => self.under(&Operator::EndsBy(self.now + span.nanos), self.begin(body)),
            Pattern::Unless(ref body, atom) => self.under(&Operator::Unless(atom), self.begin(body)),
            Pattern::Where(ref body, condition) => self.under(&Operator::Where(condition), self.begin(body)),
            Pattern::Both(ref sides) => {
                combinations(sides.iter().map(|side| self.begin(side))).into_iter().map(Progress::parallel).collect()
            }
            Pattern::Either(ref parts) => {
                let first = Entrant::first();
                let begin = |(number, part)| self.under(&Operator::Alternative(first.rival(number)), self.begin(part));
                parts.iter().enumerate().flat_map(begin).collect()
            }
        }
    }

    fn begin_links<'r>(&self, links: &'r [Link], lingering: Lingering) -> Vec<Progress<'r>> {
        let Some((link, rest)) = links.split_first() else { return vec![Progress::Complete(lingering)] };
        let mut ways = self.begin(&link.step);
        if link.strong && !self.taken.is_empty() {
            ways = self.under(&Operator::BeginsAfter(self.now), ways);
        }
        self.under(&Operator::FollowedBy(rest), self.under(&Operator::Lingering(lingering), ways))
    }

    fn begin_round<'r>(&self, rounds: Rounds<'r>) -> Vec<Progress<'r>> {
        if rounds.most == Some(rounds.done) {
            return vec![Progress::complete()];
        }
        let again = (rounds.done >= rounds.least).then(Entrant::first);
        let stop = again.as_ref().map(|again| Lingering { forbidden: Vec::new(), entrants: vec![again.rival(1)] });
        let mut ways = self.under(&Operator::Round(rounds, again), self.begin(rounds.body));
        ways.extend(stop.map(Progress::Complete));
        ways
    }

    /// Puts each way under the operator or, if the way is complete, goes on past the operator.
    fn under<'r>(&self, operator: &Operator<'r>, ways: Vec<Progress<'r>>) -> Vec<Progress<'r>> {
        let onward = |way| match way {
            Progress::Complete(lingering) => self.past(operator, lingering),
            way => vec![Progress::Under(operator.clone(), Rc::new(way))],
        };
        ways.into_iter().flat_map(onward).collect()
    }

    fn past<'r>(&self, operator: &Operator<'r>, lingering: Lingering) -> Vec<Progress<'r>> {
        match operator {
            Operator::FollowedBy(links) => self.begin_links(links, lingering),
            Operator::Round(rounds, entrant) => {
                entrant.iter().for_each(|entrant| self.win(entrant));
                self.under(
                    &Operator::Lingering(lingering),
                    self.begin_round(Rounds { done: rounds.done + 1, ..*rounds }),
                )
            }
            Operator::Alternative(entrant) => {
                self.win(entrant);
                vec![Progress::Complete(lingering)]
            }
            Operator::Where(id) if !self.rule.conditions[*id as usize].holds(&self.history(self.taken)) => Vec::new(),
            Operator::Lingering(earlier) => vec![Progress::Complete(earlier.and(&lingering))],
            _ => vec![Progress::Complete(lingering)],
        }
    }

    fn win(&self, entrant: &Entrant) {
        if self.rule.select != Select::Any {
            let mut verdict = entrant.verdict.borrow_mut();
            let (when, winners) = verdict.get_or_insert((self.number, Vec::new()));
            winners.extend((*when == self.number).then_some(entrant.number));
        }
    }

    /// Everything that `progress` can become in this turn. An event must begin after `floor`.
    pub fn advance<'r>(&self, progress: &Progress<'r>, floor: Nanos) -> Vec<(Progress<'r>, Effects)> {
        let still = || (progress.clone(), Effects::default());
        let step = |taken| (Progress::complete(), Effects { taken, stepped: true, ..Effects::default() });
        match progress {
            Progress::Complete(lingering) => {
                vec![(progress.clone(), Effects { idle: lingering.entrants.clone(), ..Effects::default() })]
            }
            Progress::Instant(due) if self.event.is_none() && *due == self.now => vec![step(Vec::new())],
            Progress::Instant(_) => vec![still()],
            Progress::Event(atom) => match self.fit(*atom).filter(|taken| taken.event.began > floor) {
                Some(taken) if self.rule.select == Select::Any => vec![step(vec![taken]), still()],
                Some(taken) => vec![step(vec![taken])],
                None => vec![still()],
            },
            Progress::Parallel(sides) => {
                let together = |sides: Vec<(Progress<'r>, Effects)>| {
                    let effects = sides.iter().fold(Effects::default(), |all, (_, effects)| all.and(effects));
                    (Progress::parallel(sides.into_iter().map(|(side, _)| side).collect()), effects)
                };
                combinations(sides.iter().map(|side| self.advance(side, floor))).into_iter().map(together).collect()
            }
            Progress::Under(Operator::EndsBy(deadline), _) if self.now > *deadline => Vec::new(),
            Progress::Under(operator, operand) => {
                let floor = if let Operator::BeginsAfter(later) = operator { *later } else { floor };
                let outcome = |(operand, effects): (_, Effects)| match effects.stepped {
                    true => self.after_step(operator, operand, effects),
                    false => self.after_rest(operator, operand, effects).into_iter().collect(),
                };
                self.advance(operand, floor).into_iter().flat_map(outcome).collect()
            }
        }
    }

    fn after_rest<'r>(
        &self,
        operator: &Operator<'r>,
        operand: Progress<'r>,
        mut effects: Effects,
    ) -> Option<(Progress<'r>, Effects)> {
        let (forbidden, entrants) = match operator {
            Operator::Unless(atom) => (std::slice::from_ref(atom), &[][..]),
            Operator::Alternative(entrant) | Operator::Round(_, Some(entrant)) => {
                (&[][..], std::slice::from_ref(entrant))
            }
            Operator::Lingering(lingering) => (&lingering.forbidden[..], &lingering.entrants[..]),
            _ => Default::default(),
        };
        effects.idle.extend_from_slice(entrants);
        let allowed = forbidden.iter().all(|&atom| self.fit(atom).is_none());
        allowed.then(|| (Progress::Under(operator.clone(), Rc::new(operand)), effects))
    }

    fn after_step<'r>(
        &self,
        operator: &Operator<'r>,
        operand: Progress<'r>,
        mut effects: Effects,
    ) -> Vec<(Progress<'r>, Effects)> {
        match (operator, &operand) {
            (Operator::Lingering(lingering), _) => {
                lingering.entrants.iter().for_each(|entrant| self.win(entrant));
                return vec![(operand, effects)];
            }
            (Operator::Alternative(entrant), Progress::Complete(_)) => effects.finished.push(entrant.clone()),
            _ => {}
        }
        let taken = [self.taken, &effects.taken].concat();
        let ways = Turn { taken: &taken, ..*self }.under(operator, vec![operand]);
        ways.into_iter().map(|way| (way, effects.clone())).collect()
    }
}

/// Every list with one item from each of the choices.
fn combinations<T: Clone>(choices: impl Iterator<Item = Vec<T>>) -> Vec<Vec<T>> {
    choices.fold(vec![Vec::new()], |lists, choice| {
        let longer = |list: &Vec<T>| choice.iter().map(|item| [list, std::slice::from_ref(item)].concat()).collect();
        lists.iter().flat_map::<Vec<_>, _>(longer).collect()
    })
}
