//! Seeds a target's corpus from the project's own examples, manual, test cases and fixtures.

use std::fs;
use std::path::{Path, PathBuf};

use cantab::fuzzing::Example;

/// Stored files of the kinds that `tests/fixtures` has.
pub fn fixture(path: &str) -> PathBuf {
    project().join("tests/fixtures").join(path)
}

/// Writes the seeds that `seeds` makes of each example to the target's corpus, where cargo-fuzz looks for them.
pub fn seed(target: &str, seeds: fn(&Example) -> Vec<Vec<u8>>) {
    write(target, "example", examples().iter().flat_map(seeds));
}

/// Writes inputs to the target's corpus, under names that start with `prefix`.
pub fn write(target: &str, prefix: &str, inputs: impl IntoIterator<Item = Vec<u8>>) {
    let corpus = project().join("fuzz/corpus").join(target);
    fs::create_dir_all(&corpus).expect("the corpus folder can be made");
    for (number, input) in inputs.into_iter().enumerate() {
        fs::write(corpus.join(format!("{prefix}-{number}")), input).expect("a seed can be written");
    }
}

fn project() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().expect("this folder is in the project")
}

fn read(path: impl AsRef<Path>) -> String {
    let path = project().join(path);
    fs::read_to_string(&path).unwrap_or_else(|error| panic!("cannot read {}: {error}", path.display()))
}

/// In order of name.
fn files(folder: impl AsRef<Path>, extension: &str) -> Vec<PathBuf> {
    let entries = fs::read_dir(project().join(folder)).into_iter().flatten().flatten();
    let mut paths: Vec<PathBuf> = entries.map(|entry| entry.path()).collect();
    paths.retain(|path| path.extension().unwrap_or_default() == extension);
    paths.sort();
    paths
}

fn example(rules: &str, extension: &str, sample: &str) -> Example {
    Example { rules: rules.into(), extension: extension.into(), sample: sample.into() }
}

fn examples() -> Vec<Example> {
    [worked_examples(), manual(), corpus(), compiler_cases(), quoted_in_tests()].into_iter().flatten().collect()
}

fn worked_examples() -> Vec<Example> {
    let mut found = Vec::new();
    for folder in files("examples", "") {
        let rules: String = files(&folder, "cep").iter().map(read).collect();
        for extension in ["jsonl", "csv", "log"] {
            found.extend(files(&folder, extension).iter().map(|sample| example(&rules, extension, &read(sample))));
        }
    }
    found
}

/// Each block of rules, and each block of input with the rules before it.
fn manual() -> Vec<Example> {
    let mut found = Vec::new();
    for page in files("docs", "md").iter().map(read) {
        let mut rules = "";
        for (label, text) in page.split("```").skip(1).step_by(2).filter_map(|block| block.split_once('\n')) {
            if label.starts_with("cep") {
                rules = text;
                found.push(example(rules, "jsonl", ""));
            } else if let Some((_, extension)) = label.rsplit_once('.') {
                found.push(example(rules, extension, text));
            }
        }
    }
    found
}

fn corpus() -> Vec<Example> {
    let mut found = Vec::new();
    for file in files("tests/corpus", "toml") {
        for case in read(file).parse::<toml::Table>().expect("the corpus is TOML").values() {
            let text = |key| case.get(key).and_then(toml::Value::as_str).unwrap_or_default();
            let events = case.get("events").and_then(toml::Value::as_array).into_iter().flatten();
            let events: String = events.filter_map(toml::Value::as_str).map(event_as_json).collect();
            found.push(example(text("rules"), "jsonl", &(events + text("raw"))));
        }
    }
    found
}

/// From `[BEGAN..]TIME TYPE field=value …`.
fn event_as_json(event: &str) -> String {
    let mut words = event.split(' ');
    let (times, kind) = (words.next().unwrap_or_default(), words.next().unwrap_or_default());
    let times = match times.split_once("..") {
        Some((began, time)) => format!(r#""began":{began},"time":{time}"#),
        None => format!(r#""time":{times}"#),
    };
    let member = |(name, value): (&str, &str)| match value.starts_with(char::is_alphabetic) {
        true => format!(r#","{name}":"{value}""#),
        false => format!(r#","{name}":{value}"#),
    };
    let members: String = words.filter_map(|word| word.split_once('=')).map(member).collect();
    format!("{{\"type\":\"{kind}\",{times}{members}}}\n")
}

/// Rules that are refused or warned of, and every operator and function.
fn compiler_cases() -> Vec<Example> {
    let mut rules = Vec::new();
    for cases in files("src/compile/check/tests/cases", "txt").iter().map(read) {
        rules.extend(cases.split("\n\n").map(String::from));
    }
    for (expression, _) in read("src/compile/expr/cases.txt").lines().filter_map(|case| case.split_once("  => ")) {
        rules.push(format!("rule R {{ match a: A+ -> none: B* emit x: {expression} }}"));
    }
    let sample = r#"{"type":"A","time":1,"v":2,"user":"bob","tags":["a",2],"price":0.3,"status":"503"}"#;
    rules.iter().map(|rules| example(rules, "jsonl", sample)).collect()
}

/// The time stamps, time formats and syslog messages that tests have in quotes.
fn quoted_in_tests() -> Vec<Example> {
    let mut found = Vec::new();
    for text in read("src/event/time/tests.rs").split('"').skip(1).step_by(2) {
        found.push(example("", "stamp", text));
    }
    for line in read("tests/it/formats.rs").lines() {
        let message = line.split_once("\"<").and_then(|(_, rest)| rest.split_once("\", ").or(rest.rsplit_once('"')));
        found.extend(message.map(|(message, _)| example("", "log", &format!("<{message}"))));
    }
    found
}
