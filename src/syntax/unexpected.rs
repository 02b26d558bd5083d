//! Says what is wrong when a token does not fit the grammar.

use std::ops::Range;

use super::lexer::{CURLY_QUOTES, Lexeme, Token, keyword};
use super::literal::{duration_help, respelled_duration};
use super::parser::{Cursor, starts_item};
use super::{Diagnostic, Span, nearest, quote};

pub struct Unexpected<'s, 't> {
    pub at: Cursor<'s>,
    /// From the start of the item.
    pub tokens: &'t [Lexeme],
    /// Of the token that does not fit. At the end of the text it is past the last one.
    pub index: usize,
    /// The grammar's names for the tokens that would have fitted.
    pub expected: Vec<&'t str>,
}

/// A change to the tokens that makes them what their writer surely meant.
pub struct Repair {
    pub replaced: Range<usize>,
    pub with: Option<Token>,
}

pub type Explanation = (Diagnostic, Option<Repair>);

impl<'s> Unexpected<'s, '_> {
    pub fn explain(&self) -> Explanation {
        (self.foreign_comment())
            .or_else(|| self.cut_short().map(|diagnostic| (diagnostic, None)))
            .or_else(|| self.bad_literal())
            .or_else(|| self.habit())
            .or_else(|| self.misspelled_keyword())
            .unwrap_or_else(|| (self.unclosed().unwrap_or_else(|| self.plain()), None))
    }

    /// The token `offset` places after the one that does not fit.
    fn lexeme(&self, offset: isize) -> Option<Lexeme> {
        self.tokens.get(self.index.checked_add_signed(offset)?).copied()
    }

    pub fn token(&self, offset: isize) -> Option<Token> {
        self.lexeme(offset).map(|(_, token, _)| token)
    }

    /// Past the last token, the place just after it.
    pub fn span(&self, offset: isize) -> Span {
        let end = self.tokens.last().map_or(0, |&(.., end)| end);
        self.lexeme(offset).map_or(self.at.span(end, end), |(start, _, end)| self.at.span(start, end))
    }

    pub fn text(&self, offset: isize) -> &'s str {
        &self.at.text[self.span(offset).range()]
    }

    pub fn expects(&self, terminal: &str) -> bool {
        self.expected.contains(&terminal)
    }

    /// Replaces the tokens at these offsets.
    pub fn repair(&self, offsets: Range<isize>, with: Option<Token>) -> Option<Repair> {
        let index = |offset| self.index.saturating_add_signed(offset);
        Some(Repair { replaced: index(offsets.start)..index(offsets.end), with })
    }

    fn foreign_comment(&self) -> Option<Explanation> {
        let rest = &self.at.text[self.span(0).start as usize..];
        let opening = ["//", "/*", "-- "].into_iter().find(|opening| rest.starts_with(opening))?;
        let span = Span { end: self.span(0).start + 2, ..self.span(0) };
        let diagnostic = Diagnostic::error(format!("`{}` does not start a comment", opening.trim()), span)
            .help("a comment starts with `#` and runs to the end of the line");
        Some((diagnostic, self.repair(0..1, None).filter(|_| self.token(0) == Some(Token::Invalid))))
    }

    /// Something was left unfinished, and took the start of what follows for its own.
    fn cut_short(&self) -> Option<Diagnostic> {
        if self.index > 1 && self.token(-2) != Some(Token::Private) && starts_item(&self.tokens[self.index - 1..]) {
            let diagnostic = Diagnostic::error(format!("nothing follows {}", quote(self.text(-2))), self.span(-2));
            return Some(diagnostic.also(self.span(-1), "the next item starts here").help("finish it, or remove it"));
        }
        let opening = Span { end: self.span(-1).start + 1, ..self.span(-1) };
        let ran_on = self.text(-1).contains('\n') && self.span(-1).end == self.span(0).start;
        (self.token(-1) == Some(Token::Text) && ran_on && self.token(0).is_some())
            .then(|| Diagnostic::error("this quote is never closed", opening).help("add the closing ' on this line"))
    }

    fn bad_literal(&self) -> Option<Explanation> {
        let (text, span) = (self.text(0), self.span(0));
        let error = |message: &str, help: &str| Diagnostic::error(message, span).help(help);
        let wants_duration = self.expects("duration") && !self.expects("number");
        if self.token(0) == Some(Token::Name) && self.token(-1) == Some(Token::Number) {
            return self.spaced_duration(-1).filter(|_| self.expects("+"));
        }
        if self.token(0) == Some(Token::Number) && wants_duration {
            let help = format!("add ns, us, ms, s, m, h or d, as in {}", quote(&format!("{text}s")));
            let no_unit = (error("this duration has no unit", &help), self.repair(0..1, Some(Token::Duration)));
            return self.spaced_duration(0).or(Some(no_unit));
        }
        let (diagnostic, meant) = match text.chars().next().filter(|_| self.token(0) == Some(Token::Invalid))? {
            '`' if text == "``" => (error("this name is empty", "put a name between the backticks"), None),
            mark @ ('"' | '\'' | '`') => {
                (error("this quote is never closed", &format!("add the closing {mark} on this line")), None)
            }
            '$' => (error("a constant's name is missing", "a constant is `$` and a word, as in `$limit`"), None),
            '0'..='9' if wants_duration || respelled_duration(text).is_some() => {
                (error(&format!("{} is not a duration", quote(text)), &duration_help(text)), Some(Token::Duration))
            }
            '0'..='9' => {
                let help = "a number is plain digits, as in `1500` or `0.25`; text goes in \"quotes\", and an odd name in backticks";
                (error(&format!("{} is not a number", quote(text)), help), Some(Token::Number))
            }
            mark if CURLY_QUOTES.contains(&mark) => {
                (error("these are typographic quotes", "use straight quotes: \"…\" or '…'"), Some(Token::Text))
            }
            '\0'..='\x1f' | '\x7f'..='\u{9f}' | '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' => {
                let message = format!("there is an invisible character here: {}", self.found());
                return Some((error(&message, "remove it; a rule file is plain UTF-8 text"), self.repair(0..1, None)));
            }
            _ => return None,
        };
        let fits = self.expects("text") || wants_duration && meant == Some(Token::Duration);
        Some((diagnostic, meant.filter(|_| fits).and_then(|meant| self.repair(0..1, Some(meant)))))
    }

    /// `5 minutes`, with the number at `offset`.
    fn spaced_duration(&self, offset: isize) -> Option<Explanation> {
        let span = self.span(offset).to(self.span(offset + 1));
        let duration = respelled_duration(&self.at.text[span.range()])?;
        let diagnostic = Diagnostic::error("a duration is written as one word", span);
        Some((diagnostic.help(format!("write `{duration}`")), self.repair(offset..offset + 2, Some(Token::Duration))))
    }

    fn misspelled_keyword(&self) -> Option<Explanation> {
        let text = self.text(0);
        let keywords = self.expected.iter().copied().filter(|terminal| keyword(terminal).is_some());
        let meant = nearest(text, keywords).filter(|_| self.token(0) == Some(Token::Name))?;
        let diagnostic = match text.eq_ignore_ascii_case(meant) {
            true => Diagnostic::error("keywords are in lower case", self.span(0)).help(format!("write `{meant}`")),
            false => self.plain().help(format!("did you mean `{meant}`?")),
        };
        Some((diagnostic, self.repair(0..1, keyword(meant))))
    }

    /// A bracket that is still open where its item, or the bracket around it, ends.
    fn unclosed(&self) -> Option<Diagnostic> {
        let mut open = Vec::new();
        for &(start, token, end) in &self.tokens[..self.index] {
            match token {
                Token::OpenParen => open.push((")", self.at.span(start, end))),
                Token::OpenBracket => open.push(("]", self.at.span(start, end))),
                Token::OpenBrace => open.push(("}", self.at.span(start, end))),
                Token::CloseParen | Token::CloseBracket | Token::CloseBrace => drop(open.pop()),
                _ => {}
            }
        }
        let (closer, opened) = open.pop().filter(|(closer, _)| self.expects(closer))?;
        let ends_something = matches!(self.text(0), "" | ")" | "]" | "}" | "->" | "emit" | "within");
        (ends_something || starts_item(&self.tokens[self.index..])).then(|| {
            Diagnostic::error(format!("expected `{closer}`, found {}", self.found()), self.span(0))
                .also(opened, "this is never closed")
                .help(format!("add `{closer}` after {}", quote(self.text(-1))))
        })
    }

    fn found(&self) -> String {
        match self.text(0).chars().next() {
            None => "the end of the text".into(),
            Some(odd) if self.token(0) == Some(Token::Invalid) && !odd.is_ascii_graphic() => {
                format!("{} (U+{:04X})", quote(self.text(0)), odd as u32)
            }
            Some(_) => quote(self.text(0)),
        }
    }

    pub fn plain(&self) -> Diagnostic {
        let (wanted, help) = self.wanted();
        Diagnostic::error(format!("expected {wanted}, found {}", self.found()), self.span(0)).help(help)
    }

    /// What would have fitted, in a writer's terms, and how that is written.
    fn wanted(&self) -> (String, &'static str) {
        let fixed = |wanted: &str, help| (wanted.to_owned(), help);
        let lone = self.tokens.first().is_some_and(|&(_, token, _)| token == Token::LoneExpression);
        if self.expects("text") {
            fixed("a value", "a value is a field, a number, a \"text\", a [list], a $constant or a function's result")
        } else if self.expects("name") && self.expects("(") {
            fixed("a step", "a step is an event's type, `any`, `not …`, `wait …` or a pattern in parentheses")
        } else if self.expects("name") {
            fixed("a name", "a name that is not a plain word goes in backticks, as in `Create Fine`")
        } else if self.expects("+") && self.expects("/") {
            let ends = [")", "]", "}"].into_iter().find(|closer| self.expects(closer));
            let wanted = ends.map_or("an operator".into(), |closer| format!("an operator or `{closer}`"));
            (wanted, "join conditions with `and` or `or`, and separate the items of a list with commas")
        } else if self.expects("->") {
            fixed("`->` or the end of the pattern", "join steps with `->`, `;`, `|` or `&`")
        } else if self.expects("rule") && self.expects("let") && !lone {
            fixed("`rule`, `event`, `let` or `input`", "a rule is written `rule Name { match A -> B within 5m }`")
        } else if self.expects("duration") {
            fixed("a duration", "a duration is a number and a unit, as in `30s`, `1.5h` or `1h30m`")
        } else if self.expects("number") {
            fixed("a whole number", "a count is written `{3}`, `{3,}` or `{0,3}`, and an index `[0]`")
        } else if self.expects("constant") {
            fixed("a constant's name", "a constant is written `let $limit = 100`")
        } else {
            let shown = self.expected.iter().filter(|terminal| ![".", "["].contains(terminal));
            let shown: Vec<String> = shown.take(8).map(|terminal| format!("`{terminal}`")).collect();
            (if shown.is_empty() { "nothing more".into() } else { shown.join(" or ") }, self.shape_of_item())
        }
    }

    fn shape_of_item(&self) -> &'static str {
        match self.tokens.first().map(|&(_, token, _)| token) {
            Some(Token::Input) => "settings are written `input { format: csv, time: created_at }`",
            Some(Token::Event) => "a declaration is written `event Name where CONDITION`",
            Some(Token::Let) => "a constant is written `let $limit = 100`",
            Some(Token::LoneExpression) => "a condition is written as in `status >= 500 and user != \"root\"`",
            _ => "a rule is written `rule Name by key { match A -> B{3} within 5m  emit field }`",
        }
    }
}
