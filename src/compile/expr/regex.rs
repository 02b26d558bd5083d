//! Regular expressions whose `\d \w \s \b` are ASCII, which makes them many times faster to run.

use std::ops::Range;
use std::sync::Arc;

use regex_automata::meta;
use regex_automata::nfa::thompson::WhichCaptures;
use regex_syntax::ast::{self, Ast};
use regex_syntax::hir::{self, Hir, HirKind};

#[derive(Clone, Debug)]
pub struct Regex {
    pub hir: Arc<Hir>,
    pub compiled: Arc<meta::Regex>,
    /// About how many automaton states a search can be in at once.
    width: usize,
}

/// The bytes that the regular expressions of one text take, and the most that they may.
#[derive(Clone, Copy, Debug)]
pub struct RegexMemory {
    pub used: usize,
    pub limit: usize,
}

impl RegexMemory {
    /// The bytes used, with the caches of searches, which grow to about the size of the automata.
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

#[derive(Clone, Debug, thiserror::Error)]
#[error("bad regular expression: {cause}")]
pub struct RegexError {
    pub kind: RegexErrorKind,
    pub cause: String,
    /// The bytes of the regular expression that are at fault.
    pub place: Range<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum RegexErrorKind {
    Invalid,
    /// It has look-around or a backreference.
    NeedsBacktracking,
    TooLarge,
}

impl Regex {
    /// The most bytes of source.
    pub const MAX_LENGTH: usize = 256 << 10;
    /// The most bytes of automaton.
    pub const MAX_SIZE: usize = 10 << 20;
    /// The most `\p{…}` classes, each of which is a table of kilobytes.
    const MAX_UNICODE_CLASSES: usize = 1000;

    pub fn new(source: &str) -> Result<Regex, RegexError> {
        let too_large = || RegexError::too_large(source, "it compiles to more than the limit of 10 MiB");
        Regex::compile(Regex::parse(source)?, WhichCaptures::All).ok_or_else(too_large)
    }

    pub fn parse(source: &str) -> Result<Hir, RegexError> {
        if source.len() > Self::MAX_LENGTH {
            return Err(RegexError::too_large(source, "it is longer than the limit of 256 KiB"));
        }
        if source.matches(r"\p").chain(source.matches(r"\P")).count() > Self::MAX_UNICODE_CLASSES {
            return Err(RegexError::too_large(source, "it has more than the limit of 1,000 Unicode classes"));
        }
        let mut tree = ast::parse::ParserBuilder::new().nest_limit(100).build().parse(source)?;
        make_ascii(&mut tree);
        Ok(hir::translate::Translator::new().translate(source, &tree)?)
    }

    /// One that finds what any of these does, and has no groups. `None` if it would be too large.
    pub fn any_of(alternatives: Vec<Hir>) -> Option<Regex> {
        Regex::compile(Hir::alternation(alternatives), WhichCaptures::Implicit)
    }

    fn compile(hir: Hir, groups: WhichCaptures) -> Option<Regex> {
        let config = meta::Config::new().nfa_size_limit(Some(Self::MAX_SIZE)).which_captures(groups);
        let compiled = meta::Builder::new().configure(config).build_from_hir(&hir).ok()?;
        Some(Regex { width: width(&hir), hir: Arc::new(hir), compiled: Arc::new(compiled) })
    }

    /// An estimate of what a search costs. A narrow expression runs as a lazy DFA. A wide one is likely to overflow the
    /// DFA's cache, and then each byte costs a step for each state that the search is in.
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

impl RegexError {
    fn too_large(source: &str, cause: &str) -> RegexError {
        RegexError { kind: RegexErrorKind::TooLarge, cause: cause.into(), place: 0..source.len() }
    }
}

impl From<ast::Error> for RegexError {
    fn from(error: ast::Error) -> RegexError {
        let kind = match error.kind() {
            ast::ErrorKind::UnsupportedLookAround | ast::ErrorKind::UnsupportedBackreference => {
                RegexErrorKind::NeedsBacktracking
            }
            _ => RegexErrorKind::Invalid,
        };
        RegexError { kind, cause: error.kind().to_string(), place: byte_range(error.span()) }
    }
}

impl From<hir::Error> for RegexError {
    fn from(error: hir::Error) -> RegexError {
        RegexError { kind: RegexErrorKind::Invalid, cause: error.kind().to_string(), place: byte_range(error.span()) }
    }
}

fn byte_range(span: &ast::Span) -> Range<usize> {
    span.start.offset..span.end.offset
}

/// About how many automaton states a search can be in at once. Alternatives add little, as few fit the same text.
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
        Ast::Alternation(alternation) => {
            for part in &mut alternation.asts {
                make_ascii(part);
            }
        }
        Ast::Concat(concatenation) => {
            for part in &mut concatenation.asts {
                make_ascii(part);
            }
        }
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
        ast::ClassSetItem::Union(union) => {
            for member in &mut union.items {
                make_item_ascii(member);
            }
        }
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
