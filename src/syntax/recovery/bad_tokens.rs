//! Errors in single tokens: other languages' comments, unclosed quotes, and malformed numbers and durations.

use super::unexpected::{Explanation, Unexpected};
use crate::syntax::lexer::{CURLY_QUOTES, Token};
use crate::syntax::literal::{duration_help, respelled_duration};
use crate::syntax::{Diagnostic, Span, quote};

impl Unexpected<'_, '_> {
    pub(super) fn foreign_comment(&self) -> Option<Explanation> {
        let rest = &self.file.text[self.span(0).start as usize..];
        let opening = ["//", "/*", "-- "].into_iter().find(|opening| rest.starts_with(opening))?;
        let span = Span { end: self.span(0).start + 2, ..self.span(0) };
        let diagnostic = Diagnostic::error(format!("`{}` does not start a comment", opening.trim()), span)
            .help("a comment starts with `#` and runs to the end of the line");
        let diagnostic = if opening == "/*" { diagnostic } else { diagnostic.fix(span, "#") };
        // The lexer makes one token of a whole `//` or `/*` comment, but not of a `--` one.
        let repair = if self.token(0) == Some(Token::Invalid) { self.repair(0..1, None) } else { None };
        Some((diagnostic, repair))
    }

    pub(super) fn bad_literal(&self) -> Option<Explanation> {
        match self.token(0)? {
            Token::Name if self.token(-1) == Some(Token::Number) && self.expects("+") => self.spaced_duration(-1),
            Token::Number if self.wants_duration() => self.spaced_duration(0).or_else(|| Some(self.missing_unit())),
            Token::Invalid => self.invalid_token(),
            _ => None,
        }
    }

    fn wants_duration(&self) -> bool {
        self.expects("duration") && !self.expects("number")
    }

    fn missing_unit(&self) -> Explanation {
        let help = format!("add ns, us, ms, s, m, h or d, as in {}", quote(&format!("{}s", self.text(0))));
        (self.error(0, "this duration has no unit", help), self.repair(0..1, Some(Token::Duration)))
    }

    /// `5 minutes`, with the number at `offset`.
    fn spaced_duration(&self, offset: isize) -> Option<Explanation> {
        let span = self.span(offset).to(self.span(offset + 1));
        let duration = respelled_duration(&self.file.text[span.range()])?;
        let diagnostic = Diagnostic::error("a duration is written as one word", span);
        Some((diagnostic.write(&duration), self.repair(offset..offset + 2, Some(Token::Duration))))
    }

    fn invalid_token(&self) -> Option<Explanation> {
        let text = self.text(0);
        let replace_with = |meant: Token| {
            let fits = self.expects("text") || (self.wants_duration() && meant == Token::Duration);
            if fits { self.repair(0..1, Some(meant)) } else { None }
        };
        Some(match text.chars().next()? {
            '`' if text == "``" => (self.error(0, "this name is empty", "put a name between the backticks"), None),
            mark @ ('"' | '\'' | '`') => {
                (self.error(0, "this quote is never closed", format!("add the closing {mark} on this line")), None)
            }
            '$' => {
                (self.error(0, "a constant's name is missing", "a constant is `$` and a word, as in `$limit`"), None)
            }
            '0'..='9' if self.wants_duration() || respelled_duration(text).is_some() => {
                let message = format!("{} is not a duration", quote(text));
                let error = self.error(0, message, duration_help(text));
                // `3M` may be months.
                let error = match respelled_duration(text).filter(|_| !text.ends_with('M')) {
                    Some(duration) => error.fix(self.span(0), duration),
                    None => error,
                };
                (error, replace_with(Token::Duration))
            }
            '0'..='9' => {
                let help = "a number is plain digits, as in `1500` or `0.25`; text goes in \"quotes\", \
                            and an odd name in backticks";
                (self.error(0, format!("{} is not a number", quote(text)), help), replace_with(Token::Number))
            }
            mark if CURLY_QUOTES.contains(&mark) => {
                let help = "use straight quotes: \"…\" or '…'";
                let error = self.error(0, "these are typographic quotes", help);
                // A single one at the end may be an apostrophe.
                let error = match text.strip_prefix(['“', '„']).and_then(|rest| rest.strip_suffix(['”', '“', '"']))
                {
                    Some(inside) => error.fix(self.span(0), format!("\"{inside}\"")),
                    None => error,
                };
                (error, replace_with(Token::Text))
            }
            '\0'..='\x1f' | '\x7f'..='\u{9f}' | '\u{ad}' | '\u{200b}'..='\u{200f}' | '\u{202a}'..='\u{202e}' => {
                let message = format!("there is an invisible character here: {}", self.found());
                let error = self.error(0, message, "remove it; a rule file is plain UTF-8 text");
                (error.fix(self.span(0), ""), self.repair(0..1, None))
            }
            _ => return None,
        })
    }
}
