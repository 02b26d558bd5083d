//! The real `cantab serve` on loopback, each figure against its own baseline: `cargo bench --bench serve [NAME…]`.
//!
//! It reads `/proc`, so it needs Linux.

mod delivery;
mod ingest;
mod links;
mod queue;
mod server;
#[expect(dead_code, reason = "it is shared with the tests")]
#[path = "../../tests/it/serve/wire.rs"]
mod wire;
#[expect(dead_code, reason = "it is shared with the other benchmarks")]
#[path = "../workloads/mod.rs"]
mod workloads;

const MEASUREMENTS: [(&str, fn()); 12] = [
    ("ingest", ingest::over_tcp),
    ("subscriptions", delivery::many_subscriptions),
    ("latency", delivery::latency),
    ("publishing", delivery::publishing),
    ("fan-out", delivery::fan_out),
    ("pulls", queue::pulls),
    ("durable", ingest::durable),
    ("restart", ingest::restart),
    ("link-bytes", links::bytes),
    ("link-interest", links::interest),
    ("link-rate", links::rate),
    ("link-latency", links::latency),
];

fn main() {
    let wanted: Vec<String> = std::env::args().skip(1).filter(|argument| !argument.starts_with('-')).collect();
    for (name, measure) in MEASUREMENTS {
        if wanted.is_empty() || wanted.iter().any(|wanted| wanted == name) {
            println!("{name}");
            measure();
        }
    }
}

/// The medians of five rounds, each of which takes one sample of everything, so that a busy spell hits all alike.
fn medians<const N: usize>(mut round: impl FnMut() -> [f64; N]) -> [f64; N] {
    let rounds = [(); 5].map(|()| round());
    std::array::from_fn(|at| percentile(rounds.map(|round| round[at]).into(), 0.5))
}

fn percentile(mut samples: Vec<f64>, share: f64) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[(samples.len() as f64 * share) as usize]
}

fn seconds(work: impl FnOnce()) -> f64 {
    let started = std::time::Instant::now();
    work();
    started.elapsed().as_secs_f64()
}
