//! The named texts that make up one set of rules.

use std::sync::OnceLock;

use super::Span;

#[derive(Clone, Debug, Default)]
pub struct Sources {
    files: Vec<Source>,
}

#[derive(Clone, Debug)]
struct Source {
    name: String,
    text: String,
    newlines: OnceLock<Vec<usize>>,
}

impl Sources {
    /// The most bytes of rule text, in all the files together.
    pub const MAX_BYTES: usize = 16 << 20;

    pub fn one(name: impl Into<String>, text: impl Into<String>) -> Sources {
        let mut sources = Sources::default();
        sources.add(name, text);
        sources
    }

    /// A byte-order mark is dropped, and every kind of line ending becomes `\n`.
    pub fn add(&mut self, name: impl Into<String>, text: impl Into<String>) {
        let mut text: String = text.into();
        if text.starts_with('\u{feff}') {
            text.remove(0);
        }
        if text.contains('\r') {
            text = text.replace("\r\n", "\n").replace('\r', "\n");
        }
        self.files.push(Source { name: name.into(), text, newlines: OnceLock::new() });
    }

    /// Each file's name and text. A span's `file` is an index into these.
    pub fn files(&self) -> impl Iterator<Item = (&str, &str)> {
        self.files.iter().map(|file| (file.name.as_str(), file.text.as_str()))
    }

    pub fn text(&self, file: u32) -> &str {
        self.files.get(file as usize).map_or("", |file| &file.text)
    }

    pub fn snippet(&self, span: Span) -> &str {
        self.text(span.file).get(span.range()).unwrap_or_default()
    }

    /// The file's name, and the line and column, from 1, at which the span starts.
    pub fn place(&self, span: Span) -> (&str, usize, usize) {
        let Some(file) = self.files.get(span.file as usize) else { return ("", 1, 1) };
        let newlines = file.newlines.get_or_init(|| memchr::memchr_iter(b'\n', file.text.as_bytes()).collect());
        let lines_before = newlines.partition_point(|&newline| newline < span.start as usize);
        let line_start = newlines[..lines_before].last().map_or(0, |newline| newline + 1);
        let before = file.text.get(line_start..span.start as usize).unwrap_or_default();
        (&file.name, lines_before + 1, before.chars().count() + 1)
    }
}
