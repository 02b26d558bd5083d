//! An action that adds a line to a file.

use std::fs::OpenOptions;
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use async_trait::async_trait;

use super::Target;
use super::template::{Template, Variables};
use crate::connectors::{Message, SendFailure};

pub struct FileTarget {
    pub path: PathBuf,
    /// Without it, the line is the event.
    pub line: Option<Template>,
}

impl FileTarget {
    fn line(&self, message: &Message, variables: &Variables) -> Result<String, SendFailure> {
        self.line.as_ref().map_or_else(|| Ok(message.json.clone()), |line| line.render(variables))
    }
}

#[async_trait]
impl Target for FileTarget {
    fn templates(&self) -> Vec<&Template> {
        self.line.iter().collect()
    }

    fn describe(&self, message: &Message, variables: &Variables) -> Result<String, SendFailure> {
        Ok(format!("add to {}: {}", self.path.display(), self.line(message, variables)?))
    }

    async fn perform(&mut self, message: &Message, variables: &Variables) -> Result<(), SendFailure> {
        let (path, line) = (self.path.clone(), self.line(message, variables)? + "\n");
        let appended = tokio::task::spawn_blocking(move || append(&path, &line)).await.map_err(SendFailure::retry)?;
        appended.map_err(|error| SendFailure::retry(format!("cannot write {}: {error}", self.path.display())))
    }
}

/// The file is opened each time, so that it can be rotated.
fn append(path: &Path, line: &str) -> io::Result<()> {
    let mut file = OpenOptions::new().append(true).create(true).mode(0o640).open(path)?;
    let before = file.metadata()?;
    if !before.is_file() {
        return file.write_all(line.as_bytes());
    }
    // A full disk must not leave half a line for the next try to follow.
    file.write_all(line.as_bytes()).inspect_err(|_| _ = file.set_len(before.len()))?;
    file.sync_data()
}
