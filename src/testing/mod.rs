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

/// Tries `property` on random cases. The first to fail it, or to panic, is shrunk and shown.
///
/// Each stream is cut short where its rules would have too many paths, so every case is cheap.
pub fn for_random_cases(usual_count: u64, property: impl Fn(&Case) -> Result<(), String>) {
    let setting = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().expect("a whole number"));
    let first = setting("CANTAB_SEED").unwrap_or(0);
    let verdict =
        |case: &Case| catch_unwind(AssertUnwindSafe(|| property(case))).unwrap_or_else(|_| Err("it panicked".into()));
    for seed in first..first + setting("CANTAB_CASES").unwrap_or(usual_count) {
        let case = generate(seed);
        if verdict(&case).is_err() {
            let smallest = shrink::shrink(case, |case| case.is_tractable() && verdict(case).is_err());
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
