//! Reads the files of tables, from the folders that are allowed, and notices when they have changed.

use std::fmt;
use std::fs::{File, Metadata};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant, SystemTime};

use foldhash::HashMap;

use super::decompressed;
use crate::codec::{DecodeOptions, Unreadable};
use crate::compile::table::TableFile;
use crate::compile::{Program, RuleId};
use crate::help::{Help, Setting, help};
use crate::pipeline::{LoadedRows, RowLoader, absent_columns};
use crate::syntax::{did_you_mean, quote};

const MAX_BYTES: u64 = 1 << 30;
/// A file that has changed is read once it has stood still for this long.
const STILL_FOR: Duration = Duration::from_secs(1);

#[derive(Clone, Debug)]
pub struct TableFiles {
    /// The places that a file may be in. A relative path starts from the first.
    pub folders: Vec<PathBuf>,
    pub decode: DecodeOptions,
    pub max_rows: usize,
    /// The tables that get their rows from another broker or from a program, and whose files are not read.
    pub unread: Vec<String>,
}

/// An error or a warning about a table's file.
#[derive(Clone, Debug, PartialEq)]
pub struct TableProblem {
    /// With its place.
    pub cause: String,
    pub help: Help,
}

impl fmt::Display for TableProblem {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.help.is_empty() { out.write_str(&self.cause) } else { write!(out, "{}; {}", self.cause, self.help) }
    }
}

pub struct LoadedTable {
    pub rows: LoadedRows,
    pub warnings: Vec<TableProblem>,
    /// What the file was like before it was read.
    version: FileVersion,
}

/// It changes when the file does. `None` for a file that is not there.
type FileVersion = Option<(PathBuf, u64, Option<SystemTime>)>;

impl TableFiles {
    pub fn path_of(&self, file: &TableFile) -> PathBuf {
        self.folders.first().map_or(Path::new(""), PathBuf::as_path).join(&file.path)
    }

    /// Each of the program's tables from files, or the first error.
    pub fn load_all(&self, program: &Program) -> Result<Vec<LoadedTable>, TableProblem> {
        self.files_of(program).map(|(id, _)| self.load(program, id)).collect()
    }

    fn files_of<'p>(&self, program: &'p Program) -> impl Iterator<Item = (RuleId, &'p TableFile)> {
        program.table_files().filter(|(id, _)| !self.unread.contains(&program.rules[*id].name))
    }

    fn load(&self, program: &Program, id: RuleId) -> Result<LoadedTable, TableProblem> {
        let path = self.path_of(file_of(program, id));
        let version = version_of(&path);
        let bytes = self.read(program, id)?;
        let at_line =
            |line: u64, cause: &str, help| TableProblem { cause: format!("{}:{line}: {cause}", path.display()), help };
        let rows = RowLoader::new(program, id, self.max_rows).read_file(&bytes, &self.decode);
        let rows = rows.map_err(|Unreadable { line, cause, help }| at_line(line.max(1), &cause, help))?;
        let mut warnings: Vec<_> =
            rows.warnings.iter().map(|it| at_line(it.origin.line, &it.cause, it.help.clone())).collect();
        let names: Vec<String> = rows.rows.columns().iter().map(|column| column.path.to_string()).collect();
        for absent in absent_columns(program, &rows) {
            let listed =
                || format!("it has {}", names.iter().take(20).map(|name| quote(name)).collect::<Vec<_>>().join(", "));
            let help = did_you_mean(&absent, names.iter().map(String::as_str)).unwrap_or_else(listed).into();
            let cause = format!("{}: the rules look up {}, and it has no such column", path.display(), quote(&absent));
            warnings.push(TableProblem { cause, help });
        }
        Ok(LoadedTable { rows, warnings, version })
    }

    /// Its content, decompressed.
    pub fn read(&self, program: &Program, id: RuleId) -> Result<Vec<u8>, TableProblem> {
        let file = file_of(program, id);
        let path = self.path_of(file);
        let problem = |cause: String, help: Help| {
            let (rules, line, column) = program.sources.place(file.span);
            TableProblem { cause: format!("{rules}:{line}:{column}: {cause}"), help }
        };
        // What is outside gets one answer whether or not it exists.
        let absolute = std::path::absolute(&path).unwrap_or_default();
        let nearest = absolute.ancestors().find_map(|ancestor| ancestor.canonicalize().ok()).unwrap_or_default();
        let holds_it =
            |folder: &PathBuf| Path::new(".").join(folder).canonicalize().is_ok_and(|it| nearest.starts_with(it));
        if self.folders.is_empty() {
            let cause = format!("there is no folder in which to look for {}", quote(&file.path));
            return Err(problem(cause, help!("a broker with no rule files needs ", Setting::TableFolder)));
        }
        if !self.folders.iter().any(holds_it) {
            let cause = format!("{} is outside the folder of the rules", quote(&file.path));
            return Err(problem(cause, help!("move it there, or allow its folder with ", Setting::TableFolder)));
        }
        read_file(&absolute).map_err(|error| {
            let is_missing = error.kind() == io::ErrorKind::NotFound;
            let help = if is_missing { "its path starts from the folder of the rules" } else { "" };
            let cause = if is_missing { "there is no such file".into() } else { error.to_string() };
            problem(format!("cannot read {}: {cause}", path.display()), help.into())
        })
    }
}

fn file_of(program: &Program, id: RuleId) -> &TableFile {
    program.rules[id].table_file().expect("it is a table from a file")
}

fn read_file(path: &Path) -> io::Result<Vec<u8>> {
    let found = path.metadata()?;
    if !found.is_file() {
        return Err(io::Error::other("it is not a plain file"));
    }
    let too_long = || io::Error::other("it is longer than the limit of 1 GiB");
    if found.len() > MAX_BYTES {
        return Err(too_long());
    }
    let mut bytes = Vec::with_capacity(found.len() as usize + 1);
    decompressed(File::open(path)?)?.bytes.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
    if bytes.len() as u64 > MAX_BYTES { Err(too_long()) } else { Ok(bytes) }
}

fn version_of(path: &Path) -> FileVersion {
    let found: Metadata = path.metadata().ok()?;
    Some((path.canonicalize().ok()?, found.len(), found.modified().ok()))
}

/// Says which files have changed since they were loaded.
#[derive(Default)]
pub struct TableWatch {
    /// By the table's name.
    files: HashMap<String, WatchedFile>,
}

#[derive(Default)]
struct WatchedFile {
    loaded: FileVersion,
    /// Another version, and since when it has had that.
    changed: Option<(FileVersion, Instant)>,
}

impl TableWatch {
    /// How often [`TableWatch::poll`] is worth calling.
    pub const INTERVAL: Duration = Duration::from_millis(250);

    pub fn new(program: &Program, loaded: &[LoadedTable]) -> TableWatch {
        let watched = |table: &LoadedTable| {
            (program.rules[table.rows.table].name.clone(), WatchedFile { loaded: table.version.clone(), changed: None })
        };
        TableWatch { files: loaded.iter().map(watched).collect() }
    }

    /// Loads each file that has changed and then stood still. One that fails is not tried again until it changes.
    pub fn poll(&mut self, files: &TableFiles, program: &Program) -> Vec<Result<LoadedTable, TableProblem>> {
        let mut outcomes = Vec::new();
        for (id, file) in files.files_of(program) {
            let name = &program.rules[id].name;
            let path = files.path_of(file);
            let (version, watched) = (version_of(&path), self.files.entry(name.clone()).or_default());
            match &watched.changed {
                _ if version == watched.loaded => watched.changed = None,
                Some((same, since)) if *same == version && since.elapsed() < STILL_FOR => {}
                Some((same, _)) if *same == version => {
                    let outcome = files.load(program, id).map_err(|problem| TableProblem {
                        cause: format!("{} keeps its old rows: {}", quote(name), problem.cause),
                        ..problem
                    });
                    // Its writer may have gone on while it was read.
                    if version_of(&path) == version {
                        watched.loaded = version;
                        outcomes.push(outcome);
                    }
                }
                _ => watched.changed = Some((version, Instant::now())),
            }
        }
        outcomes
    }
}
