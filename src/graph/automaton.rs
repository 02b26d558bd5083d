//! The automaton that the engine runs for a rule, as a diagram.

use foldhash::HashMap;

use super::diagram::{Arrow, Diagram, Line, MOST_ARROWS, MOST_NODES, Shape, Stroke, Tone};
use super::wording::{self, Step, Wording};
use crate::compile::Program;
use crate::compile::automaton::{Automaton, Clock, Guard, Leaf, Position, StateId, members};
use crate::compile::rule::{AtomId, Report, Rule, Select};
use crate::event::time::format_span;

/// How many transitions one arrow lists, and how many limits or guards one label does.
const MOST_LISTED: usize = 6;

/// `index` is the rule's place in running order.
pub fn automaton(program: &Program, index: usize) -> Diagram {
    let (rule, automaton) = (&program.rules[index], &*program.machines[index].automaton);
    let wording = Wording::new(program, rule);
    let (diagram, nodes, queue, labels) = Default::default();
    let mut walk = Walk { rule, automaton, wording, diagram, nodes, queue, labels, end: None, is_cut_short: false };
    walk.diagram.remark(Tone::Name, &format!("rule {}{}", rule.name, wording::key(program, rule)));
    walk.describe_clauses();
    automaton.start.targets.iter().for_each(|target| _ = walk.node(target.state, &[]));
    let mut done = 0;
    while let Some((state, after)) = walk.queue.get(done).cloned() {
        walk.leave(state, &after, done < automaton.start.targets.len());
        done += 1;
    }
    walk.finish()
}

/// Breadth first, so that what is left out of a huge automaton is its far end.
struct Walk<'p> {
    rule: &'p Rule,
    automaton: &'p Automaton,
    wording: Wording<'p>,
    diagram: Diagram,
    nodes: HashMap<StateId, usize>,
    /// Each state found, with the steps that first led to it.
    queue: Vec<(StateId, Vec<Step>)>,
    /// For each arrow, the first few of its transitions, and how many more it has.
    labels: Vec<(Vec<Vec<Line>>, usize)>,
    end: Option<usize>,
    is_cut_short: bool,
}

/// What ends a run that waits too long, or meets the wrong event.
#[derive(Clone, Copy, PartialEq)]
enum Limit {
    Window(Clock),
    Veto(AtomId),
}

impl Walk<'_> {
    fn describe_clauses(&mut self) {
        let select = match self.rule.select {
            Select::Next => None,
            Select::Strict => Some("select strict"),
            Select::Any => Some("select any"),
        };
        let report = match self.rule.report {
            Report::Disjoint => None,
            Report::Serial => Some("report serial"),
            Report::Each => Some("report each"),
            Report::All => Some("report all"),
        };
        let suppress = self.rule.suppress.map(|suppress| {
            format!(
                "suppress {}{}",
                if suppress.until_quiet { "until quiet " } else { "" },
                format_span(suppress.nanos)
            )
        });
        let clauses: Vec<&str> = [select, report, suppress.as_deref()].into_iter().flatten().collect();
        if !clauses.is_empty() {
            self.diagram.remark(Tone::Remark, &clauses.join(" · "));
        }
        for behind in self.rule.look_behinds.iter().take(MOST_LISTED) {
            let reach = behind.reach.map_or("ever".into(), |reach| format!("in the {}", format_span(reach)));
            self.diagram
                .remark(Tone::Veto, &format!("starts only if no {} {reach} before", self.wording.atom(behind.atom)));
        }
    }

    /// `None` if there is no room for it.
    fn node(&mut self, state: StateId, after: &[Step]) -> Option<usize> {
        if !self.nodes.contains_key(&state) && self.nodes.len() + 1 < MOST_NODES {
            let (shape, name) = match after {
                [] => (Shape::Source, "start".into()),
                _ => (Shape::State, self.nodes.len().to_string()),
            };
            self.nodes.insert(state, self.diagram.add(shape, Tone::Name.lines(&name)));
            self.queue.push((state, after.into()));
        }
        self.nodes.get(&state).copied()
    }

    fn end(&mut self) -> usize {
        *self.end.get_or_insert_with(|| self.diagram.add(Shape::Detection, Tone::Name.lines(&self.rule.name)))
    }

    /// Draws the arrows out of a state. A limit on all of its ways goes in its box, and any other on the way's arrows.
    ///
    /// Two timers are left out, since they lead to no match: one that would ring before the first event, and
    /// that of a `for` whose repetition is still waiting for an event.
    fn leave(&mut self, id: StateId, after: &[Step], is_start: bool) {
        let (automaton, from) = (self.automaton, self.nodes[&id]);
        let ways = || automaton.waiting(id, !0).map(|(_, way, position)| (way, position));
        let mut shared: Vec<Limit> = ways().take(1).flat_map(|(_, position)| self.limits(position)).collect();
        shared.retain(|limit| ways().all(|(_, position)| self.limits(position).contains(limit)));
        // No run rests in the start state, unless a repetition leads back to it.
        let rests = !is_start || self.is_entered_again(id);
        if rests {
            let lines: Vec<Line> = shared.iter().flat_map(|&limit| self.limit(limit)).collect();
            self.diagram.nodes[from].lines.extend(lines);
        }
        for (way, position) in ways() {
            let mut conditions = self.guards(&way.guards, after);
            conditions.extend(
                self.limits(position)
                    .into_iter()
                    .filter(|it| rests && !shared.contains(it))
                    .flat_map(|it| self.limit(it)),
            );
            for edge in &position.edges {
                let leaves: Vec<Leaf> = members(edge.leaves).map(|leaf| position.leaves[leaf]).collect();
                let is_futile = match leaves[..] {
                    [Leaf::Timer(_), ..] if !rests => true,
                    [Leaf::Timer(timer)] => position.deadlines.iter().any(|&it| self.wording.is_one_phrase(it, timer)),
                    _ => false,
                };
                for target in edge.arrival.targets.iter().filter(|_| !is_futile) {
                    self.follow(from, &leaves, &conditions, target.state);
                }
            }
        }
        for way in automaton.state(id).ways.iter().filter(|way| way.position.is_none()) {
            let (to, guards) = (self.end(), self.guards(&way.guards, after));
            self.connect(from, to, Stroke::Immediate, |_| guards);
        }
    }

    /// The window of a `for` is left to its timer to show.
    fn limits(&self, position: &Position) -> Vec<Limit> {
        let has_timer = |window: Clock| position.timers().any(|timer| self.wording.is_one_phrase(window, timer));
        let windows = position.deadlines.iter().copied().filter(|&window| !has_timer(window)).map(Limit::Window);
        windows.chain(position.idle.vetoes.iter().copied().map(Limit::Veto)).take(MOST_LISTED).collect()
    }

    fn is_entered_again(&self, state: StateId) -> bool {
        let edges = self.automaton.positions.iter().flat_map(|position| &position.edges);
        edges.flat_map(|edge| &edge.arrival.targets).any(|target| target.state == state)
    }

    /// A state in which nothing waits is drawn as the detection, with its guards on the arrow into it.
    fn follow(&mut self, from: usize, leaves: &[Leaf], conditions: &[Line], target: StateId) {
        let steps: Vec<Step> = leaves.iter().copied().map(Step::from).collect();
        let stroke = match leaves {
            [Leaf::Timer(_), ..] => Stroke::Timer,
            _ if leaves.iter().any(|leaf| matches!(leaf, Leaf::Atom { floor: Some(_), .. })) => Stroke::Strong,
            _ => Stroke::Plain,
        };
        let label = |walk: &Self, last: &[Guard]| {
            [walk.wording.transition(leaves), conditions.into(), walk.guards(last, &steps)].concat()
        };
        let ways = &self.automaton.state(target).ways;
        if ways.iter().all(|way| way.position.is_none()) {
            let to = self.end();
            return ways.iter().for_each(|way| self.connect(from, to, stroke, |walk| label(walk, &way.guards)));
        }
        let has_room = self.diagram.arrows.len() < MOST_ARROWS;
        match if has_room { self.node(target, &steps) } else { self.nodes.get(&target).copied() } {
            Some(to) => self.connect(from, to, stroke, |walk| label(walk, &[])),
            None => self.is_cut_short = true,
        }
    }

    fn connect(&mut self, from: usize, to: usize, stroke: Stroke, label: impl FnOnce(&Self) -> Vec<Line>) {
        let arrows = &mut self.diagram.arrows;
        let own = arrows.iter().enumerate().rev().take_while(|(_, arrow)| arrow.from == from);
        let found = own.filter(|(_, arrow)| (arrow.to, arrow.stroke) == (to, stroke)).map(|(index, _)| index).next();
        let index = found.unwrap_or(arrows.len());
        if index == MOST_ARROWS {
            self.is_cut_short = true;
            return;
        }
        if found.is_none() {
            arrows.push(Arrow { from, to, stroke, lines: Vec::new() });
            self.labels.push(Default::default());
        }
        if self.labels[index].0.len() == MOST_LISTED {
            self.labels[index].1 += 1;
        } else if let label = label(self)
            && !self.labels[index].0.contains(&label)
        {
            self.labels[index].0.push(label);
        }
    }

    fn guards(&self, guards: &[Guard], after: &[Step]) -> Vec<Line> {
        guards.iter().take(MOST_LISTED).flat_map(|&guard| self.wording.guard(guard, after)).collect()
    }

    fn limit(&self, limit: Limit) -> Vec<Line> {
        match limit {
            Limit::Window(clock) => Tone::Time.lines(&self.wording.duration(clock)),
            Limit::Veto(atom) => Tone::Veto.lines(&format!("ended by {}", self.wording.atom(atom))),
        }
    }

    fn finish(mut self) -> Diagram {
        for (arrow, (listed, more)) in self.diagram.arrows.iter_mut().zip(self.labels) {
            arrow.lines = listed.join(&Tone::Remark.lines("or")[..]);
            arrow
                .lines
                .extend((more > 0).then(|| Tone::Remark.lines(&format!("or {more} more"))).into_iter().flatten());
        }
        if self.is_cut_short {
            let states = self.automaton.states.len();
            self.diagram
                .remark(Tone::Remark, &format!("too large to draw whole: this is the start of {states} states"));
        }
        self.diagram
    }
}
