//! Streams over three types, with few keys and few values, so that rules often match.

use std::ops::RangeInclusive;

use fastrand::Rng;

use crate::event::time::SECOND;
use crate::testing::Sample;

const PLAIN: &[&str] = &["1", "2", "3"];
const SIGNED: &[&str] = &["-3", "-1", "0", "1", "2", "3", "7"];
const FRACTIONS: &[&str] = &["0.1", "0.2", "0.3", "0.7", "1", "1.5", "2.0", "-0.1", "3"];
const MIXED: &[&str] = &[
    "1", "2", "3", "1", "2", "-2", "0", "0.5", "2.0", "\"2\"", "\"1.5\"", "\"2.0\"", "\"02\"", "\"x\"", "true", "null",
];
const EXTREME: &[&str] =
    &["1", "2", "0.1", "1e17", "-1e17", "9007199254740993", "9007199254740992", "9223372036854775807", "1e308", "null"];

pub fn stream(rng: &mut Rng, length: RangeInclusive<usize>) -> Vec<Sample> {
    let kinds = pick(
        rng,
        &[&["A", "B", "C"][..], &["A", "B", "C"], &["A", "A", "A", "A", "B", "B", "C"], &["A", "B", "C", "D"]],
    );
    let values = pick(rng, &[PLAIN, PLAIN, PLAIN, SIGNED, FRACTIONS, MIXED, MIXED, EXTREME]);
    let keys = pick(rng, &[&["1"][..], &["1", "1", "1", "2"], &["1", "1", "\"1\"", "1.0", "2", "\"a\"", "null"]]);
    let gaps = pick(rng, &[&[0, 1, 1, 1, 2, 4][..], &[0, 0, 0, 1], &[1], &[0, 1, 1, 1, 1, 1, 1, 2, 15]]);
    let interval_percent = pick(rng, &[0, 20, 50]);
    let count = rng.usize(length);
    let mut time = 10;
    let sample = |n: usize| {
        time += pick(rng, gaps);
        let began = if rng.u32(..100) < interval_percent { time - rng.i64(1..=5) } else { time };
        let fields = [("k", keys), ("j", &["1", "1", "1", "2"]), ("v", values), ("w", PLAIN)];
        let fields = fields.map(|(name, choices)| (name, pick(rng, choices).to_owned()));
        let fields = fields.into_iter().filter(|(_, value)| value != "null").chain([("n", n.to_string())]).collect();
        Sample { kind: pick(rng, kinds), began: began * SECOND, time: time * SECOND, fields }
    };
    (0..count).map(sample).collect()
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}
