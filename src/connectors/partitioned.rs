//! The interface of a broker that keeps its records in partitions, which are read from offsets that Cantab stores.
//!
//! Like files, partitions are read on demand and without a runtime, since the reader chooses which goes next.

use std::collections::HashSet;
use std::sync::Arc;
use std::time::Duration;

use super::error::CommonError;
use super::{Address, Error, InputStyle, input_style};
use crate::codec::{Chunk, Offsets, Problem, TopicPartition};
use crate::compile::settings::InputSettings;
use crate::pipeline::InputChange;

pub trait PartitionedSource: Send {
    /// Takes in what has happened at the broker, and waits up to `max_wait` if nothing has. An error ends the input.
    fn poll(&mut self, max_wait: Duration) -> Result<Vec<InputChange>, Error>;

    /// A partition that is added comes after the others.
    fn partition_count(&self) -> usize;

    fn partition(&self, index: usize) -> PartitionState<'_>;

    /// Fills `chunk` and its `origins` with about `size` bytes of the partition's fetched records, as UTF-8 lines. Gives
    /// a problem for each record that has no line.
    fn read(&mut self, index: usize, chunk: &mut Chunk, size: usize) -> Vec<Problem>;

    /// Why it is down, if it is.
    #[cfg(feature = "server")]
    fn failure(&self) -> Option<String>;

    /// For new rules.
    fn change_settings(&mut self, settings: &InputSettings);

    /// Present if the broker is to be told how far its partitions have been read.
    fn committer(&self) -> Option<Arc<dyn OffsetCommitter>>;
}

pub struct PartitionState<'s> {
    pub id: &'s Arc<TopicPartition>,
    /// The offset of the next record to read.
    pub next: u64,
    pub backlog: Backlog,
}

#[derive(Clone, Copy, Debug, PartialEq)]
#[cfg_attr(not(feature = "kafka"), expect(dead_code, reason = "only Kafka has partitions"))]
pub enum Backlog {
    /// A read may give records.
    Fetched,
    /// The broker has more, or may have.
    Unfetched,
    /// It has been read up to a transaction that is still open.
    Uncommitted,
    None,
    /// It has been read as far as the address asks.
    Ended,
}

pub trait OffsetCommitter: Send + Sync {
    /// The events before these offsets are safe. It does not wait for the broker.
    fn commit(&self, offsets: Offsets);

    /// Waits a little for the broker to have them all.
    fn flush(&self);
}

/// Two inputs of one topic would store their offsets over each other's.
pub fn check_topics_differ<'a>(inputs: impl IntoIterator<Item = &'a Address>) -> Result<(), Error> {
    let mut seen = HashSet::new();
    for address in inputs.into_iter().filter(|address| input_style(address) != InputStyle::Pushed) {
        if let Some(topic) = address.topic.split(',').find(|topic| !seen.insert((&address.hosts, *topic))) {
            return Err(CommonError::TopicTwice { address: address.to_string(), topic: topic.into() }.into());
        }
    }
    Ok(())
}
