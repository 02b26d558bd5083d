//! What property tests are made of: random cases, a naive matcher to compare with, and a shrinker.
//!
//! `CANTAB_CASES=100000` raises the number of cases, and `CANTAB_SEED=7000` moves the first seed.

mod case;
mod disturbances;
mod edits;
mod generate;
pub mod naive;
mod properties;
mod shrink;
mod workers;

use std::panic::{AssertUnwindSafe, catch_unwind};

pub use case::{Case, Sample};
pub use generate::generate;
pub use workers::ShuffledWorkers;

/// Tries `property` on random cases. The first to fail it, or to panic, is shrunk and shown.
///
/// Each stream is cut short where its rules would have too many paths, so every case is cheap.
pub fn for_random_cases(usual_count: u64, property: impl Fn(&Case) -> Result<(), String>) {
    for_cases_of(generate, Case::is_tractable, usual_count, property);
}

/// The same for cases in which many attempts wait at once.
fn for_crowded_cases(usual_count: u64, property: impl Fn(&Case) -> Result<(), String>) {
    for_cases_of(
        generate::generate_crowded,
        |case| case.checked().is_some_and(|set| !set.rules.is_empty()),
        usual_count,
        property,
    );
}

/// The same for cascades of rules that have one key.
fn for_cascades(usual_count: u64, property: impl Fn(&Case) -> Result<(), String>) {
    for_cases_of(generate::generate_cascade, |case| case.checked().is_some(), usual_count, property);
}

fn for_cases_of(
    generate: fn(u64) -> Case,
    is_valid: fn(&Case) -> bool,
    usual_count: u64,
    property: impl Fn(&Case) -> Result<(), String>,
) {
    let setting = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().expect("a whole number"));
    let first = setting("CANTAB_SEED").unwrap_or(0);
    let verdict =
        |case: &Case| catch_unwind(AssertUnwindSafe(|| property(case))).unwrap_or_else(|_| Err("it panicked".into()));
    for seed in first..first + setting("CANTAB_CASES").unwrap_or(usual_count) {
        let case = generate(seed);
        if verdict(&case).is_err() {
            let smallest = shrink::shrink(case, |case| is_valid(case) && verdict(case).is_err());
            panic!("CANTAB_SEED={seed} fails:\n{smallest}\n{}", verdict(&smallest).unwrap_err());
        }
    }
}

/// `Ok` if two runs gave the same lines.
pub fn expect_same(wanted: &[String], got: &[String]) -> Result<(), String> {
    if wanted == got {
        return Ok(());
    }
    Err(format!("wanted:\n  {}\ngot:\n  {}", wanted.join("\n  "), got.join("\n  ")))
}
