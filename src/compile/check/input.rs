//! The `input { … }` block.

use std::fmt::Display;
use std::str::FromStr;

use foldhash::HashMap;

use super::checker::Checker;
use crate::compile::settings::{Format, InputSettings, parse_time_zone};
use crate::event::Path;
use crate::event::time::{TimeFormat, TimeFormatError};
use crate::syntax::tree::{Expr, ExprKind, Item, ItemKind, Word};
use crate::syntax::{Span, did_you_mean, parse_path, quote};

const SETTINGS: [&str; 8] = ["format", "type", "time", "began", "time_format", "timezone", "year", "line"];

impl<'s> Checker<'s> {
    pub(super) fn input(&mut self, items: &[Item<'s>]) -> InputSettings {
        let mut settings = InputSettings::default();
        let mut first_block = None;
        for item in items {
            let ItemKind::Input(block) = &item.kind else { continue };
            let keyword = Span { end: item.span.start + "input".len() as u32, ..item.span };
            if let Some(first) = first_block {
                let help = "keep one: it serves all the rule files that are run together";
                self.duplicate_error("there are two `input` blocks", first, keyword, help);
                continue;
            }
            first_block = Some(keyword);
            let mut given = HashMap::default();
            for (name, value) in block {
                if let Some(first) = given.insert(name.name(), name.span) {
                    self.duplicate_error(format!("{} is set twice", quote(name.name())), first, name.span, "keep one");
                } else {
                    self.setting(name, value, &mut settings);
                }
            }
        }
        settings
    }

    fn setting(&mut self, name: &Word<'s>, value: &Expr<'s>, settings: &mut InputSettings) {
        match name.name() {
            "format" => settings.format = self.parsed(value, "format", parse_format),
            "type" => settings.type_field = self.field_setting(value),
            "time" => settings.time_field = self.field_setting(value),
            "began" => settings.began_field = self.field_setting(value),
            "time_format" => settings.time_format = self.parsed(value, "time format", parse_time_format),
            "timezone" => settings.timezone = self.parsed(value, "time zone", parse_time_zone),
            "year" => settings.year = self.parsed(value, "year", parse_year),
            "line" if matches!(value.kind, ExprKind::Text) => {
                settings.line = self.text(value.span).and_then(|source| self.regex(&source, value.span));
            }
            "line" => {
                let help = r"write it in quotes, as in `line: '^(?<time>\S+) (?<message>.*)$'`";
                self.error(value.span, "`line` is a regular expression", help);
            }
            unknown => {
                let stem = unknown.trim_end_matches("_field");
                let help = did_you_mean(stem, SETTINGS).unwrap_or(format!("the settings are {}", SETTINGS.join(", ")));
                self.error(name.span, format!("there is no setting called {}", quote(unknown)), help);
            }
        }
    }

    /// A setting that may be written with or without quotes. The error of `parse` is shown as help.
    fn parsed<T, E: Display>(&mut self, value: &Expr<'s>, what: &str, parse: fn(&str) -> Result<T, E>) -> Option<T> {
        let text = match value.kind {
            ExprKind::Text => self.text(value.span)?,
            _ => self.sources.snippet(value.span).into(),
        };
        match parse(&text) {
            Ok(parsed) => Some(parsed),
            Err(help) => {
                self.error(value.span, format!("{} is not a {what}", quote(&text)), help.to_string());
                None
            }
        }
    }

    fn field_setting(&mut self, value: &Expr<'s>) -> Option<Path> {
        match &value.kind {
            ExprKind::Path(path) => self.field_path(path),
            ExprKind::Text => self.parsed(value, "field", parse_path),
            _ => {
                let help = "a name that is not a plain word goes in backticks, as in `event-time`";
                self.error(value.span, "this setting names a field", help);
                None
            }
        }
    }
}

fn parse_format(name: &str) -> Result<Format, String> {
    let names = Format::NAMED.iter().map(|(name, _)| *name);
    Format::from_str(name).map_err(|unknown| did_you_mean(name, names).unwrap_or_else(|| unknown.to_string()))
}

fn parse_time_format(format: &str) -> Result<String, TimeFormatError> {
    TimeFormat::new(format).map(|_| format.to_owned())
}

fn parse_year(digits: &str) -> Result<i16, String> {
    match digits.parse() {
        Ok(year @ 1678..=2261) => Ok(year),
        _ => Err("write all four digits, from 1678 to 2261".into()),
    }
}
