//! What is said when the input keeps a rule from doing its work.

use crate::support::Scratch;

const LATE: &str = "rule Late by id { match o: Order -> not Shipped until (o.due) }";
const ORDERS: &str =
    "type,time,id,due\nOrder,1,1,soon\nOrder,2,2,\nOrder,3,3,later\nOrder,4,4,1970-01-01\nShipped,5,9,\n";

#[test]
fn limits_that_cannot_be_worked_out_are_counted_and_the_first_is_named() {
    let scratch = Scratch::new();
    scratch.write("r.cep", LATE).write("r.csv", ORDERS);
    let said = ["`Late` could not work out `until (o.due)` at 1970-01-01T00:00:01Z: `soon` is not an instant"];
    for threads in ["1", "4"] {
        let ran = scratch.run(&["run", "r.cep", "r.csv", "--threads", threads]);
        assert_eq!(ran.expect(3, &said).expect(3, &["3 limits not worked out"]).column("id"), "4");
        assert_eq!(ran.stderr.matches("warning").count(), 1);
    }
    scratch.run(&["test", "--update"]).expect(0, &said);
    let explained = scratch.run(&["explain", "r.cep", "r.csv"]);
    let told = ["3  could not work out `until (o.due)`", r#"r.csv:2, the value of `until (o.due)` was "soon""#];
    assert!(told.iter().all(|part| explained.expect(3, &[]).stdout.contains(part)), "{}", explained.stdout);
}

#[test]
fn a_live_run_warns_at_once() {
    let scratch = Scratch::new();
    let mut running = scratch.spawn(&["run", "-e", LATE, "--clock", "live", "--lateness", "0s"]);
    running.send("{\"type\":\"Order\",\"id\":1}\n");
    running.said("its value is missing");
    assert_eq!(running.finish().code, 3);
}

#[test]
fn only_events_that_a_rule_names_are_warned_of_for_their_key() {
    let scratch = Scratch::new();
    scratch.write("e.csv", "type,time,k,v\nA,1,1,\nB,2,,1\nC,3,,\nMute,4,,\nMute,5,,\n");
    let ran = scratch.run(&["run", "-q", "-e", "rule R by k { match A -> (B(v > 1) | any) unless Mute }", "e.csv"]);
    ran.expect(0, &["`R` does not see `Mute` events that lack its key `k`; the first was at 1970-01-01T00:00:04Z"]);
    assert_eq!(ran.stderr.matches("warning").count(), 1);
}

#[test]
fn a_value_of_the_wrong_kind_is_named_with_its_place() {
    let scratch = Scratch::new();
    scratch.write("e.jsonl", r#"{"type":"A","time":1,"args":["-c"],"due":"31/01/2025","at":"2025-01-31","n":5}"#);
    for (test, warning) in [
        ("args == '-c'", "e.jsonl:1: the rules use `args` as one value, but `[\"-c\"]` is a list"),
        ("args ilike '-C'", "write `args[*]`"),
        ("time > due", "use `due` as a time, but `31/01/2025` is not written as one"),
        ("due < '2024-01-01'", "use `due` as a time"),
        ("weekday(due) == 5", "use `due` as a time"),
        ("due + 1d > time", "read it with `time(due)`"),
        ("n < time - 1h", "read it with `time(n)`"),
        ("args[*] == '-c' and '-c' in args and contains(args, '-c') and time < at + 1d and time < time(due)", ""),
    ] {
        let ran = scratch.run(&["run", "-q", "-e", &format!("rule R {{ match A({test}) }}"), "e.jsonl"]);
        assert_eq!(ran.expect(0, &[warning]).stderr.is_empty(), warning.is_empty(), "{}", ran.stderr);
        assert_eq!(ran.stdout.is_empty(), !warning.is_empty());
    }
}

#[test]
fn a_declaration_whose_records_went_to_an_earlier_one_is_told_from_one_that_none_fitted() {
    let rules = "input { format: syslog, year: 2025 }
        event Denied where message like 'denied*'
        event DeniedRoot where message like '* root'
        event Granted where message like 'granted*'
        rule R { match Denied | DeniedRoot | Granted }";
    let scratch = Scratch::new();
    let ran = scratch.write("a.log", "Jan  6 09:00:00 gate su: denied to root\n").run(&["run", "-e", rules, "a.log"]);
    ran.expect(0, &["put `event DeniedRoot` before `event Denied`", "no record fitted the declaration of `Granted`"]);
    assert!(!ran.stderr.contains("the declaration of `DeniedRoot`"));
}

#[test]
fn a_record_with_the_name_of_a_rule_is_set_aside() {
    let rules = "rule Slow { match Reply(ms > 9) }  rule Twice { match Slow{2} }";
    let scratch = Scratch::new();
    scratch.write("e.csv", "type,time,ms\nReply,1,50\nSlow,1,\n");
    let ran = scratch.run(&["run", "-e", rules, "e.csv", "--rejects", "aside"]);
    assert_eq!(ran.expect(3, &["e.csv:3: its type `Slow` is the name of a rule"]).column("type"), "Slow");
    assert!(scratch.read("aside").contains("Slow,1,"));
}

#[test]
fn each_event_knows_the_name_of_its_input() {
    let rules = "event Web where input_name() like '*web*'  rule R by file: input_name() { match Web | Db }";
    let scratch = Scratch::new();
    scratch.write("logs/web.csv", "time,n\n1,1\n").write("db.jsonl", r#"{"type":"Db","time":2,"sys.input":"web"}"#);
    let ran = scratch.run(&["run", "-q", "-e", rules, "logs/web.csv", "db.jsonl"]);
    assert_eq!((ran.column("file").as_str(), ran.stderr.as_str()), ("logs/web.csv db.jsonl", ""));
}

#[test]
fn a_costly_rule_is_named_by_check_and_by_a_run_that_meets_it() {
    let rules = "rule Cheap { match A{2} -> B within 1h }
        rule Costly { match a: A -> A(n % a.n < 0) within 1h }";
    let scratch = Scratch::new();
    scratch
        .run(&["check", "-e", rules])
        .expect(0, &["`Costly` is slow if many attempts wait", "put that field in `by`"]);
    for (count, warnings) in [(200, 0), (1_200, 1)] {
        scratch.write("e.csv", (0..count).fold("type,time,n\n".to_owned(), |text, n| text + &format!("A,1,{n}\n")));
        let ran = scratch.run(&["run", "-e", rules, "e.csv"]);
        assert_eq!(ran.stderr.matches("`Costly` is slow").count(), warnings, "{}", ran.stderr);
        assert!(!ran.stderr.contains("`Cheap` is slow"));
    }
}

#[test]
fn a_limit_that_fails_for_the_oldest_attempt_in_a_loop_is_still_worked_out_for_the_others() {
    let rules = "rule R { match a: A+ -> A(end == 1) -> wait (first(a.pause))  report each  emit n: count(a) }";
    let scratch = Scratch::new();
    scratch.write("e.csv", "type,time,pause,end\nA,0,x,\nA,1,2,\nA,2,3,\nA,3,,1\n");
    let ran = scratch.run(&["run", "-e", rules, "e.csv", "--until", "+9s"]);
    assert_eq!(ran.expect(3, &["1 limit not worked out"]).column("n"), "2 1");
}
