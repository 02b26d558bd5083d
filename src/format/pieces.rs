//! The tokens and comments of a file, each with the part that it plays. A token alone does not tell that: a keyword can
//! be a name, and `+` a repetition or a sum.

use unicode_width::UnicodeWidthStr;

use crate::syntax::tree::{
    Atom, ClauseKind, Expr, ExprKind, File, Item, ItemKind, KeyPart, OneOf, Output, Pattern, Prefix, Step, StepKind,
    Suffix, TableClause, TableSource,
};
use crate::syntax::{Span, Token, lex};

pub struct Piece<'s> {
    pub token: Token,
    pub text: &'s str,
    start: u32,
    /// How many line ends the author put before it.
    pub line_ends: usize,
    pub role: Role,
    /// No space goes before it.
    pub is_joined: bool,
    /// A line that is too long may be broken before it.
    pub break_point: Option<Binding>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Other,
    /// The first token of an item that has this many pieces.
    ItemStart(usize),
    /// The `where` of an `event`, or the `=` of a `let`.
    BeforeValue,
    /// `by`
    BeforeKey,
    OpenBody,
    /// `match`, `emit` and so on.
    ClauseKeyword,
    /// The name of a setting in an `input` block.
    Setting,
    CloseBody,
}

/// From the loosest to the tightest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Binding {
    Suffix,
    Comma,
    Connective,
    Or,
    And,
}

impl Piece<'_> {
    pub fn is_comment(&self) -> bool {
        self.token == Token::Comment
    }

    /// Of its first line, since a text in quotes can have several.
    pub fn width(&self) -> usize {
        self.text.lines().next().unwrap_or_default().width()
    }
}

/// `tree` is that of `text`, which has no syntax error.
pub fn of<'s>(text: &'s str, tree: &File<'s>) -> Vec<Piece<'s>> {
    let mut pieces = Pieces { text, all: with_plain_spacing(text, tree) };
    for item in &tree.items {
        pieces.item(item);
    }
    pieces.all
}

/// With the spacing that follows from the tokens alone.
fn with_plain_spacing<'s>(text: &'s str, tree: &File<'s>) -> Vec<Piece<'s>> {
    use Token::*;
    let mut lexemes = lex(text);
    lexemes.extend(tree.comments.iter().map(|comment| (comment.span.start, Comment, comment.span.end)));
    lexemes.sort_by_key(|&(start, ..)| start);
    let mut pieces = Vec::new();
    let (mut last_token, mut last_end) = (Invalid, 0);
    for (start, token, end) in lexemes {
        let written = &text[start as usize..end as usize];
        let is_joined = matches!(token, CloseParen | CloseBracket | Comma | Dot | Colon)
            || matches!(last_token, OpenParen | OpenBracket | Dot);
        pieces.push(Piece {
            token,
            text: if token == Comment { written.trim_end() } else { written },
            start,
            line_ends: text[last_end..start as usize].matches('\n').count(),
            role: Role::Other,
            is_joined,
            break_point: (last_token == Comma && !is_joined).then_some(Binding::Comma),
        });
        last_end = end as usize;
        if token != Comment {
            last_token = token;
        }
    }
    pieces
}

struct Pieces<'s> {
    text: &'s str,
    all: Vec<Piece<'s>>,
}

impl<'s> Pieces<'s> {
    fn index_at(&self, offset: u32) -> usize {
        self.all.partition_point(|piece| piece.start < offset)
    }

    /// The first token that starts at `offset` or later.
    fn token_from(&mut self, offset: u32) -> &mut Piece<'s> {
        let index = self.index_at(offset);
        self.all[index..].iter_mut().find(|piece| !piece.is_comment()).expect("the grammar has a token there")
    }

    fn token_before(&mut self, offset: u32) -> &mut Piece<'s> {
        let index = self.index_at(offset);
        self.all[..index].iter_mut().rfind(|piece| !piece.is_comment()).expect("the grammar has a token there")
    }

    fn pieces_in(&mut self, span: Span) -> &mut [Piece<'s>] {
        let range = self.index_at(span.start)..self.index_at(span.end);
        &mut self.all[range]
    }

    fn item(&mut self, item: &Item<'s>) {
        let pieces = self.pieces_in(item.span);
        pieces[0].role = Role::ItemStart(pieces.len());
        match &item.kind {
            ItemKind::Event(_, value) | ItemKind::Let(_, value) => {
                self.token_before(value.span.start).role = Role::BeforeValue;
                self.expression(value);
            }
            ItemKind::Input(block) => {
                self.body(item.span);
                for (name, value) in &block.settings {
                    self.token_from(name.span.start).role = Role::Setting;
                    self.expression(value);
                }
            }
            ItemKind::Rule(rule) => {
                self.key(rule.name.span, &rule.key);
                let open = self.body(item.span);
                self.token_from(open + 1).role = Role::ClauseKeyword;
                self.pattern(&rule.pattern);
                for clause in &rule.clauses {
                    self.token_from(clause.keyword.span.start).role = Role::ClauseKeyword;
                    self.clause(&clause.kind);
                }
            }
            ItemKind::Table(table) => {
                self.key(table.name.span, &table.key);
                let open = self.body(item.span);
                self.token_from(open + 1).role = Role::ClauseKeyword;
                self.table_source(&table.source);
            }
            ItemKind::BrokenLet(_) => {}
        }
    }

    /// Marks the item's braces, and gives the offset of the opening one.
    fn body(&mut self, item: Span) -> u32 {
        self.token_before(item.end).role = Role::CloseBody;
        let open = self.pieces_in(item).iter_mut().find(|piece| piece.token == Token::OpenBrace);
        let open = open.expect("the item has a body");
        open.role = Role::OpenBody;
        open.start
    }

    fn key(&mut self, name: Span, key: &[KeyPart<'s>]) {
        if !key.is_empty() {
            self.token_from(name.end).role = Role::BeforeKey;
        }
        for part in key {
            match part {
                KeyPart::Field(path) => {
                    self.join_square_brackets(path.span);
                    path.key.iter().for_each(|part| self.expression(part));
                }
                KeyPart::Computed(_, value) => self.expression(value),
            }
        }
    }

    fn clause(&mut self, clause: &ClauseKind<'s>) {
        match clause {
            ClauseKind::Select(_) | ClauseKind::Report(_) => {}
            ClauseKind::Suppress(suppress) => suppress.until.iter().for_each(|events| self.one_of(events)),
            ClauseKind::Emit(outputs) => self.outputs(outputs),
        }
    }

    fn table_source(&mut self, source: &TableSource<'s>) {
        let TableSource::Events { events, clauses, .. } = source else { return };
        self.one_of(events);
        // Until the `emit`, these carry on the `from`, as they would a `match`.
        let mut is_after_emit = false;
        for (keyword, clause) in clauses {
            is_after_emit |= matches!(clause, TableClause::Emit(_));
            let keyword = self.token_from(keyword.span.start);
            if is_after_emit {
                keyword.role = Role::ClauseKeyword;
            } else {
                keyword.break_point = Some(Binding::Suffix);
            }
            match clause {
                TableClause::Within(_) | TableClause::Keep(_) => {}
                TableClause::Unless(events) => self.one_of(events),
                TableClause::Emit(outputs) => self.outputs(outputs),
            }
        }
    }

    fn outputs(&mut self, outputs: &[Output<'s>]) {
        for output in outputs {
            self.expression(&output.value);
        }
    }

    fn pattern(&mut self, pattern: &Pattern<'s>) {
        for (connective, _) in &pattern.rest {
            self.token_from(connective.span.start).break_point = Some(Binding::Connective);
        }
        for step in pattern.steps() {
            self.step(step);
        }
        for suffix in &pattern.suffixes {
            let keyword = match suffix {
                Suffix::Within(limit) => {
                    self.expression(&limit.value);
                    self.token_from(limit.span.start)
                }
                Suffix::Unless(events) => {
                    self.one_of(events);
                    self.token_before(events.span().start)
                }
                Suffix::Where(condition) => {
                    self.expression(condition);
                    self.token_before(condition.span.start)
                }
            };
            keyword.break_point = Some(Binding::Suffix);
        }
    }

    fn step(&mut self, step: &Step<'s>) {
        match &step.kind {
            StepKind::Atom(_, atom) => self.atom(atom),
            StepKind::Group(pattern) => self.pattern(pattern),
            StepKind::Not(events) => self.one_of(events),
            StepKind::Wait(timed) | StepKind::WaitUntil(timed) => self.expression(&timed.value),
        }
        if let Some(repeat) = &step.repeat {
            for piece in self.pieces_in(repeat.span) {
                (piece.is_joined, piece.break_point) = (true, None);
            }
        }
        if let Some((_, timed)) = &step.lasting {
            self.expression(&timed.value);
        }
    }

    fn one_of(&mut self, events: &OneOf<'s>) {
        match events {
            OneOf::Atom(atom) => self.atom(atom),
            OneOf::Group(pattern, _) => self.pattern(pattern),
        }
    }

    fn atom(&mut self, atom: &Atom<'s>) {
        let Some(condition) = &atom.condition else { return };
        // `wait (x)` is a timer, and `wait(x)` an event of the type `wait`.
        let is_named_wait = atom.name.as_ref().is_some_and(|name| &self.text[name.span.range()] == "wait");
        let is_joined = !is_named_wait || self.text[atom.span.range()].starts_with("wait(");
        self.token_before(condition.span.start).is_joined = is_joined;
        self.expression(condition);
    }

    fn expression(&mut self, expression: &Expr<'s>) {
        expression.walk(&mut |expr| match &expr.kind {
            ExprKind::Path(path) => self.join_square_brackets(path.span),
            ExprKind::Call(name, _) => self.token_from(name.span.end).is_joined = true,
            ExprKind::Indexed(call, _) => self.token_from(call.span.end).is_joined = true,
            ExprKind::Prefixed(Prefix::Minus, _, operand) => self.token_from(operand.span.start).is_joined = true,
            ExprKind::And(operands) => self.break_between(operands, Binding::And),
            ExprKind::Or(operands) => self.break_between(operands, Binding::Or),
            _ => {}
        });
    }

    /// Those of the path itself, and not those of a list inside them.
    fn join_square_brackets(&mut self, path: Span) {
        let mut depth = 0;
        for piece in self.pieces_in(path) {
            match piece.token {
                Token::OpenBracket => {
                    piece.is_joined |= depth == 0;
                    depth += 1;
                }
                Token::CloseBracket => depth -= 1,
                _ => {}
            }
        }
    }

    fn break_between(&mut self, operands: &[Expr<'s>], binding: Binding) {
        for operand in &operands[1..] {
            self.token_before(operand.span.start).break_point = Some(binding);
        }
    }
}
