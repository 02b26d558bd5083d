//! How a long-running task tells the user what is happening.

use std::sync::Arc;

/// The terminal for `run`, and the log for `serve` and `worker`. `help` is empty if there is nothing to add.
pub trait Report: Send + Sync {
    fn note(&self, text: &str, help: &str);

    fn warn(&self, cause: &str, help: &str);

    /// An input is ready for its senders.
    fn listening(&self, address: &str);
}

pub type Reporter = Arc<dyn Report>;
