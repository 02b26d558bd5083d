//! What the server and a trial's process agree on.

use serde::{Deserialize, Serialize};

/// The command line that makes this binary run one trial.
pub const CHILD_ARGUMENTS: [&str; 2] = ["serve", "--one-trial"];
pub(super) const MAX_SECONDS: u64 = 5;
pub(super) const MAX_MEMORY: usize = 1 << 30;

/// The process reads this from its standard input, as JSON.
#[derive(Serialize, Deserialize)]
pub struct Trial {
    pub rules: String,
    pub events: String,
    /// Without it or an `input` block, the format is detected from the sample.
    pub format: Option<String>,
    /// The name of the sample's file, which picks the `input` block.
    pub name: Option<String>,
    /// The rule to draw and explain. Without it, or if there is none of that name, the first.
    pub rule: Option<String>,
    /// The key whose story is told. Without it, the first few.
    pub key: Option<String>,
}

/// The process writes this as one line: a word, a space, and the JSON that the client gets.
pub enum Verdict {
    Ran(String),
    InvalidRules(String),
}

impl Verdict {
    pub(super) fn to_line(&self) -> String {
        match self {
            Verdict::Ran(json) => format!("ran {json}\n"),
            Verdict::InvalidRules(json) => format!("invalid {json}\n"),
        }
    }

    /// `None` if the line is cut short. The JSON keeps the line's end.
    pub(super) fn from_line(line: &str) -> Option<Verdict> {
        if !line.ends_with('\n') {
            return None;
        }
        match line.split_once(' ')? {
            ("ran", json) => Some(Verdict::Ran(json.into())),
            ("invalid", json) => Some(Verdict::InvalidRules(json.into())),
            _ => None,
        }
    }
}
