//! The real binary against real brokers on loopback. Run `.ci/install-brokers`, then `cargo test --test brokers`.

mod campaign;
mod cluster;
mod connectors;
mod delivery;
mod events_stream;
mod health;
mod measure;
mod mosquitto;
mod nats;
mod outages;
mod support;
mod upgrade;
mod workloads;
