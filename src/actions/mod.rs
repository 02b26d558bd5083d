//! What the operator has configured to happen at a detection: a webhook, a command, a mail or a line in a file.
//!
//! Each kind is a [`Target`]. An action delivers to it through a [`Relay`], which has the retries and the rate limit.

mod command;
mod file;
mod mail;
mod template;
mod trigger;
mod webhook;

use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;

pub use self::command::{CommandTarget, find_program};
pub use self::file::FileTarget;
pub use self::mail::{MailServer, MailTarget};
use self::template::Variables;
pub use self::template::{Escape, JsonTemplate, Template};
pub use self::trigger::Trigger;
pub use self::webhook::{Text, WebhookTarget};
use crate::connectors::{Delivered, Message, Pauses, Rate, Relay, Reporter, SendFailure, Sink};

/// Someone may be waiting for the alert, so the pauses stay short.
const PAUSES: Pauses = Pauses { first: Duration::from_millis(250), longest: Duration::from_secs(30) };

pub struct Action {
    pub trigger: Trigger,
    pub at_most: Option<Rate>,
    pub target: Box<dyn Target>,
}

#[async_trait]
pub trait Target: Send {
    fn templates(&self) -> Vec<&Template>;

    /// What `perform` would do, in words that follow "would". It shows no secret.
    fn describe(&self, message: &Message, variables: &Variables) -> Result<String, SendFailure>;

    async fn perform(&mut self, message: &Message, variables: &Variables) -> Result<(), SendFailure>;
}

#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Act,
    /// It only says what it would do.
    DryRun,
}

impl Action {
    pub fn into_relay(self, mode: Mode, reporter: &Reporter) -> Relay {
        let Action { trigger, at_most, target } = self;
        let name = format!("action {}", trigger.name);
        let sink = ActionSink { name: trigger.name, target, mode, reporter: Arc::clone(reporter) };
        Relay::new(name, Box::new(sink), Arc::default(), reporter).limited_to(at_most)
    }
}

struct ActionSink {
    name: String,
    target: Box<dyn Target>,
    mode: Mode,
    reporter: Reporter,
}

#[async_trait]
impl Sink for ActionSink {
    fn pauses(&self) -> Pauses {
        PAUSES
    }

    async fn send(&mut self, messages: &[Message]) -> Delivered {
        let message = &messages[0];
        let variables = Variables::new(&self.name, message);
        Delivered::first(match self.mode {
            Mode::Act => self.target.perform(message, &variables).await,
            Mode::DryRun => {
                let described = self.target.describe(message, &variables);
                described.map(|deed| self.reporter.note(&format!("action {} would {deed}", self.name), ""))
            }
        })
    }
}
