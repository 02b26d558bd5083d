//! Stands in for a connector whose cargo feature is off, so that its addresses get a helpful error.

use super::{Address, Connector, ConnectorError, Error};
use crate::codec::DecodePlan;

pub struct NotBuilt;

#[derive(Debug, thiserror::Error)]
#[error("this build cannot use {0}")]
struct NotBuiltError(String);

impl ConnectorError for NotBuiltError {
    fn help(&self) -> String {
        "build it with the features `nats` and `mqtt`".into()
    }

    fn is_usage(&self) -> bool {
        true
    }
}

impl Connector for NotBuilt {
    fn check_input(&self, address: &Address, _: &DecodePlan) -> Result<(), Error> {
        Err(NotBuiltError(address.to_string()).into())
    }

    fn check_output(&self, address: &Address) -> Result<(), Error> {
        Err(NotBuiltError(address.to_string()).into())
    }
}
