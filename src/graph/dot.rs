//! Graphviz's language.

use super::diagram::{Diagram, Line, Shape, Stroke};

impl Diagram {
    pub fn to_dot(&self) -> String {
        let mut out = String::from("digraph {\n");
        out += &format!("  graph [rankdir=LR, labelloc=t, fontname=monospace, label={}]\n", label(&self.heading));
        out += "  node [shape=box, style=rounded, fontname=monospace]\n  edge [fontname=monospace]\n";
        for (index, node) in self.nodes.iter().enumerate() {
            let style = match node.shape {
                Shape::Source => ", shape=ellipse",
                Shape::State => "",
                Shape::Table => ", shape=cylinder",
                Shape::Detection => ", peripheries=2",
                Shape::Faint => ", style=\"rounded,dashed\"",
            };
            out += &format!("  n{index} [label={}{style}]\n", label(&node.lines));
        }
        for arrow in &self.arrows {
            let style = match arrow.stroke {
                Stroke::Plain => "",
                Stroke::Strong => ", penwidth=3",
                Stroke::Timer | Stroke::Absence => ", style=dashed",
                Stroke::Immediate => ", style=dotted",
            };
            out += &format!("  n{} -> n{} [label={}{style}]\n", arrow.from, arrow.to, label(&arrow.lines));
        }
        out + "}\n"
    }
}

/// Graphviz reads entities even in a quoted string, so an `&` that could begin one is escaped.
fn label(lines: &[Line]) -> String {
    let escape = |line: &Line| {
        line.text().replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;").replace("&amp; ", "& ")
    };
    format!("\"{}\"", lines.iter().map(escape).collect::<Vec<_>>().join("\\n"))
}
