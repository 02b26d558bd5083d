//! `cantab backup`.

use std::path::PathBuf;

use clap::Args;

use super::failure::{Exit, Failure};
use super::remote::{self, Remote, Request, ServerFlags};
use super::terminal::{self, counted};
use crate::http_client::ClientError;
use crate::storage::data_folder::{BackupError, BackupWriter};

#[derive(Args)]
#[command(after_help = "Example:\n  cantab backup /backups/monday")]
pub struct Arguments {
    /// A new or empty folder. `cantab serve --data DIR` starts on it
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    #[command(flatten)]
    server: ServerFlags,
}

pub fn backup(Arguments { folder, server }: Arguments) -> Result<Exit, Failure> {
    let failed =
        |error: BackupError| Failure::new(Exit::Failed, format!("cannot back up to {}: {error}", folder.display()));
    let mut remote = Remote::for_one_job(server)?;
    let seqs = remote::block_on(async {
        let mut response = remote.open(&Request::get("/v1/backup")).await?;
        let mut writer = BackupWriter::create(&folder).map_err(failed)?;
        while let Some(bytes) = response.chunk().await.map_err(broke_off)? {
            writer.add(&bytes).map_err(failed)?;
        }
        writer.finish().map_err(failed)
    })?;
    let events = counted(seqs.end - seqs.start, "event");
    terminal::print(&format!(
        "{} has {events}, and all else that the broker keeps\n",
        terminal::safe(&folder.to_string_lossy())
    ))?;
    Ok(Exit::Done)
}

fn broke_off(error: reqwest::Error) -> Failure {
    Failure::new(Exit::Failed, format!("the backup broke off: {}", ClientError::from(error)))
        .help("see the broker's log, and try again")
}
