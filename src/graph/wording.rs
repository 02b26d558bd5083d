//! The parts of an automaton, in the words of its rule.

use foldhash::HashMap;

use super::diagram::{Line, Tone};
use crate::compile::Program;
use crate::compile::automaton::{Clock, Guard, Leaf, Node, NodeId, PatternLayout, Register};
use crate::compile::rule::{AtomId, Duration, Rule};
use crate::syntax::Span;

pub struct Wording<'p> {
    program: &'p Program,
    rule: &'p Rule,
    durations: Vec<Duration>,
    /// The counted repetitions around each step. Repetitions that never run together share a
    /// register, so only the step just taken tells which one a guard counts.
    counters: HashMap<(Step, Register), usize>,
    counter_names: Vec<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Step {
    Atom(AtomId),
    Timer(u32),
}

impl From<Leaf> for Step {
    fn from(leaf: Leaf) -> Step {
        match leaf {
            Leaf::Atom { atom, .. } => Step::Atom(atom),
            Leaf::Timer(clock) => Step::Timer(clock.duration),
        }
    }
}

impl<'p> Wording<'p> {
    pub fn new(program: &'p Program, rule: &'p Rule) -> Self {
        let (layout, durations) = PatternLayout::of(rule);
        let mut wording = Wording { program, rule, durations, counters: HashMap::default(), counter_names: Vec::new() };
        wording.name_counters(&layout, layout.root());
        wording
    }

    /// Names the counters of the repetitions in a node, and gives the steps in it.
    fn name_counters(&mut self, layout: &PatternLayout, id: NodeId) -> Vec<Step> {
        match *layout.node(id) {
            Node::Atom(atom) => vec![Step::Atom(atom)],
            Node::Wait(clock) => vec![Step::Timer(clock.duration)],
            Node::Not(_) => Vec::new(),
            Node::Chain(ref links) => links.iter().flat_map(|&(step, _)| self.name_counters(layout, step)).collect(),
            Node::Either(ref parts) | Node::Both(ref parts) => {
                parts.iter().flat_map(|&part| self.name_counters(layout, part)).collect()
            }
            Node::Within(body, _) | Node::Unless(body, _) | Node::Where(body, _) => self.name_counters(layout, body),
            Node::Repeat(repeat) => {
                let steps = self.name_counters(layout, repeat.body);
                if let Some(register) = repeat.counter {
                    self.counters.extend(steps.iter().map(|&step| ((step, register), self.counter_names.len())));
                    let names: Vec<&str> = steps.iter().filter_map(|&step| self.short_name(step)).collect();
                    let name = match (layout.node(repeat.body), &names[..]) {
                        (Node::Atom(_), [only]) => format!("#{only}"),
                        (_, [first, .., last]) => format!("#({first}…{last})"),
                        _ => format!("#({}…)", names.concat()),
                    };
                    self.counter_names.push(name);
                }
                steps
            }
        }
    }

    fn short_name(&self, step: Step) -> Option<&'p str> {
        let Step::Atom(atom) = step else { return None };
        let atom = &self.rule.atoms[atom];
        let kind = atom.kind.and_then(|kind| self.program.schema.type_name(kind)).unwrap_or("any");
        Some(atom.label.map_or(kind, |label| &self.rule.labels[label]))
    }

    /// On one line, without comments.
    pub fn quote(&self, span: Span) -> String {
        crate::syntax::one_line(self.program.sources.snippet(span))
    }

    pub fn atom(&self, id: AtomId) -> String {
        let atom = &self.rule.atoms[id];
        let label = atom.label.map(|label| format!("{}: ", self.rule.labels[label]));
        label.unwrap_or_default() + &self.quote(atom.span)
    }

    /// Leaves that step together.
    pub fn transition(&self, leaves: &[Leaf]) -> Vec<Line> {
        let lines = |(index, leaf): (usize, &Leaf)| {
            let and = if index > 0 { "& " } else { "" };
            match *leaf {
                Leaf::Atom { atom, floor: None } => Tone::Event.lines(&format!("{and}{}", self.atom(atom))),
                Leaf::Atom { atom, floor: Some(_) } => Tone::Event.lines(&format!("{and}; {}", self.atom(atom))),
                Leaf::Timer(clock) => Tone::Time.lines(&format!("{and}timer: {}", self.duration(clock))),
            }
        };
        leaves.iter().enumerate().flat_map(lines).collect()
    }

    pub fn duration(&self, clock: Clock) -> String {
        self.quote(self.durations[clock.duration as usize].span)
    }

    /// Whether they are the window and the timer that one `for` stands for.
    pub fn is_one_phrase(&self, window: Clock, timer: Clock) -> bool {
        self.durations[window.duration as usize].span == self.durations[timer.duration as usize].span
    }

    /// `after` are the steps that led to the state which has the guard.
    pub fn guard(&self, guard: Guard, after: &[Step]) -> Vec<Line> {
        let text = match guard {
            // The window or the timer shows it.
            Guard::Limit(..) => return Vec::new(),
            Guard::Where(condition) => format!("where {}", self.quote(self.rule.conditions[condition].span)),
            Guard::Count { register, least, most } => {
                let counter = after.iter().find_map(|&step| self.counters.get(&(step, register)));
                let name = counter.map_or("#", |&counter| &self.counter_names[counter]);
                if least == most {
                    format!("if {name} = {least}")
                } else if most == u32::MAX {
                    format!("if {name} ≥ {least}")
                } else if least <= 1 {
                    format!("if {name} < {}", most + 1)
                } else {
                    format!("if {least} ≤ {name} ≤ {most}")
                }
            }
        };
        Tone::Guard.lines(&text)
    }
}

/// ` by user, host`, or nothing.
pub fn key(program: &Program, rule: &Rule) -> String {
    let paths: Vec<String> = rule.key.iter().map(|part| part.path(&program.schema).to_string()).collect();
    if paths.is_empty() { String::new() } else { format!(" by {}", paths.join(", ")) }
}
