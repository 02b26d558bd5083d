//! How fast events get in, and how soon the server is back.

use std::io::BufRead;
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};

use crate::server::{CANTAB, Server};
use crate::workloads::{LOGIN, Workload};
use crate::{medians, seconds};

const EVENTS: usize = 2_000_000;
const FLAGS: [&str; 4] = ["-e", LOGIN, "--lateness=0s", "--clock=event"];

fn logins(count: usize) -> Vec<String> {
    Workload::Login.records().take(count).map(|record| record.json() + "\n").collect()
}

fn millions(seconds: f64) -> f64 {
    EVENTS as f64 / seconds / 1e6
}

pub fn over_tcp() {
    let (lines, file) = (logins(EVENTS).concat(), tempfile::NamedTempFile::new().unwrap());
    std::fs::write(&file, &lines).unwrap();
    let [run, serve] = medians(|| {
        let mut printed = Vec::new();
        let run = seconds(|| {
            printed = Command::new(CANTAB).args(["run", "-e", LOGIN]).arg(file.path()).output().unwrap().stdout
        });
        let server = Server::start(&FLAGS);
        let serve = seconds(|| server.pour(&lines));
        let logged = server.connect().stream("type=Login&from=start&follow=false", &[]).lines().map(Result::unwrap);
        let logged = logged.map(|line| line[line.find(r#"{"type""#).unwrap()..line.len() - 1].to_owned());
        assert!(!printed.is_empty() && logged.eq(printed.lines().map(Result::unwrap)), "the detections differ");
        [run, serve]
    });
    println!(
        "  run {:.2} and TCP {:.2} million events a second, with the same detections",
        millions(run),
        millions(serve)
    );
    println!("  TCP / run = {:.2}", run / serve);
}

pub fn durable() {
    let lines = logins(EVENTS);
    for (publishers, batch) in [(0, EVENTS), (1, 10_000), (4, 10_000), (4, 1_000)] {
        // Several publishers' batches overtake each other, so the server stamps those on arrival.
        let time_key = if publishers > 1 { r#""sent""# } else { r#""time""# };
        let bodies: Vec<String> =
            lines.chunks(batch).map(|lines| lines.concat().replace(r#""time""#, time_key)).collect();
        let [memory, disk] = medians(|| {
            let folder = tempfile::tempdir().unwrap();
            [&[][..], &["--data", folder.path().to_str().unwrap()]].map(|data| {
                let server = Server::start(&[&FLAGS[..], data].concat());
                let took =
                    seconds(
                        || if publishers == 0 { server.pour(&bodies[0]) } else { post(&server, &bodies, publishers) },
                    );
                assert_eq!(server.total("cantab_events_accepted_total"), EVENTS);
                took
            })
        });
        let way = if publishers == 0 { "TCP".into() } else { format!("HTTP, {publishers} x {batch} events") };
        println!(
            "  {way}: {:.2} in memory, {:.2} durable; durable / memory = {:.2}",
            millions(memory),
            millions(disk),
            memory / disk
        );
    }
}

fn post(server: &Server, bodies: &[String], publishers: usize) {
    let next = AtomicUsize::new(0);
    std::thread::scope(|scope| {
        for mut connection in (0..publishers).map(|_| server.connect()) {
            let next = &next;
            scope.spawn(move || {
                while let Some(body) = bodies.get(next.fetch_add(1, Ordering::Relaxed)) {
                    connection.ask("POST /v1/events", &[], body).expect(200, "");
                }
            });
        }
    });
}

/// A restart replays what followed the last checkpoint, so it is killed at several places.
pub fn restart() {
    const KILLS: usize = 15;
    const BETWEEN_KILLS: usize = 37_000;
    let lines = logins(2 * EVENTS + KILLS * BETWEEN_KILLS);
    let [short, long] = [EVENTS / 5, 2 * EVENTS].map(|events| {
        let folder = tempfile::tempdir().unwrap();
        let start = || Server::start(&[&FLAGS[..], &["--data", folder.path().to_str().unwrap()]].concat());
        start().pour(&lines[..events].concat());
        let restarts = lines[events..].chunks(BETWEEN_KILLS).take(KILLS).map(|more| {
            let mut server = None;
            let took = seconds(|| server = Some(start()));
            server.unwrap().pour(&more.concat());
            took
        });
        restarts.sum::<f64>() / KILLS as f64 * 1e3
    });
    println!("  {short:.1} ms after 400,000 events and {long:.1} ms after 4,000,000, on average");
    println!("  long / short = {:.2}", long / short);
}
