//! TLS, logins, permissions, and addresses that cannot work.

use serde_json::json;

use crate::node::{SEEN, begin, column, folder, numbered};
use crate::sandbox::{Sandbox, eventually, free_port};

fn copy_certificates(sandbox: &Sandbox) {
    for name in ["ca.pem", "own.pem", "own.key"] {
        std::fs::copy(folder().join(name), sandbox.path(name)).unwrap();
    }
}

#[test]
fn every_way_to_log_in_reads_and_writes() {
    let (sandbox, mut kafka) = begin();
    copy_certificates(&sandbox);
    sandbox.write("rules.cep", SEEN);
    sandbox.write("password", "secret-512\n");
    // As one for the Java client is, after Notepad.
    let properties = r#"# For the tests
        bootstrap.servers=127.0.0.1:1
        security.protocol = SASL_SSL
        sasl.mechanisms: SCRAM-SHA-256
        sasl.jaas.config=org.apache.kafka.common.security.scram.ScramLoginModule required \
            note="a \\"password=x\\"" username='ann' password="secret-256";
        ssl.ca.location=ca.pem
        key.deserializer=org.apache.kafka.common.serialization.StringDeserializer
        acks=0"#;
    sandbox.write("client.properties", format!("\u{feff}{}", properties.replace('\n', "\r\n")));
    kafka.create("secure-in", 1);
    kafka.create("secure-out", 1);
    kafka.produce("secure-in", [numbered(1)]);
    let (tls, sasl, sasl_tls) = (&kafka.tls, &kafka.sasl, &kafka.sasl_tls);
    for (server, options) in [
        (format!("kafkas://{tls}"), "ca=ca.pem&cert=own.pem&cert-key=own.key"),
        (format!("kafka://ann:secret-plain@{sasl}"), ""),
        (format!("kafka://ann:secret-256@{sasl}"), "sasl=scram-sha-256"),
        (format!("kafkas://ann@{sasl_tls}"), "sasl=scram-sha-512&password-file=password&ca=ca.pem"),
        (format!("kafka://{sasl_tls}"), "properties=client.properties"),
    ] {
        sandbox.run(&format!(
            "cantab run rules.cep {server}/secure-in?until=end&{options} --to {server}/secure-out?{options}"
        ));
    }
    assert_eq!(column(&kafka.values("secure-out"), "n"), "1 1 1 1 1");
}

#[test]
fn what_cannot_work_is_refused_at_the_start_with_its_cause() {
    let (sandbox, kafka) = begin();
    copy_certificates(&sandbox);
    sandbox.write("rules.cep", SEEN);
    sandbox.write("none.jsonl", "");
    sandbox.write("java.properties", "# From the cluster's page\nssl.truststore.location=secret.jks\n");
    sandbox.write("bare.properties", "secret\n");
    sandbox.write("jaas.properties", "sasl.jaas.config=secret;\n");
    sandbox.write("escape.properties", "sasl.password=secret\\uZ\n");
    let (plain, tls, sasl, sasl_tls) = (&kafka.plain, &kafka.tls, &kafka.sasl, &kafka.sasl_tls);
    let other_name = sasl_tls.replace("127.0.0.1", "localhost");
    for (address, code, cause) in [
        (format!("kafka://127.0.0.1:{}/first", free_port()), 1, "Connection refused"),
        (format!("kafka://{plain}/missing"), 1, "there is no topic `missing`"),
        (format!("kafka://ann:secret-wrong@{sasl}/first"), 1, "the login failed"),
        (format!("kafka://ann:secret-wrong@{sasl}/first?sasl=scram-sha-256"), 1, "the login failed"),
        (format!("kafka://guest:secret-guest@{sasl}/first"), 1, "not permitted to use the topic `first`"),
        (format!("kafka://{sasl}/first"), 1, "wants kafkas:// or a login"),
        (format!("kafka://{tls}/first"), 1, "wants kafkas:// or a login"),
        (format!("kafkas://{plain}/first"), 1, "SSL connection closed"),
        (format!("kafkas://ann:secret-plain@{sasl_tls}/first"), 1, "certificate verify failed"),
        (format!("kafkas://ann:secret-plain@{other_name}/first?ca=ca.pem"), 1, "certificate verify failed"),
        (format!("kafka://{plain}"), 2, "it names no topic"),
        (format!("kafka://{plain}/alerts.{{type}}"), 2, "cannot be a topic"),
        (format!("kafka://{plain}/first?cert=own.pem&key=own.key"), 2, "`cert-key=FILE`"),
        (format!("kafka://{plain}/first?ca=missing.pem"), 2, "cannot read missing.pem"),
        (format!("kafka://{plain}/first?properties=java.properties"), 2, "java.properties:2: Java TrustStores"),
        (format!("kafka://{plain}/first?properties=bare.properties"), 2, "bare.properties:1: it is not NAME=VALUE"),
        (format!("kafka://{plain}/first?properties=jaas.properties"), 2, "only a username and a password"),
        (format!("kafka://{plain}/first?properties=escape.properties"), 2, "escape.properties:1: it has a faulty"),
    ] {
        sandbox.refuses(&format!("cantab run rules.cep {address}"), code, cause);
        sandbox.refuses(&format!("cantab run rules.cep none.jsonl --to {address}"), code, cause);
    }
    sandbox.refuses(
        &format!("cantab run rules.cep kafka://{plain}/first?from=soon"),
        2,
        "`from` has to be start, end, a time",
    );
    sandbox.refuses(
        &format!("cantab run rules.cep kafka://{plain}/first kafka://{plain}/other,first"),
        2,
        "`first` is named twice",
    );
    sandbox.refuses(
        &format!("cantab serve rules.cep --from kafka://{plain}/first?until=end"),
        2,
        "`serve` does not end",
    );
    sandbox.refuses(&format!("cantab explain rules.cep kafka://{plain}/first?group=g"), 2, "leave out `group=`");
}

/// These are the ACLs that the manual lists.
#[test]
fn a_login_that_may_do_only_what_is_needed_is_told_what_it_lacks() {
    let (sandbox, mut kafka) = begin();
    sandbox.write("rules.cep", SEEN);
    kafka.create("guest-in", 1);
    kafka.create("guest-out", 1);
    kafka.produce("guest-in", [numbered(1)]);
    let server = format!("kafka://guest:secret-guest@{}", kafka.sasl);
    let flags = format!("--http 127.0.0.1:0 --from {server}/guest-in?group=guests --to {server}/guest-out");
    let line = format!("cantab serve rules.cep --data data {flags}");
    for (lacking, resource, prefix, operation) in [
        ("the topic `guest-out`", "topic", "guest-out", "write"),
        ("the transactional id `cantab-", "transactional_id", "cantab-", "write"),
        ("the group `cantab-", "group", "cantab-", "read"),
        ("the topic `guest-out`, to read", "topic", "guest-out", "read"),
        ("the topic `guest-in`", "topic", "guest-in", "read"),
        ("the group `guests`", "group", "guests", "read"),
    ] {
        sandbox.refuses(&line, 1, &format!("not permitted to use {lacking}"));
        kafka.ask(
            json!({"do": "permit", "user": "guest", "resource": resource, "prefix": prefix, "operation": operation}),
        );
    }
    let _server = sandbox.start(&line);
    assert_eq!(
        eventually("the detection", || Some(column(&kafka.values("guest-out"), "n")).filter(|it| !it.is_empty())),
        "1"
    );
    assert_eq!(column(&sandbox.run(&format!("cantab run rules.cep {server}/guest-in?until=end")), "n"), "1");
}
