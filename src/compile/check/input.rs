//! The `input` blocks.

use std::fmt::Display;
use std::str::FromStr;

use foldhash::HashMap;

use super::checker::Checker;
use crate::compile::expr::Regex;
use crate::compile::settings::{
    Format, InputSettings, NamedInput, parse_decimal_mark, parse_encoding, parse_packing, parse_time_zone,
};
use crate::event::Path;
use crate::event::time::{TimeFormat, TimeFormatError};
use crate::syntax::tree::{Expr, ExprKind, InputBlock, Item, ItemKind, Word};
use crate::syntax::{Diagnostic, Span, did_you_mean, nearest, parse_path, quote};

pub const SETTINGS: &[&str] = &[
    "format",
    "type",
    "time",
    "began",
    "time_format",
    "timezone",
    "year",
    "line",
    "starts",
    "records",
    "unpack",
    "unpack_as",
    "columns",
    "quotes",
    "decimal",
    "encoding",
    "sender",
];
/// Each has a plan and decoders of its own.
const MAX_NAMED_BLOCKS: usize = 100;

impl<'s> Checker<'s> {
    /// The plain block's settings and the named blocks', each with `overrides` laid over it.
    pub(super) fn input(&mut self, items: &[Item<'s>], overrides: &InputSettings) -> (InputSettings, Vec<NamedInput>) {
        let mut plain = InputSettings::default();
        let mut named = Vec::new();
        let mut earlier_blocks = HashMap::default();
        for item in items {
            let ItemKind::Input(InputBlock { glob, settings }) = &item.kind else { continue };
            let keyword = Span { end: item.span.start + "input".len() as u32, ..item.span };
            let glob = glob.as_ref().map(|glob| String::from(self.text(glob.span).unwrap_or_default()));
            if let Some(first) = earlier_blocks.get(&glob) {
                let (cause, help) = match &glob {
                    Some(glob) => (format!("there are two `input` blocks for {}", quote(glob)), "join them"),
                    None => (
                        "there are two `input` blocks".into(),
                        r#"keep one, or say which inputs each is for, as in `input "*.csv" { … }`"#,
                    ),
                };
                self.duplicate_error(cause, *first, keyword, help);
                continue;
            }
            earlier_blocks.insert(glob.clone(), keyword);
            let settings = self.block(settings);
            match glob {
                None => plain = settings,
                Some(glob) if named.len() < MAX_NAMED_BLOCKS => named.push(NamedInput { glob, settings }),
                Some(_) => {
                    self.error(keyword, "there are more `input` blocks than the limit of 100", "use wider globs");
                    break;
                }
            }
        }
        for NamedInput { settings, .. } in &mut named {
            *settings = overrides.clone().or(std::mem::take(settings).or(plain.clone()));
        }
        (overrides.clone().or(plain), named)
    }

    fn block(&mut self, block: &[(Word<'s>, Expr<'s>)]) -> InputSettings {
        let mut settings = InputSettings::default();
        let mut given = HashMap::default();
        for (name, value) in block {
            if let Some(first) = given.insert(name.name(), name.span) {
                self.duplicate_error(format!("{} is set twice", quote(name.name())), first, name.span, "keep one");
            } else {
                self.setting(name, value, &mut settings);
            }
        }
        settings
    }

    fn setting(&mut self, name: &Word<'s>, value: &Expr<'s>, settings: &mut InputSettings) {
        match name.name() {
            "format" => settings.format = self.parsed(value, "format", parse_format),
            "type" => settings.type_field = self.field_setting(value),
            "time" => settings.time_fields = self.fields_setting(value),
            "began" => settings.began_field = self.field_setting(value),
            "time_format" => settings.time_format = self.parsed(value, "time format", parse_time_format),
            "timezone" => settings.timezone = self.parsed(value, "time zone", parse_time_zone),
            "year" => settings.year = self.parsed(value, "year", parse_year),
            "line" => settings.line = self.regex_setting(value, "line", r"'^(?<time>\S+) (?<message>.*)$'"),
            "starts" => settings.starts = self.regex_setting(value, "starts", r"'^\d{4}-'"),
            "records" => settings.records = self.field_setting(value),
            "unpack" => settings.unpack = self.field_setting(value),
            "unpack_as" => settings.unpack_as = self.parsed(value, "format to unpack", parse_packing),
            "columns" => {
                settings.columns = self.fields_setting(value).map(|paths| paths.iter().map(Path::to_string).collect());
            }
            "quotes" => {
                let parse = |text: &str| text.parse().map_err(|_| "write true or false");
                settings.quotes = self.parsed(value, "boolean", parse);
            }
            "decimal" => settings.decimal = self.parsed(value, "decimal mark", parse_decimal_mark),
            "encoding" => settings.encoding = self.parsed(value, "known encoding", parse_encoding),
            "sender" => settings.sender_field = self.field_setting(value),
            unknown => {
                let stem = unknown.trim_end_matches("_field");
                let error = Diagnostic::error(format!("there is no setting called {}", quote(unknown)), name.span);
                self.diagnostics.push(match nearest(stem, SETTINGS.iter().copied()) {
                    Some(setting) => error.respell(unknown, setting),
                    None => error.help(format!("the settings are {}", SETTINGS.join(", "))),
                });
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

    fn regex_setting(&mut self, value: &Expr<'s>, name: &str, example: &str) -> Option<Regex> {
        if !matches!(value.kind, ExprKind::Text) {
            let help = format!("write it in quotes, as in `{name}: {example}`");
            self.error(value.span, format!("`{name}` is a regular expression"), help);
            return None;
        }
        self.text(value.span).and_then(|source| self.regex(&source, value.span))
    }

    /// One field, or a list of them.
    fn fields_setting(&mut self, value: &Expr<'s>) -> Option<Vec<Path>> {
        match &value.kind {
            ExprKind::List(items) if !items.is_empty() => items.iter().map(|item| self.field_setting(item)).collect(),
            _ => Some(vec![self.field_setting(value)?]),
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
