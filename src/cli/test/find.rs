//! Finds rule files, and the samples and snapshots beside them.

use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};

use crate::cli::failure::{Exit, Failure};
use crate::connectors::file::rule_files;

const SAMPLE_EXTENSIONS: [&str; 5] = ["jsonl", "json", "csv", "tsv", "log"];
/// Folders that a search does not enter, besides hidden ones.
const BUILD_FOLDERS: [&str; 2] = ["target", "node_modules"];

/// One rule file's cases.
#[derive(Default)]
pub struct Suite {
    pub samples: BTreeSet<PathBuf>,
    /// Snapshots whose samples have gone.
    pub orphans: BTreeSet<PathBuf>,
    /// Every one of its samples is here, so it is known which rules never fire.
    pub is_whole: bool,
}

/// By the path of the rule file, or of a folder that is tested as one set.
pub type Suites = BTreeMap<PathBuf, Suite>;

pub fn snapshot_of(sample: &Path) -> PathBuf {
    sample.with_extension("snap")
}

/// A path is a folder to search, a rule file, a sample or a snapshot.
pub fn suites(paths: &[PathBuf]) -> Result<Suites, Failure> {
    let mut found = Suites::new();
    if paths.is_empty() {
        search(Path::new(""), &mut found)?;
    }
    for path in paths {
        let is_folder = fs::metadata(path).map_err(|error| unreadable(path, &error))?.is_dir();
        if is_folder {
            search(path, &mut found)?;
        }
        let mut beside = in_folder(&list(path.parent().unwrap_or(path)).unwrap_or_default());
        let own = beside.remove_entry(path);
        if is_folder || own.is_some() {
            found.extend(own);
            continue;
        }
        let is_meant = |sample: &&PathBuf| *sample == path || snapshot_of(sample) == *path;
        let owner = beside.iter().find_map(|(rules, suite)| Some((rules, suite.samples.iter().find(is_meant)?)));
        let (rules, sample) = owner.ok_or_else(|| {
            Failure::usage(format!("{} is neither a rule file nor a sample of one", path.display())).help(NAMING)
        })?;
        found.entry(rules.clone()).or_default().samples.insert(sample.clone());
    }
    let folders: BTreeSet<PathBuf> = found.keys().filter(|rules| rules.is_dir()).cloned().collect();
    found.retain(|rules, suite| !suite.samples.is_empty() || rules.parent().is_none_or(|up| !folders.contains(up)));
    Ok(found)
}

pub const NAMING: &str = "beside NAME.cep, put NAME.jsonl or NAME.CASE.jsonl; .json, .csv, .tsv and .log do too";

/// Links to folders are not followed, so it always ends.
fn search(folder: &Path, found: &mut Suites) -> Result<(), Failure> {
    let entries = list(folder)?;
    found.extend(in_folder(&entries));
    let is_searched =
        |path: &&PathBuf| path.is_dir() && !path.is_symlink() && !BUILD_FOLDERS.iter().any(|name| path.ends_with(name));
    for inner in entries.iter().filter(is_searched) {
        search(inner, found)?;
    }
    Ok(())
}

/// Without the hidden entries. The empty path is the current folder.
fn list(folder: &Path) -> Result<Vec<PathBuf>, Failure> {
    let entries = fs::read_dir(Path::new(".").join(folder)).map_err(|error| unreadable(folder, &error))?;
    let names = entries.map(|entry| entry.map(|entry| entry.file_name()).map_err(|error| unreadable(folder, &error)));
    let names = names.collect::<Result<Vec<_>, _>>()?.into_iter();
    Ok(names.filter(|name| !name.as_encoded_bytes().starts_with(b".")).map(|name| folder.join(name)).collect())
}

/// `a.b.jsonl` belongs to `a.b.cep` if there is one, and otherwise to `a.cep`.
fn in_folder(entries: &[PathBuf]) -> Suites {
    let files = |extensions: &'static [&str]| {
        let fits = |end: &std::ffi::OsStr| extensions.iter().any(|extension| end.eq_ignore_ascii_case(extension));
        entries.iter().filter(move |path| path.extension().is_some_and(fits) && !path.is_dir())
    };
    let folders = entries.iter().filter(|path| rule_files::files_in(path).is_ok_and(|files| !files.is_empty()));
    let by_stem: BTreeMap<PathBuf, &PathBuf> = (folders.map(|folder| (folder.clone(), folder)))
        .chain(files(&["cep"]).map(|rules| (rules.with_extension(""), rules)))
        .collect();
    let owner = |file: &Path| {
        let shorter = |path: &PathBuf| path.extension().map(|_| path.with_extension(""));
        std::iter::successors(Some(file.with_extension("")), shorter).find_map(|stem| by_stem.get(&stem).copied())
    };
    let whole = || Suite { is_whole: true, ..Suite::default() };
    let mut suites: Suites = by_stem.values().map(|&rules| (rules.clone(), whole())).collect();
    let snapshots: BTreeSet<PathBuf> = files(&SAMPLE_EXTENSIONS).map(|sample| snapshot_of(sample)).collect();
    for sample in files(&SAMPLE_EXTENSIONS) {
        if let Some(suite) = owner(sample).and_then(|rules| suites.get_mut(rules)) {
            suite.samples.insert(sample.clone());
        }
    }
    for orphan in files(&["snap"]).filter(|snapshot| !snapshots.contains(*snapshot)) {
        if let Some(suite) = owner(orphan).and_then(|rules| suites.get_mut(rules)) {
            suite.orphans.insert(orphan.clone());
        }
    }
    suites.retain(|rules, suite| !rules.is_dir() || !suite.samples.is_empty());
    suites
}

fn unreadable(path: &Path, error: &std::io::Error) -> Failure {
    Failure { exit: Exit::Usage, ..Failure::io(format!("read {}", path.display()), error) }
}
