//! The public Rust interface, beyond what its own documentation shows.

use std::collections::BTreeMap;
use std::pin::pin;
use std::sync::{Arc, Mutex};
use std::task::{Context, Poll, Waker};
use std::time::{Duration, SystemTime};

use cantab::{Detection, DetectionStream, Engine, Error, ErrorKind, Options, Rules};
use serde::Serialize;
use serde_json::{Value, json};

fn engine(rules: &str) -> Engine {
    Engine::new(&Rules::compile(rules).unwrap())
}

fn event(kind: &str, time: u64) -> Value {
    json!({"type": kind, "time": time})
}

fn second(count: u64) -> SystemTime {
    SystemTime::UNIX_EPOCH + Duration::from_secs(count)
}

#[track_caller]
fn assert_fails<T: std::fmt::Debug>(result: Result<T, Error>, kind: ErrorKind, part: &str) {
    let error = result.unwrap_err();
    assert!(error.kind() == kind && error.to_string().contains(part), "{error:?}");
}

#[test]
fn its_types_cross_threads() {
    fn shared<T: Send + Sync + Unpin + 'static>() {}
    fn moved<T: Send + Unpin + 'static>() {}
    fn sent(_: impl Send) {}
    let _ = [shared::<Rules>, shared::<Detection>, shared::<Error>, shared::<DetectionStream>, moved::<Engine>];
    let mut engine = engine("rule R { match A }");
    sent(engine.ready());
    assert_eq!(std::thread::spawn(move || engine.push(&event("A", 0)).unwrap().len()).join().unwrap(), 1);
}

#[test]
fn it_detects_and_records_what_the_command_does() {
    let rules = Rules::compile(include_str!("../../examples/ssh/ssh.cep")).unwrap();
    let (log, stored) = (include_str!("../../examples/ssh/ssh.log"), include_str!("../../examples/ssh/ssh.snap"));
    assert!(rules.snapshot(log).unwrap().lines().eq(stored.lines()));
    let mut engine = Engine::new(&rules);
    let found: Vec<Detection> = log.lines().flat_map(|line| engine.push_text(line).unwrap()).collect();
    assert!(found.iter().map(Detection::json).eq(stored.lines().filter(|line| line.starts_with('{'))));
    assert_fails(Rules::compile("rule R { match A }").unwrap().snapshot("\n{oops}"), ErrorKind::BadEvent, "line 2");
}

#[test]
fn csv_is_pushed_a_row_at_a_time_after_its_header() {
    let mut engine = engine("input { format: csv } rule R { match A emit v }");
    assert_eq!(engine.push_text("type,time,v").unwrap(), []);
    assert!(engine.push_text("A,1,7").unwrap()[0].json().ends_with(r#""v":7}"#));
    assert!(engine.push(&json!({"type": "A", "time": 2, "v": 8})).unwrap()[0].json().ends_with(r#""v":8}"#));
}

#[test]
fn bad_events_are_errors_that_change_nothing() {
    #[derive(Serialize)]
    enum Untagged {
        A { time: u64 },
    }
    let mut engine = engine("rule R { match A -> B }");
    engine.push(&event("A", 5)).unwrap();
    let deep = (0..200).fold(json!(1), |inner, _| json!([inner]));
    let bad = [
        (json!([event("B", 9)]), "not an object"),
        (json!("B"), "not an object"),
        (json!({"time": 9}), "no type"),
        (json!({"type": "B"}), "no time"),
        (json!({"type": "B", "time": "soon"}), "soon"),
        (json!({"type": "B", "time": 9, "began": 10}), "began"),
        (json!({"type": "sys.Late", "time": 9}), "sys."),
        (json!({"type": "B", "time": 9, "text": "x".repeat(1 << 20)}), "1 MiB"),
        (json!({"type": "B", "time": 9, "deep": deep}), "128"),
    ];
    bad.iter().for_each(|(event, part)| assert_fails(engine.push(event), ErrorKind::BadEvent, part));
    assert_fails(engine.push(&Untagged::A { time: 9 }), ErrorKind::BadEvent, "#[serde(tag");
    assert_fails(engine.push(&BTreeMap::from([((1, 2), 3)])), ErrorKind::BadEvent, "serialised");
    assert_fails(engine.push(&event("B", 3)), ErrorKind::Late, "2s behind");
    assert_fails(engine.push_text(&format!("{}\n{}", event("B", 9), event("B", 8))), ErrorKind::Late, "1s behind");
    assert_fails(engine.push_text(&format!("{}\n{{", event("B", 9))), ErrorKind::BadEvent, "JSON");
    assert_fails(engine.advance_by(Duration::MAX), ErrorKind::BadTime, "2262");
    assert_fails(engine.advance_to(second(1 << 40)), ErrorKind::BadTime, "2262");
    assert_eq!(engine.now(), Some(second(5)));
    assert_eq!(engine.push(&event("B", 5)).unwrap().len(), 1);
}

#[test]
fn a_system_time_is_a_time_wherever_it_stands() {
    let mut engine = engine("rule R { match A emit note, due }");
    let (time, note) = (second(9) + Duration::from_nanos(1), r#"{"secs_since_epoch":1,"nanos_since_epoch":0}"#);
    #[derive(Serialize)]
    #[serde(tag = "type")]
    struct A {
        began: SystemTime,
        note: &'static str,
        time: SystemTime,
        due: [SystemTime; 1],
    }
    let found = engine.push(&A { began: second(2), note, time, due: [second(60)] }).unwrap().remove(0);
    assert_eq!((found.began(), found.time()), (second(2), time));
    let fields: Value = found.parse().unwrap();
    assert_eq!((&fields["note"], &fields["due"]), (&json!(note), &json!(["1970-01-01T00:01:00Z"])));
    assert_fails(found.parse::<u8>(), ErrorKind::Mismatch, "u8");
}

#[test]
fn the_clock_only_goes_forward() {
    let mut engine = engine("rule R { match A -> wait 10s }");
    assert_eq!((engine.now(), engine.next_deadline(), engine.advance_by(Duration::MAX).unwrap()), (None, None, vec![]));
    engine.push_at(&json!({"type": "A"}), second(20)).unwrap();
    engine.push_at(&json!({"type": "B"}), second(19)).unwrap();
    engine.advance_to(second(1)).unwrap();
    assert_eq!((engine.now(), engine.next_deadline()), (Some(second(20)), Some(second(30))));
    assert_eq!(engine.push(&event("sys.Heartbeat", 31)).unwrap()[0].time(), second(30));
}

#[test]
fn callbacks_hear_of_the_rules_that_they_name() {
    let mut engine = engine("rule DiskFull { match A } rule DiskSlow { match Hidden } private rule Hidden { match A }");
    let heard = Arc::new(Mutex::new(Vec::new()));
    let mut listen = |glob: &'static str| {
        let heard = Arc::clone(&heard);
        engine.subscribe(glob, move |detection| heard.lock().unwrap().push(format!("{glob} {}", detection.rule())))
    };
    assert_fails(listen("DiskFul"), ErrorKind::UnknownRule, "did you mean `DiskFull`");
    assert_fails(listen("Hidden"), ErrorKind::UnknownRule, "private");
    let (all, _) = (listen("*").unwrap(), listen("*Slow").unwrap());
    engine.push(&event("A", 0)).unwrap();
    engine.unsubscribe(all);
    engine.push(&event("A", 1)).unwrap();
    assert_eq!(*heard.lock().unwrap(), ["* DiskFull", "* DiskSlow", "*Slow DiskSlow", "*Slow DiskSlow"]);
}

#[test]
fn a_full_stream_holds_the_engine_back_until_it_is_read_or_dropped() {
    let (mut engine, context) = (engine("rule R { match A }"), &mut Context::from_waker(Waker::noop()));
    let mut stream = engine.stream("R", 1).unwrap();
    assert!(stream.poll_next(context).is_pending());
    engine.push(&event("A", 0)).unwrap();
    assert_fails(engine.push(&event("A", 1)), ErrorKind::Full, "ready");
    assert!(pin!(engine.ready()).poll(context).is_pending());
    assert!(matches!(stream.poll_next(context), Poll::Ready(Some(_))));
    engine.push(&event("A", 1)).unwrap();
    drop(stream);
    assert_eq!(engine.push(&event("A", 2)).unwrap().len(), 1);
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn a_stream_gives_every_detection_in_order_and_then_ends() {
    let mut engine = engine("rule R { match A }");
    let mut stream = engine.stream("*", 2).unwrap();
    tokio::spawn(async move {
        for time in 0..500 {
            engine.ready().await;
            engine.push(&event("A", time)).unwrap();
        }
    });
    for time in 0..500 {
        assert_eq!(stream.next().await.unwrap().time(), second(time));
    }
    assert_eq!(stream.next().await, None);
}

#[test]
fn restored_state_keeps_its_clock_and_damaged_state_is_refused() {
    let mut engine = engine("rule Same { match A -> B } rule Edited { match A -> B } rule Gone { match A }");
    engine.push(&event("A", 5)).unwrap();
    let rules = Rules::compile("rule Same { match A -> B } rule Edited { match A ; B } rule New { match C }").unwrap();
    let saved = engine.save();
    let (mut engine, changes) = Engine::restore(&rules, &saved).unwrap();
    assert_eq!(
        [changes.kept, changes.changed, changes.added, changes.removed],
        [["Same"], ["Edited"], ["New"], ["Gone"]]
    );
    assert_fails(engine.push(&event("B", 4)), ErrorKind::Late, "behind");
    assert!(engine.push(&event("B", 6)).unwrap().iter().map(Detection::rule).eq(["Same", "Edited"]));
    (0..saved.len())
        .for_each(|length| assert_fails(Engine::restore(&rules, &saved[..length]), ErrorKind::BadState, "state"));
}

/// If this fails, fix the code. `CANTAB_NEW_FIXTURE=FILE` is for adding the fixture of a new version.
#[test]
fn saved_state_of_every_version_carries_on() {
    const RULES: &str = "rule Alone { match not Badge for 5s -> Opened -> Closed }";
    let opened = |began, time| json!({"type": "Opened", "began": began, "time": time});
    const FROM_VERSION_4: &str = "rule Sum { match n: N+ per 1m unless Stop emit all: [count(n), sum(n.v), set(n.v)] }
        rule Spoilt { match N(v < 2)+ per 1m unless N }
        rule Due { match n: N(v == 1) -> wait (n.v * 30s) }";
    const FROM_VERSION_5: &str = "table Names by v { from 'names.csv' }
        table Held { from n: N within 1m emit all: [count(n), sum(n.v), max(n.v), median(n.v), distinct(n.v)] }
        table Totals { from n: N emit all: [count(n), stddev(n.v), first(n.v), set(n.v), median(n.v), v] }";
    const FROM_VERSION_6: &str = "rule Flaps { match (d: Down -> Up)+ -> Fixed  report each  emit n: count(d) }";
    let number = |time: u64, v: f64| json!({"type": "N", "time": time, "v": v});
    if let Some(path) = std::env::var_os("CANTAB_NEW_FIXTURE") {
        let rules = [RULES, FROM_VERSION_4, FROM_VERSION_5, FROM_VERSION_6].concat();
        let mut engine = engine(&rules);
        engine.set_rows("Names", [json!({"v": 1, "name": "one"})]).unwrap();
        engine.push(&opened(1, 3)).unwrap();
        engine.push(&event("Badge", 4)).unwrap();
        for v in [1.0, 0.5, 0.5, 0.5, 2.0] {
            engine.push(&number(4, v)).unwrap();
        }
        for kind in ["Down", "Up"].repeat(100) {
            engine.push(&event(kind, 4)).unwrap();
        }
        let edited = Rules::compile(&rules.replace("Closed", "Shut")).unwrap();
        std::fs::write(path, Engine::restore(&edited, &engine.save()).unwrap().0.save()).unwrap();
    }
    let fixture = |version| std::fs::read(format!("{}/tests/fixtures/snapshot-{version}", env!("CARGO_MANIFEST_DIR")));
    for version in [1, 2, 3, 4, 5, 6] {
        let saved = fixture(version).unwrap();
        assert_eq!(saved[8], version);
        let (mut engine, _) = Engine::restore(&Rules::compile(RULES).unwrap(), &saved).unwrap();
        assert_eq!(engine.push(&event("Closed", 10)).unwrap().len(), 1);
        engine.push(&opened(8, 20)).unwrap();
        assert!(engine.push(&event("Closed", 21)).unwrap().is_empty());
    }
    let (mut engine, _) = Engine::restore(&Rules::compile(FROM_VERSION_4).unwrap(), &fixture(4).unwrap()).unwrap();
    engine.push(&number(5, 0.5)).unwrap();
    let found = engine.advance_to(second(60)).unwrap();
    assert!(found.iter().map(Detection::rule).eq(["Due", "Sum"]));
    assert!(found[0].time() == second(34) && found[1].json().ends_with(r#""all":[6,5,[1.0,0.5,2.0]]}"#), "{found:?}");

    let (mut engine, _) = Engine::restore(&Rules::compile(FROM_VERSION_5).unwrap(), &fixture(5).unwrap()).unwrap();
    engine.push(&number(5, 1.5)).unwrap();
    let column =
        |engine: &Engine, table, name| engine.rows(table).unwrap()[0].parse::<Value>().unwrap()[name].to_string();
    assert_eq!(column(&engine, "Names", "name"), r#""one""#);
    assert_eq!(column(&engine, "Totals", "all"), "[6,0.6324555320336759,1.0,[1.0,0.5,2.0,1.5],0.75,1.5]");
    assert_eq!(column(&engine, "Held", "all"), "[6,6,2.0,0.75,4]");
    engine.advance_to(second(64)).unwrap();
    assert_eq!(column(&engine, "Held", "all"), "[1,1.5,1.5,1.5,1]");

    let (mut engine, _) = Engine::restore(&Rules::compile(FROM_VERSION_6).unwrap(), &fixture(6).unwrap()).unwrap();
    let found = engine.push(&event("Fixed", 5)).unwrap();
    assert!(found.iter().map(|flaps| flaps.parse::<Value>().unwrap()["n"].clone()).eq((1..=100).rev()), "{found:?}");
}

#[test]
fn rows_are_set_and_read_and_a_bad_one_changes_nothing() {
    let mut engine =
        engine("table T by a, b { from 'any.csv' } table E { from A } rule Edit { match T emit a, removed }");
    engine.set_rows("T", [json!({"a": 1, "b": "x", "v": 5}), json!({"a": 2, "b": "x"})]).unwrap();
    assert_eq!(engine.push(&event("B", 1)).unwrap().len(), 2);
    assert_fails(engine.set_rows("T", [json!({"a": 3, "b": "x"}), json!({"a": 4})]), ErrorKind::BadRow, "row 2");
    assert_fails(engine.set_rows("E", [json!({})]), ErrorKind::UnknownTable, "from events");
    assert_fails(engine.rows("U"), ErrorKind::UnknownTable, "no table `U`");
    assert_fails(engine.row("T", &1), ErrorKind::BadRow, "2 parts");
    engine.set_rows("T", [json!({"a": 1, "b": "x", "v": 5})]).unwrap();
    let changes = engine.push(&event("B", 2)).unwrap();
    assert!(changes.len() == 1 && changes[0].json().ends_with(r#""a":2,"removed":true}"#), "{changes:?}");
    assert_eq!(engine.row("T", &(1, "x")).unwrap().unwrap().parse::<Value>().unwrap()["v"], 5);
}

#[test]
fn a_period_that_is_open_at_an_edit_finishes_under_the_old_rule_alone() {
    let counting = |period: &str| format!("rule Count {{ match a: A+ per {period} emit n: count(a), of: '{period}' }}");
    let mut before = engine(&counting("10s"));
    push_all(&mut before, 6, "A A");
    let (mut after, _) = edit(&before, &counting("2s"));
    assert_eq!(push_all(&mut after, 8, "A A A A B B"), [r#"10Z","n":4,"of":"10s"}"#, r#"12Z","n":2,"of":"2s"}"#]);
}

fn edit(engine: &Engine, rules: &str) -> (Engine, cantab::RuleChanges) {
    Engine::restore(&Rules::compile(rules).unwrap(), &engine.save()).unwrap()
}

fn push_all(engine: &mut Engine, first: u64, kinds: &str) -> Vec<String> {
    let found = (first..).zip(kinds.split(' ')).flat_map(|(time, kind)| engine.push(&event(kind, time)).unwrap());
    found.map(|detection| detection.json().split_once(r#"Z","time":"1970-01-01T00:00:"#).unwrap().1.into()).collect()
}

#[test]
fn a_burst_that_spans_an_edit_alerts_once() {
    let burst = |count: u32| format!("rule Burst {{ match Fail{{{count}}} within 1m emit count: {count} }}");
    for (count, found) in [(3, r#"05Z","count":3}"#), (4, r#"06Z","count":5}"#), (9, r#"06Z","count":5}"#)] {
        let mut before = engine(&burst(5));
        push_all(&mut before, 2, "Fail");
        let (mut after, changes) = edit(&before, &burst(count));
        assert_eq!(changes.finishing, [("Burst".into(), 1, Some(second(62)))]);
        assert_eq!(push_all(&mut after, 3, "Fail Fail Fail Fail Fail"), [found]);
    }
}

#[test]
fn attempts_end_and_are_counted_if_their_rule_or_its_source_has_gone() {
    let kept = "rule Kept { match A -> not Answer for 5s }";
    let mut before = engine(&format!(
        "{kept} rule Answer {{ match B }} rule Gone {{ match A -> C }} event Big where n > 9
         rule Edited {{ match A -> not Big for 5s }} rule Reversed {{ match A -> Other }} rule Other {{ match D }}"
    ));
    push_all(&mut before, 1, "A A");
    let after = format!("{kept} rule Edited {{ match C }} rule Reversed {{ match D }} rule Other {{ match Reversed }}");
    let (mut after, mut changes) = edit(&before, &after);
    changes.ended.sort();
    assert_eq!(changes.ended, ["Edited", "Gone", "Kept", "Reversed"].map(|rule| (rule.to_owned(), 2)));
    assert!(after.advance_to(second(60)).unwrap().is_empty());
}

#[test]
fn a_rule_has_at_most_eight_earlier_versions_unless_their_attempts_are_dropped() {
    let version = |number: u64| format!("rule R {{ match A -> B report each emit version: {number} }}");
    let mut engine = engine(&version(0));
    for number in 1..=8 {
        push_all(&mut engine, number, "A");
        engine = edit(&engine, &version(number)).0;
    }
    push_all(&mut engine, 9, "A");
    let saved = engine.save();
    assert_fails(Engine::restore(&Rules::compile(&version(9)).unwrap(), &saved), ErrorKind::BadState, "drop_waiting");
    let dropping = Rules::compile_with([("", version(9))], &Options::default().drop_waiting(true)).unwrap();
    assert_eq!(Engine::restore(&dropping, &saved).unwrap().1.ended, [("R".into(), 9)]);
    let each_version: Vec<String> = (0..9).map(|number| format!(r#"10Z","version":{number}}}"#)).collect();
    assert_eq!(push_all(&mut engine, 10, "B"), each_version);
    assert_eq!(edit(&engine, &version(9)).1.finishing, []);
}

#[test]
fn options_and_warnings() {
    let options = Options::default().keep_events(true).max_attempts(2);
    let rules =
        Rules::compile_with([("a.cep", "rule R by id { match A -> B } rule W { match C & C }")], &options).unwrap();
    assert!(rules.warnings().map(|warning| warning.contains("a.cep:1")).eq([true]));
    let mut engine = Engine::new(&rules);
    let found: Vec<_> =
        (0..3).flat_map(|id| engine.push(&json!({"type": "A", "time": 0, "id": id})).unwrap()).collect();
    assert!(found.iter().map(Detection::rule).eq(["sys.Overflow"]));
    let last = json!({"type": "B", "time": 1, "id": 2, "unread": true});
    assert_eq!(engine.push(&last).unwrap()[0].parse::<Value>().unwrap()["events"][1], last);
}

fn random_value(random: &mut fastrand::Rng, depth: u32) -> serde_json::Value {
    match random.u8(..if depth == 0 { 8 } else { 11 }) {
        0 => json!(null),
        1 => json!(random.bool()),
        2 => json!(random.i64(..) >> random.u8(..64)),
        3 => json!(random.u64(..)),
        4 => json!(f64::from(random.i16(..)) / 100.0),
        5 => json!(1e21),
        6 | 7 => json!(random.choice(["", "7", "true", "é \"q\"\n"])),
        8 => (0..random.u8(..3)).map(|_| random_value(random, depth - 1)).collect(),
        _ => random_object(random, depth - 1),
    }
}

fn random_object(random: &mut fastrand::Rng, depth: u32) -> serde_json::Value {
    let keys = ["a", "b", "c", "a.b", "b.c", "a.b.c", "unread"];
    (0..random.u8(..6)).map(|_| (random.choice(keys).unwrap(), random_value(random, depth))).collect()
}

#[test]
fn a_value_gives_the_same_event_as_its_json() {
    let rules = "rule R { match A emit all: [a, b, c, a.b, `a.b`, a.b.c, b.c, c[1], c[0].a], sum: a + 1 }";
    let (mut of_values, mut of_texts) = (engine(rules), engine(rules));
    let mut random = fastrand::Rng::with_seed(1);
    for second in 1_700_000_000..1_700_002_000_i64 {
        let mut event = random_object(&mut random, 2);
        event["type"] = json!("A");
        event["time"] = json!(second * 1_000_i64.pow(random.u32(..4)));
        let found = of_values.push(&event).unwrap();
        assert_eq!(found.len(), 1);
        assert_eq!(found, of_texts.push_text(&event.to_string()).unwrap(), "{event}");
    }
}
