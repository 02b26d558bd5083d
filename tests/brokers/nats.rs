//! NATS servers, and a producer and a consumer such as a user might write.

use std::ops::Range;
use std::time::{Duration, Instant};

use async_nats::{Client, ConnectOptions, HeaderMap, Request};
use futures_util::StreamExt;
use serde_json::{Value, json};
use tokio::runtime::Runtime;
use tokio::time::timeout;

use crate::support::{Process, Sandbox, await_port, eventually, free_port, within};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(2);
/// Several times what servers take to find each other and catch up.
const JOIN_TIMEOUT: Duration = Duration::from_secs(20);

pub struct Servers<'a> {
    sandbox: &'a Sandbox,
    ports: Vec<u16>,
    nodes: Vec<Option<Process>>,
}

impl<'a> Servers<'a> {
    /// `extra` is more lines of configuration.
    pub fn start(sandbox: &'a Sandbox, count: usize, extra: &str) -> Servers<'a> {
        let [ports, routes] = [(); 2].map(|()| (0..count).map(|_| free_port()).collect::<Vec<_>>());
        let peers: Vec<_> = routes.iter().map(|port| format!("nats://127.0.0.1:{port}")).collect();
        for (node, (port, route)) in ports.iter().zip(&routes).enumerate() {
            let cluster = format!("cluster {{ name: test, listen: 127.0.0.1:{route}, routes: {peers:?} }}");
            let cluster = if count > 1 { &cluster } else { "" };
            let own = format!("server_name: n{node}\nlisten: 127.0.0.1:{port}\njetstream {{ store_dir: n{node} }}");
            sandbox.write(&format!("n{node}.conf"), [&own, cluster, extra].join("\n"));
        }
        let mut servers = Servers { sandbox, ports, nodes: (0..count).map(|_| None).collect() };
        servers.launch(0..count);
        servers
    }

    pub fn kill(&mut self, node: usize) {
        self.nodes[node] = None;
    }

    pub fn restart(&mut self, node: usize) {
        self.launch(node..node + 1);
    }

    /// Starts them again until the cluster is whole. On a busy machine about one nats-server 2.10.27 in a hundred can
    /// never answer its peers, because its Raft sender has started before the system account that it needs.
    fn launch(&mut self, nodes: Range<usize>) {
        eventually("the servers to make one cluster", || {
            for node in nodes.clone() {
                self.kill(node);
            }
            for node in nodes.clone() {
                self.nodes[node] = Some(self.sandbox.start(&format!("nats-server -c n{node}.conf")));
                await_port(self.ports[node]);
            }
            if self.nodes.len() == 1 {
                return Some(());
            }
            let user = self.client();
            let joined = within(JOIN_TIMEOUT, || user.has_every_replica(self.nodes.len()).then_some(()));
            if joined.is_none() {
                eprintln!("the cluster is not whole, so servers {nodes:?} start again");
            }
            joined
        });
    }

    pub fn hosts(&self) -> String {
        self.ports.iter().map(|port| format!("127.0.0.1:{port}")).collect::<Vec<_>>().join(",")
    }

    pub fn client(&self) -> NatsClient {
        let runtime = Runtime::new().unwrap();
        let hosts = self.hosts();
        let options = ConnectOptions::new().request_timeout(Some(REQUEST_TIMEOUT));
        let options = options.reconnect_delay_callback(|attempts| Duration::from_millis(attempts.min(5) as u64 * 20));
        NatsClient { client: runtime.block_on(options.connect(hosts.split(',').collect::<Vec<_>>())).unwrap(), runtime }
    }

    /// `flags` follow those that every worker has.
    pub fn worker(&self, id: &str, flags: &str) -> Process {
        self.sandbox.start(&format!("cantab worker rules.cep --nats nats://{} --id {id} {flags}", self.hosts()))
    }

    pub fn status(&self) -> Value {
        let line = format!("cantab cluster status --json --nats nats://{}", self.hosts());
        serde_json::from_str(&self.sandbox.run(&line)).unwrap()
    }

    /// Waits until just these workers are running the tasks.
    pub fn await_owners(&self, expected: &[&str]) -> Value {
        eventually("the workers to share the tasks", || {
            let status = self.status();
            let mut owners: Vec<_> =
                status["tasks"].as_array()?.iter().map(|task| task["owner"].as_str()).collect::<Option<_>>()?;
            owners.sort_unstable();
            owners.dedup();
            (owners == expected).then(|| status.clone())
        })
    }
}

pub fn owner<'s>(status: &'s Value, task: &str) -> &'s str {
    let found = status["tasks"].as_array().unwrap().iter().find(|found| found["task"] == task);
    found.unwrap()["owner"].as_str().unwrap()
}

pub struct NatsClient {
    pub runtime: Runtime,
    pub client: Client,
}

impl NatsClient {
    fn request(&self, subject: String, request: Request) -> Option<Value> {
        let message = self.runtime.block_on(self.client.send_request(subject, request)).ok()?;
        serde_json::from_slice::<Value>(&message.payload).ok().filter(|answer| answer["error"].is_null())
    }

    pub fn api(&self, operation: &str, body: Value) -> Option<Value> {
        let body = if body.is_null() { String::new() } else { body.to_string() };
        self.request(format!("$JS.API.{operation}"), Request::new().payload(body.into()))
    }

    pub fn info(&self, stream: &str) -> Value {
        eventually(stream, || self.api(&format!("STREAM.INFO.{stream}"), Value::Null))
    }

    pub fn count(&self, stream: &str) -> usize {
        self.info(stream)["state"]["last_seq"].as_u64().unwrap() as usize
    }

    /// Changes the settings that `changes` has.
    pub fn edit_stream(&self, stream: &str, changes: Value) {
        let mut config = self.info(stream)["config"].take();
        config.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        eventually("a stream to be edited", || self.api(&format!("STREAM.UPDATE.{stream}"), config.clone()));
    }

    pub fn leader(&self, stream: &str) -> usize {
        eventually("a leader", || self.info(stream)["cluster"]["leader"].as_str()?[1..].parse().ok())
    }

    /// Whether a stream can be made on that many servers, and every stream's replicas are up to date.
    fn has_every_replica(&self, servers: usize) -> bool {
        let is_whole = |stream: &Value| {
            let is_current = |replicas: &Vec<Value>| replicas.iter().all(|replica| replica["current"] == true);
            stream["cluster"]["leader"].is_string() && stream["cluster"]["replicas"].as_array().is_some_and(is_current)
        };
        let probe = self.api("STREAM.CREATE.probe", json!({"name": "probe", "num_replicas": servers}));
        let list = probe.and_then(|_| self.api("STREAM.LIST", Value::Null)).filter(|list| list["missing"].is_null());
        list.is_some_and(|list| list["streams"].as_array().is_some_and(|streams| streams.iter().all(is_whole)))
    }

    /// Takes deliveries from a consumer and acknowledges none, as a reader does that then crashes.
    pub fn take_unacknowledged(&self, stream: &str, consumer: &str, count: usize) {
        let next = format!("$JS.API.CONSUMER.MSG.NEXT.{stream}.{consumer}");
        self.runtime.block_on(self.pull(next, count)).expect("the consumer has that many");
    }

    /// With no acknowledgement.
    pub fn publish(&self, subject: &str, payload: &str) {
        self.runtime.block_on(self.client.publish(subject.to_owned(), payload.to_owned().into())).unwrap();
        self.runtime.block_on(self.client.flush()).unwrap();
    }

    /// Returns the stream's acknowledgement, unless it refuses the message.
    pub fn store_once(&self, subject: &str, id: &str, payload: &str) -> Option<Value> {
        let mut headers = HeaderMap::new();
        headers.insert("Nats-Msg-Id", id);
        self.request(subject.into(), Request::new().headers(headers).payload(payload.to_owned().into()))
    }

    /// Tries until a stream has it, under an id so that it is stored once.
    pub fn store(&self, subject: &str, payload: &str) {
        let mut id = self.client.new_inbox();
        let mut first_unstored = None;
        eventually("a stream to store a message", || {
            let answer = self.store_once(subject, &id, payload)?;
            // A server can remember the id of a message that it never stored.
            if answer["seq"] == 0 && first_unstored.get_or_insert_with(Instant::now).elapsed() > Duration::from_secs(15)
            {
                id = self.client.new_inbox();
                first_unstored = None;
            }
            (answer["seq"] != 0).then_some(())
        });
    }

    /// Waits until the stream has at least `least` messages, and gives the subject and text of all that it has.
    pub fn read(&self, stream: &str, least: usize) -> Vec<(String, String)> {
        let mut count = 0;
        while count < least {
            count = eventually(&format!("{least} messages in {stream}, which has {count}"), || {
                Some(self.count(stream)).filter(|now| *now > count)
            });
        }
        eventually("a stream's messages", || {
            let config = json!({"ack_policy": "none", "num_replicas": 1, "mem_storage": true});
            let consumer =
                self.api(&format!("CONSUMER.CREATE.{stream}"), json!({"stream_name": stream, "config": config}))?;
            let next = format!("$JS.API.CONSUMER.MSG.NEXT.{stream}.{}", consumer["name"].as_str()?);
            self.runtime.block_on(self.pull(next, count.max(self.count(stream))))
        })
    }

    async fn pull(&self, next: String, count: usize) -> Option<Vec<(String, String)>> {
        let inbox = self.client.new_inbox();
        let mut all = Vec::new();
        let mut messages = self.client.subscribe(inbox.clone()).await.ok()?;
        while all.len() < count {
            let batch = (count - all.len()).min(5000);
            self.client.publish_with_reply(next.clone(), inbox.clone(), batch.to_string().into()).await.ok()?;
            for _ in 0..batch {
                let message = timeout(2 * REQUEST_TIMEOUT, messages.next())
                    .await
                    .ok()?
                    .filter(|message| message.status.is_none())?;
                all.push((message.subject.to_string(), String::from_utf8(message.payload.into()).unwrap()));
            }
        }
        Some(all)
    }
}
