//! What the server and a trial's process agree on.

use base64::prelude::{BASE64_STANDARD, Engine};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use crate::event::Nanos;

/// The command line that makes this binary run one trial.
pub const CHILD_ARGUMENTS: [&str; 2] = ["serve", "--one-trial"];
pub(super) const MAX_SECONDS: u64 = 5;
pub(super) const MAX_MEMORY: usize = 1 << 30;

/// The process reads this from its standard input, as JSON.
#[derive(Serialize, Deserialize)]
pub struct Trial {
    pub rule_files: Vec<TrialFile>,
    pub samples: Vec<TrialFile>,
    /// Without it or an `input` block, the format is detected from the sample.
    pub format: Option<String>,
    /// The rule to draw and explain. Without it, or if there is none of that name, the first.
    pub rule: Option<String>,
    /// The key whose story is told. Without it, the first few.
    pub key: Option<String>,
    /// A time that the story has to include, however long it is.
    pub at: Option<Nanos>,
}

/// It has text, or else bytes.
#[derive(Clone, Default, Serialize, Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct TrialFile {
    /// A sample's gives its format, and picks its `input` block. One with none is taken to have been pasted.
    pub name: Option<String>,
    pub text: Option<String>,
    /// For a sample that is compressed, or is not UTF-8.
    pub base64: Option<String>,
}

impl TrialFile {
    pub fn bytes(&self) -> Result<Vec<u8>, base64::DecodeError> {
        match &self.base64 {
            Some(encoded) => BASE64_STANDARD.decode(encoded),
            None => Ok(self.text.clone().unwrap_or_default().into()),
        }
    }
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
