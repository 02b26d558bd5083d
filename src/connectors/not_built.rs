//! Stands in for a connector whose cargo feature is off, so that its addresses get a helpful error.

use super::{Address, Connector, ConnectorError, Error};
use crate::codec::DecodePlan;

pub struct NotBuilt;

#[derive(Debug, thiserror::Error)]
#[error("this build cannot use {address}")]
struct NotBuiltError {
    address: String,
    is_kafka: bool,
}

impl NotBuiltError {
    fn of(address: &Address) -> NotBuiltError {
        NotBuiltError { address: address.to_string(), is_kafka: address.scheme().starts_with("kafka") }
    }
}

impl ConnectorError for NotBuiltError {
    fn help(&self) -> String {
        if self.is_kafka {
            "build it with `cargo install --locked --path . --features kafka`, which needs make, pkg-config and \
             OpenSSL's headers (libssl-dev)"
                .into()
        } else {
            "build it with the features `nats` and `mqtt`".into()
        }
    }

    fn is_usage(&self) -> bool {
        true
    }
}

impl Connector for NotBuilt {
    fn check_input(&self, address: &Address, _: &DecodePlan) -> Result<(), Error> {
        Err(NotBuiltError::of(address).into())
    }

    fn check_output(&self, address: &Address) -> Result<(), Error> {
        Err(NotBuiltError::of(address).into())
    }
}
