//! A set of rules that has been analysed, with its places as the protocol writes them.

use lsp_types::{Location, Position, Range, TextEdit, Url, WorkspaceEdit};

use crate::editor::{self, Analysis, LineIndex};
use crate::syntax::{Sources, Span};

pub struct RuleFile {
    pub uri: Url,
    /// `None` unless the editor has it open.
    pub version: Option<i32>,
    /// With its own line ends.
    pub text: String,
}

pub struct RuleSet {
    pub files: Vec<RuleFile>,
    pub analysis: Analysis,
    lines: Vec<LineIndex>,
}

impl RuleSet {
    pub fn new(files: Vec<RuleFile>) -> RuleSet {
        let mut sources = Sources::default();
        for file in &files {
            // `Sources` would drop a byte-order mark, which takes up a column for an editor that sends it.
            let text = file.text.strip_prefix('\u{feff}').map_or(file.text.clone(), |rest| format!(" {rest}"));
            sources.add(file.uri.as_str(), text);
        }
        let lines = sources.files().map(|(_, text)| LineIndex::new(text)).collect();
        RuleSet { files, analysis: Analysis::new(sources), lines }
    }

    pub fn number_of(&self, uri: &Url) -> Option<u32> {
        self.files.iter().position(|file| file.uri == *uri).map(|number| number as u32)
    }

    pub fn offset(&self, file: u32, Position { line, character }: Position) -> u32 {
        self.lines[file as usize].offset(self.analysis.sources.text(file), editor::Position { line, column: character })
    }

    pub fn range(&self, span: Span) -> Range {
        let position = |offset| {
            let editor::Position { line, column } = self.lines[span.file as usize].position(offset);
            Position::new(line, column)
        };
        Range::new(position(span.start), position(span.end))
    }

    pub fn location(&self, span: Span) -> Location {
        Location::new(self.files[span.file as usize].uri.clone(), self.range(span))
    }

    /// Puts `text` in each of the places, which are in the order of the files.
    pub fn edit(&self, places: &[Span], text: &str) -> WorkspaceEdit {
        let of_file = |places: &[Span]| {
            let edits = places.iter().map(|&place| TextEdit::new(self.range(place), text.into()));
            (self.files[places[0].file as usize].uri.clone(), edits.collect())
        };
        WorkspaceEdit::new(places.chunk_by(|one, next| one.file == next.file).map(of_file).collect())
    }
}
