//! What to do about a problem. It refers to settings by type, because each front end gives them in its own way.

use std::fmt;

/// A setting that a message can tell the user to change.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Setting {
    Format,
    TypeField,
    TimeField,
    BeganField,
    TimeFormat,
    Timezone,
    Year,
    Encoding,
    Decimal,
    Line,
    Starts,
    Records,
    Quotes,
    MaxRecord,
    Lateness,
    Sort,
    Clock,
    MaxAhead,
    MaxHeld,
    WaitFor,
    MaxAttempts,
    MaxRows,
    TableFolder,
    StoryLines,
    MaxConnections,
    MaxSubscriptionMemory,
}

impl Setting {
    fn name(self) -> &'static str {
        match self {
            Setting::Format => "format",
            Setting::TypeField => "type-field",
            Setting::TimeField => "time-field",
            Setting::BeganField => "began-field",
            Setting::TimeFormat => "time-format",
            Setting::Timezone => "timezone",
            Setting::Year => "year",
            Setting::Encoding => "encoding",
            Setting::Decimal => "decimal",
            Setting::Line => "line",
            Setting::Starts => "starts",
            Setting::Records => "records",
            Setting::Quotes => "quotes",
            Setting::MaxRecord => "max-record",
            Setting::Lateness => "lateness",
            Setting::Sort => "sort",
            Setting::Clock => "clock",
            Setting::MaxAhead => "max-ahead",
            Setting::MaxHeld => "max-held",
            Setting::WaitFor => "wait-for",
            Setting::MaxAttempts => "max-attempts",
            Setting::MaxRows => "max-rows",
            Setting::TableFolder => "table-folder",
            Setting::StoryLines => "lines",
            Setting::MaxConnections => "max-connections",
            Setting::MaxSubscriptionMemory => "max-subscription-memory",
        }
    }

    fn is_in_input_block(self) -> bool {
        matches!(
            self,
            Setting::Format
                | Setting::TypeField
                | Setting::TimeField
                | Setting::BeganField
                | Setting::TimeFormat
                | Setting::Timezone
                | Setting::Year
                | Setting::Encoding
                | Setting::Decimal
                | Setting::Line
                | Setting::Starts
                | Setting::Records
                | Setting::Quotes
        )
    }
}

/// The manual names each setting by its flag.
impl fmt::Display for Setting {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "--{}", self.name())
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Part {
    Text(String),
    Setting(Setting),
}

/// Advice for the user, which is empty if there is none. Make it from text, or with [`help!`].
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Help(pub Vec<Part>);

/// Joins pieces of text and [`Setting`]s: `help!("name it with ", Setting::Timezone)`.
macro_rules! help {
    ($($part:expr),+ $(,)?) => {
        $crate::help::Help(vec![$($crate::help::Part::from($part)),+])
    };
}
pub(crate) use help;

impl Help {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn names(&self, setting: Setting) -> bool {
        self.0.contains(&Part::Setting(setting))
    }

    /// The text for a front end that has no flags. `hint` is added if the rules' `input` block can stand in for one.
    pub fn without_flags(&self, hint: &str) -> String {
        let is_input_setting = |part: &Part| matches!(part, Part::Setting(setting) if setting.is_in_input_block());
        if self.0.iter().any(is_input_setting) { format!("{self} ({hint})") } else { self.to_string() }
    }
}

impl fmt::Display for Help {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        for part in &self.0 {
            match part {
                Part::Text(text) => out.write_str(text)?,
                Part::Setting(setting) => write!(out, "{setting}")?,
            }
        }
        Ok(())
    }
}

impl From<&str> for Help {
    fn from(text: &str) -> Help {
        Help::from(text.to_owned())
    }
}

impl From<String> for Help {
    fn from(text: String) -> Help {
        if text.is_empty() { Help::default() } else { Help(vec![Part::Text(text)]) }
    }
}

impl From<&str> for Part {
    fn from(text: &str) -> Part {
        Part::Text(text.into())
    }
}

impl From<String> for Part {
    fn from(text: String) -> Part {
        Part::Text(text)
    }
}

impl From<Setting> for Part {
    fn from(setting: Setting) -> Part {
        Part::Setting(setting)
    }
}

/// `1 MiB`, `64 KiB` or `100 bytes`.
pub fn format_size(bytes: usize) -> String {
    let units = [(30, "GiB"), (20, "MiB"), (10, "KiB")];
    let (shift, unit) = units.into_iter().find(|(shift, _)| bytes.trailing_zeros() >= *shift).unwrap_or((0, "bytes"));
    format!("{} {unit}", bytes >> shift)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_input_block_is_suggested_only_for_its_own_settings() {
        assert_eq!(help!("use ", Setting::Year).without_flags("or the block"), "use --year (or the block)");
        assert_eq!(help!("use ", Setting::Sort).without_flags("or the block"), "use --sort");
        assert_eq!(Help::from("is `--year` the time?").without_flags("or the block"), "is `--year` the time?");
    }
}
