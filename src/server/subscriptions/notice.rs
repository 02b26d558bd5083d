//! The events that are sent to one subscriber alone, and are not in the log.
//!
//! The log has records of the same types, about any subscriber. On the wire a notice differs from those only in that
//! `time` is its second member.

use serde_json::Value;

use crate::clock::wall_clock;
use crate::event::time::format_time;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Notice {
    /// The subscriber may have missed events.
    Gap,
    /// The subscription has gone past a budget, and this is its stream's last event.
    End,
    /// A table's follower now has the whole table.
    CaughtUp,
    /// A table's follower is to forget its rows, and all of them follow.
    Reset,
}

impl Notice {
    /// For clients, which get only the text. In the server, an [`Item`](super::Item) says what it is.
    pub fn recognise(event: &str) -> Option<Notice> {
        [Notice::Gap, Notice::End, Notice::CaughtUp, Notice::Reset]
            .into_iter()
            .find(|notice| event.starts_with(notice.head()))
    }

    /// `fields` is an object with at least one member.
    pub fn to_json(self, fields: &Value) -> String {
        let fields = fields.to_string();
        format!(r#"{}"{}",{}"#, self.head(), format_time(wall_clock()), &fields[1..])
    }

    fn head(self) -> &'static str {
        match self {
            Notice::Gap => r#"{"type":"sys.Gap","time":"#,
            Notice::End => r#"{"type":"sys.Unsubscribed","time":"#,
            Notice::CaughtUp => r#"{"type":"sys.CaughtUp","time":"#,
            Notice::Reset => r#"{"type":"sys.Reset","time":"#,
        }
    }
}
