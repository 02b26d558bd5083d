//! Holds the source to docs/architecture.md: data goes one way, and the inner layers touch nothing outside.

use std::fs;
use std::path::Path;

use crate::support::{ROOT, files_in};

/// Each may name only those before it, and none may do I/O, read a clock or start a thread.
const PURE: &[&str] = &[
    "help",
    "optimisations",
    "prefetch",
    "hash_table",
    "event",
    "syntax",
    "compile",
    "engine",
    "codec",
    "pipeline",
    "explain",
    "graph",
    "format",
    "editor",
    "replay",
    "broker",
];
/// These come after them, in this order.
const OUTER: &[&str] = &[
    "clock",
    "internals",
    "watchdog",
    "telemetry",
    "secret",
    "tls",
    "http_client",
    "storage",
    "connectors",
    "actions",
    "runner",
    "api",
    "server",
    "cluster",
    "cli",
    "fuzzing",
];
const NO_LAYER: &[&str] = &["lib", "main", "huge_pages", "testing"];
/// A part of an outer layer that tests drive with a virtual clock.
const PURE_PART: &str = "cluster/tasks";

/// `std::{` could hide any of the others. `std::io` itself has only traits and buffers.
const IMPURE: &[&str] = &[
    "std::{",
    "std::env",
    "std::fs",
    "std::net",
    "std::os",
    "std::process",
    "std::thread",
    "std::time::",
    "SystemTime",
    "::now(",
    "stdin(",
    "stdout(",
    "stderr(",
    "print!",
    "println!",
    "dbg!",
    "crate::clock",
    "async_nats",
    "axum",
    "hyper",
    "rusqlite",
    "tempfile",
    "tokio",
];
/// Plain values, in modules that are otherwise impure.
const HARMLESS: &[&str] = &["std::net::IpAddr", "std::net::{IpAddr, Ipv4Addr}", "std::time::Duration"];

fn names_a_flag(line: &str) -> bool {
    let mut after_dashes = [" --", "\"--", "`--"].into_iter().flat_map(|dashes| line.split(dashes).skip(1));
    after_dashes.any(|rest| rest.starts_with(|letter: char| letter.is_ascii_lowercase()))
}

/// What is wrong with the file at `path`, below `src`.
fn faults(path: &str, text: &str) -> Vec<String> {
    let layers = [PURE, OUTER].concat();
    let own = path.split(['/', '.']).next().unwrap();
    let Some(rank) = layers.iter().position(|layer| *layer == own) else {
        return Vec::from_iter((!NO_LAYER.contains(&own)).then(|| format!("{path} is in no layer")));
    };
    let is_pure = PURE.contains(&own) || path.starts_with(PURE_PART);
    let way_out = "super::".repeat(path.trim_end_matches("/mod.rs").split('/').count());
    let code = text.split("#[cfg(test)]\nmod tests {").next().unwrap();
    let mut faults = Vec::new();
    for (line, number) in code.lines().zip(1..).filter(|(line, _)| !line.trim_start().starts_with("//")) {
        let line = HARMLESS.iter().fold(line.to_owned(), |line, harmless| line.replace(harmless, ""));
        let named = line.split("crate::").skip(1).map(|rest| rest.split([':', ';', ' ', ')']).next().unwrap());
        let mut barred: Vec<&str> = named.filter(|name| !layers[..=rank].contains(name)).collect();
        barred.extend(IMPURE.iter().filter(|name| is_pure && line.contains(*name)));
        barred.extend((is_pure && names_a_flag(&line)).then_some("--flag"));
        barred.extend(line.contains(&way_out).then_some("super"));
        barred.extend((line.contains("chrono::") && !path.starts_with("event/time/")).then_some("chrono"));
        faults.extend(barred.first().map(|name| format!("{path}:{number} may not name `{name}`")));
    }
    faults
}

#[test]
fn a_layer_names_only_those_before_it_and_the_inner_ones_are_pure() {
    let source = Path::new(ROOT).join("src");
    let mut found = Vec::new();
    for file in files_in(&source) {
        let path = file.strip_prefix(&source).unwrap().to_str().unwrap();
        if path.ends_with(".rs") && !path.split(['/', '.']).any(|part| part == "tests") {
            found.extend(faults(path, &fs::read_to_string(&file).unwrap()));
        }
    }
    assert!(found.is_empty(), "{}", found.join("\n"));
}

#[test]
fn each_kind_of_breach_is_seen() {
    for (path, line) in [
        ("engine/step.rs", "use crate::codec::Batch;"),
        ("engine/step.rs", "use crate::{event::Nanos, codec::Batch};"),
        ("engine/mod.rs", "use super::codec::Batch;"),
        ("engine/step.rs", "use std::time::Instant;"),
        ("codec/framer.rs", "let file = std::fs::File::open(path);"),
        ("codec/framer.rs", "let help = \"raise --max-record\";"),
        ("cluster/tasks/exchange.rs", "tokio::spawn(work);"),
        ("cli/run/mod.rs", "use chrono::Utc;"),
        ("novel.rs", ""),
    ] {
        assert_eq!(faults(path, line).len(), 1, "{path}: {line}");
    }
    assert!(faults("engine/step.rs", "use super::Turn;\nuse crate::event::Nanos;\n// not std::fs").is_empty());
}
