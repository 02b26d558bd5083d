//! Puts the pieces of a file on lines.

use unicode_width::UnicodeWidthStr;

use super::WIDTH;
use super::pieces::{Piece, Role};
use crate::syntax::Token;

const INDENT: usize = 2;
/// Lines are not indented to line up with a bracket that is further right than this.
const DEEPEST_COLUMN: usize = WIDTH / 2;

#[derive(Default)]
pub struct Line<'s> {
    /// With its indent.
    pub code: String,
    pub comment: Option<&'s str>,
    /// Spaces between the code and the comment, besides the usual one.
    pub comment_padding: usize,
    /// If the line is a whole item: its kind, and the offset in `code` of its `{`, `where` or `=`.
    pub anchor: Option<(Token, usize)>,
    /// The offset of such an item's `by`.
    pub key: Option<usize>,
}

impl Line<'_> {
    pub fn has_code(&self) -> bool {
        !self.code.trim_start().is_empty()
    }

    fn is_blank(&self) -> bool {
        !self.has_code() && self.comment.is_none()
    }

    pub fn to_text(&self) -> String {
        let gap = if self.has_code() && self.comment.is_some() { 1 + self.comment_padding } else { 0 };
        format!("{}{:gap$}{}\n", self.code, "", self.comment.unwrap_or_default())
    }
}

pub fn lines<'s>(pieces: &[Piece<'s>]) -> Vec<Line<'s>> {
    let mut lines: Vec<Line<'s>> = Vec::new();
    let mut is_after_block = false;
    let mut rest = pieces;
    while let Some(first) = rest.first() {
        let length = if let Role::ItemStart(length) = first.role { length } else { 1 };
        let taken;
        (taken, rest) = rest.split_at(length);
        if let Some(last) = lines.last_mut() {
            if first.is_comment() && first.line_ends == 0 {
                last.comment = Some(first.text);
                continue;
            }
            if first.line_ends > 1 || is_after_block {
                lines.push(Line::default());
            }
        }
        let own_lines = if first.is_comment() {
            vec![Line { comment: Some(first.text), ..Line::default() }]
        } else {
            item_lines(taken)
        };
        is_after_block = own_lines.len() > 1 && has_body(taken);
        if is_after_block {
            put_blank_line_above_comments(&mut lines);
        }
        lines.extend(own_lines);
    }
    lines
}

/// The comments just above an item belong to it.
fn put_blank_line_above_comments(lines: &mut Vec<Line<'_>>) {
    if let Some(above) = lines.iter().rposition(|line| line.has_code() || line.is_blank())
        && lines[above].has_code()
    {
        lines.insert(above + 1, Line::default());
    }
}

fn has_body(item: &[Piece<'_>]) -> bool {
    item.last().is_some_and(|last| last.role == Role::CloseBody)
}

/// An item stays on one line if it was written on one, and fits.
fn item_lines<'s>(item: &[Piece<'s>]) -> Vec<Line<'s>> {
    if item[1..].iter().all(|piece| piece.line_ends == 0 && !piece.text.contains('\n')) {
        let line = one_line(item);
        if line.code.width() <= WIDTH {
            return vec![line];
        }
    }
    let lines = Block::new(item).lines();
    if lines.len() == 1 && !lines[0].code.contains('\n') { vec![one_line(item)] } else { lines }
}

fn one_line<'s>(item: &[Piece<'s>]) -> Line<'s> {
    let mut line = Line { code: item[0].text.into(), ..Line::default() };
    let kind = if item[0].token == Token::Private { Token::Rule } else { item[0].token };
    for (before, piece) in item.iter().zip(&item[1..]) {
        line.code += match (before.role, piece.role) {
            (Role::OpenBody, Role::CloseBody) => "",
            (Role::OpenBody, _) => " ",
            (_, Role::ClauseKeyword) => "  ",
            _ if piece.is_joined => "",
            _ => " ",
        };
        match piece.role {
            Role::OpenBody | Role::BeforeValue if kind != Token::Input => line.anchor = Some((kind, line.code.len())),
            Role::BeforeKey => line.key = Some(line.code.len()),
            _ => {}
        }
        line.code += piece.text;
    }
    line
}

/// Lays out one item over several lines.
struct Block<'p, 's> {
    item: &'p [Piece<'s>],
    lines: Vec<Line<'s>>,
    /// Where the last line has got to, and where it, or its clause's text, began.
    column: usize,
    indent: usize,
    /// Each clause's keyword is padded to this.
    keyword_width: usize,
    /// The indent of a line that carries on the present clause, outside brackets.
    continuation: usize,
    brackets: Vec<OpenBracket>,
}

struct OpenBracket {
    /// The indents of a line that starts inside it, and of one that starts by closing it.
    inside: usize,
    closing: usize,
}

impl<'p, 's> Block<'p, 's> {
    fn new(item: &'p [Piece<'s>]) -> Block<'p, 's> {
        let keywords = item.iter().filter(|piece| piece.role == Role::ClauseKeyword);
        Block {
            item,
            lines: vec![Line::default()],
            column: 0,
            indent: 0,
            keyword_width: keywords.map(Piece::width).max().unwrap_or(0),
            continuation: 2 * INDENT,
            brackets: Vec::new(),
        }
    }

    fn lines(mut self) -> Vec<Line<'s>> {
        self.write(0, 0);
        let mut next_token = 0;
        for (index, piece) in self.item.iter().enumerate().skip(1) {
            // An item ends in a token.
            while next_token < index || self.item[next_token].is_comment() {
                next_token += 1;
            }
            if piece.is_comment() {
                if piece.line_ends > 0 {
                    let next = &self.item[next_token];
                    self.start_line(index, self.indent_of_comment_before(next));
                }
                self.last_line().comment = Some(piece.text);
            } else if self.must_start_line(index) || self.would_overflow(index) {
                self.start_line(index, self.indent_of(piece));
                self.write(index, 0);
            } else {
                self.write(index, self.gap_before(index));
            }
        }
        self.lines
    }

    fn last_line(&mut self) -> &mut Line<'s> {
        self.lines.last_mut().expect("a block starts with a line")
    }

    fn must_start_line(&self, index: usize) -> bool {
        let (before, piece) = (&self.item[index - 1], &self.item[index]);
        if before.is_comment() || matches!(piece.role, Role::ClauseKeyword | Role::Setting | Role::CloseBody) {
            return true;
        }
        let is_in_brackets = matches!(before.token, Token::OpenParen | Token::OpenBracket)
            || matches!(piece.token, Token::CloseParen | Token::CloseBracket);
        let belongs_with_before = matches!(before.role, Role::ItemStart(_) | Role::ClauseKeyword)
            || matches!(piece.role, Role::OpenBody | Role::BeforeValue)
            || (piece.is_joined && !is_in_brackets);
        piece.line_ends > 0 && !belongs_with_before
    }

    fn gap_before(&self, index: usize) -> usize {
        let before = &self.item[index - 1];
        match before.role {
            Role::ClauseKeyword => 1 + self.keyword_width - before.width(),
            _ => usize::from(!self.item[index].is_joined),
        }
    }

    /// Whether the piece is a break point, and what follows it, up to the next that is as loose, would pass the width.
    fn would_overflow(&self, first: usize) -> bool {
        let Some(binding) = self.item[first].break_point else { return false };
        let mut column = self.column;
        let mut depth = 0_isize;
        for (index, piece) in self.item.iter().enumerate().skip(first) {
            let is_as_loose = piece.break_point.is_some_and(|other| (depth, other) <= (0, binding));
            if index > first && (piece.is_comment() || is_as_loose || self.must_start_line(index)) {
                return false;
            }
            column += self.gap_before(index) + piece.width();
            if column > WIDTH || piece.text.contains('\n') {
                return column > WIDTH;
            }
            match piece.token {
                Token::OpenParen | Token::OpenBracket => depth += 1,
                Token::CloseParen | Token::CloseBracket => depth -= 1,
                _ => {}
            }
        }
        false
    }

    fn indent_of(&self, piece: &Piece<'_>) -> usize {
        match (piece.role, self.brackets.last()) {
            (Role::ClauseKeyword | Role::Setting, _) => INDENT,
            (Role::OpenBody | Role::CloseBody, _) => 0,
            (_, Some(open)) if matches!(piece.token, Token::CloseParen | Token::CloseBracket) => open.closing,
            (_, Some(open)) => open.inside,
            (_, None) => self.continuation,
        }
    }

    fn indent_of_comment_before(&self, next: &Piece<'_>) -> usize {
        match self.brackets.last() {
            Some(open) => open.inside,
            None if next.role == Role::CloseBody => INDENT,
            None => self.indent_of(next),
        }
    }

    /// Keeps one of the author's blank lines, except just inside the braces.
    fn start_line(&mut self, index: usize, indent: usize) {
        let (before, piece) = (&self.item[index - 1], &self.item[index]);
        if piece.line_ends > 1 && before.role != Role::OpenBody && piece.role != Role::CloseBody {
            self.lines.push(Line::default());
        }
        self.lines.push(Line { code: " ".repeat(indent), ..Line::default() });
        (self.column, self.indent) = (indent, indent);
    }

    fn write(&mut self, index: usize, gap: usize) {
        let piece = &self.item[index];
        let code = &mut self.last_line().code;
        code.extend(std::iter::repeat_n(' ', gap));
        code.push_str(piece.text);
        self.column = match piece.text.rsplit_once('\n') {
            Some((_, last_line)) => last_line.width(),
            None => self.column + gap + piece.text.width(),
        };
        match (piece.role, piece.token) {
            (Role::ClauseKeyword, _) => {
                self.continuation = INDENT + self.keyword_width + 1;
                self.indent = self.continuation;
            }
            (Role::BeforeValue, _) => self.continuation = self.indent_after(index, self.column + 1),
            (_, Token::OpenParen | Token::OpenBracket) => {
                let inside = self.indent_after(index, self.column);
                self.brackets.push(OpenBracket { inside, closing: self.indent });
            }
            (_, Token::CloseParen | Token::CloseBracket) => drop(self.brackets.pop()),
            _ => {}
        }
    }

    /// The lines after an opening piece line up with what follows it, which is at `column`. If the piece ends its line,
    /// they are indented by one step.
    fn indent_after(&self, index: usize, column: usize) -> usize {
        let ends_line = self.item[index + 1].is_comment() || self.must_start_line(index + 1);
        if ends_line || column > DEEPEST_COLUMN { self.indent + INDENT } else { column }
    }
}
