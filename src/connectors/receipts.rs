//! What a source of messages still has to acknowledge.

use std::collections::VecDeque;

use super::Position;

/// A receipt is whatever a protocol needs to acknowledge one message. Positions count the receipts.
pub struct Receipts<T> {
    waiting: VecDeque<T>,
    added: u64,
}

impl<T> Receipts<T> {
    pub fn new() -> Receipts<T> {
        Receipts { waiting: VecDeque::new(), added: 0 }
    }

    pub fn push(&mut self, receipt: T) {
        self.waiting.push_back(receipt);
        self.added += 1;
    }

    /// The position after the newest receipt.
    pub fn position(&self) -> Position {
        Position::single(self.added)
    }

    /// Removes the receipts up to `position`, oldest first.
    pub fn take_through(&mut self, position: &Position) -> Vec<T> {
        let newer = self.added.saturating_sub(position.offset(0)) as usize;
        let count = self.waiting.len().saturating_sub(newer);
        self.waiting.drain(..count).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::Receipts;

    #[test]
    fn only_the_receipts_up_to_a_position_are_taken_and_only_once() {
        let mut receipts = Receipts::new();
        receipts.push('a');
        receipts.push('b');
        let middle = receipts.position();
        receipts.push('c');
        assert_eq!(receipts.take_through(&middle), ['a', 'b']);
        assert!(receipts.take_through(&middle).is_empty());
        assert_eq!(receipts.take_through(&receipts.position()), ['c']);
    }
}
