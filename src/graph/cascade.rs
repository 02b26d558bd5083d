//! Which events and rules feed which rules, as a diagram.

use foldhash::{HashMap, HashSet};

use super::diagram::{Arrow, Diagram, MAX_ARROWS, MAX_NODES, Shape, Stroke, Tone};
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
        let new_inputs = sources.iter().filter(|source| !nodes.contains_key(&source.kind)).count();
        if nodes.len() + new_inputs >= MAX_NODES || diagram.arrows.len() + sources.len() > MAX_ARROWS {
            let text = format!("too large to draw whole: these are the first {drawn} of {} rules", program.rules.len());
            diagram.remark(Tone::Remark, &text);
            break;
        }
        // The rule's node comes after those of its new inputs.
        let to = diagram.nodes.len() + new_inputs;
        for Source { kind, is_taken } in sources {
            let name = kind.and_then(|kind| program.schema.type_name(kind)).unwrap_or("any");
            let from = *nodes.entry(kind).or_insert_with(|| diagram.add(Shape::Source, Tone::Event.lines(name)));
            if is_taken {
                diagram.arrows.push(Arrow { from, to, stroke: Stroke::Plain, lines: Vec::new() });
            } else {
                diagram.arrows.push(Arrow {
                    from,
                    to,
                    stroke: Stroke::Absence,
                    lines: Tone::Veto.lines(if rule.is_table() { "unless" } else { "not" }),
                });
            }
        }
        let mut lines = Tone::Name.lines(&rule.name);
        let (kind, shape) = match rule {
            _ if rule.is_table() => ("table", Shape::Table),
            _ if rule.private => ("private", Shape::Faint),
            _ => ("", Shape::Detection),
        };
        let remark = format!("{kind}{}", wording::key(program, rule));
        if !remark.is_empty() {
            lines.extend(Tone::Remark.lines(&remark));
        }
        lines.extend(rule.table_file().into_iter().flat_map(|file| Tone::Event.lines(&file.path)));
        nodes.insert(Some(rule.kind), diagram.add(shape, lines));
        diagram.nodes[to].rule = Some(drawn);
    }
    // A rule may look up a table that runs after it.
    let lookups = program.rules.iter().flat_map(|rule| rule.looked_up.iter().map(|table| (*table, rule.kind)));
    for (table, rule) in lookups.take(MAX_ARROWS - diagram.arrows.len()) {
        if let (Some(&from), Some(&to)) = (nodes.get(&Some(table)), nodes.get(&Some(rule))) {
            diagram.arrows.push(Arrow { from, to, stroke: Stroke::Immediate, lines: Tone::Guard.lines("lookup") });
        }
    }
    diagram
}

/// A type that a rule names.
struct Source {
    kind: Option<TypeId>,
    /// The rule can take its events, and does not only forbid them.
    is_taken: bool,
}

/// In the order of the rule's text.
fn sources(rule: &Rule) -> Vec<Source> {
    let mut taken = HashSet::default();
    let mut unvisited = vec![&rule.pattern];
    while let Some(pattern) = unvisited.pop() {
        match pattern {
            Pattern::Atom(atom) => {
                taken.insert(rule.atoms[*atom].kind);
            }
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
    let mut seen = HashSet::default();
    let kinds = rule.atoms.iter().map(|atom| atom.kind).filter(|&kind| seen.insert(kind));
    kinds.map(|kind| Source { kind, is_taken: taken.contains(&kind) }).collect()
}
