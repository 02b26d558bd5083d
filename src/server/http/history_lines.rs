//! The lines of `GET /v1/history`, which `cantab backtest` reads: a [`Head`], and then one for each event.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::broker::Class;
use crate::codec::JsonEvent;
use crate::event::{Nanos, json};

/// It stands for events that cannot be read.
pub const GAP: &str = "null";

#[derive(Serialize, Deserialize)]
pub struct Head {
    /// The time from which detections are to be compared. The events before it only build up the rules' state.
    pub from: Option<Nanos>,
    /// The broker's, at the last event.
    pub clock: Option<Nanos>,
    /// The first event is not the first that the broker had.
    pub lacks_start: bool,
    /// It takes events from other brokers, and so has only those that were wanted.
    #[serde(default)]
    pub has_links: bool,
    /// The broker's `--timezone` and `--type-field`, which still matter to events that are in the log.
    pub timezone: Option<String>,
    pub type_field: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "lowercase")]
enum Origin {
    Input,
    Report,
    Notice,
    Detection,
}

/// Its origin, its type, when it began, its time, and the event.
#[derive(Deserialize)]
pub struct Line<'a>(Origin, #[serde(borrow)] Cow<'a, str>, Nanos, Nanos, #[serde(borrow)] &'a RawValue);

impl Line<'_> {
    /// Appends one, unless it is only for some subscribers.
    pub fn write(record: &JsonEvent<'_>, class: &Class, out: &mut String) {
        *out += match class {
            Class::Input => r#"["input","#,
            Class::Report => r#"["report","#,
            Class::Notice => r#"["notice","#,
            Class::Derived => r#"["detection","#,
            Class::Match(_) | Class::Change => return,
        };
        json::write_text(record.name, out);
        let (mut began, mut time) = (itoa::Buffer::new(), itoa::Buffer::new());
        out.extend([",", began.format(record.began), ",", time.format(record.time), ",", record.json, "]\n"]);
    }

    pub fn event(&self) -> (JsonEvent<'_>, Class) {
        let Line(origin, name, began, time, json) = self;
        let class = match origin {
            Origin::Input => Class::Input,
            Origin::Report => Class::Report,
            Origin::Notice => Class::Notice,
            Origin::Detection => Class::Derived,
        };
        (JsonEvent { name, began: *began, time: *time, json: json.get() }, class)
    }
}
