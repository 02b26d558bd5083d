//! `cantab serve`, `pub` and `sub`, over real sockets.

mod broker;
mod changing_rules;
mod commands;
mod console;
mod detections;
mod durability;
mod named;
mod publishing;
mod security;
mod streams;
mod trials;
mod wire;
