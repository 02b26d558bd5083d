//! Regular expressions whose `\d \w \s \b` are ASCII, which makes them many times faster to run.

use std::fmt;
use std::ops::Range;
use std::sync::Arc;

use regex_automata::meta;
use regex_syntax::ast::{self, Ast};
use regex_syntax::hir::{self, Hir, HirKind};

#[derive(Clone, Debug)]
pub struct Regex {
    pub hir: Arc<Hir>,
    pub compiled: Arc<meta::Regex>,
    /// See [`width`].
    width: usize,
}

/// The bytes that the regular expressions of one text take, and the most that they may.
#[derive(Clone, Copy, Debug)]
pub struct RegexMemory {
    pub used: usize,
    pub limit: usize,
}

impl RegexMemory {
    /// With the working space that searches make, which grows with the automaton.
    pub fn in_use(&self) -> usize {
        2 * self.used
    }

    pub fn is_past_limit(&self) -> bool {
        self.used > self.limit
    }
}

impl Default for RegexMemory {
    fn default() -> RegexMemory {
        RegexMemory { used: 0, limit: 512 << 20 }
    }
}

#[derive(Clone, Debug)]
pub struct RegexError {
    pub cause: String,
    /// The bytes of the regular expression that are at fault.
    pub place: Range<usize>,
    pub too_large: bool,
}

impl Regex {
    /// The most bytes of source.
    pub const MAX_LENGTH: usize = 256 << 10;
    /// The most bytes of automaton.
    pub const MAX_SIZE: usize = 10 << 20;
    /// The most `\p{…}` classes, each of which is a table of kilobytes.
    const MAX_UNICODE_CLASSES: usize = 1000;

    pub fn new(source: &str) -> Result<Regex, RegexError> {
        let too_large = |cause: &str| RegexError { cause: cause.into(), place: 0..source.len(), too_large: true };
        let fault = |cause: &dyn fmt::Display, span: &ast::Span| RegexError {
            cause: cause.to_string(),
            place: span.start.offset..span.end.offset,
            too_large: false,
        };
        if source.len() > Self::MAX_LENGTH {
            return Err(too_large("it is longer than the limit of 256 KiB"));
        }
        if source.matches(r"\p").chain(source.matches(r"\P")).count() > Self::MAX_UNICODE_CLASSES {
            return Err(too_large("it has more than the limit of 1,000 Unicode classes"));
        }
        let parsed = ast::parse::ParserBuilder::new().nest_limit(100).build().parse(source);
        let mut tree = parsed.map_err(|error| fault(error.kind(), error.span()))?;
        make_ascii(&mut tree);
        let translated = hir::translate::Translator::new().translate(source, &tree);
        let hir = translated.map_err(|error| fault(error.kind(), error.span()))?;
        let config = meta::Config::new().nfa_size_limit(Some(Self::MAX_SIZE));
        let compiled = meta::Builder::new().configure(config).build_from_hir(&hir);
        let compiled = compiled.map_err(|_| too_large("it compiles to more than the limit of 10 MiB"))?;
        Ok(Regex { width: width(&hir), hir: Arc::new(hir), compiled: Arc::new(compiled) })
    }

    /// What a search costs. A narrow expression runs as a table. The wider it is, the likelier that its table outgrows
    /// the cache, and then each byte costs a step for each place that the search is at.
    pub fn steps_to_search(&self, text: &str) -> usize {
        let width = self.width.min(text.len());
        let for_eight_bytes = 1 + (width.saturating_mul(width) / 128).min(8 * width);
        (text.len() / 8 + 1).saturating_mul(for_eight_bytes)
    }

    /// Each named group, with its number.
    pub fn groups(&self) -> impl Iterator<Item = (usize, &str)> {
        let names = self.compiled.group_info().pattern_names(regex_automata::PatternID::ZERO);
        names.enumerate().filter_map(|(number, name)| Some((number, name?)))
    }
}

impl fmt::Display for RegexError {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(out, "bad regular expression: {}", self.cause)
    }
}

impl std::error::Error for RegexError {}

/// About how many places in the expression a search can be at, at once. Few alternatives fit the same text.
fn width(hir: &Hir) -> usize {
    match hir.kind() {
        HirKind::Empty | HirKind::Look(_) => 0,
        HirKind::Class(_) => 1,
        HirKind::Literal(literal) => 1 + literal.0.len() / 16,
        HirKind::Capture(capture) => width(&capture.sub),
        HirKind::Repetition(repetition) => {
            let copies = repetition.max.unwrap_or(repetition.min).max(1);
            width(&repetition.sub).saturating_mul(copies as usize)
        }
        HirKind::Concat(parts) => parts.iter().map(width).sum(),
        HirKind::Alternation(parts) => {
            let widths: Vec<usize> = parts.iter().map(width).collect();
            widths.iter().max().unwrap_or(&0) + widths.iter().sum::<usize>() / 256
        }
    }
}

fn make_ascii(tree: &mut Ast) {
    use ast::AssertionKind::{EndLine, EndText, StartLine, StartText};
    match tree {
        Ast::ClassPerl(class) => {
            let kind = ast::ClassSet::Item(ascii_class(class));
            *tree = Ast::class_bracketed(ast::ClassBracketed { span: class.span, negated: false, kind });
        }
        Ast::ClassBracketed(class) => make_set_ascii(&mut class.kind),
        Ast::Assertion(assertion) if !matches!(assertion.kind, StartLine | EndLine | StartText | EndText) => {
            let span = assertion.span;
            let no_unicode = [ast::FlagsItemKind::Negation, ast::FlagsItemKind::Flag(ast::Flag::Unicode)];
            let flags = ast::Flags { span, items: no_unicode.map(|kind| ast::FlagsItem { span, kind }).into() };
            let ast = Box::new(tree.clone());
            *tree = Ast::group(ast::Group { span, kind: ast::GroupKind::NonCapturing(flags), ast });
        }
        Ast::Repetition(repetition) => make_ascii(&mut repetition.ast),
        Ast::Group(group) => make_ascii(&mut group.ast),
        Ast::Alternation(alternation) => alternation.asts.iter_mut().for_each(make_ascii),
        Ast::Concat(concatenation) => concatenation.asts.iter_mut().for_each(make_ascii),
        _ => {}
    }
}

fn make_set_ascii(set: &mut ast::ClassSet) {
    match set {
        ast::ClassSet::Item(item) => make_item_ascii(item),
        ast::ClassSet::BinaryOp(operation) => {
            make_set_ascii(&mut operation.lhs);
            make_set_ascii(&mut operation.rhs);
        }
    }
}

fn make_item_ascii(item: &mut ast::ClassSetItem) {
    match item {
        ast::ClassSetItem::Perl(class) => *item = ascii_class(class),
        ast::ClassSetItem::Bracketed(class) => make_set_ascii(&mut class.kind),
        ast::ClassSetItem::Union(union) => union.items.iter_mut().for_each(make_item_ascii),
        _ => {}
    }
}

fn ascii_class(class: &ast::ClassPerl) -> ast::ClassSetItem {
    let kind = match class.kind {
        ast::ClassPerlKind::Digit => ast::ClassAsciiKind::Digit,
        ast::ClassPerlKind::Space => ast::ClassAsciiKind::Space,
        ast::ClassPerlKind::Word => ast::ClassAsciiKind::Word,
    };
    ast::ClassSetItem::Ascii(ast::ClassAscii { span: class.span, kind, negated: class.negated })
}
