use super::broker::{Broker, column, events, eventually};
use crate::support::{Scratch, field_of};

#[test]
fn run_pub_and_sub_compose() {
    let scratch = Scratch::new();
    let broker = Broker::at_once(scratch.write("in.jsonl", events(1, "A:1 A:2 A:1 A:2")), &[]);
    let shell = |line: &str| scratch.shell(&format!("export CANTAB_SERVER={}; {line}", broker.address));
    shell("cantab run -q -e 'rule Two by id { match A{2} }' in.jsonl | cantab pub").expect(0, &["2 events published"]);
    let piped = shell(
        "cantab sub Two --from start --no-follow | cantab run -e 'rule Both { match t: Two{2} emit ids: list(t.id) }'",
    );
    assert_eq!(piped.expect(0, &[]).column("ids"), "[1,2]");
    assert_eq!(shell("cantab sub --where 'id == 2' --from 1 -n 1 --seq").column("seq"), "2");
    for id in ["1", "2", ""] {
        assert_eq!(shell("cantab sub Two --name once --from start --no-follow -n 1").expect(0, &[]).column("id"), id);
    }
    shell("cantab sub --where 'id = 2'").expect(2, &["where:1:4"]);
    let gap = shell("cantab sub --match Two --from start --no-follow");
    assert_eq!(gap.expect(3, &["may have been missed"]).stdout, "");
}

#[test]
fn pub_sends_every_format_and_names_bad_lines() {
    let scratch = Scratch::new();
    let many: String = (0..30_000).map(|_| events(4, "C")).collect();
    scratch.write("a.csv", "time;type\n1;A\n").write("b.json", "[\n{\"type\":\"B\",\n\"time\":2}\n]");
    scratch.write("c.jsonl", many + "oops\n").shell("gzip c.jsonl");
    let broker = Broker::at_once(&scratch, &[]);
    let published = scratch.run(&["pub", "--server", &broker.address, "a.csv", "b.json", "c.jsonl.gz"]);
    published.expect(3, &["c.jsonl.gz:30001: it is not a JSON object", "30002 events published, 1 rejected"]);
    assert_eq!(column(&broker.history("type=A,B"), "type"), "A B");
    scratch.run(&["pub", "--server", &broker.address, "nowhere"]).expect(1, &["cannot read nowhere"]);
}

#[test]
fn clients_carry_on_when_the_server_comes_back_with_another_log() {
    let scratch = Scratch::new();
    let address = super::broker::lasting_address();
    scratch.run(&["sub", "--server", &address, "--retry-for=0s"]).expect(1, &["cannot reach", "cantab serve"]);
    let broker = Broker::at_once(&scratch, &["--http", &address]);
    let mut publisher = scratch.spawn(&["pub", "--server", &address]);
    let subscriber = scratch.spawn(&["sub", "--server", &address]);
    eventually(|| broker.metric("subscriptions") == Some(1.0));
    publisher.send(events(1, "A"));
    assert_eq!(field_of(&subscriber.line(), "type"), "A");
    drop(broker);
    publisher.send(events(2, "B"));
    let _broker = Broker::at_once(&scratch, &["--http", &address]);
    subscriber.said("restarted");
    // The first server may have been killed before it could answer for A.
    let mut types = std::iter::repeat_with(|| field_of(&subscriber.line(), "type"));
    assert_eq!(types.find(|kind| kind != "A").unwrap(), "B");
    publisher.finish().expect(0, &["2 events published"]);
}

#[test]
fn a_title_is_not_taken_for_a_published_tables_header() {
    let scratch = Scratch::new();
    scratch.write("titled.csv", "Orders,,\nExported,today,\ntype,time,id\nA,1,7\n");
    scratch.write("timeless.csv", "type,id\nB,time\nB,size\n");
    let broker = Broker::at_once(&scratch, &[]);
    scratch.run(&["pub", "--server", &broker.address, "titled.csv", "timeless.csv"]).expect(0, &["3 events published"]);
    assert_eq!(super::broker::column(&broker.history(""), "id"), "7 time size");
}

#[test]
fn sub_can_ask_for_detections_alone() {
    let scratch = Scratch::new();
    let broker = Broker::at_once(&scratch, &["-e", "rule Seen { match A }"]);
    broker.publish(events(1, "A B"));
    for more in ["", "--name n"] {
        let line = format!("cantab sub --detections --from start --no-follow --server {} {more}", broker.address);
        assert_eq!(scratch.shell(&line).column("type"), "Seen");
    }
}

#[test]
fn sub_leaves_a_stream_that_gives_no_sign_of_life() {
    let scratch = Scratch::new();
    let broker = Broker::at_once(&scratch, &[]);
    broker.publish(events(1, "A:1"));
    let sub = scratch.spawn(&["sub", "--from=start", "--server", &broker.address]);
    assert!(sub.line().contains(r#""id":1"#));
    broker.process.signal("STOP");
    sub.said("no sign of life");
    broker.process.signal("CONT");
    broker.publish(events(2, "A:2"));
    assert!(sub.line().contains(r#""id":2"#));
}
