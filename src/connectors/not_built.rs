//! Stands in for a connector whose cargo feature is off, so that its addresses get a helpful error.

use async_trait::async_trait;

use super::{Address, Connector, ConnectorError, Error, Input, Reporter, Sink};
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

#[async_trait]
impl Connector for NotBuilt {
    async fn open_input(&self, address: &Address, _: &DecodePlan, _: &Reporter) -> Result<Input, Error> {
        Err(NotBuiltError(address.to_string()).into())
    }

    async fn open_sink(&self, address: &Address, _: &Reporter) -> Result<Box<dyn Sink>, Error> {
        Err(NotBuiltError(address.to_string()).into())
    }
}
