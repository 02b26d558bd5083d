//! A broker's settings and limits.

use crate::broker::budget::MemoryPool;
use crate::broker::tables::readers::TableReaders;
use crate::engine::EngineOptions;
use crate::pipeline::OrderOptions;

#[derive(Clone, Debug)]
pub struct BrokerOptions {
    pub order: OrderOptions,
    pub engine: EngineOptions,
    /// For each subscriber's pattern.
    pub pattern_engine: EngineOptions,
    pub max_patterns: usize,
    /// Shared by all subscriptions.
    pub memory: MemoryPool,
    pub table_readers: TableReaders,
    /// The addresses of the links whose clocks this one waits for, in order.
    pub links: Vec<String>,
}

/// The limit that keeps a subscription from starting.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum NoRoom {
    Patterns,
    Memory,
}
