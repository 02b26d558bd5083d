//! Writes events to standard output, and the server's notices to standard error.

use std::collections::HashSet;
use std::io::{self, IsTerminal, Write};

use crate::cli::failure::Failure;
use crate::cli::terminal::{self, Level};
use crate::server::Notice;
use crate::server::answers::{Refusal, write_delivery};

pub struct Printer {
    shows_seq: bool,
    is_terminal: bool,
    /// How many more events are wanted.
    pub left: u64,
    pub has_missed: bool,
    /// It wants a table's rows, and not the changes after those.
    pub stops_when_caught_up: bool,
    /// Why the server is about to end the stream, if it has said that it will.
    pub end_cause: Option<String>,
    unwritten: String,
    warned: HashSet<String>,
}

impl Printer {
    pub fn new(shows_seq: bool, count: Option<u64>) -> Printer {
        Printer {
            shows_seq,
            is_terminal: io::stdout().is_terminal(),
            left: count.unwrap_or(u64::MAX),
            has_missed: false,
            stops_when_caught_up: false,
            end_cause: None,
            unwritten: String::new(),
            warned: HashSet::new(),
        }
    }

    pub fn add(&mut self, seq: u64, event: &str) {
        if self.left == 0 {
            return;
        }
        match Notice::recognise(event) {
            Some(Notice::End) => {
                self.end_cause = serde_json::from_str::<Refusal>(event).ok().map(|notice| notice.error);
                return;
            }
            Some(Notice::Gap) => {
                self.has_missed = true;
                terminal::say(Level::Warning, &format!("events may have been missed: {event}"), "");
                // The next command of a pipe would reject it, since input may not have a `sys.` type.
                if !self.shows_seq {
                    return;
                }
            }
            Some(Notice::CaughtUp) => {
                self.left = if self.stops_when_caught_up { 0 } else { self.left };
                return;
            }
            Some(Notice::Reset) => {
                self.has_missed = true;
                terminal::say(Level::Warning, "removals may have been missed, so the whole table follows again", "");
                if !self.shows_seq {
                    return;
                }
            }
            None => {}
        }
        let event = if self.is_terminal { terminal::safe(event) } else { event.into() };
        if self.shows_seq {
            write_delivery(seq, &event, &mut self.unwritten);
        } else {
            self.unwritten += &event;
        }
        self.unwritten.push('\n');
        self.left -= 1;
    }

    /// Says each of the server's warnings once.
    pub fn warn(&mut self, warnings: Vec<String>) {
        for warning in warnings {
            if self.warned.insert(warning.clone()) {
                terminal::say(Level::Warning, &warning, "");
            }
        }
    }

    pub fn flush(&mut self) -> Result<(), Failure> {
        let written = io::stdout().write_all(self.unwritten.as_bytes()).and_then(|()| io::stdout().flush());
        self.unwritten.clear();
        written.map_err(Failure::output)
    }
}
