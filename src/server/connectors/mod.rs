//! The broker's ends of `--from` and `--to`.

mod from;
mod to;

use std::sync::Arc;

use super::lifecycle::Server;
use crate::connectors::{Address, Error, Relay, Report, Reporter, open_input};
use crate::telemetry::logging;

impl Server {
    /// Outputs come first, so that they miss nothing.
    pub async fn connect(mut self, from: &[Address], to: &[Address]) -> Result<Server, Error> {
        let services = Arc::clone(&self.services);
        let reporter: Reporter = Arc::new(LogReporter);
        for address in to {
            let relay = Relay::open(address, &reporter).await?;
            let supply = to::SubscriptionSupply::open(&services.shared, &services.named, address).await?;
            // The relay itself logs each event that it drops.
            self.relays.spawn(async move { _ = relay.run(supply).await });
        }
        for address in from {
            let input =
                open_input(address, services.shared.plan.get().for_input(&address.to_string()), &reporter).await?;
            reporter.listening(&input.name);
            self.publishers.spawn(from::publish_messages(Arc::clone(&services.ingest), input));
        }
        Ok(self)
    }
}

struct LogReporter;

impl Report for LogReporter {
    fn note(&self, text: &str, _: &str) {
        tracing::info!("{text}");
    }

    fn warn(&self, cause: &str, _: &str) {
        tracing::warn!(cause, "a connector is in trouble");
    }

    fn listening(&self, address: &str) {
        logging::write_plain(format!("listening on {address}\n"));
    }
}
