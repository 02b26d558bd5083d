use std::collections::BTreeSet;

use serde_json::Value as Json;

use super::*;
use crate::broker::log::segment::Segment;
use crate::broker::log::tail::Tail;
use crate::syntax::Sources;
use crate::testing::{Case, for_random_cases};

/// A broker's log, with each detection carrying its events, and each input numbered to tell it from its like.
fn log_of(case: &Case, program: &Arc<Program>) -> Segment {
    let (mut engine, mut tail) = (Engine::new(Arc::clone(program), EngineOptions::default()), Tail::new(0));
    let mut decoder = LogDecoder::new(program);
    for (number, sample) in case.events.iter().enumerate() {
        let json = &format!(r#"{{"number":{number},{}"#, &sample.to_json()[1..]);
        let record = JsonEvent { name: sample.kind, began: sample.began, time: sample.time, json };
        engine.advance_to(sample.time - 1, &mut |detection| tail.add_detection(detection, Class::Derived));
        tail.add(&record, Class::Input);
        if let Some(event) = decoder.decode(&record, &Class::Input) {
            engine.push(&event, &mut |found| tail.add_detection(found, Class::Derived));
        }
    }
    engine.advance_to(case.end(), &mut |detection| tail.add_detection(detection, Class::Derived));
    tail.open
}

fn add_carried(detection: &Json, program: &Program, events: &mut BTreeSet<String>) {
    // A table's change has none.
    for event in detection["events"].as_array().into_iter().flatten() {
        match program.rules.iter().any(|rule| rule.private && event["type"] == rule.name) {
            true => add_carried(event, program, events),
            false => _ = events.insert(event.to_string()),
        }
    }
}

#[test]
fn a_replay_finds_the_events_that_a_detection_would_carry() {
    for_random_cases(30, |case| {
        let options = CompileOptions { keep_events: true, ..CompileOptions::default() };
        let Ok(running) = Program::new(Sources::one("", &*case.rules), &options).map(Arc::new) else { return Ok(()) };
        let log = log_of(case, &running);
        let event = |row: usize| serde_json::from_str::<Json>(log.json(row)).unwrap();
        for row in (0..log.entries.len()).filter(|row| log.kind(*row).class == Class::Derived).take(12) {
            let (wanted, mut carried) = (log.record(row), BTreeSet::new());
            add_carried(&event(row), &running, &mut carried);
            let program = Tracer::program(&running, wanted.name).ok_or("the rule does not compile alone")?;
            for from in (0..row).filter(|from| *from == 0 || log.record(*from).time < wanted.began) {
                let mut tracer = Tracer::new(&program, wanted);
                for row in from..row {
                    tracer.push(row as Seq, &log.record(row), &log.kind(row).class);
                }
                let found =
                    tracer.finish().map(|seqs| seqs.iter().map(|seq| event(*seq as usize).to_string()).collect());
                // One that starts late may find nothing, but never the wrong events.
                if found.as_ref().map_or(from == 0, |found: &BTreeSet<String>| *found != carried) {
                    return Err(format!("from {from}, for {}: {found:?}", wanted.json));
                }
            }
        }
        Ok(())
    });
}
