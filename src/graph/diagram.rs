//! Boxes and arrows, with no positions and in no format.

use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

/// Past these a picture tells nobody anything, and Mermaid refuses it.
pub const MAX_NODES: usize = 150;
pub const MAX_ARROWS: usize = 400;

/// A line longer than this is wrapped, and one that needs more than `MAX_ROWS` is cut short.
const COLUMNS: usize = 40;
const MAX_ROWS: usize = 4;

#[derive(Debug, Default)]
pub struct Diagram {
    /// The title, then remarks.
    pub heading: Vec<Line>,
    pub nodes: Vec<Node>,
    pub arrows: Vec<Arrow>,
}

#[derive(Debug)]
pub struct Node {
    pub shape: Shape,
    pub lines: Vec<Line>,
    /// In a cascade, the rule's place in running order.
    pub rule: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Shape {
    /// Where attempts or events come from.
    Source,
    State,
    /// Something that makes detections.
    Detection,
    Table,
    /// A private rule, or what did not fit.
    Faint,
}

#[derive(Debug)]
pub struct Arrow {
    pub from: usize,
    pub to: usize,
    pub stroke: Stroke,
    pub lines: Vec<Line>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stroke {
    Plain,
    Strong,
    Timer,
    /// Followed with no event, or a lookup.
    Immediate,
    Absence,
}

/// One row of text, with nothing in it that a terminal or XML would object to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Line {
    pub tone: Tone,
    text: String,
}

/// What kind of thing a line says, which decides its colour.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tone {
    Name,
    Event,
    Guard,
    Time,
    Veto,
    Remark,
}

impl Line {
    pub fn text(&self) -> &str {
        &self.text
    }

    pub fn columns(&self) -> usize {
        self.text.width()
    }
}

impl Tone {
    /// The text in this tone, wrapped.
    pub fn lines(self, text: &str) -> Vec<Line> {
        self.lines_within(text, COLUMNS)
    }

    fn lines_within(self, text: &str, columns: usize) -> Vec<Line> {
        let mut rows = vec![String::new()];
        for character in text.trim().chars().map(printable) {
            let is_last = rows.len() == MAX_ROWS;
            let row = rows.last_mut().expect("there is a first row");
            // The limit on bytes is for characters that have no width.
            if row.width() + character.width().unwrap_or(0) <= columns && row.len() < 8 * columns {
                row.push(character);
            } else if is_last {
                row.push('…');
                break;
            } else {
                // An unfinished word moves to the next row, unless that would leave this one very short.
                let carried = match row.rfind(' ') {
                    Some(space) if character != ' ' && space > row.len() / 3 => row.split_off(space),
                    _ => String::new(),
                };
                rows.push(format!("{carried}{character}").trim_start().into());
            }
        }
        rows.into_iter().map(|text| Line { tone: self, text }).collect()
    }
}

fn printable(character: char) -> char {
    match character {
        '\t' | '\n' => ' ',
        '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}' => '\u{fffd}',
        _ if character.is_control() => '\u{fffd}',
        _ => character,
    }
}

impl Diagram {
    pub(super) fn add(&mut self, shape: Shape, lines: Vec<Line>) -> usize {
        self.nodes.push(Node { shape, lines, rule: None });
        self.nodes.len() - 1
    }

    /// Ends each rule's box with a blank line, for a page to write in.
    pub fn with_room_for_figures(mut self, columns: usize) -> Diagram {
        let blank = Line { tone: Tone::Event, text: " ".repeat(columns) };
        for node in self.nodes.iter_mut().filter(|node| node.rule.is_some()) {
            node.lines.push(blank.clone());
        }
        self
    }

    pub(super) fn remark(&mut self, tone: Tone, text: &str) {
        self.heading.extend(tone.lines_within(text, 2 * COLUMNS));
    }
}
