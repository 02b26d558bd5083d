//! Where a broker keeps its data when it is not told: `cantab-data/NAME`, in the working folder.
//!
//! Two rule files can have one name, so the folder records the path of the one that it was made for.

use std::ffi::OsStr;
use std::fs;
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{self, Path, PathBuf};

use tempfile::NamedTempFile;

use super::error::StoreError;
use super::folder::create_durably;

const PARENT: &str = "cantab-data";
const NAME_WITHOUT_RULES: &str = "default";
const RULES_PATH: &str = "rules-path";

/// `rules` is a file or a folder.
pub fn default_folder(rules: Option<&Path>) -> PathBuf {
    let name = rules.and_then(name_of).unwrap_or_else(|| NAME_WITHOUT_RULES.into());
    Path::new(PARENT).join(name)
}

fn name_of(rules: &Path) -> Option<PathBuf> {
    if !rules.is_dir() {
        // The stem of `...cep` is `..`, which would lead out of the parent.
        return Path::new(rules.file_stem()?).file_name().map(PathBuf::from);
    }
    match rules.file_name() {
        Some(name) => Some(name.into()),
        None => rules.canonicalize().ok()?.file_name().map(PathBuf::from),
    }
}

/// Makes the default folder for `rules`, or checks that it was made for them.
pub fn claim_default_folder(rules: Option<&Path>) -> Result<(), StoreError> {
    let folder = default_folder(rules);
    create_durably(&folder)?;
    // It holds events and webhooks' secrets, and often lies in a project's working tree.
    write_once(&Path::new(PARENT).join(".gitignore"), b"*\n")?;

    let wanted = rules.map(recorded_path).transpose()?.unwrap_or_default();
    write_once(&folder.join(RULES_PATH), wanted.as_os_str().as_bytes())?;
    let found = PathBuf::from(OsStr::from_bytes(&fs::read(folder.join(RULES_PATH))?));
    if found == wanted || is_same_file(&found, &wanted) {
        Ok(())
    } else if found.as_os_str().is_empty() {
        Err(StoreError::MadeForNoRules)
    } else {
        Err(StoreError::MadeForOtherRules(found))
    }
}

/// It is relative if it is within the working folder, so that the two can be moved together. Links are not followed,
/// since a deployment may point one at each new release.
fn recorded_path(rules: &Path) -> io::Result<PathBuf> {
    let absolute = path::absolute(rules)?;
    match absolute.strip_prefix(path::absolute(".")?) {
        Ok(relative) => Ok(Path::new(".").join(relative)),
        Err(_) => Ok(absolute),
    }
}

fn is_same_file(first: &Path, second: &Path) -> bool {
    match (first.canonicalize(), second.canonicalize()) {
        (Ok(first), Ok(second)) => first == second,
        _ => false,
    }
}

/// The file appears whole or not at all. One that is already there is left as it is.
fn write_once(path: &Path, bytes: &[u8]) -> io::Result<()> {
    if path.exists() {
        return Ok(());
    }
    let mut file = NamedTempFile::new_in(path.parent().expect("it is in a folder"))?;
    file.write_all(bytes)?;
    file.as_file().sync_all()?;
    match file.persist_noclobber(path) {
        Err(failure) if failure.error.kind() != io::ErrorKind::AlreadyExists => Err(failure.error),
        _ => Ok(()),
    }
}
