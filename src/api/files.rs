//! Rules and tables from files.

use std::path::Path;

use super::{Engine, Error, ErrorKind, Options, Rules};
use crate::compile::Program;
use crate::connectors::file::rule_files::read_rules;
use crate::connectors::file::{LoadedTable, TableFiles};

/// With the feature `cli`.
impl Rules {
    /// Compiles a `.cep` file, or those of a folder as one set. The files of their tables are looked for in that folder.
    pub fn load(path: impl AsRef<Path>, options: &Options) -> Result<Rules, Error> {
        let path = path.as_ref();
        let sources = read_rules(path).map_err(|error| Error::new(ErrorKind::File, error))?;
        let folder = if path.is_dir() { path } else { path.parent().unwrap_or(Path::new("")) };
        let folder =
            std::path::absolute(Path::new(".").join(folder)).map_err(|error| Error::new(ErrorKind::File, error))?;
        Ok(Rules { folder, ..Rules::of_sources(sources, options)? })
    }

    /// Reads the files of the tables of `program`, but for those that are `given` their rows.
    pub(super) fn load_tables(&self, program: &Program, given: Vec<String>) -> Result<Vec<LoadedTable>, Error> {
        let (folders, decode) = (vec![self.folder.clone()], self.plan.options.clone());
        let files = TableFiles { folders, decode, max_rows: self.limits.max_rows, unread: given };
        files.load_all(program).map_err(|problem| Error::new(ErrorKind::File, problem))
    }
}

/// With the feature `cli`.
impl Engine {
    /// Reads the file of each table that is `from` one, except these tables. Gives any warnings.
    ///
    /// The files are in the folder of [`Rules::load`], or else in the current one.
    pub fn load_tables(&mut self, except: &[&str]) -> Result<Vec<String>, Error> {
        let loaded =
            self.rules.load_tables(&self.rules.plan.program, except.iter().map(|&name| name.into()).collect())?;
        loaded.iter().for_each(|table| self.stage.set_rows(&table.rows));
        Ok(loaded.iter().flat_map(|table| &table.warnings).map(ToString::to_string).collect())
    }
}
