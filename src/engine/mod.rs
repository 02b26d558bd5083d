//! A program and events in, derived events out. No clock and no I/O.
