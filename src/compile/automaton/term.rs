//! What is left of a pattern, and what it becomes after a step. This is where the operators get
//! their meaning; it runs when rules are compiled, with guards and registers in place of values.

use super::build::TooLarge;
use super::layout::{Layout, Node, NodeId, Repeat};
use super::{Clock, Guard, Idle, Lane, Leaves, Register, Write};
use crate::compile::rule::{AtomId, ConditionId};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Term {
    /// Complete, with marks that last until the next step.
    Done(Vec<Mark>),
    Awaiting(AtomId),
    Timer(Clock),
    Sides(Vec<Term>),
    Inside(Frame, Box<Term>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Mark {
    Veto(AtomId),
    Lane(Lane),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Frame {
    /// The chain goes on at step `next`.
    Then {
        chain: NodeId,
        next: usize,
    },
    Floor(Register),
    Deadline(Clock),
    Unless(AtomId),
    Where(ConditionId),
    Alternative(Lane),
    Repetition {
        repeat: Repeat,
        optional: bool,
        lane: Option<Lane>,
    },
    Marked(Vec<Mark>),
}

/// What had to hold, and what was written, on the way to a term.
#[derive(Clone, Debug, Default)]
pub struct Route {
    pub guards: Vec<Guard>,
    pub writes: Vec<(Register, Write)>,
    pub finished: Vec<Lane>,
}

pub type Branch = (Term, Route);
type Branches = Result<Vec<Branch>, TooLarge>;

/// Works out one step of one term, or the start of the pattern.
pub struct Derivation<'a> {
    pub layout: &'a Layout,
    pub budget: &'a mut usize,
    /// No event has been taken yet, so a `;` has nothing to follow.
    pub at_start: bool,
    pub next_race: u32,
    pub wins: Vec<(Vec<Guard>, Lane)>,
    pub idle: Idle,
}

impl Route {
    fn writing(mut self, register: Register, write: Write) -> Route {
        self.writes.retain(|&(written, _)| written != register);
        self.writes.push((register, write));
        self
    }

    fn and(mut self, other: &Route) -> Route {
        self.guards.extend(&other.guards);
        self.finished.extend(&other.finished);
        other.writes.iter().fold(self, |route, &(register, write)| route.writing(register, write))
    }
}

impl Frame {
    /// The counter that a repetition still needs: past `least`, only a `most` gives it a use.
    pub fn counter(&self) -> Option<Register> {
        match self {
            Frame::Repetition { repeat, optional, .. } => repeat.counter.filter(|_| !optional || repeat.most.is_some()),
            _ => None,
        }
    }

    fn rest(&self, idle: &mut Idle) {
        match self {
            Frame::Unless(atom) => idle.vetoes.push(*atom),
            Frame::Alternative(lane) | Frame::Repetition { lane: Some(lane), .. } => idle.lanes.push(*lane),
            Frame::Marked(marks) => rest(marks, idle),
            _ => {}
        }
    }
}

fn rest(marks: &[Mark], idle: &mut Idle) {
    for mark in marks {
        match *mark {
            Mark::Veto(atom) => idle.vetoes.push(atom),
            Mark::Lane(lane) => idle.lanes.push(lane),
        }
    }
}

impl Term {
    pub fn size(&self) -> usize {
        match self {
            Term::Done(marks) => 1 + marks.len(),
            Term::Awaiting(_) | Term::Timer(_) => 1,
            Term::Sides(sides) => sides.iter().map(Term::size).sum(),
            Term::Inside(Frame::Marked(marks), inner) => marks.len() + inner.size(),
            Term::Inside(_, inner) => 1 + inner.size(),
        }
    }

    pub fn rename_races(&mut self, rename: &mut impl FnMut(u32) -> u32) {
        let (marks, inner) = match self {
            Term::Awaiting(_) | Term::Timer(_) => return,
            Term::Sides(sides) => return sides.iter_mut().for_each(|side| side.rename_races(rename)),
            Term::Done(marks) => (&mut marks[..], None),
            Term::Inside(Frame::Marked(marks), inner) => (&mut marks[..], Some(inner)),
            Term::Inside(Frame::Alternative(lane) | Frame::Repetition { lane: Some(lane), .. }, inner) => {
                lane.race = rename(lane.race);
                (&mut [][..], Some(inner))
            }
            Term::Inside(_, inner) => (&mut [][..], Some(inner)),
        };
        for mark in marks {
            if let Mark::Lane(lane) = mark {
                lane.race = rename(lane.race);
            }
        }
        if let Some(inner) = inner {
            inner.rename_races(rename);
        }
    }
}

impl Derivation<'_> {
    pub fn spend(&mut self, work: usize) -> Result<(), TooLarge> {
        *self.budget = self.budget.checked_sub(work).ok_or(TooLarge)?;
        Ok(())
    }

    /// The ways to begin a node.
    pub fn enter(&mut self, id: NodeId, route: Route) -> Branches {
        self.spend(1 + route.guards.len())?;
        let layout = self.layout;
        match *layout.node(id) {
            Node::Atom(atom) => Ok(vec![(Term::Awaiting(atom), route)]),
            Node::Not(atom) => Ok(vec![(Term::Done(vec![Mark::Veto(atom)]), route)]),
            Node::Wait(clock) => Ok(vec![(Term::Timer(clock), route.writing(clock.register, Write::Arrived))]),
            Node::Chain(_) => self.follow(id, 0, Vec::new(), route),
            Node::Repeat(repeat) => self.repeat(repeat, (0, 0), Write::Zero, route),
            Node::Unless(body, atom) => self.enter_in(Frame::Unless(atom), body, route),
            Node::Where(body, condition) => self.enter_in(Frame::Where(condition), body, route),
            Node::Within(body, clock) => {
                self.enter_in(Frame::Deadline(clock), body, route.writing(clock.register, Write::Arrived))
            }
            Node::Both(ref sides) => {
                let sides = sides.iter().map(|&side| self.enter(side, Route::default())).collect::<Result<_, _>>()?;
                self.join(sides, route)
            }
            Node::Either(ref parts) => {
                let race = self.new_race();
                let mut branches = Vec::new();
                for (lane, &part) in (0..).zip(parts) {
                    branches.extend(match race {
                        Some(race) => self.enter_in(Frame::Alternative(Lane { race, lane }), part, route.clone())?,
                        None => self.enter(part, route.clone())?,
                    });
                }
                Ok(branches)
            }
        }
    }

    /// What `term` becomes when `leaves` step, or `None` if none of them is in it. Each leaf that
    /// the walk passes takes one bit off `leaves`.
    pub fn step(&mut self, term: &Term, leaves: &mut Leaves) -> Result<Option<Vec<Branch>>, TooLarge> {
        self.spend(1)?;
        match term {
            Term::Done(marks) => {
                rest(marks, &mut self.idle);
                Ok(None)
            }
            Term::Awaiting(_) | Term::Timer(_) => {
                let steps = *leaves & 1 == 1;
                *leaves >>= 1;
                Ok(steps.then(|| vec![(Term::Done(Vec::new()), Route::default())]))
            }
            Term::Sides(sides) => {
                let moved: Vec<_> = sides.iter().map(|side| self.step(side, leaves)).collect::<Result<_, _>>()?;
                if moved.iter().all(Option::is_none) {
                    return Ok(None);
                }
                let or_still =
                    |(moved, side): (Option<_>, &Term)| moved.unwrap_or_else(|| vec![(side.clone(), Route::default())]);
                self.join(moved.into_iter().zip(sides).map(or_still).collect(), Route::default()).map(Some)
            }
            Term::Inside(frame, inner) => match (self.step(inner, leaves)?, frame) {
                (None, _) => {
                    frame.rest(&mut self.idle);
                    Ok(None)
                }
                (Some(branches), Frame::Marked(marks)) => {
                    self.spend(marks.len() * branches.len())?;
                    for mark in marks {
                        if let Mark::Lane(lane) = *mark {
                            self.wins.extend(branches.iter().map(|(_, route)| (route.guards.clone(), lane)));
                        }
                    }
                    Ok(Some(branches))
                }
                (Some(branches), _) => self.framed(frame, branches).map(Some),
            },
        }
    }

    fn new_race(&mut self) -> Option<u32> {
        self.next_race += 1;
        self.layout.races.then_some(self.next_race - 1)
    }

    fn enter_in(&mut self, frame: Frame, id: NodeId, route: Route) -> Branches {
        let inner = self.enter(id, route)?;
        self.framed(&frame, inner)
    }

    fn framed(&mut self, frame: &Frame, inner: Vec<Branch>) -> Branches {
        if matches!(frame, Frame::Marked(marks) if marks.is_empty()) {
            return Ok(inner);
        }
        let mut branches = Vec::with_capacity(inner.len());
        for (term, route) in inner {
            self.spend(if let Frame::Marked(marks) = frame { marks.len() } else { 1 })?;
            match term {
                Term::Done(marks) => branches.extend(self.leave(frame, marks, route)?),
                term => branches.push((Term::Inside(frame.clone(), Box::new(term)), route)),
            }
        }
        Ok(branches)
    }

    /// What follows once the part inside `frame` is complete.
    fn leave(&mut self, frame: &Frame, mut marks: Vec<Mark>, mut route: Route) -> Branches {
        match *frame {
            Frame::Then { chain, next } => return self.follow(chain, next, marks, route),
            Frame::Repetition { repeat, optional, lane } => {
                self.wins.extend(lane.map(|lane| (route.guards.clone(), lane)));
                let done = match optional {
                    true => (repeat.least + 1, repeat.most.unwrap_or(u32::MAX)),
                    false => (1, repeat.least),
                };
                let again = self.repeat(repeat, done, Write::Increment, route)?;
                return self.framed(&Frame::Marked(marks), again);
            }
            Frame::Alternative(lane) => {
                self.wins.push((route.guards.clone(), lane));
                route.finished.push(lane);
            }
            Frame::Where(condition) => route.guards.push(Guard::Where(condition)),
            Frame::Marked(ref earlier) => drop(marks.splice(..0, earlier.iter().copied())),
            Frame::Floor(_) | Frame::Deadline(_) | Frame::Unless(_) => {}
        }
        Ok(vec![(Term::Done(marks), route)])
    }

    /// Enters a chain at step `first`, and at each later step that empty ones lead to. A loop,
    /// since a chain may be far longer than the stack is deep.
    fn follow(&mut self, chain: NodeId, first: usize, marks: Vec<Mark>, route: Route) -> Branches {
        let Node::Chain(steps) = self.layout.node(chain) else { unreachable!("`Then` is made only for chains") };
        let (mut branches, mut arriving) = (Vec::new(), vec![(marks, route)]);
        for (index, &(step, floor)) in steps.iter().enumerate().skip(first) {
            for (marks, route) in std::mem::take(&mut arriving) {
                let entered = match floor.filter(|_| !self.at_start) {
                    Some(floor) => self.enter_in(Frame::Floor(floor), step, route.writing(floor, Write::Arrived))?,
                    None => self.enter(step, route)?,
                };
                for (term, route) in self.framed(&Frame::Marked(marks), entered)? {
                    match term {
                        _ if index + 1 == steps.len() => branches.push((term, route)),
                        Term::Done(marks) => arriving.push((marks, route)),
                        _ => branches.push((Term::Inside(Frame::Then { chain, next: index + 1 }, term.into()), route)),
                    }
                }
            }
            if arriving.is_empty() {
                break;
            }
        }
        Ok(branches)
    }

    /// The ways on when between `done.0` and `done.1` repetitions are complete.
    fn repeat(&mut self, repeat: Repeat, done: (u32, u32), write: Write, route: Route) -> Branches {
        let most = repeat.most.unwrap_or(u32::MAX);
        let when_done = |least: u32, most: Option<u32>| {
            let (least, most) = (least.max(done.0), most?.min(done.1));
            let mut route = (least <= most).then(|| route.clone())?;
            if let Some(register) = repeat.counter.filter(|_| (least, most) != done) {
                route.guards.push(Guard::Count { register, least, most });
            }
            Some(route)
        };
        let again = |this: &mut Self, route: Route, optional, lane| {
            let frame = Frame::Repetition { repeat, optional, lane };
            let route = frame.counter().into_iter().fold(route, |route, counter| route.writing(counter, write));
            this.enter_in(frame, repeat.body, route)
        };
        let mut branches = Vec::new();
        if let Some(route) = when_done(0, repeat.least.checked_sub(1)) {
            branches.extend(again(self, route, false, None)?);
        }
        if let Some(route) = when_done(repeat.least, Some(most - u32::from(repeat.most.is_some()))) {
            let race = self.new_race();
            let lane = |lane| race.map(|race| Lane { race, lane });
            branches.extend(again(self, route.clone(), true, lane(0))?);
            branches.push((Term::Done(lane(1).map(Mark::Lane).into_iter().collect()), route));
        }
        branches.extend(when_done(most, repeat.most).map(|route| (Term::Done(Vec::new()), route)));
        Ok(branches)
    }

    /// Every combination of one branch from each side of an `&`.
    fn join(&mut self, sides: Vec<Vec<Branch>>, route: Route) -> Branches {
        let mut combinations = vec![(Vec::new(), route)];
        for side in &sides {
            let mut longer = Vec::new();
            for (terms, route) in &combinations {
                for (term, side_route) in side {
                    self.spend(terms.len() + term.size())?;
                    let terms: Vec<Term> = terms.iter().chain([term]).cloned().collect();
                    longer.push((terms, route.clone().and(side_route)));
                }
            }
            combinations = longer;
        }
        let joined = |terms: Vec<Term>| {
            let marks = terms.iter().map(|term| if let Term::Done(marks) = term { Some(&marks[..]) } else { None });
            marks.collect::<Option<Vec<_>>>().map(|marks| Term::Done(marks.concat())).unwrap_or(Term::Sides(terms))
        };
        Ok(combinations.into_iter().map(|(terms, route)| (joined(terms), route)).collect())
    }
}
