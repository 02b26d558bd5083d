//! Reads a configuration's TOML, and words its faults with their lines.

use std::fmt::Display;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use toml::Spanned;
use toml::de::{DeTable, DeValue};

use crate::cli::failure::Failure;
use crate::secret::Secret;
use crate::syntax::quote;

const MAX_BYTES: u64 = 1 << 20;

pub struct ConfigFile {
    pub path: PathBuf,
    text: &'static str,
    table: DeTable<'static>,
}

/// A key with its value, or an item of a list under the list's key.
#[derive(Clone, Copy)]
pub(super) struct Entry<'f> {
    file: &'f ConfigFile,
    pub key: &'f str,
    pub value: &'f DeValue<'static>,
    /// Where it starts in the text.
    offset: usize,
}

impl ConfigFile {
    pub fn read(path: &Path) -> Result<ConfigFile, Failure> {
        // The table borrows the text, and a process reads its configuration once.
        let text: &str = read_text(path)?.leak();
        let table = DeTable::parse(text).map_err(|error| {
            let line = line_at(text, error.span().map_or(0, |span| span.start));
            let written = text.lines().nth(line - 1).unwrap_or_default();
            Failure::usage(format!("{}:{line}: {}", path.display(), error.message())).help(syntax_help(written))
        })?;
        Ok(ConfigFile { path: path.into(), text, table: table.into_inner() })
    }

    /// Whether the file is no longer as it was read.
    #[cfg(feature = "server")]
    pub fn has_changed(&self) -> bool {
        self.path.is_file() && read_text(&self.path).is_ok_and(|text| text != self.text)
    }

    /// The paths in it are from here.
    pub(super) fn folder(&self) -> &Path {
        self.path.parent().unwrap_or(Path::new(""))
    }

    pub(super) fn entries(&self) -> Vec<Entry<'_>> {
        self.entries_of(&self.table)
    }

    fn entries_of<'f>(&'f self, table: &'f DeTable<'static>) -> Vec<Entry<'f>> {
        let mut entries = Vec::new();
        for (key, value) in table {
            entries.push(Entry { file: self, key: key.get_ref(), value: value.get_ref(), offset: key.span().start });
        }
        entries
    }
}

fn read_text(path: &Path) -> Result<String, Failure> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes));
    if read.map_err(|error| Failure::usage(format!("cannot read {}: {error}", path.display())))? as u64 > MAX_BYTES {
        return Err(Failure::usage(format!("{} is longer than the limit of 1 MiB", path.display())));
    }
    let (text, _, is_damaged) = encoding_rs::UTF_8.decode(&bytes);
    if is_damaged {
        let line = line_at(&text, text.find('\u{fffd}').unwrap_or(0));
        return Err(
            Failure::usage(format!("{}:{line}: it is not valid UTF-8", path.display())).help("save it as UTF-8")
        );
    }
    Ok(text.into())
}

fn line_at(text: &str, offset: usize) -> usize {
    1 + text.bytes().take(offset).filter(|byte| *byte == b'\n').count()
}

impl<'f> Entry<'f> {
    /// Its key as a flag is spelled, since `-` and `_` mean the same.
    pub fn name(&self) -> String {
        self.key.replace('_', "-")
    }

    pub fn fault(&self, cause: impl Display) -> Failure {
        self.failure(format!("{}: {cause}", quote(self.key)))
    }

    pub fn failure(&self, cause: impl Display) -> Failure {
        Failure::usage(format!("{}:{}: {cause}", self.file.path.display(), line_at(self.file.text, self.offset)))
    }

    /// `owner` is what lacks the key, such as `an action`.
    pub fn unknown<'k>(&self, owner: &str, known: impl IntoIterator<Item = &'k str>) -> Failure {
        let likeness = |other: &str| strsim::jaro_winkler(&self.key.to_lowercase(), other);
        let nearest = known.into_iter().max_by(|one, other| likeness(one).total_cmp(&likeness(other)));
        let failure = self.failure(format!("{owner} has no key {}", quote(self.key)));
        failure.help(format!("the nearest is {}", quote(nearest.unwrap_or_default())))
    }

    pub fn is_list(&self) -> bool {
        self.value.is_array()
    }

    /// One that is no list is its own only item.
    pub fn items(&self) -> Vec<Entry<'f>> {
        let item =
            |item: &'f Spanned<DeValue<'static>>| Entry { value: item.get_ref(), offset: item.span().start, ..*self };
        self.value.as_array().map_or(vec![*self], |items| items.iter().map(item).collect())
    }

    /// `None` unless it is a table.
    pub fn members(&self) -> Option<Vec<Entry<'f>>> {
        Some(self.file.entries_of(self.value.as_table()?))
    }

    pub fn boolean(&self) -> Result<bool, Failure> {
        self.value.as_bool().ok_or_else(|| self.fault("it is either true or false, with no quotes"))
    }

    /// A single value as it would be written after a flag, or where to find that. It is known to be readable.
    pub fn secret(&self) -> Result<Secret, Failure> {
        let secret = match self.value {
            DeValue::String(text) => Secret::Written(text.to_string()),
            DeValue::Boolean(truth) => Secret::Written(truth.to_string()),
            DeValue::Integer(integer) => {
                let number = i128::from_str_radix(integer.as_str(), integer.radix());
                Secret::Written(number.map_err(|error| self.fault(error))?.to_string())
            }
            DeValue::Float(float) => Secret::Written(float.as_str().into()),
            DeValue::Datetime(time) => Secret::Written(time.to_string()),
            DeValue::Array(_) => return Err(self.fault("it takes one value, and not a list")),
            DeValue::Table(_) => match &self.members().unwrap_or_default()[..] {
                [place] if place.key == "file" => Secret::File(place.path()?),
                [name] if name.key == "env" => Secret::Variable(name.text()?),
                _ => return Err(self.fault(r#"write a value, { file = "PATH" } or { env = "NAME" }"#)),
            },
        };
        secret.read().map_err(|error| self.fault(error))?;
        Ok(secret)
    }

    pub fn text(&self) -> Result<String, Failure> {
        self.secret()?.read().map_err(|error| self.fault(error))
    }

    pub fn path(&self) -> Result<PathBuf, Failure> {
        Ok(self.file.folder().join(self.text()?))
    }

    /// Refuses a table that has a key twice, once with `-` and once with `_`.
    pub fn check_distinct(entries: &[Entry<'_>]) -> Result<(), Failure> {
        let mut names = std::collections::HashSet::new();
        match entries.iter().find(|entry| !names.insert(entry.name())) {
            Some(repeated) => Err(repeated.fault("it is given twice")),
            None => Ok(()),
        }
    }
}

/// The remedy for a line that is not TOML. Text copied from a web page or a document has marks that only look right.
fn syntax_help(line: &str) -> String {
    let looks_like_ascii = |mark: &char| !mark.is_ascii() && (mark.is_whitespace() || "“”‘’".contains(*mark));
    match line.chars().find(looks_like_ascii) {
        Some(mark) if mark.is_whitespace() => {
            format!("the line has the special space U+{:04X}; type a plain one in its place", u32::from(mark))
        }
        Some(mark) => format!("the line has the curly quote {mark}; type a straight one in its place"),
        None => r#"it is TOML, in which text has quotes, as in lateness = "5s""#.to_owned(),
    }
}
