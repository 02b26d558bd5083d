//! An engine's snapshot: read, restored and run on. The parts are the rules, a sample, and the snapshot after its
//! rules' text.

use super::support::{Runner, plan, with_sound_snapshots};
use super::{Example, join, split};
use crate::codec::DecodeOptions;
use crate::engine::Snapshot;

/// A snapshot's bytes as far as the end of its rules. Mutating a second copy of those would only waste time.
fn start_of_snapshot(rules: &[u8]) -> Vec<u8> {
    let header = [&b"CANTABST"[..], &Snapshot::VERSION.to_le_bytes(), &[0; 4]].concat();
    postcard::to_extend(&[("rules", rules)][..], header).expect("a vector takes any bytes")
}

fn whole_snapshot(rules: &[u8], rest: &[u8]) -> Vec<u8> {
    with_sound_snapshots(&[&start_of_snapshot(rules), rest].concat())
}

/// Makes inputs from an example.
pub fn seeds(example: &Example) -> Vec<Vec<u8>> {
    let rules = example.rules.as_bytes();
    let (Some(plan), Some([first, second])) = (plan(rules, DecodeOptions::default()), example.halves()) else {
        return Vec::new();
    };
    let mut runner = Runner::fresh(&plan);
    runner.feed(&plan, first.as_bytes());
    let saved = runner.engine.save().to_bytes();
    let rest = &saved[start_of_snapshot(rules).len()..];
    assert!(whole_snapshot(rules, rest) == saved, "the format has changed, and inputs would not get past its checksum");
    vec![join(&[rules, second.as_bytes(), rest])]
}

/// Tries one input.
pub fn run(input: &[u8]) {
    let [rules, sample, rest] = split(input);
    let Ok(snapshot) = Snapshot::from_bytes(&whole_snapshot(rules, rest)) else { return };
    let Some(plan) = plan(rules, DecodeOptions::default()) else { return };
    if let Some(mut runner) = Runner::restore(&plan, &snapshot) {
        runner.feed(&plan, sample);
        runner.finish();
    }
}
