//! The automaton that the engine runs for a rule, as a diagram.

use std::collections::VecDeque;

use foldhash::HashMap;

use super::diagram::{Arrow, Diagram, Line, MAX_ARROWS, MAX_NODES, Shape, Stroke, Tone};
use super::wording::{self, Step, Wording};
use crate::compile::automaton::{Automaton, Clock, Guard, Leaf, Position, StateId, set_bits};
use crate::compile::rule::{AtomId, KeyPart, Report, Rule, Select};
use crate::compile::{Program, RuleId};
use crate::event::time::format_span;

/// How many transitions one arrow lists, and how many limits or guards one label does.
const MAX_LISTED: usize = 6;

/// A table has none, and gets the part of the cascade that feeds it.
pub fn automaton(program: &Program, id: RuleId) -> Diagram {
    let rule = &program.rules[id];
    if rule.is_table() {
        return super::cascade(program.subprogram_for(&[id]).as_ref().unwrap_or(program));
    }
    let automaton = &*program.rule_programs[id].automaton;
    let mut walk = Walk {
        rule,
        automaton,
        wording: Wording::new(program, rule),
        diagram: Diagram::default(),
        nodes: HashMap::default(),
        queue: VecDeque::new(),
        labels: Vec::new(),
        end: None,
        is_cut_short: false,
    };
    walk.diagram.remark(Tone::Name, &format!("rule {}{}", rule.name, wording::key(program, rule)));
    walk.describe_clauses();
    for target in &automaton.start.targets {
        walk.node(target.state, &[]);
    }
    while let Some((state, after)) = walk.queue.pop_front() {
        walk.draw_arrows_from(state, &after);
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
    /// The states whose arrows are still to be drawn, each with the steps that first led to it. A start state has none.
    queue: VecDeque<(StateId, Vec<Step>)>,
    /// One for each arrow.
    labels: Vec<Label>,
    /// The node of the detection, once it is drawn.
    end: Option<usize>,
    is_cut_short: bool,
}

/// The transitions that one arrow stands for.
#[derive(Default)]
struct Label {
    listed: Vec<Vec<Line>>,
    unlisted: usize,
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
            let until_quiet = if suppress.until_quiet { " until quiet" } else { "" };
            let length = suppress.nanos.map(|nanos| format!(" {}", format_span(nanos))).unwrap_or_default();
            let events: Vec<String> =
                suppress.rearm.iter().take(MAX_LISTED).map(|atom| self.wording.atom(atom)).collect();
            let until = if events.is_empty() { String::new() } else { format!(" until {}", events.join(" | ")) };
            format!("suppress{until_quiet}{length}{until}")
        });
        let clauses: Vec<&str> = [select, report, suppress.as_deref()].into_iter().flatten().collect();
        if !clauses.is_empty() {
            self.diagram.remark(Tone::Remark, &clauses.join(" · "));
        }
        for part in self.rule.key.iter().take(MAX_LISTED) {
            if let KeyPart::Computed(computed) = part {
                self.diagram
                    .remark(Tone::Remark, &format!("{} is {}", computed.0, self.wording.quote(computed.1.span)));
            }
        }
        for behind in self.rule.look_behinds.iter().take(MAX_LISTED) {
            let reach = behind.reach.map_or("ever".into(), |reach| format!("in the {}", format_span(reach)));
            let atom = self.wording.atom(behind.atom);
            self.diagram.remark(Tone::Veto, &format!("starts only if no {atom} {reach} before"));
        }
    }

    /// The state's node, which is added if it is new. `None` if there is no room for it.
    fn node(&mut self, state: StateId, after: &[Step]) -> Option<usize> {
        if !self.nodes.contains_key(&state) && self.nodes.len() + 1 < MAX_NODES {
            let (shape, name) = match after {
                [] => (Shape::Source, "start".into()),
                _ => (Shape::State, self.nodes.len().to_string()),
            };
            self.nodes.insert(state, self.diagram.add(shape, Tone::Name.lines(&name)));
            self.queue.push_back((state, after.into()));
        }
        self.nodes.get(&state).copied()
    }

    fn end(&mut self) -> usize {
        *self.end.get_or_insert_with(|| self.diagram.add(Shape::Detection, Tone::Name.lines(&self.rule.name)))
    }

    /// Draws the arrows out of a state. A limit on all its branches goes in its box, and any other on its arrows.
    ///
    /// Two timers are left out, since they lead to no match: one that would fire before the first event, and
    /// that of a `for` whose repetition is still waiting for an event.
    fn draw_arrows_from(&mut self, state: StateId, after: &[Step]) {
        let automaton = self.automaton;
        let from = self.nodes[&state];
        let branches = || automaton.waiting(state, !0).map(|(_, branch, position)| (branch, position));
        let mut common_limits = branches().next().map_or(Vec::new(), |(_, position)| self.limits(position));
        common_limits.retain(|limit| branches().all(|(_, position)| self.limits(position).contains(limit)));
        // No run waits in a start state, unless a repetition leads back to it.
        let has_waiting_runs = !after.is_empty() || self.is_entered_again(state);
        if has_waiting_runs {
            let lines: Vec<Line> = common_limits.iter().flat_map(|&limit| self.limit(limit)).collect();
            self.diagram.nodes[from].lines.extend(lines);
        }
        for (branch, position) in branches() {
            let mut conditions = self.guards(&branch.guards, after);
            if has_waiting_runs {
                let own_limits = self.limits(position).into_iter().filter(|limit| !common_limits.contains(limit));
                conditions.extend(own_limits.flat_map(|limit| self.limit(limit)));
            }
            for edge in &position.edges {
                let leaves: Vec<Leaf> = set_bits(edge.leaves).map(|leaf| position.leaves[leaf]).collect();
                let leads_to_no_match = match leaves[..] {
                    [Leaf::Timer(_), ..] if !has_waiting_runs => true,
                    [Leaf::Timer(timer)] => {
                        position.deadlines.iter().any(|&window| self.wording.is_one_phrase(window, timer))
                    }
                    _ => false,
                };
                if leads_to_no_match {
                    continue;
                }
                for target in &edge.arrival.targets {
                    self.draw_transition(from, &leaves, &conditions, target.state);
                }
            }
        }
        for branch in automaton.state(state).branches.iter().filter(|branch| branch.position.is_none()) {
            let to = self.end();
            self.connect(from, to, Stroke::Immediate, |walk| walk.guards(&branch.guards, after));
        }
    }

    /// The window of a `for` is left to its timer to show.
    fn limits(&self, position: &Position) -> Vec<Limit> {
        let has_timer = |window: Clock| position.timers().any(|timer| self.wording.is_one_phrase(window, timer));
        let windows = position.deadlines.iter().copied().filter(|&window| !has_timer(window)).map(Limit::Window);
        windows.chain(position.idle.vetoes.iter().copied().map(Limit::Veto)).take(MAX_LISTED).collect()
    }

    fn is_entered_again(&self, state: StateId) -> bool {
        let edges = self.automaton.positions.iter().flat_map(|position| &position.edges);
        edges.flat_map(|edge| &edge.arrival.targets).any(|target| target.state == state)
    }

    /// A state in which nothing waits is drawn as the detection, with its guards on the arrow into it.
    fn draw_transition(&mut self, from: usize, leaves: &[Leaf], conditions: &[Line], target: StateId) {
        let steps: Vec<Step> = leaves.iter().copied().map(Step::from).collect();
        let stroke = match leaves {
            [Leaf::Timer(_), ..] => Stroke::Timer,
            _ if leaves.iter().any(|leaf| matches!(leaf, Leaf::Atom { floor: Some(_), .. })) => Stroke::Strong,
            _ => Stroke::Plain,
        };
        let label = |walk: &Self, last: &[Guard]| {
            [walk.wording.transition(leaves), conditions.into(), walk.guards(last, &steps)].concat()
        };
        let branches = &self.automaton.state(target).branches;
        if branches.iter().all(|branch| branch.position.is_none()) {
            let to = self.end();
            for branch in branches {
                self.connect(from, to, stroke, |walk| label(walk, &branch.guards));
            }
            return;
        }
        let has_room = self.diagram.arrows.len() < MAX_ARROWS;
        let to = if has_room { self.node(target, &steps) } else { self.nodes.get(&target).copied() };
        match to {
            Some(to) => self.connect(from, to, stroke, |walk| label(walk, &[])),
            None => self.is_cut_short = true,
        }
    }

    /// Adds a transition to the arrow with these ends and this stroke. `describe` is called only if it can be listed.
    fn connect(&mut self, from: usize, to: usize, stroke: Stroke, describe: impl FnOnce(&Self) -> Vec<Line>) {
        let arrows = &mut self.diagram.arrows;
        // The arrows from one node are added together, so they are the last.
        let mut from_here = arrows.iter().enumerate().rev().take_while(|(_, arrow)| arrow.from == from);
        let index = match from_here.find(|(_, arrow)| arrow.to == to && arrow.stroke == stroke) {
            Some((index, _)) => index,
            None if arrows.len() == MAX_ARROWS => {
                self.is_cut_short = true;
                return;
            }
            None => {
                arrows.push(Arrow { from, to, stroke, lines: Vec::new() });
                self.labels.push(Label::default());
                arrows.len() - 1
            }
        };
        if self.labels[index].listed.len() == MAX_LISTED {
            self.labels[index].unlisted += 1;
            return;
        }
        let lines = describe(self);
        if !self.labels[index].listed.contains(&lines) {
            self.labels[index].listed.push(lines);
        }
    }

    fn guards(&self, guards: &[Guard], after: &[Step]) -> Vec<Line> {
        guards.iter().take(MAX_LISTED).flat_map(|&guard| self.wording.guard(guard, after)).collect()
    }

    fn limit(&self, limit: Limit) -> Vec<Line> {
        match limit {
            Limit::Window(clock) => Tone::Time.lines(&self.wording.duration(clock)),
            Limit::Veto(atom) => Tone::Veto.lines(&format!("ended by {}", self.wording.atom(atom))),
        }
    }

    fn finish(mut self) -> Diagram {
        for (arrow, label) in self.diagram.arrows.iter_mut().zip(self.labels) {
            arrow.lines = label.listed.join(&Tone::Remark.lines("or")[..]);
            if label.unlisted > 0 {
                arrow.lines.extend(Tone::Remark.lines(&format!("or {} more", label.unlisted)));
            }
        }
        if self.is_cut_short {
            let text = format!("too large to draw whole: this is the start of {} states", self.automaton.states.len());
            self.diagram.remark(Tone::Remark, &text);
        }
        self.diagram
    }
}
