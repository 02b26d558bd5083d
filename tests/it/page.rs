//! The examples on a page of the manual.
//!
//! A block with `file=NAME` after its language is a file. In a `console` block each `$ ` line is a command, and the lines
//! after it are its stdout and then its stderr, with `...` for any lines and `…` for any text.

use std::fs;
use std::path::Path;

use crate::support::{ROOT, Ran};

pub struct Block<'p> {
    pub line: usize,
    pub info: Vec<&'p str>,
    pub lines: Vec<&'p str>,
}

impl Block<'_> {
    pub fn text(&self) -> String {
        self.lines.join("\n") + "\n"
    }

    pub fn file_name(&self) -> Option<&str> {
        self.info.iter().find_map(|word| word.strip_prefix("file="))
    }
}

pub fn blocks(page: &str) -> Vec<Block<'_>> {
    let (mut blocks, mut lines) = (Vec::new(), page.lines().zip(1..));
    while let Some((opening, line)) = lines.next() {
        let Some(info) = opening.trim_start().strip_prefix("```") else { continue };
        let indent = opening.len() - opening.trim_start().len();
        let inside = lines.by_ref().map(|(text, _)| text).take_while(|text| text.trim() != "```");
        let lines = inside.map(|text| text.get(indent..).unwrap_or_default()).collect();
        blocks.push(Block { line, info: info.split_whitespace().collect(), lines });
    }
    blocks
}

/// The text of the first block that is this file.
pub fn file_in(page: &str, name: &str) -> String {
    let text = fs::read_to_string(Path::new(ROOT).join("docs").join(page)).unwrap();
    blocks(&text).iter().find(|block| block.file_name() == Some(name)).unwrap().text()
}

/// Gives the commands that printed something else.
pub fn replay(mut lines: &[&str], shell: impl Fn(&str) -> Ran) -> Vec<String> {
    let mut failures = Vec::new();
    while !lines.is_empty() {
        let continued = lines.iter().take_while(|line| line.ends_with('\\')).count();
        let (command, rest) = lines.split_at(continued + 1);
        let wanted;
        (wanted, lines) = rest.split_at(rest.iter().position(|line| line.starts_with("$ ")).unwrap_or(rest.len()));
        let (command, wanted) = (command.join("\n"), wanted.join("\n"));
        let Ran { stdout, stderr, .. } = shell(command.strip_prefix("$ ").expect("a console block starts with `$ `"));
        let found = stdout + &stderr;
        if !fits(&trimmed_lines(&wanted), &trimmed_lines(&found)) {
            failures.push(format!("{command}\n--- the page says\n{wanted}\n--- it printed\n{found}"));
        }
    }
    failures
}

/// Editors strip the white space at the ends of lines.
fn trimmed_lines(text: &str) -> Vec<&str> {
    text.trim_end().lines().map(str::trim_end).collect()
}

fn fits(wanted: &[&str], found: &[&str]) -> bool {
    match wanted {
        [] => found.is_empty(),
        ["...", rest @ ..] => (0..=found.len()).any(|skipped| fits(rest, &found[skipped..])),
        [line, rest @ ..] => found.first().is_some_and(|first| line_fits(line, first)) && fits(rest, &found[1..]),
    }
}

fn line_fits(wanted: &str, found: &str) -> bool {
    let Some((start, rest)) = wanted.split_once('…') else { return wanted == found };
    let Some(after) = found.strip_prefix(start) else { return false };
    (0..=after.len()).filter_map(|skipped| after.get(skipped..)).any(|end| line_fits(rest, end))
}

#[test]
fn dots_stand_for_any_lines_or_text() {
    assert!(fits(&["a", "...", "d"], &["a", "b", "c", "d"]));
    assert!(fits(&["a", "..."], &["a"]));
    assert!(!fits(&["a", "...", "c"], &["a", "c", "d"]));
    assert!(!fits(&["a"], &["a", "b"]));
    assert!(fits(&["a…c…"], &["abcé"]) && !fits(&["a…c"], &["acd"]));
}
