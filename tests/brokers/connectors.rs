//! `nats://` and `mqtt://` as inputs and outputs of `run` and `serve`.

use serde_json::{Value, json};

use crate::mosquitto::Mosquitto;
use crate::nats::Servers;
use crate::support::{Sandbox, eventually};

const HOT: &str = "rule Hot by room { match t: Temp(value > 30){2} emit most: max(t.value) }";

fn devices_raise_alerts_across_a_restart(command: &str, from: &str) {
    let sandbox = Sandbox::new();
    sandbox.write("rules.cep", HOT);
    let mut broker = Mosquitto::start(&sandbox, "allow_anonymous true");
    broker.publish("-r", "home/hall/Temp", "99");
    let alerts = broker.subscribe("", "alerts/#");
    let url = format!("mqtt://127.0.0.1:{}", broker.port);
    let to = format!("--to {url}/alerts/{{type}}/{{room}} --lateness 0s");
    let mut cantab =
        sandbox.start(&format!("cantab {command} rules.cep {from} {url}/home/{{room}}/{{type}}?client=c {to}"));
    cantab.await_stderr("listening on mqtt://");
    broker.publish("", "home/hall/Temp", "31.5");
    broker.publish("", "home/attic/Temp", "40");
    broker.publish("", "home/hall/Temp", r#"{"value":32}"#);
    alerts.await_output(r#""room":"hall","most":32}"#);
    assert!(alerts.output().starts_with(r#"alerts/Hot/hall {"type":"Hot""#));

    // It is published before the connector is back, and completes an attempt from before the restart.
    cantab.signal("STOP");
    broker.restart();
    broker.publish("", "home/attic/Temp", "41");
    cantab.signal("CONT");
    alerts.await_output(r#""room":"attic","most":41}"#);
    assert_eq!(cantab.stop(), Some(0));
    assert!(!alerts.output().contains(r#""most":99"#), "a retained message is not a new event");
}

#[test]
fn run_raises_alerts_over_mqtt_across_a_restart_of_the_broker() {
    devices_raise_alerts_across_a_restart("run", "");
}

#[test]
fn serve_raises_alerts_over_mqtt_across_a_restart_of_the_broker() {
    devices_raise_alerts_across_a_restart("serve --http 0 --data data", "--from");
}

#[test]
fn a_broker_that_forgets_its_sessions_is_subscribed_to_again() {
    let sandbox = Sandbox::new();
    sandbox.write("rules.cep", HOT);
    let mut broker = Mosquitto::start(&sandbox, "allow_anonymous true");
    let cantab = sandbox.start(&format!("cantab run rules.cep mqtt://127.0.0.1:{}/{{room}}?type=Temp", broker.port));
    cantab.await_stderr("listening on");
    broker.restart();
    cantab.await_stderr("working again");
    broker.publish("", "étage", r#"[{"value":33},{"value":34}]"#);
    cantab.await_output(r#""most":34"#);
}

/// An authority, and one certificate that serves for servers and clients.
fn make_certificates(sandbox: &Sandbox) {
    let request = "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2";
    sandbox.run(&format!("{request} -subj /CN=authority -keyout ca.key -out ca.pem"));
    let extensions = "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE";
    sandbox.run(&format!("{request} -subj /CN=own -CA ca.pem -CAkey ca.key {extensions} -keyout own.key -out own.pem"));
}

#[test]
fn both_take_passwords_and_tls() {
    let sandbox = Sandbox::new();
    make_certificates(&sandbox);
    sandbox.write("rules.cep", HOT);
    sandbox.write("password", "secret\r\n");
    sandbox.run("mosquitto_passwd -c -b users ann secret");
    let secure = "cafile ca.pem\ncertfile own.pem\nkeyfile own.key\nrequire_certificate true\npassword_file users";
    let mosquitto = Mosquitto::start(&sandbox, secure);
    let secure = "tls { cert_file: own.pem, key_file: own.key, ca_file: ca.pem, verify: true }";
    let servers = Servers::start(&sandbox, 1, &format!("{secure}\nauthorization {{ user: ann, password: secret }}"));
    let mqtt = format!("127.0.0.1:{}", mosquitto.port);
    let nats = servers.hosts();
    let tls = "ca=ca.pem&cert=own.pem&key=own.key";
    for (scheme, host) in [("mqtts", &mqtt), ("tls", &nats)] {
        sandbox.refuses(&format!("cantab run rules.cep {scheme}://ann:secret@{host}/in"), 1, "?ca=FILE");
        sandbox.refuses(&format!("cantab run rules.cep {scheme}://ann:secrets@{host}/in?{tls}"), 1, "USER:PASSWORD@");
        sandbox.refuses(&format!("cantab run rules.cep {scheme}://ann:secret@{host}/in?cq=x"), 2, "no option `cq`");
    }

    // From MQTT through a run to a worker on NATS, and from there through a run back to MQTT.
    let mqtt = format!("mqtts://ann:secret@{mqtt}");
    let nats = format!("tls://ann@{nats}");
    let login = format!("{tls}&password-file=password");
    sandbox.write("relay.cep", "rule Temp { match t: Reading emit t.room, t.value }");
    sandbox.write("alert.cep", "rule Alert { match h: Hot emit h.most }");
    let worker = sandbox
        .start(&format!("cantab worker rules.cep --partitions 1 --nats {nats}?{login} --clock event --lateness 0s"));
    worker.await_stderr("ready");
    let runs = [
        format!("relay.cep {mqtt}/in/{{room}}?type=Reading&{tls} --to {nats}/cantab.events?jetstream=true&{login}"),
        format!("alert.cep {nats}/cantab.detections.>?durable=alerts&{login} --to {mqtt}/out?{tls}"),
    ];
    let runs = runs.map(|rest| sandbox.start(&format!("cantab run --lateness 0s {rest}")));
    for run in &runs {
        run.await_stderr("listening on");
    }
    let flags = "--cafile ca.pem --cert own.pem --key own.key -u ann -P secret";
    let alerts = mosquitto.subscribe(flags, "out");
    mosquitto.publish(flags, "in/hall", "35");
    mosquitto.publish(flags, "in/hall", "36");
    alerts.await_output(r#""most":36"#);
}

#[test]
fn a_durable_input_goes_on_where_it_stopped_and_through_a_restart_of_the_server() {
    let sandbox = Sandbox::new();
    sandbox.write("rules.cep", "rule Seen by n { match A }");
    let mut servers = Servers::start(&sandbox, 1, "");
    let user = servers.client();
    let url = format!("nats://{}", servers.hosts());
    let line = format!(
        "cantab run rules.cep {url}/in.{{type}}.{{n}}?durable=d --to {url}/out.{{n}}?jetstream=true --lateness 0s"
    );
    sandbox.refuses(&line, 1, "no stream keeps");
    for name in ["in", "out"] {
        user.api(&format!("STREAM.CREATE.{name}"), json!({"name": name, "subjects": [format!("{name}.>")]})).unwrap();
    }
    let await_acknowledgements = |count: u64| {
        let floor = || Some(user.api("CONSUMER.INFO.in.d", Value::Null)?["ack_floor"]["stream_seq"].clone());
        eventually("acknowledgements", || floor().filter(|floor| *floor == count));
    };
    user.store("in.A.1", "{}");
    let mut first = sandbox.start(&line);
    await_acknowledgements(1);
    assert_eq!(first.stop(), Some(0));

    user.store("in.A.2", "{}");
    let second = sandbox.start(&line);
    await_acknowledgements(2);
    user.read("out", 2);
    servers.kill(0);
    servers.restart(0);
    user.store("in.A.3", "{}");
    second.await_output(r#""n":"3""#);
    let subjects = || user.read("out", 3).into_iter().map(|(subject, _)| subject).collect::<Vec<_>>();
    let subjects = eventually("the last detection", || Some(subjects()).filter(|all| all[all.len() - 1] == "out.3"));
    assert_eq!(subjects[..2], ["out.1", "out.2"]);
    assert_eq!(second.output().lines().next().map(|line| line.contains(r#""n":"2""#)), Some(true));
}

#[test]
fn one_site_s_detections_are_another_s_input_and_only_wanted_ones_cross() {
    let sandbox = Sandbox::new();
    sandbox.write("site.cep", format!("{HOT}\nrule Local {{ match Temp }}"));
    sandbox.write("centre.cep", "rule Heatwave { match h: Hot{2} emit sites: set(h.site) }");
    let servers = Servers::start(&sandbox, 1, "");
    let user = servers.client();
    let url = format!("nats://{}", servers.hosts());
    user.api("STREAM.CREATE.sites", json!({"name": "sites", "subjects": ["sites.>", "centre"]})).unwrap();
    let site = |name: &str| {
        let to = format!("{url}/sites.{name}.{{type}}?only=Hot&jetstream=true");
        sandbox.start(&format!(
            "cantab serve site.cep --data {name} --http 0 --lateness 0s --from {url}/{name}.{{room}}?type=Temp --to {to}"
        ))
    };
    let centre = format!("--from {url}/sites.{{site}}.Hot?durable=centre --to {url}/centre --lateness 5s");
    let brokers = [site("north"), site("south"), sandbox.start(&format!("cantab serve centre.cep --http 0 {centre}"))];
    for broker in &brokers {
        broker.await_stderr("listening on nats://");
    }
    for (count, name) in [(1, "north"), (2, "south")] {
        user.publish(&format!("{name}.hall"), "31");
        user.publish(&format!("{name}.hall"), "32");
        user.read("sites", count);
    }
    let crossed = user.read("sites", 3);
    assert_eq!(
        crossed.iter().map(|(subject, _)| subject).collect::<Vec<_>>(),
        ["sites.north.Hot", "sites.south.Hot", "centre"]
    );
    assert!(crossed[2].1.ends_with(r#""sites":["north","south"]}"#));
}
