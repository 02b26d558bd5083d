//! Runs the examples of README.md and docs/.
//!
//! Every `cep` block must compile. A block with `file=NAME` after its language is written to the page's
//! scratch folder, which also has `examples/`. In a `console` block each `$ ` line is run there by `sh`,
//! and the lines after it are its stdout and then its stderr, with `...` for any lines.

use std::fs;
use std::path::{Path, PathBuf};

use crate::support::{ROOT, Ran, Scratch, files_in};

fn pages() -> Vec<PathBuf> {
    let mut pages = files_in(&Path::new(ROOT).join("docs"));
    pages.retain(|page| page.extension().is_some_and(|extension| extension == "md"));
    pages.push(Path::new(ROOT).join("README.md"));
    pages
}

#[test]
fn examples_in_the_manual_are_true() {
    let failures: Vec<String> = pages().iter().flat_map(|page| failures_in(page)).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
fn links_lead_somewhere() {
    let has_heading = |file: &Path, anchor: &str| {
        let slug = |heading: &str| heading.replace(|c: char| !c.is_alphanumeric() && !" -".contains(c), "");
        let text = fs::read_to_string(file).unwrap().to_lowercase();
        text.lines().any(|line| line.starts_with('#') && slug(line).trim().replace(' ', "-") == anchor)
    };
    let mut broken = Vec::new();
    for page in pages() {
        let text = fs::read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).filter_map(|rest| Some(rest.split_once(')')?.0));
        for link in links.filter(|link| !link.contains("://")) {
            let (name, anchor) = link.split_once('#').unwrap_or((link, ""));
            let file = if name.is_empty() { page.clone() } else { page.parent().unwrap().join(name) };
            if !file.exists() || !(anchor.is_empty() || has_heading(&file, anchor)) {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{}", broken.join("\n"));
}

#[test]
fn dots_stand_for_any_lines() {
    assert!(fits(&["a", "...", "d"], &["a", "b", "c", "d"]));
    assert!(fits(&["a", "..."], &["a"]));
    assert!(!fits(&["a", "...", "c"], &["a", "c", "d"]));
    assert!(!fits(&["a"], &["a", "b"]));
}

struct Block<'p> {
    line: usize,
    info: Vec<&'p str>,
    lines: Vec<&'p str>,
}

impl Block<'_> {
    fn text(&self) -> String {
        self.lines.join("\n") + "\n"
    }

    /// Does nothing unless it names a file.
    fn write_in(&self, scratch: &Scratch) {
        if let Some(name) = self.info.iter().find_map(|word| word.strip_prefix("file=")) {
            scratch.write(name, self.text());
        }
    }
}

fn blocks(page: &str) -> Vec<Block<'_>> {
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

fn failures_in(page: &Path) -> Vec<String> {
    let scratch = Scratch::new();
    for example in files_in(&Path::new(ROOT).join("examples")) {
        scratch.write(example.strip_prefix(ROOT).unwrap().to_str().unwrap(), fs::read(&example).unwrap());
    }
    let page_text = fs::read_to_string(page).unwrap();
    let blocks = blocks(&page_text);
    // Rules may come before the files of their tables.
    let with_all_files = Scratch::new();
    blocks.iter().for_each(|block| block.write_in(&with_all_files));
    let mut failures = Vec::new();
    for block @ Block { line, info, lines } in &blocks {
        block.write_in(&scratch);
        let failed = match info.first().copied() {
            Some("cep") => compile(&block.text(), &with_all_files).into_iter().collect(),
            Some("console") => replay(lines, &scratch),
            _ => Vec::new(),
        };
        failures.extend(failed.iter().map(|failure| format!("{}:{line}: {failure}", page.display())));
    }
    failures
}

fn compile(rules: &str, scratch: &Scratch) -> Option<String> {
    let ran = scratch.write("block.cep", rules).run(&["check", "block.cep"]);
    (ran.code != 0).then(|| format!("does not compile\n{}", ran.stderr))
}

fn replay(mut lines: &[&str], scratch: &Scratch) -> Vec<String> {
    let mut failures = Vec::new();
    while !lines.is_empty() {
        let continued = lines.iter().take_while(|line| line.ends_with('\\')).count();
        let (command, rest) = lines.split_at(continued + 1);
        let wanted;
        (wanted, lines) = rest.split_at(rest.iter().position(|line| line.starts_with("$ ")).unwrap_or(rest.len()));
        let (command, wanted) = (command.join("\n"), wanted.join("\n"));
        let Ran { stdout, stderr, .. } =
            scratch.shell(command.strip_prefix("$ ").expect("a console block starts with `$ `"));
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
        [line, rest @ ..] => found.first() == Some(line) && fits(rest, &found[1..]),
    }
}
