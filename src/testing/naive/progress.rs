//! How far one path has come through a pattern, and where an event or an instant takes it.

use std::cell::RefCell;
use std::rc::Rc;

use super::history::{History, NaiveEvent, Taken};
use super::tables::NaiveRows;
use crate::compile::rule::{AtomId, AtomRange, ConditionId, Duration, Length, Link, Pattern, Rule, Select};
use crate::event::{Nanos, Schema};

/// One side of a choice. Its rivals share the verdict.
#[derive(Clone)]
pub struct Arm {
    number: usize,
    verdict: Rc<RefCell<Option<Verdict>>>,
}

/// How a choice was settled.
struct Verdict {
    turn: u64,
    /// The numbers of the arms that won in that turn.
    winners: Vec<usize>,
}

/// What a finished part leaves in force until the path's next step.
#[derive(Clone, Default)]
pub struct Carryover {
    forbidden: Vec<AtomId>,
    arms: Vec<Arm>,
}

#[derive(Clone)]
pub enum Progress<'r> {
    Complete(Carryover),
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
    Unless(AtomRange),
    Where(ConditionId),
    Alternative(Arm),
    Round(Rounds<'r>, Option<Arm>),
    Carryover(Carryover),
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
    idle: Vec<Arm>,
    finished: Vec<Arm>,
}

/// One event or one instant, as one path sees it.
#[derive(Clone, Copy)]
pub struct Turn<'a> {
    pub rule: &'a Rule,
    pub schema: &'a Schema,
    pub rows: &'a NaiveRows,
    pub number: u64,
    pub now: Nanos,
    pub event: Option<&'a Rc<NaiveEvent>>,
    pub taken: &'a [Taken],
}

impl Arm {
    fn first() -> Arm {
        Arm { number: 0, verdict: Rc::default() }
    }

    fn rival(&self, number: usize) -> Arm {
        Arm { number, ..self.clone() }
    }

    fn is_beaten(&self, turn: u64, beats: impl Fn(usize) -> bool) -> bool {
        match &*self.verdict.borrow() {
            Some(verdict) => verdict.turn == turn && verdict.winners.iter().any(|&winner| beats(winner)),
            None => false,
        }
    }
}

impl Carryover {
    fn and(&self, later: &Carryover) -> Carryover {
        Carryover {
            forbidden: [&self.forbidden[..], &later.forbidden].concat(),
            arms: [&self.arms[..], &later.arms].concat(),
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
        Progress::Complete(Carryover::default())
    }

    fn parallel(sides: Vec<Progress<'r>>) -> Progress<'r> {
        let all = sides.iter().try_fold(Carryover::default(), |all, side| match side {
            Progress::Complete(carryover) => Some(all.and(carryover)),
            _ => None,
        });
        all.map_or(Progress::Parallel(sides), Progress::Complete)
    }
}

impl<'a> Turn<'a> {
    pub fn history<'h>(&'h self, taken: &'h [Taken]) -> History<'h> {
        History { rule: self.rule, schema: self.schema, rows: Some(self.rows), taken, focus: None }
    }

    /// The event as `atom` would take it, if it fits.
    pub fn fit(&self, id: AtomId) -> Option<Taken> {
        let atom = &self.rule.atoms[id];
        let event = self.event?;
        let has_type = atom.kind.map_or(!event.derived, |kind| self.schema.type_name(kind) == Some(&event.kind));
        if !has_type {
            return None;
        }
        let taken = Taken { turn: self.number, atom: id, event: Rc::clone(event) };
        if let Some(condition) = &atom.condition {
            let with_it = [self.taken, std::slice::from_ref(&taken)].concat();
            if !condition.holds(&self.history(&with_it)) {
                return None;
            }
        }
        Some(taken)
    }

    /// When a duration that starts now ends. `None` if that cannot be worked out.
    fn end_of(&self, duration: Duration) -> Option<Nanos> {
        let limit = match duration.length {
            Length::Fixed(nanos) => return Some(self.now + nanos),
            Length::Limit(limit) => &self.rule.limits[limit],
        };
        // Around the first step, it reads the first event by the label of each atom that this fits.
        let first: Vec<Taken> =
            (0..self.rule.atoms.len()).filter_map(|atom| self.fit(AtomId::from_index(atom))).collect();
        limit
            .due(self.now, &self.rule.zone, &self.history(if self.taken.is_empty() { &first } else { self.taken }))
            .ok()
    }

    /// The branches with which a pattern begins.
    pub fn begin<'r>(&self, pattern: &'r Pattern) -> Vec<Progress<'r>> {
        match *pattern {
            Pattern::Atom(atom) => vec![Progress::Event(atom)],
            Pattern::Wait(duration) => self.end_of(duration).map(Progress::Instant).into_iter().collect(),
            Pattern::Not(atoms) => {
                vec![Progress::Complete(Carryover { forbidden: atoms.iter().collect(), arms: Vec::new() })]
            }
            Pattern::Chain(ref links) => self.begin_links(links, Carryover::default()),
            Pattern::Repeat { ref body, least, most } => self.begin_round(Rounds { body, least, most, done: 0 }),
            Pattern::Within(ref body, duration) => match self.end_of(duration) {
                Some(end) => self.under(&Operator::EndsBy(end), self.begin(body)),
                None => Vec::new(),
            },
            Pattern::Unless(ref body, atoms) => self.under(&Operator::Unless(atoms), self.begin(body)),
            Pattern::Where(ref body, condition) => self.under(&Operator::Where(condition), self.begin(body)),
            Pattern::Both(ref sides) => {
                combinations(sides.iter().map(|side| self.begin(side))).into_iter().map(Progress::parallel).collect()
            }
            Pattern::Either(ref parts) => {
                let first = Arm::first();
                let begin = |(number, part)| self.under(&Operator::Alternative(first.rival(number)), self.begin(part));
                parts.iter().enumerate().flat_map(begin).collect()
            }
        }
    }

    fn begin_links<'r>(&self, links: &'r [Link], carryover: Carryover) -> Vec<Progress<'r>> {
        let Some((link, rest)) = links.split_first() else { return vec![Progress::Complete(carryover)] };
        let mut branches = self.begin(&link.step);
        if link.strong && !self.taken.is_empty() {
            branches = self.under(&Operator::BeginsAfter(self.now), branches);
        }
        self.under(&Operator::FollowedBy(rest), self.under(&Operator::Carryover(carryover), branches))
    }

    fn begin_round<'r>(&self, rounds: Rounds<'r>) -> Vec<Progress<'r>> {
        if rounds.most == Some(rounds.done) {
            return vec![Progress::complete()];
        }
        // Once there have been enough rounds, going on and stopping are a choice.
        let again = if rounds.done >= rounds.least { Some(Arm::first()) } else { None };
        let stop = again.as_ref().map(|again| Carryover { forbidden: Vec::new(), arms: vec![again.rival(1)] });
        let mut branches = self.under(&Operator::Round(rounds, again), self.begin(rounds.body));
        branches.extend(stop.map(Progress::Complete));
        branches
    }

    /// Puts each branch under the operator or, if the branch is complete, goes on past the operator.
    fn under<'r>(&self, operator: &Operator<'r>, branches: Vec<Progress<'r>>) -> Vec<Progress<'r>> {
        let onward = |branch| match branch {
            Progress::Complete(carryover) => self.past(operator, carryover),
            branch => vec![Progress::Under(operator.clone(), Rc::new(branch))],
        };
        branches.into_iter().flat_map(onward).collect()
    }

    fn past<'r>(&self, operator: &Operator<'r>, carryover: Carryover) -> Vec<Progress<'r>> {
        match operator {
            Operator::FollowedBy(links) => self.begin_links(links, carryover),
            Operator::Round(rounds, arm) => {
                if let Some(arm) = arm {
                    self.win(arm);
                }
                self.under(
                    &Operator::Carryover(carryover),
                    self.begin_round(Rounds { done: rounds.done + 1, ..*rounds }),
                )
            }
            Operator::Alternative(arm) => {
                self.win(arm);
                vec![Progress::Complete(carryover)]
            }
            Operator::Where(id) if !self.rule.conditions[*id].holds(&self.history(self.taken)) => Vec::new(),
            Operator::Carryover(earlier) => vec![Progress::Complete(earlier.and(&carryover))],
            _ => vec![Progress::Complete(carryover)],
        }
    }

    fn win(&self, arm: &Arm) {
        if self.rule.select != Select::Any {
            let mut verdict = arm.verdict.borrow_mut();
            let verdict = verdict.get_or_insert(Verdict { turn: self.number, winners: Vec::new() });
            if verdict.turn == self.number {
                verdict.winners.push(arm.number);
            }
        }
    }

    /// Everything that `progress` can become in this turn. An event must begin after `floor`.
    pub fn advance<'r>(&self, progress: &Progress<'r>, floor: Nanos) -> Vec<(Progress<'r>, Effects)> {
        let still = || (progress.clone(), Effects::default());
        let step = |taken| (Progress::complete(), Effects { taken, stepped: true, ..Effects::default() });
        match progress {
            Progress::Complete(carryover) => {
                vec![(progress.clone(), Effects { idle: carryover.arms.clone(), ..Effects::default() })]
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
                let outcome = |(operand, effects): (_, Effects)| {
                    if effects.stepped {
                        self.after_step(operator, operand, effects)
                    } else {
                        self.after_rest(operator, operand, effects).into_iter().collect()
                    }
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
        let (forbidden, arms) = match operator {
            Operator::Unless(atoms) => (atoms.iter().collect(), &[][..]),
            Operator::Alternative(arm) | Operator::Round(_, Some(arm)) => (Vec::new(), std::slice::from_ref(arm)),
            Operator::Carryover(carryover) => (carryover.forbidden.clone(), &carryover.arms[..]),
            _ => Default::default(),
        };
        effects.idle.extend_from_slice(arms);
        if forbidden.iter().any(|&atom| self.fit(atom).is_some()) {
            return None;
        }
        Some((Progress::Under(operator.clone(), Rc::new(operand)), effects))
    }

    fn after_step<'r>(
        &self,
        operator: &Operator<'r>,
        operand: Progress<'r>,
        mut effects: Effects,
    ) -> Vec<(Progress<'r>, Effects)> {
        match (operator, &operand) {
            (Operator::Carryover(carryover), _) => {
                for arm in &carryover.arms {
                    self.win(arm);
                }
                return vec![(operand, effects)];
            }
            (Operator::Alternative(arm), Progress::Complete(_)) => effects.finished.push(arm.clone()),
            _ => {}
        }
        let taken = [self.taken, &effects.taken].concat();
        let branches = Turn { taken: &taken, ..*self }.under(operator, vec![operand]);
        branches.into_iter().map(|branch| (branch, effects.clone())).collect()
    }
}

/// Every list with one item from each of the choices.
fn combinations<T: Clone>(choices: impl Iterator<Item = Vec<T>>) -> Vec<Vec<T>> {
    let mut lists = vec![Vec::new()];
    for choice in choices {
        let mut longer = Vec::new();
        for list in &lists {
            for item in &choice {
                longer.push([list, std::slice::from_ref(item)].concat());
            }
        }
        lists = longer;
    }
    lists
}
