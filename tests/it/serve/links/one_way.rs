//! `--link`: the rules here see the sites' events as one stream.

use std::thread::sleep;
use std::time::Duration;

use serde_json::{Value, json};

use super::proxy::{Line, Proxy};
use super::{Site, UNPAID};
use crate::serve::broker::{column, events, eventually};
use crate::support::Scratch;

/// Many events share a second, so the order of ties decides what `Latest` holds.
const RULES: &str = "
    rule Unpaid by id { match o: Order(total > 50) -> not Paid for 20s  emit o.site }
    rule Moved by id { match a: Order(total > 20) -> b: Paid(site != a.site) within 10s  emit a.total, b.site }
    table Latest { from Paid  emit n }
    rule Large { match Order(total > 90)  emit n, after: Latest.n }";

/// In pieces of about 100 events, of which the last is a heartbeat.
fn pieces_of(site: &str, seed: u64, count: u32) -> Vec<String> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut time = 1_000;
    let mut line = |n: u32| {
        time += u32::from(random.u8(..4) == 0);
        let kind = ["Order", "Paid", "View", "View"][random.usize(..4)];
        format!(
            "{}\n",
            json!({"type": kind, "time": time, "id": random.u8(..60), "total": random.u8(..100), "site": site, "n": format!("{site}{n}")})
        )
    };
    let mut pieces: Vec<String> = (0..count).map(|piece| (0..100).map(|n| line(100 * piece + n)).collect()).collect();
    pieces.push(events(90_000, "sys.Heartbeat"));
    pieces
}

#[track_caller]
fn assert_detects_as_run(scratch: &Scratch, centre: &Site<'_>, files: &[&str]) {
    let printed = scratch.run(&[&["run", "-e", RULES], files].concat()).stdout;
    let expected: Vec<Value> = printed.lines().map(|line| line.parse().unwrap()).collect();
    assert!(["Unpaid", "Moved", "Large"].iter().all(|rule| expected.iter().any(|it| it["type"] == *rule)));
    eventually(|| centre.status()["clock"]["time"].as_str().is_some_and(|time| time > "1970-01-02"));
    let found = Vec::from_iter(centre.history("detections=true").iter().map(|delivery| delivery["event"].clone()));
    assert_eq!(found.iter().zip(&expected).find(|(found, expected)| found != expected), None);
    assert_eq!((found.len(), &centre.status()["events"]["late"]), (expected.len(), &json!(0)));
}

#[test]
fn a_centre_detects_what_one_run_does_through_cuts_stalls_and_crashes() {
    let scratch = Scratch::new();
    let pieces = [pieces_of("north", 1, 36), pieces_of("south", 2, 36)];
    scratch.write("north.jsonl", pieces[0].concat()).write("south.jsonl", pieces[1].concat());
    let mut sites = ["north", "south"].map(|name| Site::at_once(&scratch, name, &["--timeout=1s"]));
    let proxies = [0, 1].map(|site| Proxy::to(&sites[site].address));
    let links = [0, 1].map(|site| format!("--link={}", proxies[site].address));
    let flags = ["-e", RULES, &links[0], &links[1], "--timeout=1s", "--link-wait=forever", "--grace=0s"];
    let mut centre = Site::start(&scratch, "centre", &flags);
    for (round, pieces) in pieces[0].iter().zip(&pieces[1]).enumerate() {
        sites[0].publish(pieces.0);
        sites[1].publish(pieces.1);
        let site = round / 12 % 2;
        match round % 12 {
            0 => proxies[site].set(Line::Cut),
            2 => proxies[1 - site].set(Line::Stalled),
            3 => proxies[site].set(Line::Open),
            4 | 8 => centre.restart(),
            // It is past the timeout.
            5 => sleep(Duration::from_millis(1_200)),
            6 => proxies[1 - site].set(Line::Open),
            7 | 11 => centre.await_links_up(2),
            9 => sites[site].restart(),
            10 => sites[1 - site].restart(),
            _ => {}
        }
    }
    proxies.iter().for_each(|proxy| proxy.set(Line::Open));
    assert_detects_as_run(&scratch, &centre, &["north.jsonl", "south.jsonl"]);
    assert!(centre.history("type=View").is_empty());
}

#[test]
fn ties_keep_their_order_through_a_broker_between_and_a_fast_site_waits_for_room() {
    let scratch = Scratch::new();
    let names = ["a", "b", "c"];
    let sites = names.map(|name| Site::at_once(&scratch, name, &["--in-memory"]));
    let region = Site::at_once(&scratch, "region", &["--in-memory", &sites[0].as_link(), &sites[1].as_link()]);
    let centre =
        Site::at_once(&scratch, "centre", &["-e", RULES, "--max-held=8MiB", &region.as_link(), &sites[2].as_link()]);
    centre.await_links_up(2);
    region.await_links_up(3);
    centre.subscribe("all", "type=Order,Paid");
    for site in [2, 1, 0] {
        let lines = pieces_of(names[site], site as u64, if site == 2 { 1_200 } else { 50 }).concat();
        scratch.write(&format!("{}.jsonl", names[site]), &lines);
        sites[site].publish(lines);
        eventually(|| centre.status()["clock"]["held"].as_u64() > Some(0) || site == 0);
    }
    assert_detects_as_run(&scratch, &centre, &["a.jsonl", "b.jsonl", "c.jsonl"]);
}

#[test]
fn a_cut_line_is_no_absence_until_the_wait_is_over() {
    let scratch = Scratch::new();
    let rules = "rule Unpaid by id { match Order -> not Paid for 300ms }  rule Lost { match sys.LinkDown  emit link }";
    let [shop, bank] = ["shop", "bank"].map(|name| Site::start(&scratch, name, &["--in-memory", "--lateness=50ms"]));
    let proxy = Proxy::to(&bank.address);
    let flags = ["--in-memory", "-e", rules, &shop.as_link(), &format!("--link={}", proxy.address), "--link-wait=6s"];
    let centre = Site::start(&scratch, "centre", &flags);
    centre.await_links_up(2);
    let mut detections = centre.stream("detections=true", &[]);
    // The bank has had no event, and does not hold this up.
    shop.publish(r#"{"type":"Order","id":1}"#);
    assert_eq!(detections.column(1, "id"), "1");

    proxy.set(Line::Cut);
    centre.await_links_up(1);
    let time = jiff::Timestamp::now();
    shop.publish(json!({"type": "Order", "id": 2, "time": time.to_string()}).to_string());
    bank.publish(json!({"type": "Paid", "id": 2, "time": time.to_string()}).to_string());
    sleep(Duration::from_secs(2));
    proxy.set(Line::Open);
    shop.publish(r#"{"type":"Order","id":3}"#);
    assert_eq!(detections.column(1, "id"), "3");

    proxy.set(Line::Cut);
    centre.await_links_up(1);
    shop.publish(r#"{"type":"Order","id":4}"#);
    eventually(|| centre.status()["hold"]["waiting_for"].as_str().is_some_and(|cause| cause.contains("the link bank")));
    assert_eq!((detections.column(1, "link"), detections.column(1, "id")), ("bank".into(), "4".into()));
    proxy.set(Line::Open);
    assert_eq!(column(&centre.await_history("type=sys.LinkUp", 1), "link"), "bank");
}

#[test]
fn what_was_late_there_is_late_here_and_still_reaches_subscribers() {
    let scratch = Scratch::new();
    let [north, south] = ["north", "south"].map(|name| Site::at_once(&scratch, name, &[]));
    north.publish(events(10, "Order:1") + &events(25, "View"));
    north.ask("POST /v1/events", &[], events(12, "Paid:1")).expect(200, "late");
    let centre = Site::at_once(&scratch, "centre", &["-e", UNPAID, &north.as_link(), &south.as_link()]);
    // The clock here is not set, since the other site has had no event.
    assert_eq!(column(&centre.await_history("type=Paid", 1), "sys.origin"), "north");
    assert!(centre.status()["hold"]["waiting_for"].as_str().is_some_and(|cause| cause.contains("the link")));
    [&north, &south].iter().for_each(|site| site.publish(events(99, "sys.Heartbeat")));
    assert_eq!(column(&centre.await_history("type=Unpaid", 1), "id"), "1");
    assert!(column(&centre.history("type=sys.Late"), "error").contains("the broker that sent it"));
}

#[test]
fn a_detection_with_a_local_rules_name_is_only_for_subscribers() {
    let scratch = Scratch::new();
    let hot = "rule Hot by id { match Temp }";
    let north =
        Site::at_once(&scratch, "north", &["-e", &format!("{hot} rule Cold by id {{ match Ice }}"), "--events"]);
    let rules =
        "rule Hot by id { match Flame }  rule Alarm { match (Hot | Cold)  emit id, site: sys.origin ?? 'here' }";
    let mut centre = Site::at_once(&scratch, "centre", &["-e", rules, &north.as_link()]);
    centre.await_links_up(1);
    centre.subscribe("all", "detections=true");
    north.publish(events(1, "Temp:1 Ice:2 Flame:3") + &events(99, "sys.Heartbeat"));
    for _ in 0..2 {
        let alarms = centre.await_history("type=Alarm", 2);
        assert_eq!((column(&alarms, "id"), column(&alarms, "site")), ("2 3".into(), "north here".into()));
        assert_eq!(column(&centre.history("type=Hot&detections=true"), "id"), "1 3");
        assert_eq!(centre.status()["rules"][1]["detections"], 2);
        centre.restart();
    }
    assert!(centre.history("type=Temp,Ice").is_empty());
}

#[test]
fn declarations_here_type_the_sites_records() {
    let scratch = Scratch::new();
    let north = Site::at_once(&scratch, "north", &["--in-memory"]);
    north.publish("{\"time\":1,\"message\":\"bad key for ann\"}\n{\"time\":2,\"message\":\"welcome\"}\n");
    let rules = r"event Failed where message matches 'bad key for (?<user>\w+)'  rule Seen { match Failed  emit user }";
    let centre = Site::at_once(&scratch, "centre", &["--in-memory", "-e", rules, &north.as_link()]);
    assert_eq!(column(&centre.await_history("type=Seen", 1), "user"), "ann");
    assert_eq!(centre.links()[0]["taken"]["spared_events"], 1);
}

#[test]
fn both_ends_show_the_filter_and_what_was_sent_and_spared() {
    let scratch = Scratch::new();
    let north = Site::at_once(&scratch, "north", &["--in-memory"]);
    north.publish(events(1, "Order:1 Order:200 View View"));
    let rules = "rule Large { match Order(id > 100) }";
    let centre = Site::at_once(&scratch, "centre", &["--in-memory", "-e", rules, &north.as_link()]);
    centre.await_history("type=Large", 1);
    for (site, other, way, word) in [(&centre, "north", "taken", "from"), (&north, "centre", "sent", "to")] {
        let metric = |name: &str| site.metric(&format!("{name}{{link=\"{other}\",direction=\"{way}\"}}"));
        eventually(|| metric("link_events_total") == Some(1.0));
        assert_eq!((metric("link_spared_events_total"), metric("link_backlog")), (Some(3.0), Some(0.0)));
        assert_eq!(site.metric(&format!("link_up{{link=\"{other}\"}}")), Some(1.0));
        let line = format!("{word} {other}: Order where type == \"Order\" and id > 100\n");
        eventually(|| scratch.run(&["status", "--server", &site.address]).stdout.contains(&line));
    }
}
