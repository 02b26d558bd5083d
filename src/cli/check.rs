//! `cantab check`.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use clap::Args;

use super::failure::{Exit, Failure};
use super::rules;
use super::tables::{self, TableFlags};
use super::terminal::{self, counted, print};
use crate::codec::DecodeOptions;
use crate::compile::check::{describe_bound, unbounded_state};
use crate::compile::settings::InputSettings;
use crate::compile::{Program, costly_parts};
use crate::connectors::file::LoadedTable;
use crate::pipeline::LoadedRows;
use crate::syntax::Sources;

#[derive(Args)]
#[command(after_help = "Examples:\n  cantab check ssh.cep rules/\n  cantab check --config cantab.toml")]
pub struct Arguments {
    /// `.cep` files or folders of them. Each is checked by itself, as `run` would read it
    #[arg(value_name = "RULES", required_unless_present_any = ["inline", "config"])]
    paths: Vec<PathBuf>,
    /// The rules as text, in place of RULES
    #[arg(short = 'e', value_name = "TEXT")]
    inline: Vec<String>,
    /// Check this configuration, with its rules, files and actions, and start nothing
    #[arg(long, value_name = "FILE", conflicts_with_all = ["paths", "inline", "max_rows", "table_folder"])]
    pub config: Option<PathBuf>,
    #[command(flatten)]
    tables: TableFlags,
}

/// What a valid configuration has.
pub struct Checked {
    pub program: Arc<Program>,
    pub tables: Vec<LoadedTable>,
    pub action_count: usize,
}

pub fn check(Arguments { paths, inline, tables: table_flags, .. }: Arguments) -> Result<Exit, Failure> {
    let options = rules::options(InputSettings::default(), false)?;
    let mut rule_sets: Vec<(String, Result<Sources, Failure>)> =
        paths.iter().map(|path| (path.display().to_string(), rules::read(path))).collect();
    if !inline.is_empty() {
        rule_sets.push(("-e".into(), Ok(rules::from_text(&inline))));
    }
    let is_one_of_several = rule_sets.len() > 1;
    let mut exit = Exit::Done;
    for (index, (name, sources)) in rule_sets.into_iter().enumerate() {
        let place = paths.get(index).map_or(Path::new(""), PathBuf::as_path);
        let with_tables = |program: Arc<Program>| {
            Ok((tables::load(&table_flags.files(Some(place), DecodeOptions::default()), &program)?, program))
        };
        match sources.and_then(|sources| rules::compile(sources, &options)).and_then(with_tables) {
            Ok((loaded, program)) => {
                let heading = if is_one_of_several { format!("{}: ", terminal::safe(&name)) } else { String::new() };
                print(&report(&program, &loaded, &heading))?;
            }
            Err(failure) => exit = failure.report(),
        }
    }
    Ok(exit)
}

/// `command` is the one that the file was checked for.
pub fn report_on_config(checked: &Checked, path: &Path, command: &str) -> Result<Exit, Failure> {
    let (path, actions) = (path.display().to_string(), counted(checked.action_count as u64, "action"));
    print(&report(&checked.program, &checked.tables, ""))?;
    print(&format!("{} is valid for `cantab {command}`, and has {actions}\n", terminal::safe(&path)))?;
    Ok(Exit::Done)
}

/// Prints the warnings that only `check` gives, and returns a line for each rule and a total.
fn report(program: &Program, loaded: &[LoadedTable], heading: &str) -> String {
    const WIDEST_COLUMN: usize = 40;
    let unbounded = unbounded_state(&program.rules);
    rules::print(&unbounded, &program.sources);
    rules::print(&costly_parts(program), &program.sources);
    let names: Vec<_> = program.rules.iter().map(|rule| terminal::safe(&rule.name)).collect();
    let width = names.iter().map(|name| name.chars().count()).max().unwrap_or(0).min(WIDEST_COLUMN);
    let mut bounds: Vec<String> = program.rules.iter().map(describe_bound).collect();
    for LoadedRows { table, rows, .. } in loaded.iter().map(|loaded| &loaded.rows) {
        bounds[*table] += &format!(", which has {}", counted(rows.len() as u64, "row"));
    }
    let lines = names.iter().zip(bounds).map(|(name, bound)| format!("{name:width$}  {}\n", terminal::safe(&bound)));
    let of_files: usize = loaded.iter().map(|loaded| loaded.warnings.len()).sum();
    let warnings = match program.warnings.len() + unbounded.len() + of_files {
        0 => "no warnings".to_owned(),
        count => counted(count as u64, "warning"),
    };
    let table_count = program.tables().count() as u64;
    let mut total = counted(names.len() as u64 - table_count, "rule");
    if table_count > 0 {
        total += &format!(", {}", counted(table_count, "table"));
    }
    lines.chain([format!("{heading}{total}, {warnings}\n")]).collect()
}
