//! Which events and rules feed which rules, as a diagram.

use foldhash::HashMap;

use super::diagram::{Arrow, Diagram, MOST_ARROWS, MOST_NODES, Shape, Stroke, Tone};
use super::wording;
use crate::compile::Program;
use crate::compile::rule::{Pattern, Rule};
use crate::event::TypeId;

pub fn cascade(program: &Program) -> Diagram {
    let mut diagram = Diagram::default();
    diagram.remark(Tone::Name, "cascade");
    // `None` is `any`. A rule runs after those that it reads, so a type with no node yet is an input.
    let mut nodes: HashMap<Option<TypeId>, usize> = HashMap::default();
    for (drawn, rule) in program.rules.iter().enumerate() {
        let sources = sources(rule);
        let new = sources.iter().filter(|(kind, _)| !nodes.contains_key(kind)).count();
        if nodes.len() + new >= MOST_NODES || diagram.arrows.len() + sources.len() > MOST_ARROWS {
            let all = program.rules.len();
            diagram
                .remark(Tone::Remark, &format!("too large to draw whole: these are the first {drawn} of {all} rules"));
            break;
        }
        let to = diagram.nodes.len() + new;
        for (kind, is_taken) in sources {
            let name = kind.and_then(|kind| program.schema.type_name(kind)).unwrap_or("any");
            let from = *nodes.entry(kind).or_insert_with(|| diagram.add(Shape::Source, Tone::Event.lines(name)));
            let (stroke, lines) =
                if is_taken { (Stroke::Plain, Vec::new()) } else { (Stroke::Absence, Tone::Veto.lines("not")) };
            diagram.arrows.push(Arrow { from, to, stroke, lines });
        }
        let remark = format!("{}{}", if rule.private { "private" } else { "" }, wording::key(program, rule));
        let mut lines = Tone::Name.lines(&rule.name);
        lines.extend(Tone::Remark.lines(&remark).into_iter().filter(|_| !remark.is_empty()));
        nodes.insert(Some(rule.kind), diagram.add(if rule.private { Shape::Faint } else { Shape::Detection }, lines));
        diagram.nodes[to].rule = Some(drawn);
    }
    diagram
}

/// The types that a rule names, in the order of its text, and whether it can take each or only forbids it.
fn sources(rule: &Rule) -> Vec<(Option<TypeId>, bool)> {
    let mut taken = foldhash::HashSet::default();
    let mut unvisited = vec![&rule.pattern];
    while let Some(pattern) = unvisited.pop() {
        match pattern {
            Pattern::Atom(atom) => _ = taken.insert(rule.atoms[*atom as usize].kind),
            Pattern::Chain(links) => unvisited.extend(links.iter().map(|link| &link.step)),
            Pattern::Either(parts) | Pattern::Both(parts) => unvisited.extend(parts),
            Pattern::Repeat { body, .. }
            | Pattern::Within(body, _)
            | Pattern::Unless(body, _)
            | Pattern::Where(body, _) => {
                unvisited.push(body);
            }
            Pattern::Wait(_) | Pattern::Not(_) => {}
        }
    }
    let mut seen = foldhash::HashSet::default();
    let kinds = rule.atoms.iter().map(|atom| atom.kind).filter(|&kind| seen.insert(kind));
    kinds.map(|kind| (kind, taken.contains(&kind))).collect()
}
