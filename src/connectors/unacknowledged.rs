//! The reads of a source that wait for their destination's receipts, within the window that its broker allows.

use std::collections::VecDeque;
use std::future::pending;
use std::pin::Pin;
use std::task::{Context, Waker};

use tokio::task::coop::unconstrained;
use tokio::time::{Instant, sleep_until};

use super::{Position, Receipt, Window};

pub struct Unacknowledged {
    window: Window,
    /// Oldest first.
    reads: VecDeque<WaitingRead>,
    /// How many messages have been acknowledged.
    acknowledged: u64,
}

struct WaitingRead {
    position: Position,
    receipt: Receipt,
    deadline: Instant,
}

pub enum Due {
    /// Everything up to here is safe.
    Safe(Position),
    /// The broker will not wait much longer.
    Overdue,
}

impl Unacknowledged {
    pub fn new(window: Window) -> Unacknowledged {
        Unacknowledged { window, reads: VecDeque::new(), acknowledged: 0 }
    }

    /// Whether the messages up to `position` leave the broker room to send more.
    pub fn has_room_for(&self, position: &Position) -> bool {
        position.offset(0) - self.acknowledged < self.window.messages - self.window.messages / 5
    }

    pub fn add(&mut self, position: Position, receipt: Receipt) {
        self.reads.push_back(WaitingRead { position, receipt, deadline: Instant::now() + self.window.wait });
    }

    pub fn newest(&self) -> Option<Position> {
        self.reads.back().map(|read| read.position.clone())
    }

    /// Stops waiting for anything, since all up to `position` is being acknowledged.
    pub fn clear(&mut self, position: &Position) {
        self.reads.clear();
        self.acknowledged = position.offset(0);
    }

    /// Cancelling it loses nothing.
    pub async fn next_due(&mut self) -> Due {
        let Some(oldest) = self.reads.front_mut() else { return pending().await };
        tokio::select! {
            biased;
            () = &mut oldest.receipt => {}
            () = sleep_until(oldest.deadline) => return Due::Overdue,
        }
        let position = self.pop().expect("it was the oldest");
        Due::Safe(self.take_safe().unwrap_or(position))
    }

    /// Removes the reads whose receipts have come, and gives the position of the last.
    pub fn take_safe(&mut self) -> Option<Position> {
        let mut safe = None;
        let context = &mut Context::from_waker(Waker::noop());
        while let Some(oldest) = self.reads.front_mut()
            && Pin::new(&mut unconstrained(&mut oldest.receipt)).poll(context).is_ready()
        {
            safe = self.pop();
        }
        safe
    }

    fn pop(&mut self) -> Option<Position> {
        let position = self.reads.pop_front()?.position;
        self.acknowledged = position.offset(0);
        Some(position)
    }
}
