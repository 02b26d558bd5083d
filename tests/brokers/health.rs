//! A worker whose rules make no progress.

use serde_json::json;

use crate::nats::Servers;
use crate::support::{Sandbox, eventually, http_get};

fn await_unhealthy(address: &str) -> String {
    eventually("/healthz to fail", || {
        Some(http_get(address, "/healthz")).filter(|page| page.starts_with("HTTP/1.1 503"))
    })
}

#[test]
fn a_stuck_or_broken_worker_is_unhealthy_and_stops_when_told_and_an_idle_one_is_healthy() {
    let sandbox = Sandbox::new();
    // The `B` has to try every combination of five `A`s.
    let rule = "rule Slow {
        match a: A -> b: A -> c: A -> d: A -> e: A -> z: B within 1h where (a.n + b.n + c.n + d.n + e.n + z.n) % 2 == 1
        select any report all
    }";
    sandbox.write("rules.cep", rule);
    let servers = Servers::start(&sandbox, 1, "");
    let user = servers.client();
    let [mut idle, mut stuck, mut broken] = ["idle", "stuck", "broken"].map(|name| {
        let flags = format!("--name {name} --partitions 1 --clock event --lateness 0s --metrics 127.0.0.1:0");
        let worker = servers.worker(name, &flags);
        let address = worker.await_stderr("listening on http://");
        (worker, address)
    });

    let mut events: Vec<_> = (0..400).map(|n| json!({"type": "A", "time": n, "n": 2 * n})).collect();
    events.push(json!({"type": "B", "time": 400, "n": 0}));
    user.store("stuck.events", &json!(events).to_string());
    user.store("broken.inbox.egress", "CTB\x63");

    let page = await_unhealthy(&stuck.1);
    assert!(page.contains("no progress") && page.contains("partition-0: one event"), "{page}");
    let page = await_unhealthy(&broken.1);
    assert!(page.contains("egress: the cluster stores format version 99"), "{page}");
    assert!(http_get(&idle.1, "/healthz").starts_with("HTTP/1.1 200"));
    for (worker, _) in [&mut idle, &mut stuck, &mut broken] {
        assert_eq!(worker.stop(), Some(0));
    }
}
