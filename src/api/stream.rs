//! Carries detections from an engine to an async reader, under any runtime.

use std::fmt;
use std::pin::Pin;
use std::task::{Context, Poll};

use futures_core::Stream;

use super::Detection;

/// Detections to await, from [`Engine::stream`](super::Engine::stream). It works under any async runtime.
///
/// Dropping it ends the subscription. Once the engine is dropped, it gives what is left and then `None`.
pub struct DetectionStream {
    detections: Pin<Box<async_channel::Receiver<Detection>>>,
    taken: async_channel::Sender<()>,
}

/// The engine's end.
pub struct Sender {
    /// It has no bound of its own, since it has to take all that one call detects. The engine refuses the next call
    /// until there is room.
    detections: async_channel::Sender<Detection>,
    capacity: usize,
    /// Has a message if the reader has taken a detection since the last was received. The box keeps the engine `Unpin`.
    taken: Box<async_channel::Receiver<()>>,
}

pub fn channel(capacity: usize) -> (Sender, DetectionStream) {
    let (detections_sender, detections_receiver) = async_channel::unbounded();
    let (taken_sender, taken_receiver) = async_channel::bounded(1);
    let sender = Sender { detections: detections_sender, capacity: capacity.max(1), taken: Box::new(taken_receiver) };
    (sender, DetectionStream { detections: Box::pin(detections_receiver), taken: taken_sender })
}

impl DetectionStream {
    /// The next detection, or `None` when there will be no more. Cancelling it loses nothing.
    pub async fn next(&mut self) -> Option<Detection> {
        std::future::poll_fn(|context| self.poll_next(context)).await
    }

    /// [`DetectionStream::next`], for code that polls. `futures::stream::poll_fn(move |cx| stream.poll_next(cx))`
    /// makes a `futures::Stream` of it.
    pub fn poll_next(&mut self, context: &mut Context<'_>) -> Poll<Option<Detection>> {
        let next = self.detections.as_mut().poll_next(context);
        if next.is_ready() {
            // It fails only if the engine has a message already, or is gone.
            _ = self.taken.try_send(());
        }
        next
    }
}

impl Sender {
    pub fn send(&self, detection: &Detection) {
        // It fails only if the reader is gone.
        _ = self.detections.try_send(detection.clone());
    }

    pub fn is_closed(&self) -> bool {
        self.detections.is_closed()
    }

    pub fn has_room(&self) -> bool {
        self.is_closed() || self.detections.len() < self.capacity
    }

    pub async fn wait_for_room(&self) {
        while !self.has_room() && self.taken.recv().await.is_ok() {}
    }
}

impl fmt::Debug for DetectionStream {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("DetectionStream").field("queued", &self.detections.len()).finish()
    }
}
