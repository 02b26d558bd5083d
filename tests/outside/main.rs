//! `cantab serve` and `cantab lsp` with programs that others wrote: `cargo test --test outside`.
//!
//! It needs curl, OpenBSD's nc, openssl, logger, prlimit, syslog-ng and prometheus-alertmanager, and a `python3` that has `requirements.txt`.

mod actions;
#[expect(dead_code, reason = "it is shared with the other test binary")]
#[path = "../it/serve/broker.rs"]
mod broker;
mod building;
mod operating;
#[path = "../it/page.rs"]
mod page;
#[expect(dead_code, reason = "it is shared with the other test binary")]
#[path = "../it/support.rs"]
mod support;
#[expect(dead_code, reason = "it is shared with the other test binary")]
#[path = "../it/serve/wire.rs"]
mod wire;

use broker::{Broker, column, events, eventually};
use support::{Running, Scratch};

const PAIR: &str = "rule Pair by id { match A -> B within 1m }";

fn python(script: &str) -> String {
    format!("python3 '{}/tests/outside/{script}'", env!("CARGO_MANIFEST_DIR"))
}

#[test]
fn an_editor_uses_the_language_server() {
    let session = format!("{}/tests/outside/editor_session.py", env!("CARGO_MANIFEST_DIR"));
    let ran = Scratch::new().shell(&format!("python3 -B -m pytest -q -p no:cacheprovider '{session}' >&2"));
    ran.expect(0, &[" passed"]);
}

#[test]
fn curl_publishes_and_subscribes() {
    let scratch = Scratch::new();
    let broker = Broker::at_once(scratch.write("in.jsonl", events(1, "A:1 B:1") + &" ".repeat(2 << 20)), &["-e", PAIR]);
    let curl = |flags: &str| scratch.shell(&format!("curl -sS --noproxy '*' http://{}/v1/{flags}", broker.address));
    assert_eq!(curl("events --data-binary @in.jsonl").column("accepted"), "2");
    assert_eq!(curl(r#"events -H 'Transfer-Encoding: chunked' -d '{"type":"C","time":3}'"#).column("accepted"), "1");
    assert_eq!(
        curl("events -G -d from=start -d follow=false --data-urlencode 'where=id + 1 == 2'").column("seq"),
        "1 2 3"
    );
    let resumed = curl("events?follow=false -H 'Accept: text/event-stream' -H 'Last-Event-ID: 3'");
    assert_eq!(resumed.stdout, "id: 4\ndata: {\"type\":\"C\",\"time\":3}\n\n");
    assert_eq!(curl(r#"subscriptions/s -X PUT -d '{"type":"Pair","from":1}'"#).column("cursor"), "1");
    assert!(curl("subscriptions/s/pull -X POST").column("events").contains("Pair"));
}

#[test]
fn nc_and_logger_publish() {
    let scratch = Scratch::new();
    let rules = format!(r"{PAIR} event Note where message matches '^note (?<id>\d)'");
    let broker =
        Broker::start(scratch.write("in.jsonl", events(1, "A:1 B:1")), &["-e", &rules, "--tcp=0", "--syslog=0"]);
    let tcp = broker.process.address("tcp");
    let syslog = broker.process.address("syslog");
    let mut stream = broker.stream("", &[]);
    scratch.shell(&format!("nc -N {} < in.jsonl", tcp.replace(':', " "))).expect(0, &[]);
    assert_eq!(stream.column(3, "type"), "A B Pair");
    // The first has no fraction of a second, which would make it late behind the others.
    for (id, flags) in ["--udp --rfc3164", "--udp", "--tcp", "--tcp --octet-count"].iter().enumerate() {
        let place = syslog.replace(':', " --port ");
        scratch.shell(&format!("TZ=UTC logger --server {place} {flags} --tag door note {id}")).expect(0, &[]);
        let event = stream.next().unwrap()["event"].take();
        assert_eq!((&event["type"], &event["app"], &event["id"]), (&"Note".into(), &"door".into(), &id.into()));
    }
}

#[test]
fn the_cloudevents_sdk_publishes_in_every_mode() {
    let scratch = Scratch::new();
    let rule = "rule Total { match o: shop.order{4} emit sum: sum(o.data.amount), o.subject }";
    let broker = Broker::start(&scratch, &["-e", rule, "--lateness=0s", "--late=use"]);
    scratch.shell(&format!("{} {}", python("send_cloudevents.py"), broker.address)).expect(0, &[]);
    let log = broker.history("");
    assert_eq!(column(&log, "sum"), "null null null null 15");
    assert_eq!(column(&log, "subject"), ["100% café"; 5].join(" "));
}

#[test]
fn the_standard_webhooks_library_accepts_the_signature() {
    let scratch = Scratch::new();
    let broker = Broker::at_once(&scratch, &["--allow-webhook=127.0.0.1"]);
    broker.publish(events(1, "A"));
    let received = scratch.shell(&format!("{} {}", python("receive_webhook.py"), broker.address));
    assert_eq!(received.expect(0, &[]).column("seq"), "1");
}

#[test]
fn a_upnp_control_point_watches_a_row() {
    let scratch = Scratch::new();
    let rules = "table Lamps by id { from Set unless Off emit level, scene }";
    let broker = Broker::at_once(&scratch, &["-e", rules, "--allow-webhook=127.0.0.1"]);
    let watched = scratch.shell(&format!("{} {}", python("watch_row.py"), broker.address));
    let expected = [
        r#"{"level": 40, "removed": false, "scene": "<tea> & café"}"#,
        r#"{"level": 55}"#,
        "True 300",
        r#"{"level": null, "removed": true, "scene": ""}"#,
        "expired 412",
    ];
    assert_eq!(Vec::from_iter(watched.expect(0, &[]).stdout.lines()), expected);
}

/// `cert.pem` and `key.pem` for a server on loopback, and their authority in `ca.pem`.
fn with_certificates() -> Scratch {
    let scratch = Scratch::new();
    let make = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
    let own = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE -CA ca.pem -CAkey ca.key";
    scratch.shell(&format!("{make} -subj /CN=ca -keyout ca.key -out ca.pem")).expect(0, &[]);
    scratch.shell(&format!("{make} -subj /CN=broker {own} -keyout key.pem -out cert.pem")).expect(0, &[]);
    scratch
}

#[test]
fn a_webhook_goes_over_tls_only_to_a_trusted_receiver() {
    let scratch = with_certificates();
    let deliver = |authorities: &str| {
        let mut serve =
            scratch.command(&["serve", "--http=0", "--in-memory", "--lateness=0s", "--allow-webhook=127.0.0.1"]);
        let process = Running::start(serve.env("SSL_CERT_FILE", authorities));
        let broker = Broker { address: process.address("http"), process };
        broker.publish(events(1, "A"));
        (scratch.shell(&format!("{} {} cert.pem key.pem", python("receive_webhook.py"), broker.address)), broker)
    };
    assert_eq!(deliver("ca.pem").0.expect(0, &[]).column("seq"), "1");
    let (received, broker) = deliver("/dev/null");
    assert_eq!(received.expect(0, &[]).stdout, "");
    broker.process.said("certificate");
}

#[test]
fn tls_is_spoken_and_checked() {
    let scratch = with_certificates();
    scratch.write("tokens", "all 0123456789abcdef publish subscribe");
    let server = scratch.spawn(&[
        "serve",
        "--http=0",
        "--lateness=0",
        "--tls-cert=cert.pem",
        "--tls-key=key.pem",
        "--tokens=tokens",
    ]);
    let url = format!("https://{}", server.address("https"));
    let curl = format!("curl -sS --noproxy '*' --cacert ca.pem --oauth2-bearer 0123456789abcdef {url}/v1/events");
    assert_eq!(scratch.shell(&format!(r#"{curl} -d '{{"type":"A"}}'"#)).column("accepted"), "1");
    let sub = format!("cantab sub --server {url} --from start -n 1 --retry-for 0s");
    assert_eq!(scratch.shell(&format!("CANTAB_TOKEN=0123456789abcdef {sub} --ca ca.pem")).column("type"), "A");
    scratch.shell(&format!("{sub} --ca ca.pem")).expect(1, &["CANTAB_TOKEN"]);
    scratch.shell(&sub).expect(1, &["certificate"]);
}

#[test]
fn a_self_signed_certificate_is_trusted_if_it_is_named_and_is_renewed_at_sighup() {
    let scratch = Scratch::new();
    let make = |name: &str, more: &str| {
        let make = format!("openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=localhost {more}");
        scratch.shell(&format!("{make} -keyout key.pem -out cert.pem && cp cert.pem {name}")).expect(0, &[]);
    };
    make("first.pem", "");
    let server = scratch.spawn(&["serve", "--http=0", "--tls-cert=cert.pem", "--tls-key=key.pem"]);
    let url = format!("https://{}", server.address("https"));
    let publish = |authority: &str| scratch.shell(&format!("echo '{{}}' | cantab pub --server {url} --ca {authority}"));
    publish("first.pem").expect(0, &[]);

    let renew = |name: &str, more: &str| {
        make(name, more);
        server.signal("HUP");
        server.said("the certificate changed");
    };
    renew("second.pem", "-addext subjectAltName=IP:127.0.0.1");
    publish("second.pem").expect(0, &[]);
    publish("first.pem").expect(1, &["cannot trust", "self-signed"]);
    renew("other.pem", "-addext subjectAltName=DNS:other.example.com");
    publish("other.pem").expect(1, &["other.example.com"]);
}

/// A limit on the size of files stands in for the disk, since anyone may set one.
#[test]
fn a_full_disk_acknowledges_nothing_and_service_resumes() {
    let scratch = Scratch::new();
    let mut random = fastrand::Rng::with_seed(1);
    let start = || Broker::at_once(&scratch, &["--data=data", "-e", PAIR]);
    let broker = start();
    let limit = |size: &str| {
        _ = scratch.shell(&format!("prlimit --pid {} --fsize={size}:", broker.process.id())).expect(0, &[])
    };
    let mut inputs = broker.stream("type=A", &[]);
    let mut matches = broker.stream("match=A -> B&by=id", &[]);
    let mut post = |id: usize| {
        let noise: String = (0..50_000).map(|_| random.alphanumeric()).collect();
        broker.ask("POST /v1/events", &[], format!(r#"{{"type":"A","time":1,"id":{id},"noise":"{noise}"}}"#))
    };
    limit("1000000");
    let mut answers = (0..200).map(|id| (id, post(id)));
    let stored: Vec<usize> = answers.by_ref().filter(|(_, answer)| answer.status == 200).map(|(id, _)| id).collect();
    assert!((5..100).contains(&stored.len()), "{stored:?}");
    limit("1");
    // A recovery that began under the last limit may still end, and the next write then fails again.
    eventually(|| {
        post(200).expect(503, "nothing can be stored");
        broker.ask("GET /healthz", &[], "").status == 503 && broker.metric("store_failing") == Some(1.0)
    });
    assert_eq!(broker.history("type=A").len(), stored.len());
    limit("unlimited");
    eventually(|| post(201).status == 200);
    broker.publish((0..=201).map(|id| events(2, &format!("B:{id}"))).collect::<String>());

    let ids = stored.iter().chain(&[201]).map(usize::to_string).collect::<Vec<_>>().join(" ");
    assert_eq!(
        (inputs.column(stored.len() + 1, "id"), matches.column(stored.len() + 1, "id")),
        (ids.clone(), ids.clone())
    );
    drop(broker);
    assert_eq!(column(&start().history("type=Pair"), "id"), ids);
}

#[test]
fn syslog_ng_ships_a_log_with_the_manual_s_configuration() {
    let scratch = Scratch::new();
    let rules = "event Failed where message like 'Failed*'  rule Twice by host { match Failed{2}  emit app }";
    let broker = Broker::at_once(&scratch, &["-e", rules]);
    let manual = include_str!("../../docs/http.md");
    let (_, configuration) = manual.split_once("file=syslog-ng.conf\n").unwrap();
    let configuration = configuration.split("```").next().unwrap().replace("127.0.0.1:7878", &broker.address);
    scratch.write("syslog-ng.conf", format!("@version: 3.38\n{configuration}"));
    scratch.write("app.log", "2024-03-25T10:00:00Z gate sshd[1]: Failed \"é\"\n".repeat(2));
    let mut shipper = std::process::Command::new("/usr/sbin/syslog-ng");
    shipper.args(["--foreground", "--no-caps"]).env("no_proxy", "*").current_dir(scratch.path(""));
    for (flag, file) in
        [("--cfgfile", "syslog-ng.conf"), ("--persist-file", "persist"), ("--pidfile", "pid"), ("--control", "control")]
    {
        shipper.arg(flag).arg(scratch.path(file));
    }
    let _shipper = Running::start(&mut shipper);
    eventually(|| column(&broker.history("type=Twice"), "app") == "sshd");
    let log = broker.history("type=Failed");
    assert_eq!(column(&log, "message"), ["Failed \"é\""; 2].join(" "));
    assert_eq!(column(&log, "time"), ["2024-03-25T10:00:00+00:00"; 2].join(" "));
}
