//! Standard error, colour, the progress bar, and text that is safe to show.

use std::fmt::{Display, Write as _};
use std::io::{self, IsTerminal, Write};
use std::sync::OnceLock;
use std::time::Duration;

use indicatif::{ProgressBar, ProgressStyle};
use similar::TextDiff;

use super::failure::Failure;
pub use crate::codec::output::pretty::paint;
pub use crate::event::json::safe;

const MAX_DIFF_LINES: usize = 200;

static PROGRESS: OnceLock<ProgressBar> = OnceLock::new();

#[derive(Clone, Copy)]
pub enum Level {
    Error,
    Warning,
    Note,
}

pub fn has_colour(stream: &impl IsTerminal) -> bool {
    let is = |name: &str, test: fn(&std::ffi::OsStr) -> bool| std::env::var_os(name).is_some_and(|value| test(&value));
    stream.is_terminal() && !is("NO_COLOR", |value| !value.is_empty()) && !is("TERM", |value| value == "dumb")
}

/// A message on standard error, and under it the remedy, unless that is empty.
pub fn say(level: Level, cause: &str, help: impl Display) {
    let help = help.to_string();
    let colour = has_colour(&io::stderr());
    let label = match level {
        Level::Error => paint("error", "1;31", colour),
        Level::Warning => paint("warning", "1;33", colour),
        Level::Note => paint("note", "1", colour),
    };
    let mut text = format!("{label}: {}\n", safe(cause));
    if !help.is_empty() {
        _ = writeln!(text, "  {}: {}", paint("help", "1", colour), safe(&help));
    }
    print_aside(&text);
}

/// Writes text that is already safe to standard error. If that is closed there is nobody to tell.
pub fn print_aside(text: &str) {
    _ = without_progress(|| io::stderr().write_all(text.as_bytes()));
}

/// Writes text that is already safe to standard output. A closed pipe is no failure, since the exit code has more to say.
pub fn print(text: &str) -> Result<(), Failure> {
    match io::stdout().write_all(text.as_bytes()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(Failure::io("write the report", &error)),
        _ => Ok(()),
    }
}

pub fn without_progress<T>(write: impl FnOnce() -> T) -> T {
    match PROGRESS.get().filter(|bar| !bar.is_finished()) {
        Some(bar) => bar.suspend(write),
        None => write(),
    }
}

/// Draws on standard error, if that is a terminal.
pub fn show_progress(bytes: u64, total: u64) {
    let bar = PROGRESS.get_or_init(|| {
        let style = ProgressStyle::with_template("{wide_bar} {bytes} of {total_bytes}, {bytes_per_sec}, {eta} left");
        ProgressBar::new(total).with_style(style.expect("the template is valid"))
    });
    bar.set_position(bytes);
}

pub fn end_progress() {
    if let Some(bar) = PROGRESS.get() {
        bar.finish_and_clear();
    }
}

/// `1 record`, `2 records`.
pub fn counted(count: u64, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}

/// A unified diff, safe to show.
pub fn diff(old: &str, new: &str) -> String {
    let diff = TextDiff::configure().timeout(Duration::from_secs(1)).diff_lines(old, new);
    let text = diff.unified_diff().context_radius(2).to_string();
    let mut shown: String = text.lines().take(MAX_DIFF_LINES).map(|line| format!("{}\n", safe(line))).collect();
    if let more @ 1.. = text.lines().count().saturating_sub(MAX_DIFF_LINES) {
        shown += &format!("… and {}\n", counted(more as u64, "more line"));
    }
    shown
}
