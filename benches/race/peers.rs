//! The everyday workloads, against other engines and against another build of Cantab.

use std::path::Path;
use std::process::Command;

use super::files::Files;
use super::measure::{Measured, in_turns};
use super::workloads::{EVERYDAY, START, Workload};
use super::{EVENTS, ROUNDS, cantab};

pub const NAMES: [&str; 2] = ["Esper", "Flink CEP"];
const ROUNDS_WITH_ESPER: usize = 5;

/// A workload's seconds.
pub struct Race {
    pub workload: &'static str,
    pub cantab: f64,
    /// In the order of [`NAMES`].
    pub peers: [f64; 2],
}

/// The command that runs a peer on a workload, once its libraries are fetched.
fn peer(script: &str, files: &Files, workload: Workload) -> Command {
    let script = Path::new(env!("CARGO_MANIFEST_DIR")).join("benches/race").join(script);
    let prepared = Command::new(&script).arg(files.folder()).status();
    assert!(prepared.is_ok_and(|status| status.success()), "the other engines need a JDK 17, Maven and pip");
    let mut command = Command::new(script);
    command.arg(files.folder()).arg(workload.name()).arg(files.json_lines(workload, EVENTS));
    command
}

fn cell(measured: &Measured) -> String {
    let decimals = if measured.seconds < 1.0 { 2 } else { 1 };
    format!("{:.decimals$} s, {} MB", measured.seconds, measured.megabytes)
}

pub fn against_other_engines(files: &Files) -> Vec<Race> {
    println!("\n| Workload | Detections | Cantab | On one thread | Esper | Ratio | Flink CEP | Ratio |");
    println!("|---|--:|--:|--:|--:|--:|--:|--:|");
    let race = |(workload, rules): (Workload, &str)| {
        let (name, input) = (workload.name(), files.json_lines(workload, EVENTS));
        let [two, one] = ["2", "1"].map(|count| cantab(files, rules, &input, &["--threads", count]));
        let [two, one, esper] = in_turns(ROUNDS_WITH_ESPER, [two, one, peer("esper/esper", files, workload)]);
        assert!(two.output == one.output, "the output of {name} depends on the threads");
        let mut flink = peer("flink/flink", files, workload);
        let last_order_time = START + EVENTS as u64 - 1;
        flink.arg(last_order_time.to_string());
        let [flink] = in_turns(1, [flink]);

        print!("| `{name}` | {} | {} | {:.2} s |", two.lines(), cell(&two), one.seconds);
        for (peer, measured) in NAMES.iter().zip([&esper, &flink]) {
            assert_eq!(measured.last_line(), two.lines().to_string(), "{peer}'s count for {name}");
            print!(" {} | **{:.0}** |", cell(measured), measured.seconds / two.seconds);
        }
        println!();
        Race { workload: name, cantab: two.seconds, peers: [esper.seconds, flink.seconds] }
    };
    EVERYDAY.map(race).into()
}

pub fn against_another_build(files: &Files, binary: &str) {
    println!("\n| Workload | This build | The other | Times as fast |\n|---|--:|--:|--:|");
    for (workload, rules) in EVERYDAY {
        let this = cantab(files, rules, &files.json_lines(workload, EVENTS), &["--threads", "2"]);
        let mut other = Command::new(binary);
        other.args(this.get_args());
        let [this, other] = in_turns(3 * ROUNDS, [this, other]);
        assert!(this.output == other.output, "the builds differ on {}", workload.name());
        println!(
            "| `{}` | {} | {} | {:.2} |",
            workload.name(),
            cell(&this),
            cell(&other),
            other.seconds / this.seconds
        );
    }
}
