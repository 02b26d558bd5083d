//! What rules cost, each against a like one that is easier.

use std::path::PathBuf;

use super::files::Files;
use super::measure::in_turns;
use super::workloads::pairs::{self, FlatCost};
use super::workloads::process::{Spelling, library};
use super::workloads::{LOGIN, Workload};
use super::{EVENTS, PAIRS_HEADING, ROUNDS, cantab, equal_pair, pair};

const MOST_LIBRARY_MEGABYTES: i64 = 150;

pub fn flat_costs(files: &Files) {
    println!("{PAIRS_HEADING}");
    let on = |rules: &str, input: &PathBuf| cantab(files, rules, input, &[]);
    for FlatCost { name, workload, hard, easy, most } in pairs::flat_costs() {
        let input = files.json_lines(workload, EVENTS);
        equal_pair(name, [on(&hard, &input), on(&easy, &input)], most);
    }
    for FlatCost { name, workload, hard, easy, most } in pairs::flat_costs_of_unlike_rules() {
        let input = files.json_lines(workload, EVENTS);
        let counts = pair(name, [on(&hard, &input), on(&easy, &input)], most);
        assert!(!counts.contains(&0), "{name}: {counts:?} detections");
    }
    let (logins, explosion) = (files.json_lines(Workload::Login, EVENTS), files.json_lines(Workload::Explode, EVENTS));
    let against_login = |name: &str, command, most| equal_pair(name, [command, on(LOGIN, &logins)], most);
    against_login(
        "`select any` with a window of 4 s, against `login`",
        on(&pairs::exploding("4000ms"), &explosion),
        1.0,
    );
    against_login("`distinct` over a sliding 100 s, against `login`", on(&pairs::distinct("100s"), &explosion), 2.0);
    let keyed = "rule R by user { match f: LoginFailed+ within 10m where distinct(f.ip) > 99 }";
    against_login("`distinct` over a sliding 10 m for each user, against `login`", on(keyed, &logins), 2.0);
    against_login("`login` as CSV, against JSON Lines", on(LOGIN, &files.csv(Workload::Login, EVENTS)), 1.0);
    let log = files.syslog(Workload::Login, EVENTS);
    equal_pair(
        "syslog with 50 `event` declarations, against 5",
        [50, 5].map(|count| on(&declarations(count), &log)),
        2.0,
    );
}

/// `login` for a syslog file, behind declarations that nearly fit its lines.
fn declarations(count: usize) -> String {
    let declare =
        |name: &str, rest: &str| format!("event {name} where message matches '^{rest} user=(?<user>\\S+) ip=\\S+'\n");
    let others = (2..count).map(|number| declare(&format!("Other{number}"), &format!("Log\\w+ code{number}=\\d+")));
    let wanted = ["LoginFailed", "LoginOk"].map(|name| declare(name, name));
    format!("input {{ format: syslog, year: 2025 }}\n{}{LOGIN}", others.chain(wanted).collect::<String>())
}

pub fn crowded_shapes(files: &Files) {
    println!("{PAIRS_HEADING}");
    for FlatCost { name, workload, hard, easy, most } in pairs::crowded_shapes() {
        let input = files.json_lines(workload, EVENTS);
        pair(
            &format!("`{}`", name.replace(" within SPAN", "")),
            [hard, easy].map(|rules| cantab(files, &rules, &input, &[])),
            most,
        );
    }
}

pub fn text_libraries(files: &Files) {
    println!("\n| Written with | 15 rules | 1,500 rules | Ratio | Target | Peak memory | Target |");
    println!("|---|--:|--:|--:|--:|--:|--:|");
    let input = files.json_lines(Workload::Process, EVENTS);
    let spellings = [("`ilike` lists", Spelling::Wildcards), ("regular expressions", Spelling::RegularExpressions)];
    let [one, other] = spellings.map(|(name, spelling)| {
        let [few, many] = in_turns(3, [15, 1_500].map(|count| cantab(files, &library(count, spelling), &input, &[])));
        let ratio = many.seconds / few.seconds;
        let [time, memory] =
            [ratio <= 4.0, many.megabytes < MOST_LIBRARY_MEGABYTES].map(|is_met| if is_met { "" } else { ", missed" });
        print!("| {name} | {:.2} s | {:.2} s | {ratio:.2} | 4{time} ", few.seconds, many.seconds);
        println!("| {} MB | {MOST_LIBRARY_MEGABYTES}{memory} |", many.megabytes);
        many.output
    });
    assert!(!one.is_empty() && one == other, "the two spellings detect different things");
}

/// Each rule is run with a window that keeps all its attempts, and with one that keeps hardly any.
pub fn attempt_sizes(files: &Files) {
    println!("\n| Waiting in | Attempts | Bytes each |\n|---|--:|--:|");
    for (name, workload, kind, rule) in [
        (
            "a step, with a key each",
            Workload::Orders,
            "OrderPlaced",
            "by order_id { match OrderPlaced -> Never within SPAN }",
        ),
        (
            "a sliding `distinct`, 40 to a key",
            Workload::Login,
            "LoginFailed",
            "by user { match f: LoginFailed+ within SPAN where distinct(f.ip) > 999 }",
        ),
        (
            "a sliding `distinct`, with a key each",
            Workload::Orders,
            "OrderPlaced",
            "by order_id { match o: OrderPlaced+ within SPAN where distinct(o.customer) > 9 }",
        ),
    ] {
        let input = files.json_lines(workload, EVENTS);
        let with_window = |span| cantab(files, &format!("rule R {}", rule.replace("SPAN", span)), &input, &[]);
        let [all, few] = in_turns(ROUNDS / 3, ["1d", "1ms"].map(with_window));
        let attempts = workload.records().take(EVENTS).filter(|record| record.kind == kind).count() as i64;
        println!("| {name} | {attempts} | {} |", (all.megabytes - few.megabytes) * 1_000_000 / attempts);
    }
}
