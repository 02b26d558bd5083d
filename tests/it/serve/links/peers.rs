//! `--peer`: a subscriber anywhere gets each fitting event once, in its origin's order.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use super::Site;
use crate::serve::broker::{Stream, column, events, eventually};
use crate::support::Scratch;

const NAMES: [&str; 5] = ["a", "b", "c", "d", "e"];

struct Subscriber {
    stream: Stream,
    kind: &'static str,
    above: u8,
    /// By origin, the events that it is still to get.
    expected: BTreeMap<String, Vec<u32>>,
}

impl Subscriber {
    /// Each origin's last event is one that every subscriber wants, so anything extra shows before it.
    fn check(&mut self) {
        let expected = std::mem::take(&mut self.expected);
        let mut found: BTreeMap<String, Vec<u32>> = BTreeMap::new();
        for delivery in self.stream.by_ref().take(expected.values().map(Vec::len).sum()) {
            let event = &delivery["event"];
            assert!(event["sys.origin"].is_null() || event["sys.origin"] == event["site"], "{event}");
            found.entry(event["site"].as_str().unwrap().into()).or_default().push(event["n"].as_u64().unwrap() as u32);
        }
        assert_eq!(found, expected);
    }
}

/// `parents` has, for each broker after the first, the one that it connects to.
fn subscribers_come_and_go(parents: [usize; 4], seed: u64) {
    let scratch = Scratch::new();
    let mut sites = vec![Site::start(&scratch, NAMES[0], &["--in-memory"])];
    for (name, parent) in NAMES[1..].iter().zip(parents) {
        sites.push(Site::start(&scratch, name, &["--in-memory", &sites[parent].as_peer()]));
    }
    for (number, site) in sites.iter().enumerate() {
        site.await_links_up(usize::from(number > 0) + parents.iter().filter(|parent| **parent == number).count());
    }
    let mut random = fastrand::Rng::with_seed(seed);
    let mut subscribers: Vec<Subscriber> = Vec::new();
    let mut n = 0;
    for _ in 0..25 {
        for _ in 0..random.u8(..3) {
            let (kind, above) =
                (random.choice(["shares.*", "shares.asx.*", "shares.lse.bp"]).unwrap(), random.u8(..100));
            let stream = sites[random.usize(..5)].stream(&format!("type={kind}&where=price > {above}&linger=0s"), &[]);
            subscribers.push(Subscriber { stream, kind, above, expected: BTreeMap::new() });
        }
        for (site, name) in sites.iter().zip(NAMES) {
            let kinds = ["shares.asx.bhp", "shares.lse.bp", "bonds.uk"];
            let drawn = Vec::from_iter((0..20).map(|_| (random.choice(kinds).unwrap(), random.u8(..100))));
            let mut lines = String::new();
            for (kind, price) in drawn.into_iter().chain(kinds.map(|kind| (kind, 100))) {
                n += 1;
                lines += &format!("{}\n", json!({"type": kind, "price": price, "site": name, "n": n}));
                let fits = |it: &&mut Subscriber| kind.starts_with(it.kind.trim_end_matches('*')) && price > it.above;
                subscribers.iter_mut().filter(fits).for_each(|it| it.expected.entry(name.into()).or_default().push(n));
            }
            site.publish(lines);
        }
        // Some go while the others' events are on their way.
        subscribers.retain(|_| random.u8(..4) > 0);
        subscribers.iter_mut().for_each(Subscriber::check);
    }
    drop(subscribers);
    for site in &sites {
        assert_eq!(column(&site.history("type=bonds.*&where=has(sys.origin)"), "n"), "");
        eventually(|| site.links().iter().all(|link| link["taken"]["filters"] == json!([])));
    }
}

#[test]
fn in_a_chain() {
    subscribers_come_and_go([0, 1, 2, 3], 1);
}

#[test]
fn in_a_star() {
    subscribers_come_and_go([0, 0, 0, 0], 2);
}

#[test]
fn two_that_name_each_other_share_one_connection_and_do_not_wait_for_each_others_clocks() {
    let scratch = Scratch::new();
    let mut a =
        Site::stopped(&scratch, "a", &["--lateness=0s", "--clock=event", "-e", "rule Seen { match X  emit id }"]);
    let b = Site::at_once(&scratch, "b", &[&a.as_peer()]);
    a.arguments.push(b.as_peer());
    a.restart();
    [&a, &b].iter().for_each(|site| eventually(|| site.links().iter().map(|link| &link["state"]).eq([&json!("up")])));
    let mut streams = [&a, &b].map(|site| site.stream("type=X", &[]));
    a.publish(events(10, "X:1"));
    assert_eq!(streams.each_mut().map(|stream| stream.column(1, "id")), ["1", "1"]);
    b.ask("POST /v1/events", &[], events(5, "X:2") + &events(20, "X:3")).expect(200, "");
    assert_eq!(streams.each_mut().map(|stream| stream.column(2, "id")), ["2 3", "2 3"]);
    assert_eq!(column(&a.await_history("type=Seen", 2), "id"), "1 3");
    assert_eq!(a.status()["events"]["late"], 1);
}

#[test]
fn a_stream_says_that_it_is_in_force() {
    let scratch = Scratch::new();
    let a = Site::start(&scratch, "a", &["--in-memory"]);
    let b = Site::start(&scratch, "b", &["--in-memory", &a.as_peer()]);
    b.await_links_up(1);
    let mut connection = crate::serve::wire::Connection::new(&b.address);
    connection.send("GET /v1/events?type=X", &[], b"");
    let mut head = std::io::BufRead::lines(std::io::BufReader::new(connection.socket()))
        .map(Result::unwrap)
        .take_while(|line| !line.is_empty());
    assert!(head.any(|line| line == "cantab-in-force: true"));
    let wanted: Value = a.ask("GET /v1/interest", &[], "").json();
    assert_eq!(wanted["types"], json!(["X"]));
}
