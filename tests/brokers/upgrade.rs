//! Today's workers on what an earlier release stored.

use std::fs;
use std::path::Path;

use crate::nats::Servers;
use crate::support::Sandbox;

/// The fixture is a server's store, left by a worker of commit 357ee8c that was killed. Every task has a checkpoint.
/// After the ingress's come a change of rules and events that it had already dealt, which have to give the same bytes
/// again, and then events that it had not read. `detections.jsonl` is that release's `run` over all the events.
#[test]
fn a_cluster_of_format_1_carries_on() {
    carries_on("cluster-1", 26);
}

/// It was left in the same way. Its checkpoints have rows, and attempts of an earlier version of a rule.
#[test]
fn a_cluster_of_format_2_carries_on() {
    carries_on("cluster-2", 25);
}

fn carries_on(fixture: &str, detections_so_far: usize) {
    let sandbox = Sandbox::new();
    let fixture = Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures").join(fixture);
    let read = |name: &str| fs::read_to_string(fixture.join(name)).unwrap();
    for file in fs::read_dir(&fixture).unwrap().map(Result::unwrap) {
        sandbox.write(file.file_name().to_str().unwrap(), fs::read(file.path()).unwrap());
    }
    fs::create_dir(sandbox.path("n0")).unwrap();
    sandbox.run("tar -xzf streams.tar.gz -C n0");

    let servers = Servers::start(&sandbox, 1, "");
    let user = servers.client();
    assert_eq!(user.count("cantab_detections"), detections_so_far);
    let workers = ["a", "b"].map(|id| servers.worker(id, "--clock event --lateness 3s"));
    for worker in &workers {
        worker.await_stderr("ready");
    }
    user.store("cantab.events", &read("later.jsonl"));

    let expected = read("detections.jsonl");
    let found = user.read("cantab_detections", expected.lines().count());
    assert_eq!(found.into_iter().map(|(_, json)| json + "\n").collect::<String>(), expected);
}
