//! Each event comes once, whichever broker is killed, forgets, or is restored.

use std::fs;
use std::path::Path;

use serde_json::json;

use super::Site;
use super::proxy::{Line, Proxy};
use crate::serve::broker::{column, events, eventually};
use crate::support::{ROOT, Scratch, files_in};

fn copy_folder(from: &Path, to: &Path) {
    _ = fs::remove_dir_all(to);
    fs::create_dir_all(to).unwrap();
    files_in(from).iter().for_each(|file| _ = fs::copy(file, to.join(file.file_name().unwrap())).unwrap());
}

#[test]
fn through_a_chain_of_peers_that_are_killed_in_turn() {
    let scratch = Scratch::new();
    let a = Site::start(&scratch, "a", &[]);
    let b = Site::start(&scratch, "b", &[&a.as_peer()]);
    let c = Site::start(&scratch, "c", &[&b.as_peer()]);
    b.await_links_up(2);
    a.subscribe("all", "type=X");
    c.subscribe("all", "type=X");
    let mut sites = [a, b, c];
    let mut random = fastrand::Rng::with_seed(1);
    for round in 0..24 {
        for site in [0, 2] {
            sites[site].publish(String::from_iter(
                (50 * round..50 * round + 50).map(|n| format!("{}\n", json!({"type": "X", "n": n}))),
            ));
        }
        std::thread::sleep(std::time::Duration::from_millis(random.u64(..60)));
        sites[round % 3].restart();
    }
    let expected = Vec::from_iter((0..1_200).map(|n| n.to_string())).join(" ");
    for (site, origin) in [(0, "c"), (2, "a")] {
        assert_eq!(
            column(&sites[site].await_history(&format!("type=X&where=sys.origin == '{origin}'"), 1_200), "n"),
            expected
        );
        assert_eq!(sites[site].history("type=X").len(), 2_400);
    }
}

#[test]
fn a_broker_between_goes_on_taking_for_one_that_is_away_until_that_is_forgotten() {
    let scratch = Scratch::new();
    let north = Site::at_once(&scratch, "north", &[]);
    let mut region = Site::at_once(&scratch, "region", &[&north.as_link()]);
    let mut centre = Site::at_once(&scratch, "centre", &[&region.as_link()]);
    region.await_links_up(2);
    centre.subscribe("all", "type=X");
    region.ask("DELETE /v1/links/centre", &[], "").expect(409, "in use");
    centre.kill();
    region.restart();
    north.publish(events(1, "X:1 Y:2"));
    region.await_history("type=X", 1);
    centre.restart();
    assert_eq!(column(&centre.await_history("", 1), "sys.origin"), "north");

    centre.subscribe("more", "type=Z");
    centre.kill();
    eventually(|| region.ask("DELETE /v1/links/centre", &[], "").status == 204);
    eventually(|| !north.links()[0]["sent"]["filters"].to_string().contains('Z'));
    region.restart();
    assert_eq!(region.links().len(), 1);
}

#[test]
fn a_stream_that_resumes_after_a_crash_has_missed_nothing() {
    let scratch = Scratch::new();
    let north = Site::at_once(&scratch, "north", &[]);
    let mut centre = Site::at_once(&scratch, "centre", &[&north.as_link()]);
    centre.await_links_up(1);
    let stream = centre.stream("type=X", &[]);
    centre.kill();
    drop(stream);
    north.publish(events(1, "X:1 Y:2"));
    centre.restart();
    assert_eq!(column(&centre.await_history("", 1), "id"), "1");
}

#[test]
fn what_a_broker_in_memory_takes_again_is_not_passed_on_twice() {
    let scratch = Scratch::new();
    let north = Site::at_once(&scratch, "north", &[]);
    let mut region = Site::at_once(&scratch, "region", &["--in-memory", "-e", "rule R { match X }", &north.as_link()]);
    let centre = Site::at_once(&scratch, "centre", &["-e", "rule S { match X }", &region.as_link()]);
    north.publish(events(1, "X:1 X:2"));
    centre.await_history("type=X", 2);
    region.restart();
    north.publish(events(3, "X:3"));
    assert_eq!(column(&centre.await_history("type=X", 3), "sys.seq"), "1 2 3");
    assert_eq!(column(&centre.history("type=sys.Gap"), "reason"), "restarted");
}

#[test]
fn a_site_that_is_restored_from_a_backup_goes_on_from_there() {
    let scratch = Scratch::new();
    let mut north = Site::at_once(&scratch, "north", &[]);
    let mut centre = Site::at_once(&scratch, "centre", &["-e", "rule S { match X }", &north.as_link()]);
    north.publish(events(1, "X:1"));
    scratch.run(&["backup", "copy", "--server", &north.address]).expect(0, &[]);
    north.publish(events(2, "X:2 X:3"));
    centre.await_history("type=X", 3);
    centre.kill();
    north.kill();
    copy_folder(&scratch.path("copy"), &scratch.path("north"));
    north.restart();
    north.publish(events(4, "X:4 X:5 X:6"));
    // Its log is now longer than the centre's position, and has been since this start.
    north.restart();
    centre.restart();
    assert_eq!(column(&centre.await_history("type=X", 6), "id"), "1 2 3 4 5 6");
    assert_eq!(column(&centre.history("type=sys.Gap"), "link"), "north");
}

#[test]
fn a_centre_that_restarts_behind_a_stalled_line_takes_over_its_own_connection() {
    let scratch = Scratch::new();
    let north = Site::at_once(&scratch, "north", &["--in-memory"]);
    let line = Proxy::to(&north.address);
    let mut before =
        Site::at_once(&scratch, "centre", &["-e", "rule S { match X }", &format!("--link={}", line.address)]);
    north.publish(events(1, "X:1"));
    before.await_history("type=X", 1);
    line.set(Line::Stalled);
    before.kill();
    let after = Site::at_once(&scratch, "centre", &["-e", "rule S { match X }", &north.as_link()]);
    north.publish(events(2, "X:2"));
    assert_eq!(column(&after.await_history("type=X", 2), "id"), "1 2");
    assert_eq!(after.history("type=sys.LinkDown").len(), 0);
}

#[test]
fn what_a_site_has_trimmed_is_a_gap_and_from_end_leaves_its_past_out() {
    let scratch = Scratch::new();
    let north = Site::at_once(&scratch, "north", &["--in-memory", "--retain=1KiB"]);
    north.publish(events(1, "X:1"));
    let mut centre = Site::at_once(&scratch, "centre", &[&format!("{}?from=end", north.as_link())]);
    centre.await_links_up(1);
    centre.subscribe("all", "type=X");
    north.publish(events(2, "X:2"));
    assert_eq!(column(&centre.await_history("type=X", 1), "id"), "2");
    centre.kill();
    (3..40).for_each(|time| north.publish(events(time, "X:3")));
    centre.restart();
    let gap = &centre.await_history("type=sys.Gap", 1)[0]["event"];
    assert_eq!((&gap["link"], &gap["from"], &gap["reason"]), (&json!("north"), &json!(3), &json!("retention")));
}

/// If this fails, fix the code. `CANTAB_NEW_FIXTURE=DIR` is for adding the folders of a new format.
#[test]
fn the_folders_of_linked_brokers_of_every_format_still_open() {
    const RULES: &str = "table Latest { from X  emit id }  rule Seen { match X  emit id, before: Latest.id }";
    let names = ["north", "south", "centre"];
    let start = |scratch| {
        let [north, south] = ["north", "south"].map(|name| Site::at_once(scratch, name, &[]));
        let centre = Site::at_once(scratch, "centre", &["-e", RULES, &north.as_link(), &south.as_link()]);
        [north, south, centre]
    };
    let scratches = [Scratch::new(), Scratch::new()];
    if let Some(folder) = std::env::var_os("CANTAB_NEW_FIXTURE") {
        let [north, south, centre] = start(&scratches[0]);
        south.publish(events(1, "X:1") + &events(5, "X:4"));
        centre.await_history("type=X", 2);
        centre.ask("PUT /v1/rules", &[], format!("{RULES} # with held events in its checkpoint")).expect(200, "");
        north.publish(events(5, "X:2"));
        centre.await_history("type=Seen", 1);
        drop((centre, north, south));
        names.iter().for_each(|name| copy_folder(&scratches[0].path(name), &Path::new(&folder).join(name)));
    }
    let fixture = Path::new(ROOT).join("tests/fixtures/linked-format-6");
    names.iter().for_each(|name| copy_folder(&fixture.join(name), &scratches[1].path(name)));
    let [north, south, centre] = start(&scratches[1]);
    assert_eq!(north.links()[0]["sent"]["filters"][0]["types"], json!(["X"]));
    north.publish(events(5, "X:3") + &events(9, "sys.Heartbeat"));
    south.publish(events(9, "sys.Heartbeat"));
    assert_eq!(column(&centre.await_history("type=Seen", 4), "id"), "1 2 3 4");
    assert_eq!(column(&centre.history("type=X"), "sys.origin"), "south south north north");
}
