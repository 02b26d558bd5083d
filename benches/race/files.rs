//! Workloads and rules on disk. Each is written once in a run.

use std::fs::{self, File};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use tempfile::TempDir;

use super::workloads::{Record, Workload};

pub struct Files {
    /// Kept from run to run, for the other engines' libraries.
    folder: PathBuf,
    scratch: TempDir,
}

impl Files {
    pub fn new(folder: PathBuf) -> Files {
        let scratch = fs::create_dir_all(&folder).and_then(|()| TempDir::new_in(&folder));
        Files { folder, scratch: scratch.expect("the target folder is writable") }
    }

    pub fn folder(&self) -> &Path {
        &self.folder
    }

    pub fn write(&self, name: String, lines: impl Iterator<Item = String>) -> PathBuf {
        let path = self.scratch.path().join(name);
        if !path.exists() {
            let written = File::create(&path).map(BufWriter::new).and_then(|mut file| {
                lines.into_iter().try_for_each(|line| writeln!(file, "{line}"))?;
                // Otherwise the disk would still be busy during the first measurements.
                file.into_inner()?.sync_all()
            });
            written.expect("there is room for the workloads");
        }
        path
    }

    pub fn rules(&self, text: &str) -> PathBuf {
        let mut hasher = DefaultHasher::new();
        text.hash(&mut hasher);
        self.write(format!("{:x}.cep", hasher.finish()), [text.to_owned()].into_iter())
    }

    pub fn json_lines(&self, workload: Workload, count: usize) -> PathBuf {
        self.write(format!("{}.jsonl", workload.name()), workload.records().take(count).map(|record| record.json()))
    }

    pub fn csv(&self, workload: Workload, count: usize) -> PathBuf {
        let header = workload
            .records()
            .take(1)
            .map(|first| first.fields().fold("type,time".to_owned(), |row, field| row + "," + field.0));
        let row = |record: Record| {
            record.fields().fold(format!("{},{}", record.kind, record.millis), |row, field| row + "," + field.1)
        };
        self.write(format!("{}.csv", workload.name()), header.chain(workload.records().take(count).map(row)))
    }

    /// The time is that of the day, to the second.
    pub fn syslog(&self, workload: Workload, count: usize) -> PathBuf {
        let line = |record: Record| {
            let second = record.millis / 1_000;
            let stamp = format!("Jun 15 {:02}:{:02}:{:02}", second / 3_600 % 24, second / 60 % 60, second % 60);
            let start = format!("{stamp} gate authd[412]: {}", record.kind);
            record.fields().fold(start, |line, (name, value, _)| format!("{line} {name}={value}"))
        };
        self.write(format!("{}.log", workload.name()), workload.records().take(count).map(line))
    }
}
