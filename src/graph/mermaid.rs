//! Mermaid's flowcharts, which GitHub and GitLab draw inside Markdown.

use super::diagram::{Diagram, Line, Shape, Stroke};

impl Diagram {
    pub fn to_mermaid(&self) -> String {
        let mut out = String::from("flowchart LR\n");
        for line in &self.heading {
            out += &format!("  %% {}\n", escape(line));
        }
        for (index, node) in self.nodes.iter().enumerate() {
            let (open, close) = match node.shape {
                Shape::Source => ("([", "])"),
                Shape::State | Shape::Faint => ("(", ")"),
                Shape::Table => ("[(", ")]"),
                Shape::Detection => ("[[", "]]"),
            };
            out += &format!("  n{index}{open}{}{close}\n", label(&node.lines));
        }
        for arrow in &self.arrows {
            let link = match arrow.stroke {
                Stroke::Plain => "-->",
                Stroke::Strong => "==>",
                Stroke::Timer | Stroke::Immediate | Stroke::Absence => "-.->",
            };
            let text = if arrow.lines.is_empty() { String::new() } else { format!("|{}|", label(&arrow.lines)) };
            out += &format!("  n{} {link}{text} n{}\n", arrow.from, arrow.to);
        }
        out
    }
}

fn label(lines: &[Line]) -> String {
    format!("\"{}\"", lines.iter().map(escape).collect::<Vec<_>>().join("<br>"))
}

/// Labels are read as Markdown, HTML, directives, icons and formulas, so punctuation becomes entity codes
/// wherever it could mean something.
fn escape(line: &Line) -> String {
    let text = line.text();
    let spell = |(at, character): (usize, char)| match character {
        ':' if text[at + 1..].starts_with(' ') => character.to_string(),
        '.' | '-' | '+' if at > 0 && !text[at + 1..].starts_with(' ') => character.to_string(),
        ' ' | '(' | ')' | ',' | '=' | '/' | '?' | '\'' => character.to_string(),
        _ if character.is_ascii_punctuation() => format!("#{};", character as u32),
        _ => character.to_string(),
    };
    text.char_indices().map(spell).collect()
}
