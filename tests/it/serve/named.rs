use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::json;

use super::broker::{Broker, column, events, eventually};
use super::receiver::Receiver;
use crate::support::Scratch;

#[test]
fn pullers_share_the_work_and_what_is_not_acknowledged_comes_again() {
    let broker = Broker::at_once(&Scratch::new(), &[]);
    broker.publish(events(1, "A:1"));
    let terms = r#"{"type":"A","where":"id < 9","from":"start","ack_within":"1h"}"#;
    broker.ask("PUT /v1/subscriptions/work", &[], terms).expect(201, r#""cursor":1"#);
    broker.publish(events(2, "A:2 B:7 A:9 A:3 A:4"));
    let first = broker.pull("work", "max=2");
    let second = broker.pull("work", "max=5");
    assert_eq!((column(&first, "id"), column(&second, "id")), ("1 2".into(), "3 4".into()));
    assert!(broker.pull("work", "wait=0").is_empty());
    let ack = |body: serde_json::Value| broker.ask("POST /v1/subscriptions/work/ack", &[], body.to_string());
    ack(json!({"seqs": [first[0]["seq"], second[0]["seq"], 999]})).expect(200, r#""acknowledged":2"#);
    ack(json!({})).expect(400, "through");

    broker.ask("PUT /v1/subscriptions/work", &[], terms.replace("1h", "50ms")).expect(200, r#""unacknowledged":2"#);
    for _ in 0..2 {
        assert_eq!(column(&broker.pull("work", "wait=60s"), "id"), "2 4");
    }
    ack(json!({"through": second[1]["seq"]})).expect(200, r#""acknowledged":2"#);
    std::thread::scope(|scope| {
        let mut waiting = super::wire::Connection::new(&broker.address);
        let pulled = scope.spawn(move || waiting.ask("POST /v1/subscriptions/work/pull", &[], r#"{"wait":60}"#));
        broker.publish(events(9, "A:5"));
        pulled.join().unwrap().expect(200, r#""id":5"#);
    });
    broker.ask("GET /v1/subscriptions", &[], "").expect(200, r#""name":"work""#);
    broker.ask("DELETE /v1/subscriptions/work", &[], "").expect(204, "");
    broker.ask("POST /v1/subscriptions/work/pull", &[], "").expect(404, "no subscription");
    assert_eq!(column(&broker.history("type=sys.Unsubscribed"), "reason"), "deleted");
}

#[test]
fn a_lease_lapses_and_takes_its_detector_with_it() {
    let broker = Broker::at_once(&Scratch::new(), &["--max-subscriptions=1"]);
    let mut reports = broker.stream("type=sys.Unsubscribed", &[]);
    broker.ask("PUT /v1/subscriptions/brief?match=A -> B&lease=1h", &[], "").expect(201, "expires");
    broker.ask("PUT /v1/subscriptions/other", &[], "").expect(429, "--max-subscriptions");
    broker.ask("PUT /v1/subscriptions/a:b", &[], "").expect(400, "name");
    broker.ask("PUT /v1/subscriptions/brief?match=A -> B&lease=200ms", &[], "").expect(200, "");
    assert_eq!(reports.column(1, "reason"), "lapsed");
    eventually(|| broker.ask("GET /v1/subscriptions/brief", &[], "").status == 404);
    eventually(|| broker.metric("patterns") == Some(0.0));
}

#[test]
fn an_empty_put_only_renews() {
    let broker = Broker::at_once(&Scratch::new(), &[]);
    let put = |query: &str, body: &str| broker.ask(&format!("PUT /v1/subscriptions/work?{query}"), &[], body);
    let mut before = put("type=A&where=id > 1&lease=1h&ack_within=1m", "").expect(201, "").json();
    for (query, body) in [("", ""), ("", "{}"), ("from=start", "")] {
        let mut after = put(query, body).expect(200, "").json();
        let expiries = [&mut before, &mut after]
            .map(|terms| terms["expires"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap());
        assert!(expiries[0] < expiries[1]);
        before["expires"] = after["expires"].clone();
        assert_eq!(before, after);
    }
    assert_eq!(put("type=*", "").expect(200, "").json()["lease"], json!(null));

    put("type=A&lease=100ms", "").expect(200, "");
    eventually(|| broker.ask("GET /v1/subscriptions/work", &[], "").status == 404);
    put("", "").expect(404, "has lapsed");
    put("type=A", "").expect(201, "");
}

#[test]
fn a_folder_that_is_restored_from_a_copy_gives_new_events_new_webhook_ids() {
    let (scratch, receiver) = (Scratch::new(), Receiver::new());
    let place = receiver.address.clone();
    let start = |folder| Broker::at_once(&scratch, &["--allow-webhook", &place, "--data", folder]);
    let first = start("data");
    first
        .ask("PUT /v1/subscriptions/hook", &[], json!({"webhook": format!("http://{place}/")}).to_string())
        .expect(201, "");
    drop(first);
    scratch.shell("cp -r data copy").expect(0, &[]);
    // No request is answered, so each broker sends its first event, and then nothing for a long time.
    let next_id = |broker: Broker| {
        let (request, _connection) = receiver.leave_unanswered();
        drop(broker);
        request.header("webhook-id").to_owned()
    };
    let ids = [("data", "A:1"), ("copy", "A:2")].map(|(folder, event)| {
        let broker = start(folder);
        broker.publish(events(1, event));
        next_id(broker)
    });
    assert_ne!(ids[0], ids[1]);
    assert_eq!(next_id(start("data")), ids[0]);
}

#[test]
fn an_absent_subscriber_gets_everything_that_is_kept() {
    let broker = Broker::at_once(&Scratch::new(), &[]);
    broker.ask("PUT /v1/subscriptions/odd?where=id %25 2 == 1", &[], "").expect(201, "");
    broker.publish((0..4000).map(|id| events(1, &format!("A:{id}"))).collect::<String>());
    let pulled: Vec<_> = std::iter::repeat_with(|| broker.pull("odd", "max=700&wait=0"))
        .take_while(|some| !some.is_empty())
        .flatten()
        .collect();
    assert!(pulled.iter().map(|line| line["event"]["id"].as_u64().unwrap()).eq((1..4000).step_by(2)));
}

#[test]
fn webhooks_are_signed_in_order_and_retried() {
    let receiver = Receiver::new();
    let place = &receiver.address;
    let key = [7; 24];
    let broker = Broker::at_once(&Scratch::new(), &["--allow-webhook", place]);
    let put = |url: String| {
        let secret = format!("whsec_{}", BASE64_STANDARD.encode(key));
        broker.ask("PUT /v1/subscriptions/hook", &[], json!({"webhook": {"url": url, "secret": secret}}).to_string())
    };
    let elsewhere = Receiver::new();
    let other_place = &elsewhere.address;
    put(format!("http://{other_place}/")).expect(403, "--allow-webhook");
    put(format!("http://{place}@{other_place}/")).expect(400, "user");
    put(format!("ftp://{place}/")).expect(400, "http://");
    put(format!("http://{place}/in?x=1")).expect(201, "whsec_");
    broker.ask("POST /v1/subscriptions/hook/pull", &[], "").expect(409, "webhook");
    broker.publish(events(1, "A:1 A:2"));

    let redirect = format!("307 Moved\r\nLocation: http://{other_place}/");
    let received = ["500 Oops", &redirect, "200 OK", "204 None"].map(|status| {
        let request = receiver.answer(status);
        let (header, body) = (|name| request.header(name), &request.body);
        let signed = format!("{}.{}.{body}", header("webhook-id"), header("webhook-timestamp"));
        let tag = ring::hmac::sign(&ring::hmac::Key::new(ring::hmac::HMAC_SHA256, &key), signed.as_bytes());
        assert_eq!(header("webhook-signature"), format!("v1,{}", BASE64_STANDARD.encode(tag)));
        assert!(request.head.starts_with("POST /in?x=1 "));
        (header("webhook-id").to_owned(), request.json())
    });
    assert!(received[0].0 == received[2].0 && received[0].0 != received[3].0);
    assert_eq!(column(&received.map(|(_, body)| body), "id"), "1 1 1 2");
    assert!(elsewhere.has_nothing());
    assert!(!broker.ask("GET /v1/subscriptions/hook", &[], "").body.contains("whsec_"));
}
