//! `cantab serve`, `pub` and `sub`, over real sockets.

mod broker;
mod budgets;
mod changing_rules;
mod commands;
mod connections;
mod console;
mod default_folder;
mod detections;
mod durability;
mod late_events;
mod named;
mod publishing;
mod routes_by_token;
mod security;
mod shippers;
mod streams;
mod tables;
mod threads;
mod trials;
mod visibility;
mod wire;
mod wrong_clocks;
