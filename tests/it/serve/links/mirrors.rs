//! `--mirror`.

use super::Site;
use crate::serve::broker::{column, events, eventually};
use crate::support::Scratch;

const UPSTREAM: &str = "table Muted by id { from m: Mute unless Unmute  emit n: count(m) }";
const RULES: &str = r#"table Muted by id { from "muted.csv" }  rule Loud { match Noise(not id in Muted)  emit id }"#;

fn ids(site: &Site<'_>) -> String {
    let answer = site.ask("GET /v1/tables/Muted", &[], "").expect(200, "").json();
    Vec::from_iter(answer["rows"].as_array().unwrap().iter().map(|row| format!("{}:{}", row["id"], row["n"]))).join(" ")
}

#[test]
fn rules_and_readers_use_the_copy_while_the_link_is_down() {
    let scratch = Scratch::new();
    let mut centre = Site::at_once(&scratch, "centre", &["-e", UPSTREAM]);
    centre.publish(events(1, "Mute:1 Mute:2 Mute:2 Noise:1 Noise:3"));
    let mut north =
        Site::at_once(&scratch, "north", &["-e", RULES, "--mirror=Muted", "--link-wait=0s", &centre.as_link()]);
    // The rows were there before the first event.
    assert_eq!(column(&north.await_history("type=Loud", 1), "id"), "3");
    centre.publish(events(6, "Unmute:1 Mute:4"));
    eventually(|| ids(&north) == "2:2 4:1");

    centre.kill();
    north.restart();
    north.ask("PUT /v1/rules", &[], format!("{RULES} rule Other {{ match X }}")).expect(200, "");
    north.publish(events(8, "Noise:2 Noise:1"));
    assert_eq!((ids(&north), column(&north.await_history("type=Loud", 2), "id")), ("2:2 4:1".into(), "3 1".into()));

    centre.restart();
    centre.publish(events(10, "Unmute:2"));
    eventually(|| ids(&north) == "4:1");
}

#[test]
fn a_table_that_is_in_no_broker_or_in_two_is_reported() {
    let scratch = Scratch::new();
    let [a, b] = ["a", "b"].map(|name| Site::at_once(&scratch, name, &["--in-memory"]));
    b.ask("PUT /v1/rules", &[], UPSTREAM).expect(200, "");
    b.publish(events(1, "Mute:2"));
    let (peer_a, peer_b) = (a.as_peer(), b.as_peer());
    let mut north =
        Site::at_once(&scratch, "north", &["--in-memory", "-e", RULES, "--mirror=a:Muted", &peer_a, &peer_b]);
    eventually(|| north.status()["warnings"].to_string().contains("no such table that the token may read at a"));

    north.arguments.iter_mut().for_each(|argument| *argument = argument.replace("a:Muted", "Muted"));
    north.restart();
    eventually(|| ids(&north) == "2:1");
    a.ask("PUT /v1/rules", &[], UPSTREAM).expect(200, "");
    eventually(|| {
        north.status()["warnings"].to_string().contains("is of b, and could be of a; choose with --mirror b:Muted")
    });
    assert_eq!(ids(&north), "2:1");

    let undeclared =
        scratch.run(&["serve", "--in-memory", "--name=c", "-e", "rule R { match X }", "--mirror=Muted", &peer_a]);
    undeclared.expect(2, &["`Muted` cannot be mirrored", r#"table Muted by KEY { from "Muted.csv" }"#]);
}

#[test]
fn lookups_give_what_they_do_upstream() {
    let scratch = Scratch::new();
    scratch.write("devices.csv", "id,type,time,removed\n1,press,noon,never\n");
    let reading = "rule Read { match Ask  emit a: Device[id].type, b: Device[id].time, c: Device[id].removed,
        age: time - Seen[id].time }";
    let device = r#"table Device by id { from "devices.csv" }"#;
    let centre =
        Site::at_once(&scratch, "centre", &["-e", &format!("{device} table Seen by id {{ from X }} {reading}")]);
    centre.publish(events(1, "X:1") + &events(8, "Ask:1"));
    let rules = format!(r#"{device} table Seen by id {{ from "seen.csv" }} {reading}"#);
    let north =
        Site::at_once(&scratch, "north", &["-e", &rules, "--mirror=Device", "--mirror=Seen", &centre.as_link()]);
    for site in [&centre, &north] {
        let found = site.await_history("type=Read", 1);
        assert_eq!(["a", "b", "c", "age"].map(|field| column(&found, field)), ["press", "noon", "never", "7"]);
    }
}

#[test]
fn a_copy_that_has_never_been_filled_is_reported() {
    let scratch = Scratch::new();
    let centre = Site::stopped(&scratch, "centre", &[]);
    let north = Site::at_once(&scratch, "north", &["-e", RULES, "--mirror=Muted", &centre.as_peer()]);
    assert!(north.status()["warnings"].to_string().contains("the mirror of `Muted` has had no rows yet"));
}
