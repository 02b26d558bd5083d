//! What an `input { … }` block says. A setting that it leaves out is `None`.

use crate::event::Path;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Jsonl,
    Json,
    Csv,
    Tsv,
    Syslog,
    Lines,
}

#[derive(Clone, Debug, Default)]
pub struct InputSettings {
    pub format: Option<Format>,
    pub type_field: Option<Path>,
    pub time_field: Option<Path>,
    pub began_field: Option<Path>,
    /// strftime, or one of `s`, `ms`, `us` and `ns`.
    pub time_format: Option<String>,
    pub timezone: Option<jiff::tz::TimeZone>,
    pub year: Option<i16>,
    pub line: Option<super::expr::Regex>,
}
