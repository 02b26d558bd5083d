//! Tries a client's rules on its sample.
//!
//! One event can keep an engine busy for hours, and nothing can stop a thread or cap its memory. So each trial is a
//! process of its own: this same binary, which reads a [`Trial`] and writes the answer.

mod process;
mod work;

use serde::{Deserialize, Serialize};

pub use self::process::{FLAG, be_the_process};

#[derive(Serialize, Deserialize)]
pub struct Trial {
    pub rules: String,
    pub events: String,
    /// Without it or an `input` block, the sample's looks decide.
    pub format: Option<String>,
    /// The one to draw and explain. Without it, or if there is none of that name, the first.
    pub rule: Option<String>,
    /// The one whose story is told. Without it, the first few.
    pub key: Option<String>,
}
