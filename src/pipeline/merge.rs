//! Merges the output of several partitions into the order that one engine would give.
//!
//! Threads and a cluster's workers rank their items differently, and each knows in its own way when no partition can
//! still send an earlier one.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use serde::{Deserialize, Serialize};

/// A cluster stores this as the list of its items.
#[derive(Clone, Serialize, Deserialize)]
pub struct MergeQueue<T: Ord>(BinaryHeap<Reverse<T>>);

impl<T: Ord> Default for MergeQueue<T> {
    fn default() -> Self {
        MergeQueue(BinaryHeap::new())
    }
}

impl<T: Ord> MergeQueue<T> {
    #[inline]
    pub fn push(&mut self, item: T) {
        self.0.push(Reverse(item));
    }

    /// Takes the earliest item, if `is_final` says that nothing can come before it.
    #[inline]
    pub fn pop_if(&mut self, is_final: impl FnOnce(&T) -> bool) -> Option<T> {
        let Reverse(first) = self.0.peek()?;
        if !is_final(first) {
            return None;
        }
        self.0.pop().map(|Reverse(item)| item)
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }
}
