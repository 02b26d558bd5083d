//! Runs the examples of README.md and docs/.
//!
//! Every `cep` block must compile. A block with `file=NAME` after its language is written to the page's
//! scratch folder, which also has `examples/`. In a `console` block each `$ ` line is run there by `sh`,
//! and the lines after it are its stdout and then its stderr, with `...` for any lines.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

const ROOT: &str = env!("CARGO_MANIFEST_DIR");

#[test]
fn examples_in_the_manual_are_true() {
    let mut pages = files_in(&Path::new(ROOT).join("docs"));
    pages.retain(|page| page.extension().is_some_and(|extension| extension == "md"));
    pages.extend(Some(Path::new(ROOT).join("README.md")).filter(|readme| readme.exists()));
    assert!(!pages.is_empty());
    let failures: Vec<String> = pages.iter().flat_map(|page| failures_in(page)).collect();
    assert!(failures.is_empty(), "{}", failures.join("\n"));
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
    let scratch = tempfile::tempdir().unwrap();
    let folder = scratch.path();
    for example in files_in(&Path::new(ROOT).join("examples")) {
        write(&folder.join(example.strip_prefix(ROOT).unwrap()), fs::read(&example).unwrap());
    }
    let mut failures = Vec::new();
    for Block { line, info, lines } in blocks(&fs::read_to_string(page).unwrap()) {
        let text = lines.join("\n") + "\n";
        if let Some(name) = info.iter().find_map(|word| word.strip_prefix("file=")) {
            write(&folder.join(name), &text);
        }
        let failed = match info.first().copied() {
            Some("cep") => compile(&text).into_iter().collect(),
            Some("console") => replay(&lines, folder),
            _ => Vec::new(),
        };
        failures.extend(failed.iter().map(|failure| format!("{}:{line}: {failure}", page.display())));
    }
    failures
}

fn compile(rules: &str) -> Option<String> {
    let scratch = tempfile::tempdir().unwrap();
    write(&scratch.path().join("block.cep"), rules);
    let (succeeded, output) = shell("cantab check block.cep", scratch.path());
    (!succeeded).then(|| format!("does not compile\n{output}"))
}

fn replay(mut lines: &[&str], folder: &Path) -> Vec<String> {
    let mut failures = Vec::new();
    while !lines.is_empty() {
        let continued = lines.iter().take_while(|line| line.ends_with('\\')).count();
        let (command, rest) = lines.split_at(continued + 1);
        let wanted;
        (wanted, lines) = rest.split_at(rest.iter().position(|line| line.starts_with("$ ")).unwrap_or(rest.len()));
        let (command, wanted) = (command.join("\n"), wanted.join("\n"));
        let (_, found) = shell(command.strip_prefix("$ ").expect("a console block starts with `$ `"), folder);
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

/// Whether it succeeded, and its stdout followed by its stderr.
fn shell(command: &str, folder: &Path) -> (bool, String) {
    let binaries = Path::new(env!("CARGO_BIN_EXE_cantab")).parent().unwrap().to_owned();
    let inherited = std::env::var_os("PATH").unwrap_or_default();
    let path = std::env::join_paths([binaries].into_iter().chain(std::env::split_paths(&inherited))).unwrap();
    let mut sh = Command::new("sh");
    let output = sh.args(["-c", command]).current_dir(folder).env("PATH", path).stdin(Stdio::null()).output().unwrap();
    (output.status.success(), String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned())
}

/// At any depth, in order of name.
fn files_in(folder: &Path) -> Vec<PathBuf> {
    let mut entries: Vec<PathBuf> =
        fs::read_dir(folder).into_iter().flatten().map(|entry| entry.unwrap().path()).collect();
    entries.sort();
    entries.into_iter().flat_map(|entry| if entry.is_dir() { files_in(&entry) } else { vec![entry] }).collect()
}

fn write(file: &Path, content: impl AsRef<[u8]>) {
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    fs::write(file, content).unwrap();
}
