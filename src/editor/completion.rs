//! What can be written at the cursor. The item that is being typed seldom parses, so it is read as tokens, and the
//! grammar is asked what may come next.

use std::collections::BTreeSet;

use super::definitions::DefinitionKind;
use super::names::Symbol;
use super::{Analysis, keywords};
use crate::compile::check::{REPORTS, RESERVED, SELECTS, SETTINGS, SYSTEM_TYPES, known_functions};
use crate::compile::settings::Format;
use crate::syntax::{Lexeme, Span, Token, expected_after, keyword, lex_with_comments, spell_dotted, starts_item};

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Completion {
    pub kind: CompletionKind,
    pub text: String,
    pub detail: Option<String>,
    /// In Markdown.
    pub documentation: Option<&'static str>,
}

/// In the order that they are offered.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum CompletionKind {
    Label,
    Field,
    Type,
    Constant,
    Function,
    Keyword,
}

impl Analysis {
    /// The text that a completion replaces, and the completions.
    pub fn completions(&self, file: u32, offset: u32) -> (Span, Vec<Completion>) {
        let text = self.sources.text(file);
        let mut typed = Span { file, start: offset, end: offset };
        let mut tokens = Vec::new();
        for (start, token, end) in lex_with_comments(text) {
            let written = &text[start as usize..end as usize];
            if start < offset && offset <= end {
                if is_word(token, written) || token == Token::Constant || written == "$" {
                    typed.start = start;
                } else if offset < end || matches!(token, Token::Comment | Token::Invalid | Token::Number) {
                    return (typed, Vec::new());
                }
            }
            if token != Token::Comment {
                tokens.push((start, token, end));
            }
        }
        let cursor = tokens.partition_point(|&(start, ..)| start < typed.start);
        let is_item_start = |&index: &usize| starts_item(&tokens[index..]) || starts_line_as_item(text, tokens[index]);
        let first = (0..cursor).rev().find(is_item_start).unwrap_or(0);
        let end = (cursor..tokens.len()).find(is_item_start).unwrap_or(tokens.len());
        let (item, cursor) = (&tokens[first..end], cursor - first);
        let mut completer = Completer { analysis: self, text, item, cursor, found: BTreeSet::new() };
        if let Some(start) = completer.complete() {
            typed.start = start;
        }
        (typed, completer.found.into_iter().collect())
    }
}

fn is_word(token: Token, written: &str) -> bool {
    token == Token::Name || keyword(written).is_some()
}

fn starts_line_as_item(text: &str, (start, token, _): Lexeme) -> bool {
    use Token::*;
    matches!(token, Rule | Private | Table | Event | Let | Input) && text[..start as usize].ends_with('\n')
}

struct Completer<'a> {
    analysis: &'a Analysis,
    text: &'a str,
    item: &'a [Lexeme],
    /// How many of the item's tokens are before the word that is being typed.
    cursor: usize,
    found: BTreeSet<Completion>,
}

impl<'a> Completer<'a> {
    /// Gives an offset if the completions replace a dotted name that starts there, and not just its last word.
    fn complete(&mut self) -> Option<u32> {
        if self.token_before(self.cursor) == Some(Token::Dot) {
            let (first, _) = self.name_ending_before(self.cursor - 1);
            if self.is_step(&expected_after(self.text, &self.item[..first]), first) {
                self.add_types();
                return Some(self.item[first].0);
            }
            self.add_fields_after_dot();
            return None;
        }
        let expected = expected_after(self.text, &self.item[..self.cursor]);
        let expects = |terminal: &str| expected.iter().any(|other| other == terminal);
        let before = self.token_before(self.cursor);
        if expects("constant") && before != Some(Token::Let) {
            self.add_definitions(DefinitionKind::Constant);
        }
        if !expects("name") {
            self.add_keywords(expected.iter().map(String::as_str), expects("and"));
        } else if self.is_in_input_block() {
            self.add_settings();
        } else if expects("number") && expects("text") {
            self.add_values();
        } else if self.is_step(&expected, self.cursor) {
            self.add_types();
            self.add_keywords(step_keywords(before).iter().copied(), false);
        } else {
            self.add_after_keyword(before?);
        }
        None
    }

    fn token_before(&self, index: usize) -> Option<Token> {
        self.item[..index].last().map(|&(_, token, _)| token)
    }

    fn written(&self, index: usize) -> &'a str {
        let (start, _, end) = self.item[index];
        &self.text[start as usize..end as usize]
    }

    fn word(&self, index: usize) -> Option<&'a str> {
        let &(_, token, _) = self.item.get(index)?;
        Some(self.written(index)).filter(|written| is_word(token, written)).map(|word| word.trim_matches('`'))
    }

    /// The dotted name whose last word is just before `end`, and the index of its first.
    fn name_ending_before(&self, end: usize) -> (usize, String) {
        let mut first = end.saturating_sub(1);
        while first >= 2 && self.item[first - 1].1 == Token::Dot && self.word(first - 2).is_some() {
            first -= 2;
        }
        (first, self.name_from(first, end))
    }

    fn name_from(&self, first: usize, end: usize) -> String {
        let indices =
            (first..end).step_by(2).take_while(|&index| index == first || self.item[index - 1].1 == Token::Dot);
        indices.map_while(|index| self.word(index)).collect::<Vec<_>>().join(".")
    }

    /// Whether the type of an event can stand at `index`, where the grammar has these terminals.
    fn is_step(&self, expected: &[String], index: usize) -> bool {
        let expects = |terminal: &str| expected.iter().any(|other| other == terminal);
        expects("name") && !expects("number") && (expects("(") || self.token_before(index) == Some(Token::Colon))
    }

    fn is_in_input_block(&self) -> bool {
        self.item.first().is_some_and(|&(_, token, _)| token == Token::Input)
    }

    /// Each label of the item, with the type of its event.
    fn labels(&self) -> Vec<(&'a str, String)> {
        let is_colon = |index: usize| self.item.get(index).is_some_and(|&(_, token, _)| token == Token::Colon);
        let body = self.item.iter().position(|&(_, token, _)| token == Token::OpenBrace).unwrap_or(self.item.len());
        let pattern =
            (body..self.item.len()).take_while(|&index| self.item[index].1 != Token::Emit || is_colon(index + 1));
        let labelled = pattern.filter(|&index| is_colon(index + 1));
        labelled.filter_map(|index| Some((self.word(index)?, self.name_from(index + 2, self.item.len())))).collect()
    }

    /// The bracket of this kind that is still open at `end`.
    fn open_bracket_before(&self, end: usize, open: Token, close: Token) -> Option<usize> {
        let mut depth = 0;
        self.item[..end].iter().rposition(|&(_, token, _)| {
            depth += i32::from(token == close) - i32::from(token == open);
            depth < 0
        })
    }

    /// The defined types that a plain field may be read from: that of the step whose condition has the cursor, or else
    /// all those of the item.
    fn types_of_this(&self) -> Vec<String> {
        let is_defined = |name: &String| self.analysis.definitions.kind_of(name).is_some();
        let mut end = self.cursor;
        let mut is_in_step = false;
        while let Some(open) = self.open_bracket_before(end, Token::OpenParen, Token::CloseParen) {
            let (first, name) = self.name_ending_before(open);
            if is_defined(&name) {
                return vec![name];
            }
            is_in_step |= !name.is_empty() && self.is_step(&expected_after(self.text, &self.item[..first]), first);
            end = open;
        }
        let body = self.item.iter().position(|&(_, token, _)| token == Token::OpenBrace).filter(|_| !is_in_step);
        let names =
            (body.unwrap_or(self.item.len())..self.item.len()).map(|index| self.name_from(index, self.item.len()));
        names
            .filter(|name| is_defined(name) && self.analysis.definitions.kind_of(name) != Some(DefinitionKind::Table))
            .collect()
    }

    fn add(&mut self, kind: CompletionKind, text: impl Into<String>, detail: Option<String>) {
        self.found.insert(Completion { kind, text: text.into(), detail, documentation: None });
    }

    /// Passes over the words that are not keywords.
    fn add_keywords<'w>(&mut self, words: impl Iterator<Item = &'w str>, may_be_operator: bool) {
        for (word, token) in words.filter_map(|word| Some((word, keyword(word)?))) {
            let documentation = keywords::meaning(token, may_be_operator).or(keywords::meaning(token, false));
            self.found.insert(Completion {
                kind: CompletionKind::Keyword,
                text: word.into(),
                detail: None,
                documentation,
            });
        }
    }

    fn add_words(&mut self, words: impl IntoIterator<Item = &'static str>) {
        for word in words {
            self.add(CompletionKind::Keyword, word, None);
        }
    }

    fn add_definitions(&mut self, wanted: DefinitionKind) {
        for (name, _) in self.analysis.definitions.names().filter(|&(_, kind)| kind == wanted) {
            match wanted {
                DefinitionKind::Constant => self.add(CompletionKind::Constant, name, None),
                DefinitionKind::Rule => self.add(CompletionKind::Type, spell_dotted(name), Some("rule".into())),
                DefinitionKind::Table => self.add(CompletionKind::Type, spell_dotted(name), Some("table".into())),
                DefinitionKind::Event => self.add(CompletionKind::Type, spell_dotted(name), Some("event".into())),
            }
        }
    }

    /// With the types of the input that other rules name.
    fn add_types(&mut self) {
        for kind in [DefinitionKind::Rule, DefinitionKind::Table, DefinitionKind::Event] {
            self.add_definitions(kind);
        }
        let Analysis { names, definitions, sources, .. } = self.analysis;
        let item_start = self.item.first().map(|&(start, ..)| start);
        let item_end = self.item.last().map(|&(.., end)| end);
        for name in &names.all {
            let is_own = std::ptr::eq(sources.text(name.span.file), self.text)
                && (item_start..item_end).contains(&Some(name.span.start));
            if let Symbol::Type(kind) = &name.symbol
                && definitions.kind_of(kind).is_none()
                && !is_own
            {
                self.add(CompletionKind::Type, spell_dotted(kind), None);
            }
        }
        for kind in SYSTEM_TYPES {
            self.add(CompletionKind::Type, kind, None);
        }
    }

    fn add_fields_of(&mut self, types: &[String]) {
        for kind in types {
            for field in self.analysis.definitions.fields_of(kind) {
                self.add(CompletionKind::Field, spell_dotted(&field.name), Some(format!("from {kind}")));
            }
        }
    }

    fn add_fields_after_dot(&mut self) {
        let mut end = self.cursor - 1;
        if self.token_before(end) == Some(Token::CloseBracket) {
            end = self.open_bracket_before(end - 1, Token::OpenBracket, Token::CloseBracket).unwrap_or(0);
        }
        let (_, name) = self.name_ending_before(end);
        let mut types: Vec<String> =
            self.labels().into_iter().filter(|(label, _)| *label == name).map(|(_, kind)| kind).collect();
        if self.analysis.definitions.kind_of(&name) == Some(DefinitionKind::Table) {
            types.push(name);
        } else if name == "this" || name == "prev" {
            types.extend(self.types_of_this());
        } else if types.is_empty() {
            return;
        }
        self.add_fields_of(&types);
        RESERVED.iter().for_each(|&field| self.add(CompletionKind::Field, field, None));
    }

    fn add_values(&mut self) {
        for (label, kind) in self.labels() {
            self.add(CompletionKind::Label, spell_dotted(label), Some(kind));
        }
        self.add_fields_of(&self.types_of_this());
        RESERVED.iter().for_each(|&field| self.add(CompletionKind::Field, field, None));
        self.add_definitions(DefinitionKind::Table);
        for function in known_functions() {
            let (text, detail, documentation) = (function.name.into(), Some(function.usage), Some(function.summary));
            self.found.insert(Completion { kind: CompletionKind::Function, text, detail, documentation });
        }
        self.add_keywords(["not", "true", "false"].into_iter(), true);
        self.add_words(["prev", "this"]);
    }

    fn add_settings(&mut self) {
        if self.token_before(self.cursor) != Some(Token::Colon) {
            self.add_words(SETTINGS.iter().copied());
        } else if self.word(self.cursor - 2) == Some("format") {
            self.add_words(Format::NAMED.iter().map(|&(name, _)| name));
        }
    }

    fn add_after_keyword(&mut self, keyword: Token) {
        match keyword {
            Token::Select => self.add_words(SELECTS.map(|(name, _)| name)),
            Token::Report => self.add_words(REPORTS.map(|(name, _)| name)),
            Token::Per => self.add_words(["week", "month"]),
            Token::By | Token::Comma => self.add_fields_of(&self.types_of_this()),
            _ => {}
        }
    }
}

/// Where a type can stand, the grammar takes any keyword as one. These are the keywords that are more than that there.
fn step_keywords(before: Option<Token>) -> &'static [&'static str] {
    match before {
        Some(Token::Until) => &["any", "quiet"],
        Some(Token::Not | Token::Unless | Token::From | Token::Colon) => &["any"],
        _ => &["any", "not", "wait"],
    }
}
