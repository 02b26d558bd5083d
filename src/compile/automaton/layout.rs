//! A pattern with its registers assigned and its names gone. Rules with equal layouts share one automaton.

use foldhash::HashMap;

use super::{Clock, Register};
use crate::compile::rule::{AtomId, ConditionId, Duration, Pattern, Rule, Select};

pub type NodeId = u32;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Node {
    Atom(AtomId),
    /// Each step, with the register of its floor if it follows a `;`.
    Chain(Vec<(NodeId, Option<Register>)>),
    Either(Vec<NodeId>),
    Both(Vec<NodeId>),
    Repeat(Repeat),
    Wait(Clock),
    Not(AtomId),
    Within(NodeId, Clock),
    Unless(NodeId, AtomId),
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
pub struct Layout {
    /// Parts before wholes, so the pattern itself is last.
    pub nodes: Vec<Node>,
    pub registers: Register,
    /// For each atom, a number shared by the atoms of its type. `None` is `any`.
    pub atom_types: Vec<Option<u32>>,
    /// Under `select any` every choice stays open, so there are no races.
    pub races: bool,
}

impl Layout {
    /// Also gives the durations that [`Clock::duration`] counts.
    pub fn of(rule: &Rule) -> (Layout, Vec<Duration>) {
        let mut numbers = HashMap::default();
        let mut number = |kind| {
            let next = numbers.len() as u32;
            *numbers.entry(kind).or_insert(next)
        };
        let atom_types = rule.atoms.iter().map(|atom| atom.kind.map(&mut number)).collect();
        let mut layout = Layout { nodes: Vec::new(), registers: 0, atom_types, races: rule.select != Select::Any };
        let mut durations = Vec::new();
        layout.registers = layout.add(&rule.pattern, 0, &mut durations).1;
        (layout, durations)
    }

    pub fn root(&self) -> NodeId {
        self.nodes.len() as NodeId - 1
    }

    pub fn node(&self, id: NodeId) -> &Node {
        &self.nodes[id as usize]
    }

    /// Registers are taken like a stack, from `free` up, so that parts which never run together
    /// share them. Gives the node, and the first register that it leaves alone.
    fn add(&mut self, pattern: &Pattern, free: Register, durations: &mut Vec<Duration>) -> (NodeId, Register) {
        let mut end = free;
        let number = durations.len() as u32;
        if let Pattern::Wait(duration) | Pattern::Within(_, duration) = pattern {
            durations.push(*duration);
            end += 1;
        }
        let clock = |duration: &Duration| Clock { register: free, span: duration.nanos, duration: number };
        let mut part = |pattern, from| {
            let (id, used) = self.add(pattern, from, durations);
            end = end.max(used);
            (id, used)
        };
        let node = match pattern {
            Pattern::Within(body, duration) => Node::Within(part(body, free + 1).0, clock(duration)),
            Pattern::Wait(duration) => Node::Wait(clock(duration)),
            Pattern::Atom(atom) => Node::Atom(*atom),
            Pattern::Not(atom) => Node::Not(*atom),
            Pattern::Unless(body, atom) => Node::Unless(part(body, free).0, *atom),
            Pattern::Where(body, condition) => Node::Where(part(body, free).0, *condition),
            Pattern::Either(parts) => Node::Either(parts.iter().map(|each| part(each, free).0).collect()),
            Pattern::Chain(links) => Node::Chain(
                (links.iter())
                    .map(|link| (part(&link.step, free + Register::from(link.strong)).0, link.strong.then_some(free)))
                    .collect(),
            ),
            Pattern::Both(sides) => {
                let mut from = free;
                let side = |each| {
                    let id;
                    (id, from) = part(each, from);
                    id
                };
                Node::Both(sides.iter().map(side).collect())
            }
            &Pattern::Repeat { ref body, least, most } => {
                let counted = most.unwrap_or(least) > 1;
                let body = part(body, free + Register::from(counted)).0;
                Node::Repeat(Repeat { body, least, most, counter: counted.then_some(free) })
            }
        };
        self.nodes.push(node);
        (self.root(), end)
    }
}
