//! The real binary against Apache Kafka on loopback, with Kafka's own clients at the other end.
//! Run `.ci/install-brokers`, then `cargo test --features kafka --test kafka`.

mod delivery;
mod measure;
mod node;
mod output;
mod records;
mod security;
#[path = "../brokers/support.rs"]
mod support;
mod time;
#[expect(dead_code, reason = "some of it is only for the other brokers")]
#[path = "../brokers/workloads.rs"]
mod workloads;
