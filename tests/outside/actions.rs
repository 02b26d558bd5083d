//! Actions against a mail server and Alertmanager.

use std::process::Command;

use serde_json::json;

use crate::broker::{Broker, events, eventually, lasting_address};
use crate::page::file_in;
use crate::support::{Running, Scratch, field_of};
use crate::wire::Connection;
use crate::{python, with_certificates};

/// `mode` is `smtp`, `smtps` or `plain`. The action has these keys too.
fn start_mailing(scratch: &Scratch, mode: &str, keys: &str) -> (Running, Broker) {
    let line = format!("exec {} {mode}", python("receive_mail.py"));
    let server = Running::start(Command::new("sh").args(["-c", &line]).current_dir(scratch.path("")));
    let smtp = format!("{}://127.0.0.1:{}", mode.replace("plain", "smtp"), server.line());
    let common = "name = 'mail'\non = 'Seen'\nmail = ['ops@example.com']\nfrom = 'Cantab <cantab@example.com>'";
    scratch.write("c.toml", format!("[[action]]\n{common}\nsmtp = '{smtp}'\n{keys}"));
    (server, Broker::at_once(scratch, &["--config=c.toml", "-e", "rule Seen { match A  emit id }"]))
}

#[test]
fn a_mail_goes_over_tls_with_a_login_and_its_text_stays_text() {
    let scratch = with_certificates();
    let text = "é\r\nBcc: other@example.com\r\n.\r\nQUIT";
    let keys =
        "ca = 'ca.pem'\nuser = 'al'\npassword = { file = 'password' }\nsubject = '{{ id }}'\nbody = 'It is {{ id }}'";
    for mode in ["smtp", "smtps"] {
        let (server, broker) = start_mailing(scratch.write("password", "wrong"), mode, keys);
        broker.publish(json!({"type": "A", "time": 1, "id": text}).to_string());
        broker.process.said("535");
        scratch.write("password", "right");
        let mail = server.line();
        assert_eq!(field_of(&mail, "to"), r#"["ops@example.com"]"#);
        assert_eq!(field_of(&mail, "subject"), text.replace("\r\n", r"\r\n"));
        assert_eq!(field_of(&mail, "body").trim_end(), format!("It is {text}"));

        broker.publish(events(2, "A:550 A:1"));
        assert_eq!(field_of(&server.line(), "subject"), "1");
        assert!(broker.stream("type=sys.Undelivered&from=start", &[]).column(1, "error").contains("550"));
    }
}

#[test]
fn no_mail_goes_to_a_server_that_is_untrusted_or_has_no_tls() {
    let scratch = with_certificates();
    for (mode, cause) in [("smtp", "certificate"), ("plain", "STARTTLS")] {
        let (server, broker) = start_mailing(&scratch, mode, "");
        broker.publish(events(1, "A:1"));
        broker.process.said(cause);
        assert_eq!(server.finish().stdout, "");
    }
    let (server, broker) = start_mailing(&scratch, "plain", "tls = false");
    broker.publish(events(1, "A:1"));
    assert_eq!(field_of(&server.line(), "subject"), "Seen");
}

#[test]
fn the_manual_s_recipe_raises_an_alert_in_alertmanager() {
    let (scratch, address) = (Scratch::new(), lasting_address());
    scratch.write("c.toml", file_in("actions.md", "alertmanager.toml").replace("127.0.0.1:9093", &address));
    let broker = Broker::start(&scratch, &["--config=c.toml", "-e", "rule BreakIn by ip { match Login  emit user }"]);
    broker.publish(r#"{"type":"Login","ip":"198.51.100.7","user":"\"root\""}"#);
    broker.process.said("trying again");

    scratch.write("alertmanager.yml", "route: { receiver: none }\nreceivers: [{ name: none }]");
    let mut command = Command::new("prometheus-alertmanager");
    command.args(["--config.file=alertmanager.yml", "--storage.path=.", "--cluster.listen-address="]);
    let _alertmanager =
        Running::start(command.arg(format!("--web.listen-address={address}")).current_dir(scratch.path("")));
    eventually(|| broker.ask("GET /v1/status", &[], "").json()["outputs"][0]["delivered"] == 1);
    let alerts = Connection::new(&address).ask("GET /api/v2/alerts", &[], "").json();
    assert_eq!(alerts[0]["labels"], json!({"alertname": "BreakIn", "ip": "198.51.100.7", "severity": "page"}));
    assert_eq!(alerts[0]["annotations"]["summary"], r#"198.51.100.7 got in as "root""#);
}
