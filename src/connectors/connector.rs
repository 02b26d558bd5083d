//! What a connector has to provide: a way to open a source, a sink or both.

use async_trait::async_trait;

use super::availability::IsUp;
use super::error::CommonError;
use super::{Address, Error, Input, PartitionedSource, Reporter, Sink};
use crate::codec::{DecodePlan, Offsets};

#[derive(Clone, Copy, PartialEq)]
#[cfg_attr(not(feature = "kafka"), expect(dead_code, reason = "only Kafka has partitions"))]
pub enum InputStyle {
    /// The other end sends when it pleases.
    Pushed,
    /// Partitions are read on demand, for ever.
    Partitioned,
    /// Partitions are read on demand up to an end, as a file is.
    PartitionedToEnd,
}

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

    /// How its inputs are read.
    fn input_style(&self, _: &Address) -> InputStyle {
        InputStyle::Pushed
    }

    /// Takes the place of `open_input` if the style is not [`InputStyle::Pushed`]. A partition that is in `stored`
    /// goes on from there. This blocks.
    fn open_partitioned(
        &self,
        address: &Address,
        _: &DecodePlan,
        _stored: &Offsets,
        _: &Reporter,
    ) -> Result<Box<dyn PartitionedSource>, Error> {
        Err(CommonError::NotAnInput { address: address.to_string() }.into())
    }

    async fn open_sink(&self, address: &Address, _: IsUp, _: &Reporter) -> Result<Box<dyn Sink>, Error> {
        Err(CommonError::NotAnOutput { address: address.to_string() }.into())
    }
}
