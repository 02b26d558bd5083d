//! The flags for tables, and their files.

use std::num::NonZero;
use std::path::{Path, PathBuf};

use clap::Args;

use super::failure::Failure;
use super::terminal::{self, Level};
use crate::codec::DecodeOptions;
use crate::compile::Program;
use crate::connectors::file::{LoadedTable, TableFiles, TableProblem};
use crate::engine::EngineOptions;

#[derive(Args, Clone, Default)]
pub struct TableFlags {
    /// The most rows, and held events, of one table; beyond it the least recently changed are dropped [default: 10000000]
    #[arg(long, value_name = "N", help_heading = "Tables")]
    pub max_rows: Option<NonZero<u32>>,
    /// Let tables read files in this folder too, besides that of the rules
    #[arg(long, value_name = "DIR", help_heading = "Tables")]
    table_folder: Vec<PathBuf>,
}

impl TableFlags {
    pub fn max_rows(&self) -> usize {
        self.max_rows.map_or(EngineOptions::default().max_rows, |limit| limit.get() as usize)
    }

    /// `rules` is a rule file or a folder of them.
    pub fn files(&self, rules: Option<&Path>, decode: DecodeOptions) -> TableFiles {
        let own = rules.map(|rules| if rules.is_dir() { rules } else { rules.parent().unwrap_or(Path::new("")) });
        let folders = own.map(PathBuf::from).into_iter().chain(self.table_folder.iter().cloned()).collect();
        TableFiles { folders, decode, max_rows: self.max_rows(), unread: Vec::new() }
    }
}

/// Where the rules of `RULES INPUT…` are. Those given as text count as in the current folder.
pub fn place_of_rules<'a>(inline: &[String], arguments: &'a [PathBuf]) -> Option<&'a Path> {
    Some(arguments.first().filter(|_| inline.is_empty()).map_or(Path::new(""), PathBuf::as_path))
}

/// Prints the warnings.
pub fn load(files: &TableFiles, program: &Program) -> Result<Vec<LoadedTable>, Failure> {
    let loaded = files.load_all(program)?;
    loaded.iter().flat_map(|table| &table.warnings).for_each(warn);
    Ok(loaded)
}

pub fn warn(problem: &TableProblem) {
    terminal::say(Level::Warning, &problem.cause, &problem.help);
}

impl From<TableProblem> for Failure {
    fn from(TableProblem { cause, help }: TableProblem) -> Failure {
        Failure::usage(cause).help(help)
    }
}
