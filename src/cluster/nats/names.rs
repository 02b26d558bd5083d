//! The subjects and streams of one cluster.

use crate::cluster::TaskId;

#[derive(Clone)]
pub struct Names(String);

impl Names {
    /// The error is the remedy.
    pub fn new(name: &str) -> Result<Names, String> {
        let is_fit = name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
        match is_fit && (1..=64).contains(&name.len()) {
            true => Ok(Names(name.into())),
            false => Err("use up to 64 letters, digits, `-` and `_`".into()),
        }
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

    /// Not stored: the egress tells the ingress how far it has got.
    pub fn progress(&self) -> String {
        self.subject("progress")
    }

    pub fn charter(&self) -> String {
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
