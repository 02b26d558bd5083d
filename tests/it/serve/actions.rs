//! Actions in `serve`, and what a webhook's answers do.

use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::broker::{Broker, column, events, eventually};
use super::receiver::Receiver;
use crate::support::Scratch;

const SEEN: &str = "rule Seen { match A  emit id, text }";
const HOSTILE: &str = "x\" $(touch hacked); `touch hacked` & ../?a=#b {{ id }}\r\nEvil: 1";

/// Its one action is named `act`, is on `Seen`, and has these other keys.
fn start(scratch: &Scratch, keys: &str) -> Broker {
    scratch.write("c.toml", format!("[[action]]\nname = 'act'\non = 'Seen'\n{keys}"));
    Broker::at_once(scratch, &["--config=c.toml", "--data=data", "-e", SEEN])
}

fn hostile_event() -> String {
    json!({"type": "A", "time": 1, "id": 1, "text": HOSTILE}).to_string()
}

fn output(broker: &Broker) -> Value {
    broker.ask("GET /v1/status", &[], "").json()["outputs"][0].take()
}

#[track_caller]
fn wait_for_file(scratch: &Scratch, name: &str, wanted: &str) {
    eventually(|| std::fs::read_to_string(scratch.path(name)).is_ok_and(|text| text.len() >= wanted.len()));
    assert_eq!(scratch.read(name), wanted);
}

#[test]
fn an_event_s_text_stays_text_in_a_url_a_header_and_json() {
    let (scratch, receiver) = (Scratch::new(), Receiver::new());
    let keys = format!(
        r#"webhook = "http://{}/in/{{{{ text }}}}?q={{{{ text }}}}"
        json = {{ said = "it said {{{{ text }}}}", list = [1, true, "{{{{ id }}}}"] }}
        headers = {{ Authorization = {{ file = "token" }}, X-Said = "{{{{ text }}}}" }}"#,
        receiver.address
    );
    let broker = start(scratch.write("token", "Bearer one\n"), &keys);
    broker.publish(hostile_event());
    let request = receiver.answer("200 OK");
    let escaped = "x%22%20%24%28touch%20hacked%29%3B%20%60touch%20hacked%60%20%26%20..%2F%3Fa%3D%23b%20%7B%7B%20id%20%7D%7D%0D%0AEvil%3A%201";
    assert_eq!(request.head.lines().next().unwrap(), format!("POST /in/{escaped}?q={escaped} HTTP/1.1"));
    assert_eq!(request.json(), json!({"said": format!("it said {HOSTILE}"), "list": [1, true, "1"]}));
    assert_eq!(request.header("x-said"), HOSTILE.replace("\r\n", r"\r\n"));
    assert_eq!(request.header("authorization"), "Bearer one");

    scratch.write("token", "Bearer two");
    broker.publish(r#"{"type":"A","time":2,"id":2,"text":".."}"#.to_owned() + "\n" + &events(3, "A:3"));
    let request = receiver.answer("200 OK");
    assert_eq!((request.json()["list"][2].as_str(), request.header("authorization")), (Some("3"), "Bearer two"));
    let set_aside = broker.stream("type=sys.Undelivered&from=start", &[]).next().unwrap();
    assert_eq!(set_aside["event"]["event"]["text"], "..");
}

#[test]
fn a_command_gets_whole_arguments_and_the_detection() {
    let scratch = Scratch::new();
    let script = r#"{ printf '%s|' "$#" "$1" "$2"; cat; } > part; mv part out"#;
    let broker =
        start(&scratch, &format!("command = ['sh', '-c', '''{script}''', 'sh', '{{{{ text }}}}', 'n={{{{ id }}}}']"));
    broker.publish(hostile_event());
    let detection = broker.stream("type=Seen&from=start", &[]).line().unwrap();
    let detection = detection.split_once(r#""event":"#).unwrap().1.strip_suffix('}').unwrap().to_owned();
    wait_for_file(&scratch, "out", &format!("2|{HOSTILE}|n=1|{detection}\n"));
    assert!(!scratch.path("hacked").exists());
}

#[test]
fn a_command_that_fails_or_hangs_is_set_aside_and_the_next_is_run() {
    let scratch = Scratch::new();
    let script = "echo $1 >> tries; case $1 in 1) echo no such chain >&2; exit 3;; 2) sleep 600;; esac";
    let broker = start(
        &scratch,
        &format!("command = ['sh', '-c', '{script}', 'sh', '{{{{ id }}}}']\ntimeout = '1s'\ntries = 2"),
    );
    broker.publish(events(1, "A:1 A:2 A:3"));
    let errors = broker.stream("type=sys.Undelivered&from=start", &[]).column(2, "error");
    assert_eq!(errors, "it ended with exit status: 3: no such chain it was killed after 1s");
    wait_for_file(&scratch, "tries", "1\n1\n2\n2\n3\n");
}

#[test]
fn a_file_gets_one_line_for_each_and_may_be_rotated() {
    let scratch = Scratch::new();
    let broker = start(&scratch, "file = 'out.log'\nline = '{{ id }} {{ text }}'\nwhere = 'id != 2'");
    broker.publish(hostile_event());
    wait_for_file(&scratch, "out.log", &format!("1 {}\n", HOSTILE.replace("\r\n", r"\r\n")));
    std::fs::rename(scratch.path("out.log"), scratch.path("out.log.1")).unwrap();
    broker.publish(events(2, "A:2 A:3"));
    wait_for_file(&scratch, "out.log", "3 \n");
}

#[test]
fn an_action_goes_on_after_a_crash_with_the_same_id() {
    let (scratch, receiver) = (Scratch::new(), Receiver::new());
    let keys = format!("webhook = 'http://{}/'", receiver.address);
    let broker = start(&scratch, &keys);
    broker.publish(events(1, "A:1"));
    let (unanswered, _connection) = receiver.leave_unanswered();
    broker.publish(events(2, "A:2"));
    drop(broker);
    let broker = start(&scratch, &keys);
    let [again, next] = [(); 2].map(|()| receiver.answer("200 OK"));
    assert_eq!((again.json()["id"].as_u64(), next.json()["id"].as_u64()), (Some(1), Some(2)));
    assert_eq!(again.header("webhook-id"), unanswered.header("webhook-id"));
    assert_ne!(again.header("webhook-id"), next.header("webhook-id"));

    eventually(|| output(&broker)["delivered"] == 2 && output(&broker)["backlog"] == 0);
    broker.process.interrupt().expect(0, &[]);
    let broker = start(&scratch, &keys);
    broker.publish(events(3, "A:3"));
    assert_eq!(receiver.answer("200 OK").json()["id"], 3);
}

#[test]
fn each_kind_of_answer_has_its_effect_on_an_action() {
    let (scratch, receiver) = (Scratch::new(), Receiver::new());
    let broker = start(&scratch, &format!("webhook = 'http://{}/secret-path'", receiver.address));
    broker.publish(events(1, "A:1 A:2 A:3"));
    let id_answered = |status| receiver.answer(status).json()["id"].as_u64().unwrap();
    assert_eq!(["400 Bad", "503 Busy", "401 Who"].map(id_answered), [1, 2, 2]);
    let (asked, second) = (Instant::now(), id_answered("429 Slow\r\nRetry-After: 3"));
    assert_eq!((second, id_answered("200 OK")), (2, 2));
    assert!(asked.elapsed() >= Duration::from_secs(3));

    assert_eq!(id_answered("410 Gone"), 3);
    eventually(|| output(&broker)["state"] == "stopped");
    assert!(receiver.has_nothing());
    broker.process.signal("HUP");
    assert_eq!(id_answered("200 OK"), 3);

    let set_aside = broker.history("type=sys.Undelivered");
    let wanted = [("action", "act"), ("subscription", "action:act"), ("error", "it answered 400 Bad Request")];
    for (field, value) in wanted {
        assert_eq!(column(&set_aside, field), value);
    }
    assert_eq!(set_aside[0]["event"]["event"]["id"], 1);
    assert_eq!(broker.metric(r#"output_undelivered_total{output="action act",subscription="action:act"}"#), Some(1.0));
    assert!(!broker.process.interrupt().stderr.contains("secret-path"));
}

#[test]
fn what_is_past_the_rate_is_counted_and_said_once() {
    let scratch = Scratch::new();
    let broker = start(&scratch, "file = 'out'\nline = '{{ id }}'\nat_most = '2/2s'");
    broker.publish(events(1, "A:1 A:2 A:3 A:4 A:5"));
    broker.process.said("3 more were left out, past its limit of 2/2s");
    let throttled = broker.stream("type=sys.Throttled&from=start", &[]).next().unwrap()["event"].take();
    assert_eq!((&throttled["action"], &throttled["count"]), (&json!("act"), &json!(3)));
    broker.publish(events(6, "A:6"));
    wait_for_file(&scratch, "out", "1\n2\n6\n");
}

#[test]
fn no_client_makes_or_takes_an_action_and_no_input_sets_one_off() {
    let scratch = Scratch::new();
    scratch.write("c.toml", "[[action]]\nname = 'all'\non = '*'\nfile = 'out'\nline = '{{ type }}'");
    let broker = Broker::at_once(&scratch, &["--config=c.toml", "-e", SEEN]);
    broker.ask("PUT /v1/subscriptions/action:all?type=B", &[], "").expect(403, "configuration");
    broker.ask("PUT /v1/subscriptions/action:new", &[], "").expect(403, "configuration");
    broker.ask("DELETE /v1/subscriptions/action:all", &[], "").expect(403, "configuration");
    broker.ask("POST /v1/subscriptions/action:all/pull", &[], "").expect(409, "outputs");
    broker.ask("POST /v1/subscriptions/action:all/seek?to=start", &[], "").expect(403, "configuration");
    broker.ask("PUT /v1/subscriptions/x", &[], r#"{"command":["true"]}"#).expect(400, "command");
    broker.publish(events(1, "B A"));
    wait_for_file(&scratch, "out", "Seen\n");
}

#[test]
fn a_subscription_s_webhook_waits_at_a_refusal_unless_it_is_skipped_or_set_aside() {
    let receiver = Receiver::new();
    let broker = Broker::at_once(&Scratch::new(), &["--allow-webhook", &receiver.address]);
    let put = |set_aside: bool| {
        let terms =
            json!({"type": "A", "webhook": {"url": format!("http://{}/", receiver.address), "set_aside": set_aside}});
        broker.ask("PUT /v1/subscriptions/hook", &[], terms.to_string())
    };
    let id_answered = |status| receiver.answer(status).json()["event"]["id"].as_u64().unwrap();
    put(false).expect(201, "");
    broker.publish(events(1, "A:1 A:2"));
    assert_eq!(["400 Bad", "400 Bad\r\nRetry-After: 600"].map(id_answered), [1, 1]);
    let stuck = broker.ask("GET /v1/subscriptions/hook", &[], "").json()["cursor"].as_u64().unwrap();
    broker.ask(&format!("POST /v1/subscriptions/hook/ack?seqs={stuck}"), &[], "").expect(200, r#""acknowledged":1"#);
    assert_eq!(id_answered("410 Gone"), 2);
    eventually(|| broker.ask("GET /v1/subscriptions/hook", &[], "").json()["ended"].is_string());

    put(true).expect(200, r#""set_aside":true"#);
    broker.publish(events(3, "A:3"));
    assert_eq!(["422 No", "200 OK"].map(id_answered), [2, 3]);
    let set_aside = broker.stream("type=sys.Undelivered&from=start", &[]).next().unwrap()["event"].take();
    assert_eq!((&set_aside["subscription"], &set_aside["seq"]), (&json!("hook"), &json!(stuck + 1)));
}

#[test]
fn the_manual_s_recipe_makes_slack_s_form_of_request() {
    let (scratch, receiver) = (Scratch::new(), Receiver::new());
    scratch.write("c.toml", crate::page::file_in("actions.md", "slack.toml"));
    scratch.write("slack.url", format!("http://{}/services/T0/B0/X\n", receiver.address));
    let broker = Broker::at_once(&scratch, &["--config=c.toml", "-e", "rule Unpaid by order { match Due }"]);
    broker.publish(r#"{"type":"Due","time":1,"order":"<!channel> & \"co\""}"#);
    let request = receiver.answer("200 OK");
    assert!(request.head.starts_with("POST /services/T0/B0/X "));
    assert_eq!(request.header("content-type"), "application/json");
    let text = json!({"type": "plain_text", "text": "Order <!channel> & \"co\" is unpaid"});
    assert_eq!(request.json(), json!({"text": "Unpaid", "blocks": [{"type": "section", "text": text}]}));
}
