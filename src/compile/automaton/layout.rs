//! A pattern with its registers assigned and its names gone. Rules with equal layouts share one automaton.

use foldhash::HashMap;

use super::{Clock, NodeId, Register};
use crate::compile::rule::{AtomId, AtomRange, ConditionId, Duration, Length, LimitId, Pattern, Rule, Select};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Node {
    Atom(AtomId),
    /// Each step, with the register of its floor if it follows a `;`.
    Chain(Vec<(NodeId, Option<Register>)>),
    Either(Vec<NodeId>),
    Both(Vec<NodeId>),
    Repeat(Repeat),
    Wait(Clock),
    Not(AtomRange),
    Within(NodeId, Clock),
    Unless(NodeId, AtomRange),
    Where(NodeId, ConditionId),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Repeat {
    pub body: NodeId,
    pub least: u32,
    pub most: Option<u32>,
    pub counter: Option<Register>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct PatternLayout {
    /// Parts before wholes, so the pattern itself is last.
    pub nodes: Vec<Node>,
    pub registers: usize,
    /// For each duration that is worked out, its limit and the register that a guard puts its end in.
    pub limits: Vec<Option<(LimitId, Register)>>,
    /// For each atom, a number shared by the atoms of its type. `None` is `any`.
    pub atom_types: Vec<Option<u32>>,
    /// Taking one arm of a choice ends the others. Under `select any` it does not.
    pub exclusive_choices: bool,
}

impl PatternLayout {
    /// Also gives the pattern's durations, which [`Clock::duration`] indexes.
    pub fn of(rule: &Rule) -> (PatternLayout, Vec<Duration>) {
        let mut numbers = HashMap::default();
        let mut number = |kind| {
            let next = numbers.len() as u32;
            *numbers.entry(kind).or_insert(next)
        };
        let atom_types = rule.atoms.iter().map(|atom| atom.kind.map(&mut number)).collect();
        let mut builder = Builder::default();
        builder.add(&rule.pattern, Register::FIRST);
        let Builder { nodes, durations, registers_used } = builder;
        let limit_of = |duration: &Duration| match duration.length {
            Length::Fixed(_) => None,
            Length::Limit(limit) => Some((limit, Register(registers_used.0 + limit.0))),
        };
        (
            PatternLayout {
                nodes,
                registers: registers_used.index() + rule.limits.len(),
                limits: durations.iter().map(limit_of).collect(),
                atom_types,
                exclusive_choices: rule.select != Select::Any,
            },
            durations,
        )
    }

    pub fn root(&self) -> NodeId {
        NodeId::from_index(self.nodes.len() - 1)
    }

    pub fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id]
    }

    /// The `within` that covers the whole pattern.
    pub fn outer_window(&self) -> Option<Clock> {
        let mut node = self.node(self.root());
        while let Node::Unless(body, _) | Node::Where(body, _) = *node {
            node = self.node(body);
        }
        if let Node::Within(_, clock) = node { Some(*clock) } else { None }
    }
}

#[derive(Default)]
struct Builder {
    nodes: Vec<Node>,
    durations: Vec<Duration>,
    /// The first register that no node added so far uses.
    registers_used: Register,
}

impl Builder {
    /// Registers are taken like a stack, from `free` up, so that parts which never run together share them.
    fn add(&mut self, pattern: &Pattern, free: Register) -> NodeId {
        self.registers_used = self.registers_used.max(free);
        let node = match pattern {
            Pattern::Atom(atom) => Node::Atom(*atom),
            Pattern::Not(atom) => Node::Not(*atom),
            Pattern::Wait(duration) => Node::Wait(self.clock(*duration, free)),
            Pattern::Within(body, duration) => {
                let clock = self.clock(*duration, free);
                Node::Within(self.add(body, free.next()), clock)
            }
            Pattern::Unless(body, atom) => Node::Unless(self.add(body, free), *atom),
            Pattern::Where(body, condition) => Node::Where(self.add(body, free), *condition),
            Pattern::Either(parts) => Node::Either(parts.iter().map(|part| self.add(part, free)).collect()),
            Pattern::Chain(links) => {
                let mut steps = Vec::with_capacity(links.len());
                for link in links {
                    if link.strong {
                        steps.push((self.add(&link.step, free.next()), Some(free)));
                    } else {
                        steps.push((self.add(&link.step, free), None));
                    }
                }
                Node::Chain(steps)
            }
            Pattern::Both(sides) => Node::Both(self.add_sides(sides, free)),
            &Pattern::Repeat { ref body, least, most } => {
                let needs_counter = most.unwrap_or(least) > 1;
                if needs_counter {
                    Node::Repeat(Repeat { body: self.add(body, free.next()), least, most, counter: Some(free) })
                } else {
                    Node::Repeat(Repeat { body: self.add(body, free), least, most, counter: None })
                }
            }
        };
        self.nodes.push(node);
        NodeId::from_index(self.nodes.len() - 1)
    }

    /// The sides of an `&` run together, so each starts at the first register that the one before leaves alone.
    fn add_sides(&mut self, sides: &[Pattern], free: Register) -> Vec<NodeId> {
        let used_elsewhere = self.registers_used;
        self.registers_used = free;
        let nodes = sides.iter().map(|side| self.add(side, self.registers_used)).collect();
        self.registers_used = self.registers_used.max(used_elsewhere);
        nodes
    }

    fn clock(&mut self, duration: Duration, register: Register) -> Clock {
        self.registers_used = self.registers_used.max(register.next());
        self.durations.push(duration);
        let span = if let Length::Fixed(nanos) = duration.length { nanos } else { 0 };
        Clock { register, span, duration: self.durations.len() as u32 - 1 }
    }
}
