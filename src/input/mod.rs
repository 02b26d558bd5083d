//! Bytes to events in time order.
