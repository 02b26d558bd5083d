//! What the name of a file says: whether it is compressed, and of which log it is a rotation.

use std::cmp::Reverse;

use crate::compile::expr::wildcard;
use crate::compile::table::without_compression;

/// The place of a file among the rotations of its log. The oldest is the least.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Age {
    /// Its name has this date, or this count of seconds.
    Dated(String),
    /// Each rotation adds one to its number.
    Numbered(Reverse<u32>),
    Current,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Rotation {
    /// The path of the file that is being written.
    pub log: String,
    pub age: Age,
    /// Its number stands before its extension, as in `app.1.log`. The parts of an export may be named so too.
    pub is_before_extension: bool,
}

impl Rotation {
    /// `app.log.2.gz`, `app.log-20240325`, `app.log.old` and `app.2.log` are all of `app.log`.
    pub fn of(path: &str) -> Rotation {
        let plain = without_compression(path);
        let old = plain.strip_suffix(".old").map(|log| (log, Age::Numbered(Reverse(1))));
        if let Some((log, age)) = old.or_else(|| split_age(plain)) {
            return Rotation { log: log.into(), age, is_before_extension: false };
        }
        if let Some((stem, extension)) = plain.rsplit_once('.')
            && !extension.contains(['/', '\\'])
            && let Some((log, age)) = split_age(stem)
            // `web-1.log` is more likely the log of another server.
            && (matches!(age, Age::Dated(_)) || stem[log.len()..].starts_with('.'))
        {
            return Rotation { log: format!("{log}.{extension}"), age, is_before_extension: true };
        }
        Rotation { log: plain.into(), age: Age::Current, is_before_extension: false }
    }
}

/// A name that ends in `.2` or `-2024-03-25`, without that.
fn split_age(name: &str) -> Option<(&str, Age)> {
    const LEAST_DIGITS_OF_DATE: usize = 6;
    let stem = name.trim_end_matches(|letter: char| letter.is_ascii_digit() || matches!(letter, '-' | '_' | '.'));
    let suffix = name[stem.len()..].strip_prefix(['.', '-', '_'])?;
    if stem.is_empty() || stem.ends_with(['/', '\\']) {
        return None;
    }
    if suffix.bytes().filter(u8::is_ascii_digit).count() >= LEAST_DIGITS_OF_DATE {
        return Some((stem, Age::Dated(suffix.into())));
    }
    let (stem, number) = name.rsplit_once(['.', '-', '_'])?;
    Some((stem, Age::Numbered(Reverse(number.parse().ok()?))))
}

/// Whether a name, or its last part, fits `glob`.
pub fn is_input_named(name: &str, glob: &str) -> bool {
    wildcard::fits(name, glob) || wildcard::fits(last_part(name), glob)
}

fn last_part(path: &str) -> &str {
    path.rsplit(['/', '\\']).next().unwrap_or_default()
}

/// In lower case, and without what rotation adds: `auth.log.2.gz` and `auth.log-20240325` both have `log`.
pub fn extension_of(path: &str) -> Option<String> {
    let name = without_compression(last_part(path));
    let unrotated =
        name.trim_end_matches(".old").trim_end_matches(|it: char| it.is_ascii_digit() || it == '.' || it == '-');
    unrotated.rsplit_once('.').map(|(_, extension)| extension.to_lowercase())
}
