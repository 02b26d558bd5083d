//! Runs the examples of README.md and docs/.
//!
//! Every `cep` block must compile. Files are written to the page's scratch folder, which also has `examples/`, and
//! commands are run there by `sh`. A further word after `console` leaves them to the test `outside`.

use std::fs;
use std::path::{Path, PathBuf};

use crate::page::{Block, blocks, replay};
use crate::support::{ROOT, Scratch, files_in};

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

fn failures_in(page: &Path) -> Vec<String> {
    let scratch = Scratch::new();
    for example in files_in(&Path::new(ROOT).join("examples")) {
        scratch.write(example.strip_prefix(ROOT).unwrap().to_str().unwrap(), fs::read(&example).unwrap());
    }
    let page_text = fs::read_to_string(page).unwrap();
    let blocks = blocks(&page_text);
    // Rules may come before the files of their tables.
    let with_all_files = Scratch::new();
    blocks.iter().for_each(|block| write_if_file(block, &with_all_files));
    let mut failures = Vec::new();
    for block @ Block { line, info, lines } in &blocks {
        write_if_file(block, &scratch);
        let failed = match info.first().copied() {
            Some("cep") => compile(&block.text(), &with_all_files).into_iter().collect(),
            Some("console") if info.len() == 1 => replay(lines, |line| scratch.shell(line)),
            _ => Vec::new(),
        };
        failures.extend(failed.iter().map(|failure| format!("{}:{line}: {failure}", page.display())));
    }
    failures
}

fn write_if_file(block: &Block<'_>, scratch: &Scratch) {
    if let Some(name) = block.file_name() {
        scratch.write(name, block.text());
    }
}

fn compile(rules: &str, scratch: &Scratch) -> Option<String> {
    let ran = scratch.write("block.cep", rules).run(&["check", "block.cep"]);
    (ran.code != 0).then(|| format!("does not compile\n{}", ran.stderr))
}
