use std::io::Cursor;

use fastrand::Rng;

use super::*;
use crate::event::time::SECOND;
use crate::pipeline::order::sort::Sorter;

const MILLI: Nanos = 1_000_000;
/// A wall time, in seconds.
const NOON: i64 = 1_700_000_000;

fn echo() -> Arc<DecodePlan> {
    plan("input { time_format: \"ms\" } rule R { match any  emit n }", Optimisations::ALL, DecodeOptions::default())
}

fn held_for_a_second() -> OrderOptions {
    OrderOptions { lateness: Lateness::Fixed(SECOND), ..OrderOptions::default() }
}

fn at(millis: i64) -> String {
    format!("{{\"time\":{millis},\"n\":\"{millis}\"}}\n")
}

fn times(log: &Log) -> Vec<i64> {
    log.events.iter().map(|event| event.0 / MILLI).collect()
}

#[test]
fn any_shuffle_within_the_lateness_comes_out_in_order() {
    let (plan, mut random) = (echo(), Rng::with_seed(4));
    for round in 0..150 {
        let mut sorted: Vec<i64> = (0..200).map(|_| random.i64(0..100) * 100).collect();
        sorted.sort_unstable();
        let mut shuffled: Vec<(i64, i64)> = sorted.iter().map(|time| (time + random.i64(0..=1_000), *time)).collect();
        shuffled.sort_by_key(|(arrival, _)| *arrival);
        let text: String = shuffled.iter().map(|(_, time)| at(*time)).collect();
        let rig =
            Rig::new(&plan, [InputKind::File, InputKind::Pipe, InputKind::Live][round % 3], OrderOptions::default());
        let log = rig.read(text.as_bytes(), || random.usize(1..900)).unwrap();
        assert_eq!((times(&log), &log.problems), (sorted, &Vec::new()));
        assert!(log.events.is_sorted_by_key(|(time, line, _)| (*time, *line)));
    }
}

#[test]
fn what_a_fixed_lateness_makes_late_does_not_depend_on_how_it_is_read() {
    let (plan, mut random) = (echo(), Rng::with_seed(5));
    for uses_late in [false, true] {
        let text: String = (0..2_000).map(|n| at(n * 10 + random.i64(0..1_500))).collect();
        let stream = || Rig::new(&plan, InputKind::Live, OrderOptions { uses_late, ..held_for_a_second() });
        let whole = stream().read(text.as_bytes(), || usize::MAX).unwrap();
        assert!(whole.problems.len() > 50);
        assert_eq!(whole.events.len(), if uses_late { 2_000 } else { 2_000 - whole.problems.len() });
        let cut = stream().read(text.as_bytes(), || random.usize(1..300)).unwrap();
        assert!(cut.events == whole.events && cut.problems == whole.problems);
    }
}

#[test]
fn a_pipe_looks_ahead_but_for_what_it_sent_before_its_last_two_pauses() {
    let mut rig = Rig::new(&echo(), InputKind::Pipe, OrderOptions::default());
    let mut send_and_pause = |seconds: &[i64]| {
        let text: String = seconds.iter().map(|second| at(second * 1_000)).collect();
        rig.feed(text.as_bytes(), false, 0).unwrap();
        rig.sequencer.note_pause(0);
        rig.feed(b"", false, 0).unwrap();
        let released: Vec<i64> = times(&rig.log).iter().map(|millis| millis / 1_000).collect();
        (released, rig.log.problems.len())
    };
    assert_eq!(send_and_pause(&[30, 10]), (vec![], 0));
    assert_eq!(send_and_pause(&[50, 20, 40]), (vec![10, 20], 0));
    assert_eq!(send_and_pause(&[]), (vec![10, 20, 30, 40], 0));
    assert_eq!(send_and_pause(&[90, 45, 60]), (vec![10, 20, 30, 40], 1));
    assert_eq!(send_and_pause(&[]), (vec![10, 20, 30, 40, 50, 60], 1));
}

#[test]
fn a_pipe_that_pauses_anywhere_keeps_any_shuffle_within_the_lateness() {
    let (plan, mut random) = (echo(), Rng::with_seed(8));
    for _ in 0..50 {
        let options = OrderOptions { max_held: random.choice([100_000, 1 << 20]).unwrap(), ..OrderOptions::default() };
        let mut rig = Rig::new(&plan, InputKind::Pipe, options);
        let mut sent: Vec<i64> = (0..2_000).map(|n| n * 100 + random.i64(0..1_000)).collect();
        for piece in sent.chunks(random.usize(1..50)) {
            let text: String = piece.iter().map(|time| at(*time)).collect();
            rig.feed(text.as_bytes(), false, 0).unwrap();
            while random.u8(..30) == 0 {
                rig.sequencer.note_pause(0);
            }
        }
        rig.feed(b"", true, 0).unwrap();
        sent.sort_unstable();
        assert_eq!((times(&rig.log), &rig.log.problems), (sent, &Vec::new()));
    }
}

#[test]
fn silence_moves_a_live_clock_from_the_last_event_and_not_to_now() {
    let mut rig = Rig::new(&echo(), InputKind::Live, OrderOptions::default());
    rig.feed(b"", false, (NOON - 50) * SECOND).unwrap();
    assert_eq!(rig.log.clock, None);
    rig.feed(at(5_000).as_bytes(), false, NOON * SECOND).unwrap();
    rig.feed(b"", false, NOON * SECOND + 999 * MILLI).unwrap();
    assert_eq!(times(&rig.log), [0; 0]);
    rig.feed(b"", false, (NOON + 3) * SECOND).unwrap();
    assert_eq!((times(&rig.log), rig.log.clock), (vec![5_000], Some(7 * SECOND - 1)));
    rig.feed(at(6_000).as_bytes(), false, (NOON + 3) * SECOND).unwrap();
    assert_eq!(rig.log.problems[0].1, ProblemKind::Late { used: false, lateness: Some(2 * SECOND) });
}

#[test]
fn a_fast_sender_makes_no_other_late() {
    let mut rig = Rig::new(&echo(), InputKind::Live, OrderOptions::default());
    let [now, ahead, too_far] = [0, 600, 3_601].map(|seconds| (NOON + seconds) * 1_000);
    rig.feed((at(ahead) + &at(too_far) + &at(now)).as_bytes(), false, NOON * SECOND).unwrap();
    rig.feed(b"", false, (NOON + 600) * SECOND).unwrap();
    assert_eq!(times(&rig.log), [now]);
    rig.feed(b"", false, (NOON + 601) * SECOND).unwrap();
    assert_eq!(times(&rig.log), [now, ahead]);
    let [(2, ProblemKind::Rejected, rejection), (1, ProblemKind::Warning(_), warning)] = &rig.log.problems[..] else {
        panic!("{:?}", rig.log.problems)
    };
    assert!(rejection.contains("--max-ahead") && warning.contains("10m ahead"));
}

#[test]
fn no_pressure_takes_a_live_clock_past_the_wall_or_loses_an_event_that_was_taken() {
    let mut random = Rng::with_seed(7);
    for _ in 0..100 {
        let options = OrderOptions { max_held: random.usize(1_000..20_000), ..OrderOptions::default() };
        let mut rig = Rig::new(&echo(), InputKind::Live, options);
        let mut sent = 0;
        for wall in (NOON * 1_000..).step_by(10).take(100) {
            let ahead = random.choice([0, 0, 300, 3_500_000]).unwrap();
            let count = random.usize(1..30);
            sent += count;
            rig.feed(at(wall + ahead).repeat(count).as_bytes(), false, wall * MILLI).unwrap();
            assert!(times(&rig.log).last().is_none_or(|last| *last <= wall));
            assert!(rig.log.clock.is_none_or(|clock| clock <= wall * MILLI));
        }
        rig.feed(b"", false, (NOON + 4_000) * SECOND).unwrap();
        let kinds: Vec<ProblemKind> = rig.log.problems.iter().map(|(_, kind, _)| *kind).collect();
        let refused = kinds.iter().filter(|kind| **kind == ProblemKind::Rejected).count();
        assert!(refused > 0);
        assert_eq!(rig.log.events.len() + refused, sent);
    }
}

#[test]
fn the_event_clock_heeds_neither_silence_nor_the_wall() {
    let mut rig = Rig::new(&echo(), InputKind::Live, OrderOptions { follows_wall: false, ..OrderOptions::default() });
    rig.feed((at(9_000_000) + &at(9_002_000)).as_bytes(), false, 0).unwrap();
    rig.feed(b"", false, NOON * SECOND).unwrap();
    assert_eq!((times(&rig.log), rig.log.clock), (vec![9_000_000], Some(9_001 * SECOND - 1)));
}

#[test]
fn a_sort_that_spills_keeps_every_cell_and_the_order_of_ties() {
    let (plan, mut random) = (echo(), Rng::with_seed(6));
    let values = ["1", "1.50", "true", "null", "\"é\"", "[1]"];
    let lines: Vec<String> =
        (0..9_000).map(|n| format!("{{\"time\":{},\"n\":{}}}\n", random.u8(..), values[n % 6])).collect();
    let mut expected = file(&plan).read(lines.concat().as_bytes(), || usize::MAX).unwrap().events;
    for reversed in [false, true] {
        let (mut rig, mut sorter, mut spilled) = (file(&plan), Sorter::new(reversed, 200_000), false);
        for piece in lines.chunks(500) {
            let mut batch = rig.resolved(piece.concat().as_bytes(), false, NOON * SECOND).unwrap();
            let open = || {
                spilled = true;
                Ok(Cursor::new(Vec::new()))
            };
            sorter.add(&mut batch, open).unwrap();
        }
        let (mut batch, mut log) = (Batch::default(), Log::default());
        while sorter.next(&mut batch).unwrap() {
            for row in 0..batch.len() {
                log.event(&batch.event(row, 1));
            }
        }
        assert!(spilled && log.events == expected);
        expected.sort_by_key(|(time, line, _)| (*time, std::cmp::Reverse(*line)));
    }
}
