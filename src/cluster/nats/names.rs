//! The subjects and streams of one cluster.

use crate::cluster::TaskId;

#[derive(Clone)]
pub struct Names(String);

#[derive(Debug, thiserror::Error)]
#[error("use up to 64 letters, digits, `-` and `_`")]
pub struct BadName;

impl Names {
    pub fn new(name: &str) -> Result<Names, BadName> {
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || matches!(byte, b'-' | b'_');
        if !name.bytes().all(is_allowed) || !(1..=64).contains(&name.len()) {
            return Err(BadName);
        }
        Ok(Names(name.into()))
    }

    pub fn name(&self) -> &str {
        &self.0
    }

    pub fn stream(&self, part: &str) -> String {
        format!("{}_{part}", self.0)
    }

    pub fn subject(&self, rest: impl std::fmt::Display) -> String {
        format!("{}.{rest}", self.0)
    }

    pub fn inbox_stream(&self, task: TaskId) -> String {
        if task == TaskId::Ingress { self.stream("events") } else { self.stream(&task.to_string()) }
    }

    pub fn inbox(&self, task: TaskId) -> String {
        self.subject(format_args!("inbox.{task}"))
    }

    pub fn ticks(&self) -> String {
        self.subject("control.tick")
    }

    pub fn rules(&self) -> String {
        self.subject("control.rules")
    }

    /// The egress publishes its watermark here, and no stream keeps it.
    pub fn egress_watermark(&self) -> String {
        self.subject("progress")
    }

    pub fn settings(&self) -> String {
        self.subject("checkpoints.charter")
    }

    pub fn checkpoint(&self, task: TaskId, part: &str) -> String {
        self.subject(format_args!("checkpoints.{task}.{part}"))
    }

    pub fn spill(&self, part: &str) -> String {
        self.subject(format_args!("checkpoints.spill.{part}"))
    }

    pub fn lease(&self, worker: &str) -> String {
        self.subject(format_args!("leases.{worker}"))
    }
}
