//! Where a broker keeps its data when it is not told.

use std::fs;

use super::broker::{Broker, column, events};
use crate::support::Scratch;

const UNPAID: &str = "rule Unpaid by id { match Order -> not Paid for 1h }";
const BOTH_FLAGS: [&str; 2] = ["--data", "--in-memory"];

#[test]
fn a_kill_forgets_no_event_and_no_deadline() {
    let scratch = Scratch::new();
    scratch.write("orders.cep", UNPAID);
    let broker = Broker::with_defaults(&scratch, &["orders.cep"]);
    broker.process.said("cantab-data/orders");
    broker.publish(events(1, "Order:1 Order:2 Paid:2"));
    drop(broker);

    let broker = Broker::with_defaults(&scratch, &["./orders.cep"]);
    broker.publish(events(4_000, "Other"));
    assert_eq!(broker.stream("type=Unpaid&from=start", &[]).column(1, "id"), "1");
    assert_eq!(column(&broker.history("type=Order,Paid"), "type"), "Order Order Paid");
    assert_eq!(scratch.read("cantab-data/.gitignore"), "*\n");
}

#[test]
fn the_folder_is_named_after_the_rules() {
    for (arguments, name) in [
        (&["rules.d/a.cep"][..], "a"),
        (&["rules.d"], "rules.d"),
        (&["rules.d/inner/.."], "rules.d"),
        (&["rules.d/inner/...cep"], "default"),
        (&["-e", UNPAID], "default"),
        (&[], "default"),
    ] {
        let scratch = Scratch::new();
        scratch.write("rules.d/a.cep", UNPAID).write("rules.d/inner/...cep", "");
        Broker::with_defaults(&scratch, arguments);
        assert!(scratch.path(&format!("cantab-data/{name}/cantab.db")).exists(), "{arguments:?}");
    }
}

#[test]
fn no_default_folder_is_made_unless_it_is_used() {
    let scratch = Scratch::new();
    Broker::with_defaults(&scratch, &["--in-memory"]).process.said("keeping nothing");
    Broker::with_defaults(&scratch, &["--data=elsewhere"]).process.said("elsewhere");
    scratch.run(&["serve", "--http=0", "-e", "rule {"]).expect(2, &[]);
    scratch.run(&["serve", "--data=elsewhere", "--in-memory"]).expect(2, &BOTH_FLAGS);
    assert!(!scratch.path("cantab-data").exists());
}

#[test]
fn a_folder_that_cannot_be_used_is_refused_with_both_remedies() {
    let scratch = Scratch::new();
    scratch.write("east/orders.cep", UNPAID).write("west/orders.cep", UNPAID).write("default.cep", UNPAID);
    let refused = |rules, cause| {
        scratch.run(&["serve", "--http=0", rules]).expect(1, &[cause]).expect(1, &BOTH_FLAGS);
    };
    let broker = Broker::with_defaults(&scratch, &["east/orders.cep"]);
    refused("east/orders.cep", "in use");
    drop(broker);
    refused("west/orders.cep", "made for the rules at ./east/orders.cep");
    Broker::with_defaults(&scratch, &[]);
    refused("default.cep", "no rule file");
    fs::remove_dir_all(scratch.path("cantab-data")).unwrap();
    scratch.write("cantab-data", "a file");
    refused("east/orders.cep", "cannot use the data folder cantab-data/orders");
}

#[test]
fn the_rules_may_be_reached_by_another_route_or_moved_with_the_folder() {
    let scratch = Scratch::new();
    scratch.write("release-1/orders.cep", UNPAID).write("release-2/orders.cep", UNPAID);
    scratch.shell("ln -s release-1 current").expect(0, &[]);
    Broker::with_defaults(&scratch, &["current/orders.cep"]);
    Broker::with_defaults(&scratch, &[scratch.path("release-1/orders.cep").to_str().unwrap()]);
    scratch.shell("ln -sfn release-2 current").expect(0, &[]);
    Broker::with_defaults(&scratch, &["current/orders.cep"]);

    let moved = Scratch::new();
    scratch.shell(&format!("mv * {}", moved.path("").display())).expect(0, &[]);
    Broker::with_defaults(&moved, &["current/orders.cep"]).process.said("cantab-data/orders");
}
