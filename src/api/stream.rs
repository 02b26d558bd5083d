//! A bounded queue from an engine to an async reader, for any runtime.

use std::collections::VecDeque;
use std::fmt;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::task::{Context, Poll, Waker};

use super::Detection;

/// Detections to await, from [`Engine::stream`](super::Engine::stream). It works under any async runtime.
///
/// Dropping it ends the subscription. Once the engine is dropped, it gives what is left and then `None`.
pub struct DetectionStream(Shared);

/// The engine's end.
pub struct Sender(Shared);

#[derive(Clone)]
struct Shared(Arc<Mutex<Queue>>);

#[derive(Default)]
struct Queue {
    detections: VecDeque<Detection>,
    capacity: usize,
    /// One end has been dropped.
    is_closed: bool,
    reader: Option<Waker>,
    writer: Option<Waker>,
}

pub fn channel(capacity: usize) -> (Sender, DetectionStream) {
    let shared = Shared(Arc::new(Mutex::new(Queue { capacity: capacity.max(1), ..Queue::default() })));
    (Sender(shared.clone()), DetectionStream(shared))
}

impl Shared {
    fn lock(&self) -> MutexGuard<'_, Queue> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn close(&self) {
        let mut queue = self.lock();
        queue.is_closed = true;
        let wakers = [queue.reader.take(), queue.writer.take()];
        drop(queue);
        wakers.into_iter().flatten().for_each(Waker::wake);
    }
}

impl DetectionStream {
    /// The next detection, or `None` when there will be no more. Cancelling it loses nothing.
    pub async fn next(&mut self) -> Option<Detection> {
        std::future::poll_fn(|context| self.poll_next(context)).await
    }

    /// [`DetectionStream::next`], for code that polls. `futures::stream::poll_fn(move |cx| stream.poll_next(cx))`
    /// makes a `futures::Stream` of it.
    pub fn poll_next(&mut self, context: &mut Context<'_>) -> Poll<Option<Detection>> {
        let mut queue = self.0.lock();
        let next = queue.detections.pop_front();
        if next.is_none() && !queue.is_closed {
            queue.reader = Some(context.waker().clone());
            return Poll::Pending;
        }
        let writer = queue.writer.take();
        drop(queue);
        writer.into_iter().for_each(Waker::wake);
        Poll::Ready(next)
    }
}

impl Sender {
    /// The queue takes all that one call of the engine detects, so it may pass its capacity by that much.
    pub fn send(&self, detection: &Detection) {
        let mut queue = self.0.lock();
        queue.detections.push_back(detection.clone());
        let reader = queue.reader.take();
        drop(queue);
        reader.into_iter().for_each(Waker::wake);
    }

    pub fn is_closed(&self) -> bool {
        self.0.lock().is_closed
    }

    /// If it has none, `waker` is woken when that may have changed.
    pub fn has_room(&self, waker: Option<&Waker>) -> bool {
        let mut queue = self.0.lock();
        let has_room = queue.is_closed || queue.detections.len() < queue.capacity;
        if !has_room {
            queue.writer = waker.cloned();
        }
        has_room
    }
}

impl Drop for DetectionStream {
    fn drop(&mut self) {
        self.0.close();
    }
}

impl Drop for Sender {
    fn drop(&mut self) {
        self.0.close();
    }
}

impl fmt::Debug for DetectionStream {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.debug_struct("DetectionStream").field("queued", &self.0.lock().detections.len()).finish()
    }
}
