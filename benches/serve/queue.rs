//! What a pull costs behind a backlog that it has to pass over.

use crate::server::Server;
use crate::wire::Connection;
use crate::{medians, seconds};

const BACKLOGS: [usize; 2] = [10_000, 1_000_000];
const PULLS: usize = 400;

struct Case {
    name: &'static str,
    terms: &'static str,
    /// The `where` of the pull with this number, behind so many events.
    condition: fn(usize, usize) -> Option<String>,
}

const CASES: [Case; 3] = [
    Case { name: "one `where`", terms: "", condition: |_, _| Some("size > 0".into()) },
    Case {
        name: "a `where` for each id",
        terms: "",
        condition: |number, backlog| Some(format!("id == {}", backlog - 1 - number * (backlog / 2_500))),
    },
    Case { name: "`order_by`, with one key stuck", terms: "order_by=key", condition: |_, _| None },
];

/// The backlog has one key and no size. The events behind it have a key each.
pub fn pulls() {
    for case in &CASES {
        let mut setups = BACKLOGS.map(|backlog| {
            let folder = tempfile::tempdir().unwrap();
            let server = Server::start(&["--lateness=0s", "--clock=event", "--data", folder.path().to_str().unwrap()]);
            let mut connection = server.connect();
            connection
                .ask(&format!("PUT /v1/subscriptions/q?type=Job&ack_within=1h&{}", case.terms), &[], "")
                .expect(201, "");
            let job = |id: usize| {
                let (key, size) = if id < backlog { (0, 0) } else { (id, 1) };
                format!("{{\"type\":\"Job\",\"time\":1,\"id\":{id},\"key\":{key},\"size\":{size}}}\n")
            };
            server.pour(&(0..backlog + 6 * PULLS).map(job).collect::<String>());
            if !case.terms.is_empty() {
                connection.ask("POST /v1/subscriptions/q/pull?max=1", &[], "").expect(200, "");
            }
            let before = server.resident_mib();
            let first = seconds(|| take(&mut connection, (case.condition)(0, backlog)));
            println!(
                "  {}: the first pull behind {backlog} takes {:.0} ms and {:.0} MiB",
                case.name,
                first * 1e3,
                server.resident_mib() - before
            );
            (backlog, connection, 1.., server, folder)
        });
        let [few, many] = medians(|| {
            setups.each_mut().map(|(backlog, connection, numbers, ..)| {
                let conditions = numbers.take(PULLS).map(|number| (case.condition)(number, *backlog));
                seconds(|| conditions.for_each(|condition| take(connection, condition))) * 1e6 / PULLS as f64
            })
        });
        println!(
            "  then {few:.0} µs and {many:.0} µs for a pull and its acknowledgement; 1,000,000 / 10,000 = {:.2}",
            many / few
        );
    }
}

fn take(connection: &mut Connection, condition: Option<String>) {
    let body = serde_json::json!({"max": 1, "where": condition}).to_string();
    let pulled = connection.ask("POST /v1/subscriptions/q/pull", &[], body).json();
    let line = format!("POST /v1/subscriptions/q/ack?seqs={}", pulled["events"][0]["seq"]);
    connection.ask(&line, &[], "").expect(200, r#""acknowledged":1"#);
}
