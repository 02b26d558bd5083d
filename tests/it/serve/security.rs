use super::broker::{Broker, column, events};
use crate::support::Scratch;

const TOKENS: &str = "# Who may do what.
root   root-0123456789abcdef publish subscribe admin
shop   shop-0123456789abcdef publish=order.* subscribe=order.*,Late  # and nothing else
deputy deputy-0123456789abcd admin=order.*
";
const ROOT: &[&str] = &["Authorization: Bearer root-0123456789abcdef"];
const SHOP: &[&str] = &["Authorization: bearer shop-0123456789abcdef"];
const DEPUTY: &[&str] = &["Authorization: Bearer deputy-0123456789abcd"];

#[test]
fn only_loopback_is_open_without_a_word() {
    let scratch = Scratch::new();
    scratch.write("tokens", TOKENS).write("short", "\nann secret publish");
    scratch.run(&["serve", "--http=0.0.0.0:0"]).expect(2, &["--tokens", "--insecure"]);
    scratch.run(&["serve", "--http=0", "--tokens=tokens", "--tcp=0.0.0.0:0"]).expect(2, &["--tcp", "--insecure"]);
    scratch.run(&["serve", "--http=0", "--tokens=tokens", "--syslog=[::]:0"]).expect(2, &["--syslog", "--insecure"]);
    scratch.run(&["serve", "--http=0", "--tokens=short"]).expect(2, &["short:2", "16"]);
    scratch.run(&["serve", "--http=0", "--tls-cert=tokens", "--tls-key=tokens"]).expect(2, &["private key"]);
    let broker = Broker::start(&scratch, &[]);
    scratch.run(&["serve", "--http", &broker.address]).expect(1, &["cannot listen", "--http"]);
}

#[test]
fn a_token_has_its_scopes_and_types_and_no_more() {
    let scratch = Scratch::new();
    let broker = Broker::at_once(scratch.write("tokens", TOKENS), &["--tokens=tokens"]);
    for route in ["POST /v1/events", "GET /v1/events", "GET /v1/rules", "GET /metrics", "GET /v1/subscriptions"] {
        assert!(broker.ask(route, &[], "").expect(401, "needs a token").head.contains("www-authenticate"));
        broker.ask(route, &["Authorization: Bearer root"], "").expect(401, "not one of");
    }
    broker.ask("GET /healthz", &[], "").expect(200, "ok");

    broker.ask("POST /v1/events", SHOP, events(1, "pay")).expect(403, "may not publish the type `pay`");
    broker.ask("POST /v1/events", SHOP, "{\"time\":1}").expect(403, "may not publish");
    broker.ask("POST /v1/events", SHOP, events(1, "order.new pay")).expect(200, r#""accepted":1"#);
    broker.ask("POST /v1/events", ROOT, events(3, "pay")).expect(200, r#""accepted":1"#);
    broker.ask("POST /v1/events", DEPUTY, events(3, "order.new")).expect(403, "scope `publish`");
    let seen = |token| column(&broker.stream("from=start&follow=false", token).collect::<Vec<_>>(), "type");
    assert_eq!((seen(SHOP), seen(ROOT)), ("order.new".into(), "order.new pay".into()));
    for query in ["type=pay", "type=sys.*", "match=order.new -> pay", "match=any", "match=order.new select strict"] {
        broker.ask(&format!("GET /v1/events?{query}"), SHOP, "").expect(403, "token");
    }
    broker.stream("match=order.new{2}", SHOP);

    broker.ask("PUT /v1/subscriptions/all?from=start", ROOT, "").expect(201, "");
    broker.ask("PUT /v1/subscriptions/own?from=start", SHOP, "").expect(201, "");
    for route in ["GET /v1/subscriptions/all", "PUT /v1/subscriptions/all", "POST /v1/subscriptions/all/pull"] {
        broker.ask(route, SHOP, "").expect(403, "another token's");
    }
    assert!(!broker.ask("POST /v1/subscriptions/own/pull", SHOP, "").expect(200, "order.new").body.contains("pay"));
    assert!(!broker.ask("GET /v1/subscriptions", SHOP, "").expect(200, "own").body.contains("all"));
    broker.ask("DELETE /v1/subscriptions/own", ROOT, "").expect(204, "");

    broker.ask("GET /metrics", SHOP, "").expect(403, "admin");
    broker.ask("PUT /v1/rules", SHOP, "# none").expect(403, "admin");
    broker.ask("PUT /v1/rules", DEPUTY, "rule order.leak { match pay }").expect(403, "`pay`");
    broker.ask("PUT /v1/rules", DEPUTY, "rule order.two { match order.new{2} }").expect(200, "order.two");
    broker.ask("PUT /v1/rules", ROOT, "rule Paid { match pay }").expect(200, "Paid");
    broker.ask("GET /v1/rules", DEPUTY, "").expect(403, "the running rules");
}

#[test]
fn a_repeated_request_gets_the_same_status_after_a_restart() {
    let scratch = Scratch::new();
    scratch.write("tokens", TOKENS);
    for _ in 0..2 {
        let broker = Broker::at_once(&scratch, &["--tokens=tokens", "--data=data"]);
        let post = |key, body: &str| broker.ask("POST /v1/events", &[SHOP[0], key], body);
        post("Idempotency-Key: forbidden", &events(1, "pay")).expect(403, "may not publish");
        post("Idempotency-Key: mixed", &(events(1, "pay") + "{oops\n")).expect(400, "may not publish");
        assert_eq!(broker.stream("type=sys.Rejected&from=start&follow=false", ROOT).count(), 3);
    }
}

#[test]
fn only_an_admin_for_every_type_may_touch_the_input_block() {
    let broker = Broker::at_once(Scratch::new().write("tokens", TOKENS), &["--tokens=tokens", "--timezone=UTC"]);
    let put =
        |token, block: &str| broker.ask("PUT /v1/rules", token, format!("{block} rule order.a {{ match order.new }}"));
    put(DEPUTY, "input { type: kind }").expect(403, "`input` block");
    // The flag hides this setting, but only until a restart without it.
    put(DEPUTY, "input { timezone: 'Asia/Tokyo' }").expect(403, "`input` block");
    put(ROOT, "input { type: kind }").expect(200, "");
    for block in ["", "input { type: other }", "input { type: kind, time: at }"] {
        put(DEPUTY, block).expect(403, "`input` block");
    }
    put(DEPUTY, "input {\n  type: kind  # as it was\n} rule order.b { match order.a }").expect(200, "order.b");
}

#[test]
fn other_sites_are_refused() {
    let broker = Broker::at_once(&Scratch::new(), &["--allow-host=broker.test"]);
    let own = format!("Origin: http://{}", broker.address);
    for headers in [
        &[own.as_str()][..],
        &["Host: localhost:1"],
        &["Host: Broker.test", "Origin: https://broker.test"],
        &["Host: broker.test", "Origin: https://broker.test:8443"],
        &["Origin: https://broker.test:8443"],
    ] {
        broker.ask("GET /healthz", headers, "").expect(200, "");
    }
    broker
        .ask("GET /healthz", &["Host: broker.test:7878", "Origin: http://broker.test:3000"], "")
        .expect(403, "Origin");
    for header in [
        "Origin: http://other.test",
        "Origin: null",
        "Origin: http://localhost:1",
        "Host: other.test",
        "Host: localhost.other.test",
    ] {
        broker.ask("POST /v1/events", &[header], events(1, "A")).expect(403, "not this server's");
        broker.ask("GET /nowhere", &[header], "").expect(403, "");
    }
    assert!(broker.history("").is_empty());
}

#[test]
fn a_token_for_some_types_sends_heartbeats_only_for_itself() {
    const EAST: &[&str] = &["Authorization: Bearer east-0123456789abcdef"];
    const WEST: &[&str] = &["Authorization: Bearer west-0123456789abcdef"];
    const KEEPER: &[&str] = &["Authorization: Bearer keeper-0123456789abcdef"];
    let scratch = Scratch::new();
    scratch.write(
        "tokens",
        "east east-0123456789abcdef publish=A\n\
         west west-0123456789abcdef publish=A\n\
         keeper keeper-0123456789abcdef publish=sys.Heartbeat subscribe",
    );
    let event = |kind, time, source| format!(r#"{{"type":"{kind}","time":{time},"source":"{source}"}}"#);
    let post = |broker: &Broker, token, body: String| broker.ask("POST /v1/events", token, body);

    let broker = Broker::start(&scratch, &["--tokens=tokens"]);
    post(&broker, EAST, event("sys.Heartbeat", 9_000, "east")).expect(403, "speaks for others");
    post(&broker, WEST, event("A", 1, "west")).expect(200, r#""rejected":[]"#);
    post(&broker, KEEPER, event("sys.Heartbeat", 9_000, "")).expect(200, r#""rejected":[]"#);

    let broker = Broker::start(&scratch, &["--tokens=tokens", "--wait-for=east,west"]);
    post(&broker, EAST, event("sys.Heartbeat", 9_000, "east")).expect(200, r#""rejected":[]"#);
    for source in ["west", "north"] {
        post(&broker, EAST, event("sys.Heartbeat", 9_000, source)).expect(403, "speaks for others");
    }
    post(&broker, WEST, event("A", 1, "west")).expect(200, r#""rejected":[]"#);
    post(&broker, WEST, event("sys.Heartbeat", 9, "west")).expect(200, r#""rejected":[]"#);
    assert_eq!(broker.stream("type=A&from=start", KEEPER).column(1, "source"), "west");
}
