//! One Kafka node that all the tests take turns with, and Kafka's own clients.

use std::fs::{self, File};
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::sync::{LazyLock, Mutex, MutexGuard, PoisonError};

use serde_json::{Value, json};

use crate::sandbox::{Sandbox, await_port, eventually, free_port};

/// Both processes end when their standard input closes, which is when the tests do.
pub struct Kafka {
    pub plain: String,
    /// It asks for a client's certificate.
    pub tls: String,
    pub sasl: String,
    pub sasl_tls: String,
    port: u16,
    node: Child,
    peer: Child,
    answers: BufReader<ChildStdout>,
}

/// The certificates are there: `ca.pem`, and `own.pem` with `own.key` for both the node and a client.
pub fn folder() -> PathBuf {
    Path::new(env!("CARGO_TARGET_TMPDIR")).join("kafka")
}

/// A test's folder, and its turn with the node.
pub fn begin() -> (Sandbox, MutexGuard<'static, Kafka>) {
    static KAFKA: LazyLock<Mutex<Kafka>> = LazyLock::new(|| Mutex::new(Kafka::start()));
    let sandbox = Sandbox::new();
    let mut kafka = KAFKA.lock().unwrap_or_else(PoisonError::into_inner);
    // A test that failed may have left it down.
    if kafka.node.try_wait().unwrap().is_some() {
        kafka.start_again();
    }
    (sandbox, kafka)
}

fn java(class: &str, argument: &str) -> Command {
    let installed = concat!(env!("CARGO_MANIFEST_DIR"), "/target/kafka");
    assert!(Path::new(installed).exists(), "Kafka is missing; run .ci/install-brokers");
    let mut command = Command::new("java");
    command.args([
        "-Xmx2g",
        "-XX:+UseSerialGC",
        "-cp",
        &format!("{installed}/classes:{installed}/lib/*"),
        class,
        argument,
    ]);
    let log = File::options().create(true).append(true).open(folder().join(format!("{class}.log"))).unwrap();
    command.current_dir(folder()).stdin(Stdio::piped()).stdout(log.try_clone().unwrap()).stderr(log);
    command
}

fn make_certificates() {
    let script = "key='-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 2'
        openssl req -x509 $key -subj /CN=authority -keyout ca.key -out ca.pem &&
        openssl req -x509 $key -subj /CN=own -CA ca.pem -CAkey ca.key -addext subjectAltName=IP:127.0.0.1 \
            -addext basicConstraints=CA:FALSE -keyout own.key -out own.pem &&
        cat own.key own.pem > both.pem";
    let made = Command::new("sh").args(["-c", script]).current_dir(folder()).output().unwrap();
    assert!(made.status.success(), "{made:?}");
}

fn node_settings([plain, tls, sasl, sasl_tls, controller]: [u16; 5]) -> String {
    let listeners = format!(
        "PLAINTEXT://127.0.0.1:{plain},SSL://127.0.0.1:{tls},SASL_PLAINTEXT://127.0.0.1:{sasl},SASL_SSL://127.0.0.1:{sasl_tls}"
    );
    let mut settings = format!(
        "process.roles=broker,controller
        node.id=1
        log.dirs=log
        listeners={listeners},CONTROLLER://127.0.0.1:{controller}
        advertised.listeners={listeners}
        controller.listener.names=CONTROLLER
        controller.quorum.voters=1@127.0.0.1:{controller}
        listener.security.protocol.map=CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT,SSL:SSL,SASL_PLAINTEXT:SASL_PLAINTEXT,SASL_SSL:SASL_SSL
        broker.session.timeout.ms=3000
        broker.heartbeat.interval.ms=500
        auto.create.topics.enable=false
        log.retention.ms=-1
        message.max.bytes=4000000
        group.initial.rebalance.delay.ms=0
        group.min.session.timeout.ms=1000
        offsets.topic.replication.factor=1
        offsets.topic.num.partitions=1
        transaction.state.log.replication.factor=1
        transaction.state.log.min.isr=1
        transaction.state.log.num.partitions=1
        ssl.keystore.type=PEM
        ssl.keystore.location=both.pem
        ssl.truststore.type=PEM
        ssl.truststore.location=ca.pem
        ssl.client.auth=required
        sasl.enabled.mechanisms=PLAIN,SCRAM-SHA-256,SCRAM-SHA-512
        authorizer.class.name=org.apache.kafka.metadata.authorizer.StandardAuthorizer
        super.users=User:ANONYMOUS;User:ann;User:CN=own\n"
    );
    for listener in ["sasl_plaintext", "sasl_ssl"] {
        let (plain, scram) = ("plain.PlainLoginModule", "scram.ScramLoginModule");
        let users = r#"user_ann="secret-plain" user_guest="secret-guest""#;
        for (mechanism, module, users) in
            [("plain", plain, users), ("scram-sha-256", scram, ""), ("scram-sha-512", scram, "")]
        {
            settings += &format!(
                "listener.name.{listener}.{mechanism}.sasl.jaas.config=org.apache.kafka.common.security.{module} required {users};\n"
            );
        }
    }
    settings
}

impl Kafka {
    fn start() -> Kafka {
        _ = fs::remove_dir_all(folder());
        fs::create_dir_all(folder()).unwrap();
        make_certificates();
        let ports = [(); 5].map(|()| free_port());
        fs::write(folder().join("node.properties"), node_settings(ports)).unwrap();
        let [plain, tls, sasl, sasl_tls, _] = ports.map(|port| format!("127.0.0.1:{port}"));
        let node = java("KafkaNode", "node.properties").spawn().unwrap();
        await_port(ports[0]);
        let mut peer = java("KafkaPeer", &plain).stdout(Stdio::piped()).spawn().unwrap();
        let answers = BufReader::new(peer.stdout.take().unwrap());
        let mut kafka = Kafka { plain, tls, sasl, sasl_tls, port: ports[0], node, peer, answers };
        kafka.create("first", 1);
        kafka
    }

    /// As `kill -9` does.
    pub fn kill(&mut self) {
        self.node.kill().unwrap();
        self.node.wait().unwrap();
    }

    pub fn start_again(&mut self) {
        self.node = java("KafkaNode", "node.properties").spawn().unwrap();
        await_port(self.port);
        self.consume("first");
    }

    pub fn signal(&self, name: &str) {
        assert!(
            Command::new("sh").args(["-c", &format!("kill -{name} {}", self.node.id())]).status().unwrap().success()
        );
    }

    /// `rest` is the topics and the options.
    pub fn address(&self, rest: &str) -> String {
        format!("kafka://{}/{rest}", self.plain)
    }

    /// `KafkaPeer.java` has the requests.
    #[track_caller]
    pub fn ask(&mut self, request: Value) -> Value {
        self.peer.stdin.as_mut().unwrap().write_all(format!("{request}\n").as_bytes()).unwrap();
        let mut line = String::new();
        self.answers.read_line(&mut line).unwrap();
        let answer: Value = serde_json::from_str(&line).unwrap();
        assert!(answer["error"].is_null(), "{}: {answer}", request["do"]);
        answer
    }

    pub fn create(&mut self, topic: &str, partitions: usize) {
        self.create_with(topic, partitions, json!({}));
    }

    pub fn create_with(&mut self, topic: &str, partitions: usize, settings: Value) {
        self.ask(json!({"do": "create", "topic": topic, "partitions": partitions, "settings": settings}));
        // It waits until every partition has a leader.
        self.consume(topic);
    }

    pub fn produce(&mut self, topic: &str, records: impl IntoIterator<Item = Value>) {
        self.produce_with(topic, records, json!({}), "");
    }

    pub fn produce_with(
        &mut self,
        topic: &str,
        records: impl IntoIterator<Item = Value>,
        settings: Value,
        transaction: &str,
    ) {
        let records = Vec::from_iter(records);
        self.ask(json!({"do": "produce", "topic": topic, "records": records, "settings": settings, "transaction": transaction}));
    }

    /// The records that a `read_committed` consumer gets.
    pub fn consume(&mut self, topic: &str) -> Vec<Value> {
        serde_json::from_value(self.ask(json!({"do": "consume", "topic": topic}))).unwrap()
    }

    /// Their values, as lines.
    pub fn values(&mut self, topic: &str) -> String {
        self.consume(topic).iter().map(|record| format!("{}\n", record["value"].as_str().unwrap())).collect()
    }

    pub fn lag(&mut self, group: &str) -> Option<i64> {
        self.ask(json!({"do": "lag", "group": group})).as_i64()
    }

    #[track_caller]
    pub fn await_no_lag(&mut self, group: &str) {
        eventually("no lag", || self.lag(group).filter(|lag| *lag == 0));
    }
}

/// A record of `{"type":"A","n":N}`, with no time of its own.
pub fn numbered(n: u32) -> Value {
    json!({"value": json!({"type": "A", "n": n}).to_string()})
}

pub const SEEN: &str = "rule Seen { match A emit n }";

/// The values of one field, with spaces between them.
pub fn column(lines: &str, field: &str) -> String {
    let events = lines.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
    let text = |value: &Value| value.as_str().map_or_else(|| value.to_string(), String::from);
    events.map(|event| text(&event[field])).collect::<Vec<_>>().join(" ")
}

pub fn sorted(lines: &str) -> Vec<&str> {
    let mut lines = Vec::from_iter(lines.lines());
    lines.sort_unstable();
    lines
}
