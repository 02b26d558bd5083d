//! The real binary against Apache Kafka on loopback, with Kafka's own clients at the other end.
//! Run `.ci/install-brokers`, then `cargo test --features kafka --test kafka`.

mod delivery;
mod manual;
mod measure;
mod node;
mod output;
#[expect(dead_code, reason = "it is shared with the other test binaries")]
#[path = "../it/page.rs"]
mod page;
mod records;
#[path = "../brokers/support.rs"]
mod sandbox;
mod security;
#[expect(dead_code, reason = "it is shared with the other test binaries")]
#[path = "../it/support.rs"]
mod support;
mod time;
#[expect(dead_code, reason = "it is shared with the other test binaries")]
#[path = "../brokers/workloads.rs"]
mod workloads;
