//! What a connector has to provide: a way to open a source, a sink or both.

use async_trait::async_trait;

use super::availability::IsUp;
use super::error::CommonError;
use super::{Address, Error, Input, Reporter, Sink};
use crate::codec::DecodePlan;

/// Opening fails at once if the other end cannot be used. What is opened then reconnects by itself.
#[async_trait]
pub trait Connector: Sync {
    /// Finds the faults that show without connecting. It comes before `open_input`.
    fn check_input(&self, _: &Address, _: &DecodePlan) -> Result<(), Error> {
        Ok(())
    }

    /// The same before `open_sink`.
    fn check_output(&self, _: &Address) -> Result<(), Error> {
        Ok(())
    }

    async fn open_input(&self, address: &Address, _: &DecodePlan, _: &Reporter) -> Result<Input, Error> {
        Err(CommonError::NotAnInput { address: address.to_string() }.into())
    }

    async fn open_sink(&self, address: &Address, _: IsUp, _: &Reporter) -> Result<Box<dyn Sink>, Error> {
        Err(CommonError::NotAnOutput { address: address.to_string() }.into())
    }
}
