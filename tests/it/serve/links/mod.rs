//! Linked brokers, as real processes.

mod mirrors;
mod one_way;
mod peers;
mod proxy;
mod refusals;
mod restarts;
mod widening;

use serde_json::Value;

use super::broker::{AT_ONCE, Broker, eventually, lasting_address};
use crate::support::Scratch;

const UNPAID: &str = "rule Unpaid by id { match Order -> not Paid for 20s }";

/// A named broker that comes back at the same address.
struct Site<'s> {
    scratch: &'s Scratch,
    address: String,
    arguments: Vec<String>,
    running: Option<Broker>,
}

impl<'s> Site<'s> {
    /// It has a data folder, unless it is given `--in-memory`.
    fn start(scratch: &'s Scratch, name: &str, flags: &[&str]) -> Site<'s> {
        let mut site = Site::stopped(scratch, name, flags);
        site.restart();
        site
    }

    fn at_once(scratch: &'s Scratch, name: &str, flags: &[&str]) -> Site<'s> {
        Site::start(scratch, name, &[&AT_ONCE[..], flags].concat())
    }

    fn stopped(scratch: &'s Scratch, name: &str, flags: &[&str]) -> Site<'s> {
        let address = lasting_address();
        let mut arguments = vec![format!("--name={name}"), format!("--http={address}")];
        arguments.extend((!flags.contains(&"--in-memory")).then(|| format!("--data={name}")));
        arguments.extend(flags.iter().map(|flag| flag.to_string()));
        Site { scratch, address, arguments, running: None }
    }

    fn kill(&mut self) {
        self.running = None;
    }

    fn restart(&mut self) {
        self.kill();
        self.running =
            Some(Broker::with_defaults(self.scratch, &Vec::from_iter(self.arguments.iter().map(String::as_str))));
    }

    fn as_link(&self) -> String {
        format!("--link=http://{}", self.address)
    }

    fn as_peer(&self) -> String {
        format!("--peer=http://{}", self.address)
    }

    fn status(&self) -> Value {
        self.ask("GET /v1/status", &[], "").expect(200, "").json()
    }

    fn links(&self) -> Vec<Value> {
        self.status()["links"].as_array().cloned().unwrap_or_default()
    }

    #[track_caller]
    fn await_links_up(&self, count: usize) {
        eventually(|| self.links().iter().filter(|link| link["state"] == "up").count() == count);
    }

    /// Makes a named subscription, and waits until it is in force.
    #[track_caller]
    fn subscribe(&self, name: &str, query: &str) {
        self.ask(&format!("PUT /v1/subscriptions/{name}?{query}"), &[], "").expect(201, "");
        eventually(|| self.ask(&format!("GET /v1/subscriptions/{name}"), &[], "").json()["in_force"] == true);
    }

    /// Those that fit the query, once there are at least so many.
    #[track_caller]
    fn await_history(&self, query: &str, count: usize) -> Vec<Value> {
        eventually(|| self.history(query).len() >= count);
        self.history(query)
    }
}

impl std::ops::Deref for Site<'_> {
    type Target = Broker;

    fn deref(&self) -> &Broker {
        self.running.as_ref().expect("it is running")
    }
}
