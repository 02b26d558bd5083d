//! Rules that want events which links have left out must not take those for absences.

use serde_json::json;

use super::{Site, UNPAID};
use crate::serve::broker::{column, events, eventually};
use crate::support::Scratch;

const SEEN: &str = "rule Seen { match Order }";

#[test]
fn new_rules_are_not_warmed_on_a_log_that_lacks_their_events() {
    let scratch = Scratch::new();
    let north = Site::at_once(&scratch, "north", &["--in-memory"]);
    let centre = Site::at_once(&scratch, "centre", &["--in-memory", "-e", SEEN, &north.as_link()]);
    north.publish(events(1, "Order:1 Paid:1 Order:2 Paid:2 View"));
    eventually(|| centre.status()["clock"]["time"] == "1970-01-01T00:00:05Z");
    scratch.write("new.cep", UNPAID).run(&["backtest", "new.cep", "--server", &centre.address]).expect(0, &["links"]);
    let answer = centre.ask("PUT /v1/rules?warm=true", &[], UNPAID).expect(200, "").json();
    assert_eq!(answer["warming"]["lacks_linked_events"], true);
    north.publish(events(6, "Order:3 Paid:3 Order:4") + &events(99, "sys.Heartbeat"));
    assert_eq!(column(&centre.await_history("type=Unpaid", 1), "id"), "4");
}

#[test]
fn new_rules_are_refused_until_the_clock_has_passed_what_was_left_out() {
    let scratch = Scratch::new();
    let [north, mut south] = ["north", "south"].map(|name| Site::at_once(&scratch, name, &[]));
    let centre = Site::at_once(&scratch, "centre", &["-e", SEEN, &north.as_link(), &south.as_link()]);
    centre.await_links_up(2);
    south.kill();
    north.publish(events(1, "Order:1 Paid:1"));
    eventually(|| centre.links()[0]["taken"]["spared_events"] == 1);
    centre.ask("PUT /v1/rules", &[], UNPAID).expect(409, "left out until 1970-01-01T00:00:02Z");

    // What is left out meanwhile is nothing that the new rules want, so it does not put them off again.
    north.publish(events(10, "Order:2 Paid:2 Order:3 View") + &events(99, "sys.Heartbeat"));
    south.restart();
    south.publish(events(5, "sys.Heartbeat"));
    centre.await_history("type=Seen", 1);
    centre.ask("PUT /v1/rules", &[], UNPAID).expect(200, "");
    south.publish(events(99, "sys.Heartbeat"));
    assert_eq!(column(&centre.await_history("type=Unpaid", 1), "id"), "3");
}

#[test]
fn a_broker_between_passes_nothing_by_until_something_is_wanted() {
    let scratch = Scratch::new();
    let bank = Site::at_once(&scratch, "bank", &["--in-memory"]);
    bank.publish(events(1, "Order:1 Paid:1 Order:2") + &events(99, "sys.Heartbeat"));
    let between = Site::at_once(&scratch, "between", &["--in-memory", &bank.as_link()]);
    between.await_links_up(1);
    let top = Site::at_once(&scratch, "top", &["--in-memory", "-e", UNPAID, &between.as_link()]);
    assert_eq!(column(&top.await_history("type=Unpaid", 1), "id"), "2");
    assert_eq!(top.history("type=sys.Gap").len(), 0);
}

#[test]
fn a_link_of_which_nothing_has_been_wanted_does_not_hold_up_the_clock() {
    let scratch = Scratch::new();
    let north = Site::at_once(&scratch, "north", &["--in-memory"]);
    let centre = Site::at_once(&scratch, "centre", &["--in-memory", &north.as_link()]);
    centre.publish(events(5, "X"));
    eventually(|| centre.status()["clock"]["time"] == "1970-01-01T00:00:05Z");
}

#[test]
fn rules_that_start_behind_what_was_left_out_are_told_by_a_gap() {
    let scratch = Scratch::new();
    let bank = Site::at_once(&scratch, "bank", &[]);
    let between = Site::at_once(&scratch, "between", &[&bank.as_link()]);
    let mut top = Site::at_once(scratch.write("top.cep", SEEN), "top", &["top.cep", &between.as_link()]);
    bank.publish(events(1, "Order:1"));
    top.await_history("type=Seen", 1);
    top.kill();
    bank.publish(events(2, "Order:2 Paid:2"));
    eventually(|| between.links()[0]["taken"]["spared_events"] == 1);
    scratch.write("top.cep", UNPAID);
    top.restart();
    let gap = &top.await_history("type=sys.Gap", 1)[0]["event"];
    assert_eq!((&gap["reason"], &gap["until"]), (&json!("unwanted"), &json!("1970-01-01T00:00:03Z")));
}
