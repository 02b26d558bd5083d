//! A run's tables: reads their files again as they change, and writes the final rows for `--tables`.

use std::fs::{self, File};
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Instant;

use crate::cli::failure::Failure;
use crate::cli::terminal::{self, Level, counted};
use crate::cli::{rules, tables};
use crate::compile::Program;
use crate::connectors::file::{LoadedTable, TableFiles, TableWatch};
use crate::engine::{TableState, rows_by_key};
use crate::pipeline::{LoadedRows, MatchStage, Output};

pub struct TableUpdates {
    files: TableFiles,
    /// Present unless every input is a file that ends.
    watch: Option<TableWatch>,
    polled: Instant,
    /// Those that the engine is still to be given.
    pub waiting: Vec<LoadedRows>,
}

impl TableUpdates {
    pub fn new(files: TableFiles, program: &Program, loaded: Vec<LoadedTable>, may_last: bool) -> TableUpdates {
        let watch = (may_last && !loaded.is_empty()).then(|| TableWatch::new(program, &loaded));
        TableUpdates { files, watch, polled: Instant::now(), waiting: loaded.into_iter().map(|it| it.rows).collect() }
    }

    /// Reads the files of other rules, for a run that lasts.
    pub fn for_rules(&self, program: &Program) -> Result<TableUpdates, Failure> {
        Ok(TableUpdates::new(self.files.clone(), program, tables::load(&self.files, program)?, true))
    }

    /// The rows of the files that have changed.
    pub fn take(&mut self, program: &Program) -> Vec<LoadedRows> {
        if let Some(watch) = self.watch.as_mut().filter(|_| self.polled.elapsed() >= TableWatch::INTERVAL) {
            for outcome in watch.poll(&self.files, program) {
                let Ok(loaded) = outcome.inspect_err(tables::warn) else { continue };
                loaded.warnings.iter().for_each(tables::warn);
                let (name, count) = (&program.rules[loaded.rows.table].name, loaded.rows.rows.len());
                terminal::say(
                    Level::Note,
                    &format!("`{name}` was read again, and has {}", counted(count as u64, "row")),
                    "",
                );
                self.waiting.push(loaded.rows);
            }
            self.polled = Instant::now();
        }
        std::mem::take(&mut self.waiting)
    }
}

/// Makes the folder, and refuses to write over anything that is read.
pub fn prepare(folder: &Path, program: &Program, files: &TableFiles, inputs: &[PathBuf]) -> Result<(), Failure> {
    if program.tables().next().is_none() {
        return Err(Failure::usage("--tables has nothing to write, since the rules have no table"));
    }
    let read: Vec<PathBuf> =
        program.table_files().map(|(_, file)| files.path_of(file)).chain(inputs.to_vec()).collect();
    for (_, table) in program.tables() {
        rules::check_is_not_read("--tables", &path_in(folder, &table.name), &read, &program.sources)?;
    }
    fs::create_dir_all(folder).map_err(|error| Failure::io(format!("make the folder {}", folder.display()), &error))
}

pub fn write_all(folder: &Path, stage: &MatchStage<impl Output>) -> Result<(), Failure> {
    let program = Arc::clone(stage.engine.program());
    for (id, table) in program.tables() {
        let path = path_in(folder, &table.name);
        write(&path, &stage.parts_of_table(id))
            .map_err(|error| Failure::io(format!("write {}", path.display()), &error))?;
    }
    Ok(())
}

fn write(path: &Path, parts: &[&TableState]) -> io::Result<()> {
    let mut file = BufWriter::new(File::create(path)?);
    let mut line = String::new();
    for row in rows_by_key(parts) {
        line.clear();
        row.write_json(&mut line);
        writeln!(file, "{line}")?;
    }
    file.flush()
}

/// A name in backticks can hold anything, so all but letters, digits and `._-` is written as `%XX`.
fn path_in(folder: &Path, table: &str) -> PathBuf {
    let mut name = String::new();
    for character in table.chars() {
        if character.is_alphanumeric() || "._-".contains(character) {
            name.push(character);
        } else {
            character.to_string().bytes().for_each(|byte| name += &format!("%{byte:02X}"));
        }
    }
    folder.join(name + ".jsonl")
}
