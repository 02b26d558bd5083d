//! Recognises the syntax that people bring from SQL, C, Python and other event languages.

use super::unexpected::{Explanation, Unexpected};
use crate::syntax::lexer::{Token, is_word, keyword};
use crate::syntax::{Diagnostic, Span, quote};

/// What is written, the operator that it stands for if the grammar expects that one, and its token.
const SYNONYMS: &[(&[&str], &str, Token)] = &[
    (&["="], ":", Token::Colon),
    (&["=", "===", "eq"], "==", Token::Equal),
    (&["<>", "!==", "≠", "ne"], "!=", Token::NotEqual),
    (&["=>", "≥"], ">=", Token::GreaterOrEqual),
    (&["=<", "≤"], "<=", Token::LessOrEqual),
    (&["=~", "~", "regexp", "rlike"], "matches", Token::Matches),
    (&["=>", "-->", "→", ">", "then"], "->", Token::Arrow),
    (&["&&", "and"], "&", Token::Ampersand),
    (&["||", "or"], "|", Token::Bar),
    (&["&&", "&"], "and", Token::And),
    (&["||", "|"], "or", Token::Or),
    (&[":=", "=="], "=", Token::Assign),
    (&["−", "–"], "-", Token::Minus),
    (&["pattern", "when"], "match", Token::Match),
    (&["match"], "from", Token::From),
    (&["if", "when", "having"], "where", Token::Where),
    (&["until"], "unless", Token::Unless),
];

impl Unexpected<'_, '_> {
    pub(super) fn common_mistake(&self) -> Option<Explanation> {
        self.keyword_in_capitals()
            .or_else(|| self.separator_after_clause())
            .or_else(|| self.repairable())
            .or_else(|| self.unrepairable().map(|diagnostic| (diagnostic, None)))
            .or_else(|| self.synonym())
    }

    fn after_value(&self) -> bool {
        self.expects("and") && !self.expects("name")
    }

    fn synonym(&self) -> Option<Explanation> {
        let text = self.text(0);
        let &(_, meant, token) = SYNONYMS.iter().find(|(spellings, meant, _)| {
            spellings.iter().any(|spelling| spelling.eq_ignore_ascii_case(text))
                && self.expects(meant)
                && !self.expects("name")
        })?;
        let message = format!("expected `{meant}`, found {}", quote(text));
        Some((self.error_for(0, message, meant), self.repair(0..1, Some(token))))
    }

    /// `NOT x` and `WAIT 5m` fail only at their second token, since the first could be a name.
    fn keyword_in_capitals(&self) -> Option<Explanation> {
        if self.token(-1) != Some(Token::Name) {
            return None;
        }
        let lower = self.text(-1).to_lowercase();
        let is_keyword = match lower.as_str() {
            "not" => self.text(0) == "any" || (is_word(self.text(0)) && keyword(self.text(0)).is_none()),
            "wait" => self.token(0) == Some(Token::Duration),
            _ => false,
        };
        if !is_keyword {
            return None;
        }
        let diagnostic = self.error_for(-1, "keywords are in lower case", &lower);
        Some((diagnostic, self.repair(-1..0, keyword(&lower))))
    }

    /// `A; emit x` fails only at `x`, since `emit` could be the name of a type. `A; }` fails at the brace.
    fn separator_after_clause(&self) -> Option<Explanation> {
        let offset = if matches!(self.token(-1), Some(Token::Select | Token::Report | Token::Suppress | Token::Emit)) {
            -2
        } else if self.token(0) == Some(Token::CloseBrace) {
            -1
        } else {
            return None;
        };
        let separator = self.text(offset);
        let is_stray = (separator == ";" && self.expects("(")) || (separator == "," && self.expects("name"));
        if !is_stray {
            return None;
        }
        let diagnostic = self.stray(offset, format!("a clause does not end in `{separator}`"));
        Some((diagnostic, self.repair(offset..offset + 1, None)))
    }

    /// Mistakes that one token added, removed or changed puts right.
    fn repairable(&self) -> Option<Explanation> {
        let text = self.text(0);
        let next_is_clause = matches!(self.text(1), "select" | "report" | "suppress" | "emit" | "}");
        let (diagnostic, replaced, with) = match text {
            "!" if self.expects("not") && self.expects("name") => {
                (self.error_for(0, "expected `not`, found `!`", "not"), 0..1, Some(Token::Not))
            }
            ";" | "," if self.expects("emit") && !self.expects("name") && (text == ";" || next_is_clause) => {
                (self.stray(0, format!("a clause does not end in `{text}`")), 0..1, None)
            }
            ";" if self.expects("private") && !self.expects("name") => {
                (self.stray(0, "an item does not end in `;`"), 0..1, None)
            }
            ":" if matches!(self.text(-1), "match" | "select" | "report" | "suppress" | "emit" | "by" | "within") => {
                (self.stray(0, format!("`{}` takes no colon", self.text(-1))), 0..1, None)
            }
            _ if self.expected == ["match"] && self.begins_pattern() => {
                let help = "write `match` before the pattern";
                let before = Span { end: self.span(0).start, ..self.span(0) };
                (
                    self.error(0, "a rule's body starts with `match`", help).fix(before, "match "),
                    0..0,
                    Some(Token::Match),
                )
            }
            _ if self.expected == ["constant"] && is_word(text) => (
                self.error_for(0, "a constant's name starts with `$`", &format!("${text}")),
                0..1,
                Some(Token::Constant),
            ),
            _ if self.expects(",") && self.token(0) == Some(Token::Name) && self.token(1) == Some(Token::Colon) => {
                let help = format!("add `,` after {}", quote(self.text(-1)));
                let error = self.error(0, format!("a comma is missing before {}", quote(text)), help);
                (error.fix(self.after(-1), ","), 0..0, Some(Token::Comma))
            }
            _ => return None,
        };
        Some((diagnostic, self.repair(replaced, with)))
    }

    /// Whether the token starts a pattern, and is not a misspelling or synonym of `match` with a step after it.
    fn begins_pattern(&self) -> bool {
        match self.token(0) {
            Some(Token::Name) => self.token(1) != Some(Token::Name) && !self.text(0).eq_ignore_ascii_case("match"),
            Some(Token::OpenParen | Token::Not | Token::Any) => true,
            _ => false,
        }
    }

    /// Mistakes that need more than one token changed.
    fn unrepairable(&self) -> Option<Diagnostic> {
        let text = self.text(0);
        let after_step = self.expects("within") && !self.expects("name");
        let touches = self.index > 0 && self.span(-1).end == self.span(0).start;
        let (message, help): (&str, String) = match &*text.to_lowercase() {
            "==" | "!=" | "<" | "<=" | ">" | ">=" if self.after_value() => {
                ("comparisons do not chain", "join them with `and`, as in `1 < x and x < 5`".into())
            }
            "is" if self.after_value() => {
                ("there is no `is`", "test for a missing value with `not has(x)`, and for equality with `==`".into())
            }
            "between" if self.after_value() => ("there is no `between`", "write `x >= 1 and x <= 5`".into()),
            "!~" if self.after_value() => ("there is no `!~`", "write `not matches`".into()),
            "as" if self.after_value() => ("there is no `as`", "the name comes first, as in `emit n: count(a)`".into()),
            "as" if after_step => ("there is no `as`", "a label comes first, as in `a: Login`".into()),
            name @ ("contains" | "starts_with" | "ends_with") if self.after_value() => {
                ("this is a function, not an operator", format!("write `{name}(x, \"text\")`"))
            }
            "," if self.after_value() && self.in_parenthesised_list() => {
                ("a list goes in square brackets", "write `x in [1, 2]`".into())
            }
            "/" if matches!(self.text(-1), "matches" | "=~" | "~") => {
                ("a regular expression goes in quotes", "write `x matches '^a.*b$'`".into())
            }
            "->" | ";" | "|" | "&" if after_step && !self.expects("->") && !self.names_an_operator() => (
                "`within`, `unless` and `where` end a pattern",
                "put the part that they cover in parentheses, as in `(A -> B within 5m) -> C`".into(),
            ),
            "by" if (self.expects("emit") && !self.expects("name")) || (self.expected == ["match"] && text == "by") => {
                ("`by` goes before the rule's `{`", "write `rule Name by key { match … }`".into())
            }
            "where" if self.expects("keep") && !self.expects("name") && !self.expects("rule") => {
                ("a table has no `where`", "put the condition on its events, as in `from Charge(amount > 0)`".into())
            }
            "within" | "unless" | "where" if self.expects("emit") && !self.expects("within") && text != "WHERE" => {
                ("this belongs to the pattern", "move it up, to the end of the `match` clause".into())
            }
            "match" if self.expects("emit") && !self.expects("name") => {
                ("a rule has one `match`", "join the patterns with `->`, `|` or `&`, or write two rules".into())
            }
            _ if self.token(-1) == Some(Token::Until) && self.expected == ["("] => (
                "here `until` takes an instant, in parentheses",
                "write `until (o.due)`; to give up at an event, write `unless` and the event".into(),
            ),
            "until" if after_step && self.token(1) == Some(Token::OpenParen) && self.expects("for") => (
                "`until` goes only after a repetition, a `not` or `wait`",
                "for a deadline on a step, write `within (o.due - o.time)`".into(),
            ),
            "(" if self.expects("{") && self.expects(":") => {
                ("a key that is worked out needs a name", "write `by name: lower(user)`".into())
            }
            _ if self.token(0) == Some(Token::Name)
                && self.expects("duration")
                && self.expects("(")
                && !self.expects("name") =>
            {
                ("a limit that reads a field goes in parentheses", "write `for (o.days * 1d)`".into())
            }
            "(" if self.token(-1) == Some(Token::Colon) => {
                ("a label goes on one event, not on a pattern", "label each, as in `(x: A | x: B)`".into())
            }
            ":" if matches!(self.token(-2), Some(Token::Not | Token::Unless)) => {
                ("an event that is never taken has no label", "remove the label".into())
            }
            ")" if self.token(-1) == Some(Token::OpenParen) && self.expects("text") => {
                ("these parentheses are empty", "remove them, or put a condition inside".into())
            }
            "[" if after_step => ("a condition goes in parentheses", "write `Login(user == \"root\")`".into()),
            "@" | "-" | ":" | "/" if text == "@" || (touches && is_word(self.text(-1)) && is_word(self.text(1))) => (
                "a name with this character needs backticks",
                format!("write it with its backticks: `{}`", self.odd_name()),
            ),
            _ if self.token(0) == Some(Token::Text) && self.expects("name") && !self.expects("text") => {
                ("a name goes in backticks, not in quotes", format!("write it with its backticks: `{}`", shorten(text)))
            }
            _ if keyword(text).is_some() && self.expects("name") && self.token(1) == Some(Token::Dot) => {
                ("this keyword cannot begin a name", format!("write it with its backticks: `{text}`"))
            }
            _ => return None,
        };
        Some(self.error(0, message, help))
    }

    /// `where a & b` more likely means `and` than a pattern that goes on.
    fn names_an_operator(&self) -> bool {
        self.after_value() && matches!(self.text(0), "|" | "&")
    }

    fn in_parenthesised_list(&self) -> bool {
        let opening = (1..=self.index.min(8) as isize).find(|&back| self.token(-back) == Some(Token::OpenParen));
        opening.is_some_and(|back| self.text(-back - 1).eq_ignore_ascii_case("in"))
    }

    /// The run of touching tokens around this one.
    fn odd_name(&self) -> &str {
        let start = self.span(if self.text(0) == "@" { 0 } else { -1 }).start as usize;
        let rest = &self.file.text[start..];
        let end = rest.find(|character: char| !character.is_alphanumeric() && !"_@-:/".contains(character));
        shorten(&rest[..end.unwrap_or(rest.len())])
    }
}

fn shorten(name: &str) -> &str {
    name[..name.floor_char_boundary(80)].trim_matches(['"', '\''])
}
