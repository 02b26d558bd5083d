//! The number of threads changes nothing in the log.

use super::broker::Broker;
use crate::support::Scratch;

/// Each `A` is tried on many attempts, so that the rules are worth splitting.
const RULES: &str = "rule Rise by k { match a: A -> A(n - a.n == 4000) within 1h  emit a.n }
    rule Lonely by k { match B -> not B for 5s }";

fn batch(number: u32) -> String {
    let event = |n: u32| {
        let kind = if n.is_multiple_of(7) { "B" } else { "A" };
        format!("{{\"type\":\"{kind}\",\"time\":{},\"k\":{},\"n\":{n}}}\n", n / 10, n % 20)
    };
    (number * 1_000..(number + 1) * 1_000).map(event).collect()
}

#[test]
fn state_that_was_split_comes_through_a_crash_and_a_change_of_rules() {
    let log_with = |before: &str, after: &str| {
        let scratch = Scratch::new();
        let start = |threads| Broker::at_once(&scratch, &["-e", RULES, "--data", "data", "--threads", threads]);
        let broker = start(before);
        (0..10).for_each(|number| broker.publish(batch(number)));
        if before != "1" {
            broker.process.said("the rules are split over threads");
        }
        let waiting = broker.ask("GET /v1/status", &[], "").json()["rules"].clone();
        broker.ask("PUT /v1/rules", &[], RULES).expect(200, "");
        (10..13).for_each(|number| broker.publish(batch(number)));
        drop(broker);
        let broker = start(after);
        (13..16).for_each(|number| broker.publish(batch(number)));
        (waiting, broker.history("type=A,B,Rise,Lonely"))
    };
    let alone = log_with("1", "1");
    assert!(alone.1.len() > 20_000 && alone == log_with("3", "2"));
}
