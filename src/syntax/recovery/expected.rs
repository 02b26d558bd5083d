//! Says what the grammar expected: a keyword, a closing bracket, or the rest of something unfinished.

use super::unexpected::{Explanation, Unexpected, starts_item};
use crate::syntax::lexer::{Token, keyword};
use crate::syntax::{Diagnostic, Span, nearest, quote};

impl Unexpected<'_, '_> {
    /// Something was left unfinished, so that the start of what follows was read as part of it.
    pub(super) fn cut_short(&self) -> Option<Diagnostic> {
        if self.index > 1 && self.token(-2) != Some(Token::Private) && starts_item(&self.tokens[self.index - 1..]) {
            let diagnostic =
                self.error(-2, format!("nothing follows {}", quote(self.text(-2))), "finish it, or remove it");
            return Some(diagnostic.also(self.span(-1), "the next item starts here"));
        }
        // A text that runs over lines and ends against this token was probably closed by another text's opening quote.
        let after_long_text = self.token(-1) == Some(Token::Text) && self.text(-1).contains('\n');
        if after_long_text && self.token(0).is_some() && self.span(-1).end == self.span(0).start {
            let opening = Span { end: self.span(-1).start + 1, ..self.span(-1) };
            return Some(
                Diagnostic::error("this quote is never closed", opening).help("add the closing ' on this line"),
            );
        }
        None
    }

    pub(super) fn misspelled_keyword(&self) -> Option<Explanation> {
        if self.token(0) != Some(Token::Name) {
            return None;
        }
        let text = self.text(0);
        let keywords = self.expected.iter().copied().filter(|terminal| keyword(terminal).is_some());
        let meant = nearest(text, keywords)?;
        let diagnostic = if text.eq_ignore_ascii_case(meant) {
            self.error_for(0, "keywords are in lower case", meant)
        } else {
            self.expected_something_else().respell(text, meant)
        };
        Some((diagnostic, self.repair(0..1, keyword(meant))))
    }

    /// A bracket that is still open where its item, or the bracket around it, ends.
    pub(super) fn unclosed_bracket(&self) -> Option<Diagnostic> {
        let mut open = Vec::new();
        for &(start, token, end) in &self.tokens[..self.index] {
            match token {
                Token::OpenParen => open.push((")", self.file.span(start, end))),
                Token::OpenBracket => open.push(("]", self.file.span(start, end))),
                Token::OpenBrace => open.push(("}", self.file.span(start, end))),
                Token::CloseParen | Token::CloseBracket | Token::CloseBrace => {
                    open.pop();
                }
                _ => {}
            }
        }
        let (closer, opened) = open.pop()?;
        let ends_something = matches!(self.text(0), "" | ")" | "]" | "}" | "->" | "emit" | "within");
        if !self.expects(closer) || !(ends_something || starts_item(&self.tokens[self.index..])) {
            return None;
        }
        let message = format!("expected `{closer}`, found {}", self.found());
        let help = format!("add `{closer}` after {}", quote(self.text(-1)));
        let error = self.error(0, message, help).also(opened, "this is never closed");
        // In `A(lower(u == "x")`, it may be the inner bracket that was left open.
        let inside = self.tokens[..self.index].iter().filter(|&&(start, ..)| start > opened.start);
        let is_certain =
            inside.map(|&(start, _, end)| &self.file.text[start as usize..end as usize]).all(|it| it != closer);
        Some(if is_certain { error.fix(self.after(-1), closer) } else { error })
    }

    pub(super) fn expected_something_else(&self) -> Diagnostic {
        let (expectation, help) = self.expectation();
        Diagnostic::error(format!("expected {expectation}, found {}", self.found()), self.span(0)).help(help)
    }

    /// What would have fitted, in a writer's terms, and how that is written.
    fn expectation(&self) -> (String, &'static str) {
        let fixed = |expectation: &str, help| (expectation.to_owned(), help);
        let lone = self.tokens.first().is_some_and(|&(_, token, _)| token == Token::LoneExpression);
        let is_table = self.tokens.first().is_some_and(|&(_, token, _)| token == Token::Table);
        if is_table && self.token(-1) == Some(Token::From) {
            fixed("an event's type or a file's name", self.example_of_item())
        } else if is_table && self.token(-1) == Some(Token::Text) && self.expected == ["}"] {
            fixed("`}`", "a table from a file has all the file's rows and columns, and takes no clauses")
        } else if self.expects("text") {
            fixed("a value", "a value is a field, a number, a \"text\", a [list], a $constant or a function's result")
        } else if self.expects("name") && self.expects("duration") && !self.expects("(") {
            fixed("a period", "a period is `week`, `month`, or a duration that divides a day, as in `15m`")
        } else if self.expects("name") && self.expects("(") {
            fixed("a step", "a step is an event's type, `any`, `not …`, `wait …` or a pattern in parentheses")
        } else if self.expects("name") {
            fixed("a name", "a name that is not a plain word goes in backticks, as in `Create Fine`")
        } else if self.expects("+") && self.expects("/") {
            let ends = [")", "]", "}"].into_iter().find(|closer| self.expects(closer));
            let expectation = ends.map_or("an operator".into(), |closer| format!("an operator or `{closer}`"));
            (expectation, "join conditions with `and` or `or`, and separate the items of a list with commas")
        } else if self.expects("->") {
            fixed("`->` or the end of the pattern", "join steps with `->`, `;`, `|` or `&`")
        } else if self.expects("rule") && self.expects("let") && !lone {
            fixed(
                "`rule`, `table`, `event`, `let` or `input`",
                "a rule is written `rule Name { match A -> B within 5m }`",
            )
        } else if self.expects("duration") {
            fixed("a duration", "a duration is a number and a unit, as in `30s`, `1.5h` or `1h30m`")
        } else if self.expects("number") {
            fixed("a whole number", "a count is written `{3}`, `{3,}` or `{0,3}`, and an index `[0]`")
        } else if self.expects("constant") {
            fixed("a constant's name", "a constant is written `let $limit = 100`")
        } else {
            let shown = self.expected.iter().filter(|terminal| ![".", "["].contains(terminal));
            let shown: Vec<String> = shown.take(8).map(|terminal| format!("`{terminal}`")).collect();
            (if shown.is_empty() { "nothing more".into() } else { shown.join(" or ") }, self.example_of_item())
        }
    }

    fn example_of_item(&self) -> &'static str {
        match self.tokens.first().map(|&(_, token, _)| token) {
            Some(Token::Input) => "settings are written `input { format: csv, time: created_at }`",
            Some(Token::Event) => "a declaration is written `event Name where CONDITION`",
            Some(Token::Table) => "a table is written `table Name by key { from e: Type within 1h  emit n: count(e) }`",
            Some(Token::Let) => "a constant is written `let $limit = 100`",
            Some(Token::LoneExpression) => "a condition is written as in `status >= 500 and user != \"root\"`",
            _ => "a rule is written `rule Name by key { match A -> B{3} within 5m  emit field }`",
        }
    }
}
