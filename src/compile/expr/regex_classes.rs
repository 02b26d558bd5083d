//! Replaces `\d`, `\s` and `\w` with small classes. Unicode's own are tables of kilobytes, and many times slower to run.

use regex_syntax::ast::{self, Ast, ClassSet, ClassSetItem};

/// With ASCII's, these make up `\w`. They are whole blocks of letters, and leave out those of punctuation and symbols.
const OTHER_LETTERS: [(char, char); 12] = [
    ('µ', 'µ'),
    ('À', 'Ö'),
    ('Ø', 'ö'),
    ('ø', '\u{1fff}'),
    ('\u{2c00}', '\u{2dff}'),
    ('\u{3005}', '\u{3007}'),
    ('\u{3040}', '\u{d7ff}'),
    ('\u{f900}', '\u{fdff}'),
    ('\u{fe70}', '\u{fefc}'),
    ('\u{ff66}', '\u{ffdc}'),
    ('\u{10000}', '\u{1efff}'),
    ('\u{20000}', '\u{3ffff}'),
];

pub fn simplify_classes(tree: &mut Ast) {
    simplify(tree, &mut true);
}

/// `is_unicode` is false where `(?-u)` is in force, which leaves `\w` to ASCII.
fn simplify(tree: &mut Ast, is_unicode: &mut bool) {
    match tree {
        Ast::Flags(set) => *is_unicode = set.flags.flag_state(ast::Flag::Unicode).unwrap_or(*is_unicode),
        Ast::ClassPerl(class) => *tree = without_case_folding(small_class(class, *is_unicode)),
        Ast::ClassBracketed(class) => simplify_set(&mut class.kind, *is_unicode),
        Ast::Repetition(repetition) => simplify(&mut repetition.ast, is_unicode),
        Ast::Group(group) => {
            let stated = group.flags().and_then(|flags| flags.flag_state(ast::Flag::Unicode));
            simplify(&mut group.ast, &mut stated.unwrap_or(*is_unicode));
        }
        Ast::Alternation(alternation) => {
            for part in &mut alternation.asts {
                simplify(part, is_unicode);
            }
        }
        Ast::Concat(concatenation) => {
            for part in &mut concatenation.asts {
                simplify(part, is_unicode);
            }
        }
        _ => {}
    }
}

/// Under `(?i)` the parser would look up the other case of each of the class's letters, which it has already.
fn without_case_folding(class: ast::ClassBracketed) -> Ast {
    let span = class.span;
    let case_matters = [ast::FlagsItemKind::Negation, ast::FlagsItemKind::Flag(ast::Flag::CaseInsensitive)];
    let flags = ast::Flags { span, items: case_matters.map(|kind| ast::FlagsItem { span, kind }).into() };
    let ast = Box::new(Ast::class_bracketed(class));
    Ast::group(ast::Group { span, kind: ast::GroupKind::NonCapturing(flags), ast })
}

fn simplify_set(set: &mut ClassSet, is_unicode: bool) {
    match set {
        ClassSet::Item(item) => simplify_item(item, is_unicode),
        ClassSet::BinaryOp(operation) => {
            simplify_set(&mut operation.lhs, is_unicode);
            simplify_set(&mut operation.rhs, is_unicode);
        }
    }
}

fn simplify_item(item: &mut ClassSetItem, is_unicode: bool) {
    match item {
        ClassSetItem::Perl(class) => *item = ClassSetItem::Bracketed(Box::new(small_class(class, is_unicode))),
        ClassSetItem::Bracketed(class) => simplify_set(&mut class.kind, is_unicode),
        ClassSetItem::Union(union) => {
            for member in &mut union.items {
                simplify_item(member, is_unicode);
            }
        }
        _ => {}
    }
}

fn small_class(class: &ast::ClassPerl, is_unicode: bool) -> ast::ClassBracketed {
    let span = class.span;
    let kind = match class.kind {
        ast::ClassPerlKind::Digit => ast::ClassAsciiKind::Digit,
        ast::ClassPerlKind::Space => ast::ClassAsciiKind::Space,
        ast::ClassPerlKind::Word => ast::ClassAsciiKind::Word,
    };
    let mut items = vec![ClassSetItem::Ascii(ast::ClassAscii { span, kind, negated: false })];
    if is_unicode && class.kind == ast::ClassPerlKind::Word {
        let literal = |c| ast::Literal { span, kind: ast::LiteralKind::Verbatim, c };
        let range = |(start, end)| ast::ClassSetRange { span, start: literal(start), end: literal(end) };
        items.extend(OTHER_LETTERS.map(range).map(ClassSetItem::Range));
    }
    ast::ClassBracketed { span, negated: class.negated, kind: ClassSet::union(ast::ClassSetUnion { span, items }) }
}
