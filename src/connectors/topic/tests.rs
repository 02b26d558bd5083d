use super::*;
use crate::compile::settings::InputSettings;
use crate::connectors::{mqtt, nats};

fn syntax_of(address: &str) -> &'static TopicSyntax {
    if address.starts_with("nats:") { &nats::SUBJECTS } else { &mqtt::TOPICS }
}

fn unpacker(address: &str) -> Unpacker {
    Unpacker::new(&Address::parse(address).unwrap(), syntax_of(address), &InputSettings::default()).unwrap()
}

fn template(address: &str) -> Result<TopicTemplate, TopicError> {
    TopicTemplate::new(&Address::parse(address).unwrap(), syntax_of(address))
}

fn unpacked(address: &str, topic: &str, payload: &[u8]) -> String {
    let mut unpacker = unpacker(address);
    unpacker.add(topic, payload);
    String::from_utf8_lossy(&unpacker.take()).into()
}

#[test]
fn a_topic_gives_its_fields_to_every_form_of_payload() {
    let cases: [(&[u8], &str); 13] = [
        (b"{\"v\":1}", "{\"v\":1,+}\n"),
        (b"{ }", "{+}\n"),
        (b"\xef\xbb\xbf{\r\n \"v\": 1\r\n}\r\n", "{   \"v\": 1,+}\n"),
        (b"[{\"v\":1},{\"v\":2}]", "{\"v\":1,+}\n{\"v\":2,+}\n"),
        (b"{\"v\":1}\n{\"v\":\n{\"v\":3}", "{\"v\":1,+}\n{\"v\":3,+}\n{\"v\":\n"),
        (b"{\n\"v\":,\n}", "{ \"v\":, }\n"),
        (b"// note\n{\"v\":1}", "{\"v\":1,+}\n// note\n"),
        (b"21.50\0", "{\"value\":21.50,+}\n"),
        (b"[1,2]", "{\"value\":[1,2],+}\n"),
        (b"ON", "{\"value\":\"ON\",+}\n"),
        (b"a \"b\"\nc", "{\"value\":\"a \\\"b\\\"\\nc\",+}\n"),
        (b"", "{\"value\":null,+}\n"),
        (b"\xff", "\u{fffd}\n"),
    ];
    for (payload, lines) in cases {
        let expected = lines.replace('+', r#""room":"hall","type":"Temp""#);
        assert_eq!(unpacked("mqtt://h/home/{room}/{type}/#", "home/hall/Temp/x", payload), expected);
    }
    assert_eq!(unpacked("mqtt://h/$share/g/home/{room}", "home/hall", b"{}"), "{\"room\":\"hall\"}\n");
    assert_eq!(unpacked("mqtt://h/$queue/home/{room}", "home/hall", b"{}"), "{\"room\":\"hall\"}\n");
    assert_eq!(unpacked("nats://h/{a.b}.*?type=T", "x.y", b"{}"), "{\"type\":\"T\",\"a.b\":\"x\"}\n");
}

#[test]
fn a_message_that_its_topic_would_make_huge_is_rejected_alone() {
    let mut unpacker = unpacker("mqtt://h/{a}");
    unpacker.add("x", b"{}");
    unpacker.add(&"y".repeat(60_000), &b"{}\n".repeat(100_000));
    unpacker.add("z", b"{}");
    let cause = "a message is rejected: its topic's fields would add over 64 MiB";
    assert_eq!(String::from_utf8(unpacker.take()).unwrap(), format!("{{\"a\":\"x\"}}\n{{\"a\":\"z\"}}\n{cause}\n"));
}

#[test]
fn a_field_stays_one_level() {
    let event = r#"{"type":"Hot","who":{"name":"a.b >/#\n"},"n":7}"#;
    assert_eq!(template("nats://h/out.{type}.{who.name}.{n}.{none}").unwrap().topic_of(event), "out.Hot.a_b__/#_.7._");
    assert_eq!(template("mqtt://h/out/{who.name}").unwrap().topic_of(event), "out/a.b >___");
    assert_eq!(nats::escape_subject("order.is late"), "order.is_late");
}

#[test]
fn a_bad_topic_is_refused() {
    for address in ["nats://h", "nats://h/a..b", "nats://h/>.a", "mqtt://h/a+", "mqtt://h/x{a}", "mqtt://h/{}"] {
        assert!(syntax_of(address).parse(&Address::parse(address).unwrap()).is_err(), "{address}");
    }
    assert!(template("mqtt://h/a/#").is_err());
}

#[test]
fn only_a_record_with_no_time_gets_its_message_s() {
    for (payload, wanted) in [
        ("{}", r#"{"time":"1970-01-01T00:00:01Z"}"#),
        ("5", r#"{"value":5,"time":"1970-01-01T00:00:01Z"}"#),
        (r#"{"a":{"ts":2}}"#, r#"{"a":{"ts":2},"time":"1970-01-01T00:00:01Z"}"#),
        (r#"{"ts":2}"#, r#"{"ts":2}"#),
        (r#"{"list":[{"time":2}]}"#, r#"{"list":[{"time":2}]}"#),
    ] {
        let mut unpacker = unpacker("nats://h/a");
        unpacker.add_stored("a", payload.as_bytes(), 1_000_000_000);
        assert_eq!(String::from_utf8(unpacker.take()).unwrap().trim_end(), wanted);
    }
}
