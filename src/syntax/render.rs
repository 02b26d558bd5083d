//! Diagnostics as text, with the lines that they point at.

use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Level, Origin, Renderer, Snippet};

use super::diagnostic::Severity;
use super::{Diagnostic, Diagnostics, Sources, Span};

/// Lines that come to more bytes than this are shown in part.
const MOST_SHOWN: usize = 2000;

/// Each diagnostic ends in a blank line.
pub fn render(diagnostics: &[Diagnostic], sources: &Sources, colour: bool) -> String {
    let renderer = if colour { Renderer::styled() } else { Renderer::plain() };
    let mut out = String::new();
    let mut errors = 0;
    let mut warnings = 0;
    for diagnostic in diagnostics {
        let count = if diagnostic.is_error() { &mut errors } else { &mut warnings };
        *count += 1;
        if *count <= Diagnostics::MOST {
            out += &renderer.render(&[group(diagnostic, sources)]);
            out += "\n\n";
        }
    }
    for (count, what) in [(errors, "errors"), (warnings, "warnings")] {
        if count >= Diagnostics::MOST {
            out += &format!("note: no more than {} {what} are shown\n\n", Diagnostics::MOST);
        }
    }
    out
}

struct Mark<'d> {
    kind: AnnotationKind,
    span: Span,
    label: Option<&'d str>,
}

fn group(diagnostic: &Diagnostic, sources: &Sources) -> Group<'static> {
    let level = match diagnostic.severity {
        Severity::Error => Level::ERROR,
        Severity::Warning => Level::WARNING,
        Severity::Note => Level::NOTE,
    };
    let mut group = Group::with_title(level.primary_title(printable(&diagnostic.message)));
    let mut marks =
        vec![Mark { kind: AnnotationKind::Primary, span: diagnostic.span, label: diagnostic.label.as_deref() }];
    let related = diagnostic.related.iter();
    marks.extend(related.map(|(span, label)| Mark { kind: AnnotationKind::Context, span: *span, label: Some(label) }));

    let together = whole_lines(&marks, sources).is_some();
    for marks in marks.chunks(if together { marks.len() } else { 1 }) {
        let span = marks[0].span;
        let (name, line, column) = sources.place(span);
        let name = printable(name);
        group = match whole_lines(marks, sources) {
            Some(lines) => group.element(snippet(marks, lines, sources).path(name)),
            None => {
                let part = part_of_line(span, sources.text(span.file));
                group.element(Origin::path(name).line(line).char_column(column)).element(snippet(marks, part, sources))
            }
        };
    }
    group.elements(diagnostic.help.as_deref().map(|help| Level::HELP.message(printable(help))))
}

/// The lines that hold all the marks, if they are in one file and short enough to show.
fn whole_lines(marks: &[Mark<'_>], sources: &Sources) -> Option<Range<usize>> {
    let file = marks[0].span.file;
    let text = sources.text(file);
    let start = marks.iter().map(|mark| mark.span.range().start).min()?;
    let end = marks.iter().map(|mark| mark.span.range().end).max()?;
    let start = text.get(..start)?.rfind('\n').map_or(0, |newline| newline + 1);
    let end = text.get(end..)?.find('\n').map_or(text.len(), |newline| end + newline);
    if end - start <= MOST_SHOWN && marks.iter().all(|mark| mark.span.file == file) { Some(start..end) } else { None }
}

/// The text around the start of the span, for a line that is too long to show whole.
fn part_of_line(span: Span, text: &str) -> Range<usize> {
    let at = text.floor_char_boundary(span.start as usize);
    let start = text.floor_char_boundary(at.saturating_sub(40));
    let end = text.floor_char_boundary(at + 70);
    let start = text[start..at].rfind('\n').map_or(start, |newline| start + newline + 1);
    start..text[at..end].find('\n').map_or(end, |newline| at + newline)
}

fn snippet(
    marks: &[Mark<'_>],
    shown: Range<usize>,
    sources: &Sources,
) -> Snippet<'static, annotate_snippets::Annotation<'static>> {
    let first = Span { start: shown.start as u32, ..marks[0].span };
    let text = sources.text(first.file);
    let lines = |range: Range<usize>| text[range].split('\n').map(printable).collect::<Vec<_>>().join("\n");
    // Making the text printable can change its length, so offsets are measured again.
    let moved = |at: u32| lines(shown.start..text.floor_char_boundary(at as usize).clamp(shown.start, shown.end)).len();
    let annotations = marks
        .iter()
        .map(|mark| mark.kind.span(moved(mark.span.start)..moved(mark.span.end)).label(mark.label.map(printable)));
    let (_, first_line, _) = sources.place(first);
    Snippet::source(lines(shown.clone())).line_start(first_line).annotations(annotations)
}

/// The start of `text`, with visible symbols in place of the characters that a terminal would act on.
pub fn printable(text: &str) -> String {
    let visible = |character: char| match character {
        '\t' => character,
        '\0'..='\x1f' => char::from_u32(0x2400 + character as u32).unwrap_or('\u{fffd}'),
        '\x7f'..='\u{9f}' | '\u{200b}'..='\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2060}'..='\u{2069}' => '\u{fffd}',
        _ => character,
    };
    text.chars().take(MOST_SHOWN).map(visible).collect()
}
