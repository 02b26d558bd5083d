//! Regular expressions, with limits on their size and an estimate of their cost.

use std::ops::Range;
use std::sync::Arc;

use regex_automata::meta;
use regex_automata::nfa::thompson::WhichCaptures;
use regex_syntax::ast;
use regex_syntax::hir::{self, Hir, HirKind};

use super::regex_classes::simplify_classes;

#[derive(Clone, Debug)]
pub struct Regex {
    /// Its alternatives. Their syntax trees are not kept, since those take more memory than the automata.
    sources: Arc<[Box<str>]>,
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

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tuning {
    Speed,
    /// For one of very many. It has no scanner for its own literals, since the rule index scans for those of all.
    Size,
}

impl RegexMemory {
    /// The bytes used, with the caches of searches, which grow to about the size of the automata.
    pub fn in_use(&self) -> usize {
        2 * self.used
    }

    /// What to compile the next expression for.
    pub fn tuning(&self) -> Tuning {
        if self.used > 4 << 20 { Tuning::Size } else { Tuning::Speed }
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

    pub fn new(source: &str, tuning: Tuning) -> Result<Regex, RegexError> {
        let too_large = || RegexError::too_large(source, "it compiles to more than the limit of 10 MiB");
        Regex::compile(&[source], &Regex::parse(source)?, WhichCaptures::All, tuning).ok_or_else(too_large)
    }

    fn parse(source: &str) -> Result<Hir, RegexError> {
        if source.len() > Self::MAX_LENGTH {
            return Err(RegexError::too_large(source, "it is longer than the limit of 256 KiB"));
        }
        if source.matches(r"\p").chain(source.matches(r"\P")).count() > Self::MAX_UNICODE_CLASSES {
            return Err(RegexError::too_large(source, "it has more than the limit of 1,000 Unicode classes"));
        }
        let mut tree = ast::parse::ParserBuilder::new().nest_limit(100).build().parse(source)?;
        simplify_classes(&mut tree);
        Ok(hir::translate::Translator::new().translate(source, &tree)?)
    }

    /// One that finds what any of these does, and has no groups. `None` if one is bad, or it would be too large.
    pub fn any_of(sources: &[&str], tuning: Tuning) -> Option<Regex> {
        let alternatives = sources.iter().map(|source| Regex::parse(source).ok()).collect::<Option<_>>()?;
        Regex::compile(sources, &Hir::alternation(alternatives), WhichCaptures::Implicit, tuning)
    }

    fn compile(sources: &[&str], hir: &Hir, groups: WhichCaptures, tuning: Tuning) -> Option<Regex> {
        let config = meta::Config::new().nfa_size_limit(Some(Self::MAX_SIZE)).which_captures(groups);
        let config = config.auto_prefilter(tuning == Tuning::Speed).dfa(tuning == Tuning::Speed);
        let compiled = meta::Builder::new().configure(config).build_from_hir(hir).ok()?;
        let sources = sources.iter().map(|&source| source.into()).collect();
        Some(Regex { width: width(hir), sources, compiled: Arc::new(compiled) })
    }

    pub fn hir(&self) -> Hir {
        let parsed = |source: &str| Regex::parse(source).expect("it was parsed before");
        Hir::alternation(self.sources.iter().map(|source| parsed(source)).collect())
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
