//! Matching alone, and whole runs of the binary: `cargo bench --features _bench --bench engine`.
//!
//! Compare the rows of one group: a rule with and without an optimisation, or a hard rule with an easy one.

#[expect(dead_code, reason = "it is shared with the other benchmarks")]
mod workloads;

use std::process::{Command, Stdio};

use cantab::internals::Matching;
use criterion::{Criterion, Throughput, criterion_group, criterion_main};
use workloads::{EVERYDAY, Record, Workload};

const EVENTS: usize = 200_000;

fn compare(criterion: &mut Criterion, name: &str, workload: Workload, rows: [(&str, &str, &str); 2]) {
    let mut group = criterion.benchmark_group(name);
    group.throughput(Throughput::Elements(EVENTS as u64)).sample_size(10);
    for (row, rules, without) in rows {
        let event = |record: Record| (record.kind, record.millis as i64 * 1_000_000, record.json());
        let matching = Matching::new(rules, without, workload.records().take(EVENTS).map(event));
        group.bench_function(row, |bencher| bencher.iter(|| matching.count()));
    }
}

fn matching(criterion: &mut Criterion) {
    for (workload, rules) in EVERYDAY {
        compare(criterion, workload.name(), workload, [("optimised", rules, ""), ("plain", rules, "all")]);
    }
    for pair in workloads::pairs::flat_costs().into_iter().chain(workloads::pairs::flat_costs_of_unlike_rules()) {
        let name = format!("{} (at most {} times)", pair.name, pair.most);
        compare(criterion, &name, pair.workload, [("hard", &pair.hard, ""), ("easy", &pair.easy, "")]);
    }
}

fn end_to_end(criterion: &mut Criterion) {
    let folder = tempfile::tempdir().expect("a temporary folder");
    let mut group = criterion.benchmark_group("cantab run");
    group.throughput(Throughput::Elements(EVENTS as u64)).sample_size(20);
    for (workload, rules) in EVERYDAY {
        let input = folder.path().join("events.jsonl");
        let lines: String = workload.records().take(EVENTS).map(|record| record.json() + "\n").collect();
        std::fs::write(&input, lines).expect("room for the workload");
        let mut command = Command::new(env!("CARGO_BIN_EXE_cantab"));
        command.args(["run", "--quiet", "-e", rules]).arg(&input).stdout(Stdio::null());
        group.bench_function(workload.name(), |bencher| {
            bencher.iter(|| assert!(command.status().is_ok_and(|it| it.success())))
        });
    }
}

criterion_group!(benches, matching, end_to_end);
criterion_main!(benches);
