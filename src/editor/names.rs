//! Every name in the text, and what it stands for.

use foldhash::HashMap;

use super::definitions::{DefinitionKind, Definitions};
use crate::syntax::tree::{
    Atom, ClauseKind, Expr, ExprKind, Item, ItemKind, KeyPart, OneOf, Output, Path, Pattern, Rule, StepKind, Suffix,
    Table, TableClause, TableSource, Word,
};
use crate::syntax::{Sources, Span, Token, lex};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Symbol {
    /// A rule, a table, a declared event, or a type of the input.
    Type(String),
    /// With its `$`.
    Constant(String),
    Label {
        item: Span,
        name: String,
    },
    /// `producer` is the rule, table or declaration that is known to give it.
    Field {
        producer: Option<String>,
        name: String,
    },
    Function(String),
    /// A word that is a keyword only in its place: `prev`, `this`, a setting, or what follows `select` or `report`.
    Word,
}

pub struct Name {
    pub span: Span,
    pub symbol: Symbol,
    pub is_definition: bool,
}

/// Both lists are in the order of the text.
#[derive(Default)]
pub struct Names {
    pub all: Vec<Name>,
    /// The outermost ones.
    expressions: Vec<Span>,
}

impl Names {
    pub fn of_items(sources: &Sources, definitions: &Definitions, items: &[Item<'_>]) -> Names {
        let mut names = Names::default();
        for item in items {
            let labels = HashMap::default();
            ItemNames { sources, definitions, names: &mut names, item: item.span, labels }.item(&item.kind);
        }
        // A `$` leaves no doubt, so these are found also in items that do not parse.
        for (file, (_, text)) in (0..).zip(sources.files()) {
            let mut before = Token::Invalid;
            for (start, token, end) in lex(text) {
                if token == Token::Constant {
                    let span = Span { file, start, end };
                    let symbol = Symbol::Constant(text[span.range()].into());
                    names.all.push(Name { span, symbol, is_definition: before == Token::Let });
                }
                before = token;
            }
        }
        names.all.sort_by_key(|name| (name.span.file, name.span.start));
        names.expressions.sort_by_key(|span| (span.file, span.start));
        names
    }

    /// The name that the place is in, or at the end of.
    pub fn at(&self, file: u32, offset: u32) -> Option<&Name> {
        let after = self.all.partition_point(|name| (name.span.file, name.span.start) <= (file, offset));
        self.all[..after].last().filter(|name| name.span.file == file && offset <= name.span.end)
    }

    /// The name that a token is, or is a part of.
    pub fn of_token(&self, token: Span) -> Option<&Name> {
        self.at(token.file, token.start).filter(|name| token.end <= name.span.end)
    }

    pub fn of(&self, symbol: &Symbol) -> impl Iterator<Item = &Name> {
        self.all.iter().filter(move |name| name.symbol == *symbol)
    }

    pub fn is_in_expression(&self, token: Span) -> bool {
        let after = self.expressions.partition_point(|span| (span.file, span.start) <= (token.file, token.start));
        self.expressions[..after].last().is_some_and(|span| span.file == token.file && token.end <= span.end)
    }
}

/// Collects the names of one item.
struct ItemNames<'a, 's> {
    sources: &'a Sources,
    definitions: &'a Definitions,
    names: &'a mut Names,
    item: Span,
    /// With the types of the events that carry each.
    labels: HashMap<&'s str, Vec<String>>,
}

impl<'s> ItemNames<'_, 's> {
    fn add(&mut self, span: Span, symbol: Symbol) {
        self.names.all.push(Name { span, symbol, is_definition: false });
    }

    fn define(&mut self, span: Span, symbol: Symbol) {
        self.names.all.push(Name { span, symbol, is_definition: true });
    }

    fn item(&mut self, item: &ItemKind<'s>) {
        match item {
            ItemKind::Input(block) => {
                for (name, value) in &block.settings {
                    self.add(name.span, Symbol::Word);
                    self.expression(value, &[]);
                }
            }
            ItemKind::Event(name, condition) => {
                self.define(name.span, Symbol::Type(name.dotted().into()));
                self.expression(condition, &[]);
            }
            ItemKind::Let(_, value) => self.expression(value, &[]),
            ItemKind::Rule(rule) => self.rule(rule),
            ItemKind::Table(table) => self.table(table),
            ItemKind::BrokenLet(_) => {}
        }
    }

    fn rule(&mut self, rule: &Rule<'s>) {
        let own_name = rule.name.dotted();
        self.define(rule.name.span, Symbol::Type(own_name.to_string()));
        self.bind_labels(&rule.pattern);
        self.key(&rule.key, &own_name, &types_in(&rule.pattern));
        self.pattern(&rule.pattern);
        for clause in &rule.clauses {
            match &clause.kind {
                ClauseKind::Select(word) | ClauseKind::Report(word) => self.add(word.span, Symbol::Word),
                ClauseKind::Suppress(suppress) => suppress.until.iter().for_each(|events| self.one_of(events)),
                ClauseKind::Emit(outputs) => self.outputs(outputs, &own_name, &last_types(&rule.pattern)),
            }
        }
    }

    fn table(&mut self, table: &Table<'s>) {
        let own_name = table.name.dotted();
        self.define(table.name.span, Symbol::Type(own_name.to_string()));
        let TableSource::Events { label, events, clauses } = &table.source else {
            return self.key(&table.key, &own_name, &[]);
        };
        let types = match events {
            OneOf::Atom(atom) => type_of(atom),
            OneOf::Group(pattern, _) => types_in(pattern),
        };
        if let Some(label) = label {
            self.bind(label, types.clone());
        }
        self.key(&table.key, &own_name, &types);
        self.one_of(events);
        for (_, clause) in clauses {
            match clause {
                TableClause::Within(_) | TableClause::Keep(_) => {}
                TableClause::Unless(events) => self.one_of(events),
                TableClause::Emit(outputs) => self.outputs(outputs, &own_name, &types),
            }
        }
    }

    fn bind(&mut self, label: &Word<'s>, types: Vec<String>) {
        self.labels.entry(label.name()).or_default().extend(types);
        self.define(label.span, Symbol::Label { item: self.item, name: label.name().into() });
    }

    fn bind_labels(&mut self, pattern: &Pattern<'s>) {
        for step in pattern.steps() {
            match &step.kind {
                StepKind::Atom(Some(label), atom) => self.bind(label, type_of(atom)),
                StepKind::Group(inner) => self.bind_labels(inner),
                _ => {}
            }
        }
    }

    /// Here and below, `this` has the types of the event that a plain field is read from.
    fn key(&mut self, key: &[KeyPart<'s>], own_name: &str, this: &[String]) {
        for part in key {
            match part {
                KeyPart::Field(path) => self.fields(&self.words_of(path), this),
                KeyPart::Computed(name, value) => {
                    self.define_field(name, own_name);
                    self.expression(value, this);
                }
            }
        }
    }

    fn outputs(&mut self, outputs: &[Output<'s>], own_name: &str, this: &[String]) {
        for Output { name, value } in outputs {
            name.inspect(|name| self.define_field(name, own_name));
            self.expression(value, this);
        }
    }

    fn define_field(&mut self, name: &Word<'s>, producer: &str) {
        self.define(name.span, Symbol::Field { producer: Some(producer.into()), name: name.name().into() });
    }

    fn pattern(&mut self, pattern: &Pattern<'s>) {
        for step in pattern.steps() {
            match &step.kind {
                StepKind::Atom(_, atom) => self.atom(atom),
                StepKind::Group(inner) => self.pattern(inner),
                StepKind::Not(events) => self.one_of(events),
                StepKind::Wait(timed) | StepKind::WaitUntil(timed) => self.expression(&timed.value, &[]),
            }
            if let Some((_, timed)) = &step.lasting {
                self.expression(&timed.value, &[]);
            }
        }
        for suffix in &pattern.suffixes {
            match suffix {
                Suffix::Within(limit) => self.expression(&limit.value, &[]),
                Suffix::Unless(events) => self.one_of(events),
                Suffix::Where(condition) => self.expression(condition, &last_types(pattern)),
            }
        }
    }

    fn one_of(&mut self, events: &OneOf<'s>) {
        match events {
            OneOf::Atom(atom) => self.atom(atom),
            OneOf::Group(pattern, _) => self.pattern(pattern),
        }
    }

    fn atom(&mut self, atom: &Atom<'s>) {
        if let Some(name) = &atom.name
            && !self.sources.snippet(atom.span).starts_with("wait (")
        {
            self.add(name.span, Symbol::Type(name.dotted().into()));
        }
        if let Some(condition) = &atom.condition {
            self.expression(condition, &type_of(atom));
        }
    }

    fn expression(&mut self, expression: &Expr<'s>, this: &[String]) {
        self.names.expressions.push(expression.span);
        // The argument of `count` is the one place where a label stands alone.
        let mut counted = None;
        expression.walk(&mut |expr| match &expr.kind {
            ExprKind::Call(name, arguments) => {
                self.add(name.span, Symbol::Function(name.dotted().into()));
                counted = arguments.first().filter(|_| name.dotted() == "count").map(|argument| argument.span);
            }
            ExprKind::Path(path) => self.path(path, counted == Some(path.span), this),
            _ => {}
        });
    }

    fn path(&mut self, path: &Path<'s>, is_counted: bool, this: &[String]) {
        let words = self.words_of(path);
        let (head, rest) = (words[0].1, &words[1..]);
        let can_be_label = path.is_dotted() || (is_counted && path.rest.is_empty());
        if let Some(types) = self.labels.get(path.head).filter(|_| can_be_label).cloned() {
            self.add(head, Symbol::Label { item: self.item, name: path.head.into() });
            self.fields(rest, &types);
        } else if let Some((table, length)) = self.table_at_start(&words) {
            self.add(head.to(words[length - 1].1), Symbol::Type(table.clone()));
            self.fields(&words[length..], &[table]);
        } else if path.is_dotted() && matches!(path.head, "this" | "prev") {
            self.add(head, Symbol::Word);
            self.fields(rest, if path.head == "this" { this } else { &[] });
        } else {
            self.fields(&words, this);
        }
    }

    /// The longest name of a table that the words start with, and how many of them it takes.
    fn table_at_start(&self, words: &[(&str, Span)]) -> Option<(String, usize)> {
        const MOST_WORDS: usize = 16;
        let names: Vec<&str> = words.iter().take(MOST_WORDS).map(|&(name, _)| name).collect();
        let mut prefixes = (1..=names.len()).rev().map(|length| (names[..length].join("."), length));
        prefixes.find(|(name, _)| self.definitions.kind_of(name) == Some(DefinitionKind::Table))
    }

    /// The first word is a field of an event that has one of these types, and the others are inside it.
    fn fields(&mut self, words: &[(&str, Span)], types: &[String]) {
        for (index, &(name, span)) in words.iter().enumerate() {
            let gives = |kind: &&String| index == 0 && self.definitions.fields_of(kind).any(|field| field.name == name);
            let producer = types.iter().find(gives).cloned();
            self.add(span, Symbol::Field { producer, name: name.into() });
        }
    }

    /// The names of the path that are outside its square brackets.
    fn words_of(&self, path: &Path<'s>) -> Vec<(&'s str, Span)> {
        let mut depth = 0;
        let spans = lex(self.sources.snippet(path.span)).into_iter().filter_map(|(start, token, end)| {
            depth += i32::from(token == Token::OpenBracket);
            let is_word = depth == 0 && token != Token::Dot;
            depth -= i32::from(token == Token::CloseBracket);
            is_word.then_some(Span { start: path.span.start + start, end: path.span.start + end, ..path.span })
        });
        path.names().zip(spans).collect()
    }
}

/// Empty for `any`.
fn type_of(atom: &Atom<'_>) -> Vec<String> {
    atom.name.iter().map(|name| name.dotted().into()).collect()
}

/// Of the events that the pattern takes.
fn types_in(pattern: &Pattern<'_>) -> Vec<String> {
    let of_step = |kind: &StepKind<'_>| match kind {
        StepKind::Atom(_, atom) => type_of(atom),
        StepKind::Group(inner) => types_in(inner),
        _ => Vec::new(),
    };
    pattern.steps().flat_map(|step| of_step(&step.kind)).collect()
}

/// The same, with the likeliest to be the last event first.
fn last_types(pattern: &Pattern<'_>) -> Vec<String> {
    types_in(pattern).into_iter().rev().collect()
}
