//! What an input's name and first bytes say about how its records are laid out.

use memchr::memchr;

use super::chunk::Layout;
use super::problem::Unreadable;
use super::syslog;
use crate::compile::settings::{Format, InputSettings};

#[derive(Clone, Copy)]
pub enum Hint {
    Format(Format),
    /// A `.log` file holds syslog or JSON Lines.
    Log,
}

pub fn hint(settings: &InputSettings, name: &str) -> Hint {
    if let Some(format) = settings.stated_format() {
        return Hint::Format(format);
    }
    let name = name.rsplit(['/', '\\']).next().unwrap_or_default().to_lowercase();
    // Rotation adds to a name: `auth.log.2.gz`, `auth.log-20240325`.
    let name =
        name.strip_suffix(".gz").unwrap_or(&name).trim_end_matches(|c: char| c.is_ascii_digit() || ".-".contains(c));
    match name.rsplit_once('.').map(|(_, extension)| extension) {
        Some("json") => Hint::Format(Format::Json),
        Some("csv") => Hint::Format(Format::Csv),
        Some("tsv") => Hint::Format(Format::Tsv),
        Some("syslog") => Hint::Format(Format::Syslog),
        Some("log") => Hint::Log,
        _ => Hint::Format(Format::Jsonl),
    }
}

/// The layout of anything but a table. `None` asks for more bytes, unless these are `complete`.
pub fn layout(hint: Hint, bytes: &[u8], complete: bool) -> Option<Layout> {
    let start = bytes.trim_ascii_start();
    let first_line = memchr(b'\n', start).or(complete.then_some(start.len())).map(|end| start[..end].trim_ascii_end());
    let opens_array = start.strip_prefix(b"[").is_some_and(|rest| matches!(rest.trim_ascii_start(), [b'{' | b']', ..]));
    Some(match hint {
        Hint::Format(Format::Lines) => Layout::Lines,
        Hint::Format(Format::Syslog) if counted_length(start).is_some() => Layout::CountedSyslog,
        Hint::Format(Format::Syslog) => first_line.map(|_| Layout::Syslog)?,
        Hint::Format(Format::Json) if is_long_run_of_lines(start) => Layout::JsonLines,
        Hint::Format(Format::Json) => Layout::JsonDocuments,
        _ if opens_array => Layout::JsonDocuments,
        _ if matches!(first_line?, [b'['] | [b'{'] | [b'{', .., b',' | b'{' | b'[']) => Layout::JsonDocuments,
        Hint::Log
            if start
                .split(|byte| *byte == b'\n')
                .take(5)
                .any(|line| syslog::is_syslog(&String::from_utf8_lossy(line))) =>
        {
            Layout::Syslog
        }
        _ => Layout::JsonLines,
    })
}

/// Many `.json` files are JSON Lines, which can be read faster.
fn is_long_run_of_lines(bytes: &[u8]) -> bool {
    let mut lines = bytes.rsplit(|byte| *byte == b'\n').skip(1).peekable();
    bytes.len() >= 64 << 10
        && lines.peek().is_some()
        && lines.all(|line| matches!(line.trim_ascii_end(), [b'{', .., b'}']))
}

/// How long the `57 ` before a message is, and the length that it gives.
pub fn counted_length(bytes: &[u8]) -> Option<(usize, usize)> {
    let digits = bytes.iter().take(9).take_while(|byte| byte.is_ascii_digit()).count();
    bytes[digits..].strip_prefix(b" <")?;
    Some((digits + 1, str::from_utf8(&bytes[..digits]).ok()?.parse().ok()?))
}

pub fn has_old_mac_line_ends(bytes: &[u8], complete: bool) -> bool {
    let is_enough = complete || bytes.len() >= 4096;
    is_enough && memchr(b'\n', bytes).is_none() && memchr(b'\r', &bytes[..bytes.len().saturating_sub(1)]).is_some()
}

pub fn fix_line_ends(bytes: &mut [u8]) {
    bytes.iter_mut().filter(|byte| **byte == b'\r').for_each(|byte| *byte = b'\n');
}

/// Files that people mistake for text get one clear message, and not one for each line.
pub fn check_is_text(bytes: &[u8]) -> Result<(), Unreadable> {
    let (cause, help) = match bytes {
        [b'P', b'K', 3, 4, ..] => ("it is a zip archive or a workbook", "unpack it, or save the sheet as CSV"),
        [0x28, 0xb5, 0x2f, 0xfd, ..] => ("it is compressed with zstd", "pipe it in through `zstd -dc`"),
        [0xfd, b'7', b'z', b'X', b'Z', ..] => ("it is compressed with xz", "pipe it in through `xz -dc`"),
        [b'B', b'Z', b'h', _, b'1', b'A', b'Y', ..] => {
            ("it is compressed with bzip2", "pipe it in through `bzip2 -dc`")
        }
        [1..=255, 0, 1..=255, 0, 1..=255, 0, ..] => {
            ("it looks like UTF-16 with no byte-order mark", "use --encoding utf-16le")
        }
        [0, 1..=255, 0, 1..=255, 0, 1..=255, ..] => {
            ("it looks like UTF-16 with no byte-order mark", "use --encoding utf-16be")
        }
        _ => return Ok(()),
    };
    Err(Unreadable { line: 1, cause: cause.into(), help: help.into() })
}

pub fn no_header() -> Unreadable {
    let cause = "the table has no header within the limit on a record".into();
    Unreadable { line: 1, cause, help: "check --format, or raise the limit with --max-record".into() }
}
