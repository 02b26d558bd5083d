//! The terms of rules and of filters: each type, with the part of its condition that reads only the event.

use std::collections::BTreeSet;

use super::choice::Choice;
use super::term::{OtherTest, TYPE, Term, choice_of_glob};
use crate::broker::subscriptions::filter::{Classes, Filter, Selection};
use crate::compile::Program;
use crate::compile::check::check_filter;
use crate::compile::expr::wildcard::{self, Case};
use crate::compile::expr::{Attribute, Expr, ExprKind, Function, RegexMemory, Subject};
use crate::compile::index::{may_be_time, mirrored};
use crate::compile::rule::{LabelId, Select};
use crate::compile::table::OtherTables;
use crate::event::{Comparison, Path, PathStep, Schema, Value};
use crate::syntax::{Sources, spell_name};

/// The most terms that an `and` of alternatives may multiply out to, unless one of its parts has more already.
const MOST_TERMS: usize = 64;
/// Up to this, a number is written out in full, and an integer is exact as a float.
const LARGEST_NUMBER: f64 = 1e15;
/// Their results do not depend on a zone, or on how times are spelt.
const PLAIN_FUNCTIONS: [&str; 10] = [
    Function::STARTS_WITH,
    Function::ENDS_WITH,
    Function::CONTAINS,
    Function::LOWER,
    Function::UPPER,
    Function::TRIM,
    Function::LEN,
    Function::HAS,
    Function::ABS,
    Function::CIDR,
];

/// What the rules and tables take from outside. A rule's own type and Cantab's own never come from there.
pub fn terms_of_rules(program: &Program) -> Vec<Term> {
    let mut terms = Vec::new();
    let derived: BTreeSet<&str> = program.rules.iter().map(|rule| rule.name.as_str()).collect();
    for rule in &program.rules {
        if rule.select == Select::Strict {
            return vec![Term::default()];
        }
        for atom in &rule.atoms {
            let name = atom.kind.and_then(|kind| program.schema.type_name(kind));
            if name.is_some_and(|name| name.starts_with("sys.") || derived.contains(name)) {
                continue;
            }
            let of_type = name.map_or_else(Term::default, |name| Term::of_field(TYPE, Choice::of_text(name)));
            // An earlier version's spans are in another text.
            let sources = rule.is_current().then_some(&program.sources);
            let condition = Condition { paths: program.schema.paths(), own: atom.label, sources };
            terms.extend(condition.terms_with(of_type, atom.condition.as_ref()));
        }
    }
    terms
}

/// The records that `event` declarations would make into events that `wanted` may accept.
pub fn terms_of_declarations(program: &Program, wanted: &[Term]) -> Vec<Term> {
    let mut terms = Vec::new();
    let condition = Condition { paths: program.schema.paths(), own: None, sources: Some(&program.sources) };
    let types: BTreeSet<Option<&Choice>> = wanted.iter().map(Term::types).collect();
    for declaration in &program.declarations {
        let fits = |types: &Choice| types.globs().any(|glob| wildcard::fits(&declaration.name, &glob));
        if types.iter().any(|types| types.is_none_or(fits)) {
            terms.extend(condition.terms(&declaration.condition));
        }
    }
    terms
}

/// `text` is that of the filter's condition. A pattern's filter has no terms, since its program has them.
pub fn terms_of_filter(filter: &Filter, text: Option<&str>) -> Vec<Term> {
    let Selection::Types { globs, classes } = &filter.selector.selection else { return Vec::new() };
    let sources = text.map(|text| Sources::one("where", text));
    let condition = Condition { paths: &filter.paths, own: None, sources: sources.as_ref() };
    let takes_input = |glob: &&str| match classes {
        Classes::All | Classes::Detections => true,
        Classes::OwnDetections => false,
        Classes::DetectionsAndNamed => !glob.contains(['*', '?']),
    };
    let mut wanted: Vec<&str> = globs.iter().filter(takes_input).collect();
    if wanted.contains(&"*") {
        // A token that may see only some types wants only those.
        wanted = filter.viewer().types.iter().collect();
    }
    if wanted.contains(&"*") {
        return condition.terms_with(Term::default(), filter.condition.as_ref());
    }
    let mut types = Choice::default();
    for glob in wanted.into_iter().filter(|glob| !glob.starts_with("sys.")) {
        types.add(choice_of_glob(glob));
    }
    types.tidy();
    if types.is_empty() {
        return Vec::new();
    }
    condition.terms_with(Term::of_field(TYPE, types), filter.condition.as_ref())
}

/// What a condition's expressions refer to.
struct Condition<'c> {
    paths: &'c [Path],
    /// The label, if any, by which it may name the event under test.
    own: Option<LabelId>,
    sources: Option<&'c Sources>,
}

impl Condition<'_> {
    fn terms_with(&self, of_type: Term, condition: Option<&Expr>) -> Vec<Term> {
        let Some(condition) = condition else { return vec![of_type] };
        self.terms(condition).iter().filter_map(|term| of_type.and(term)).collect()
    }

    /// An event for which `expr` holds passes at least one.
    fn terms(&self, expr: &Expr) -> Vec<Term> {
        let expr = expr.unnamed();
        match &expr.kind {
            ExprKind::Or(parts) => parts.iter().flat_map(|part| self.terms(part)).collect(),
            ExprKind::And(parts) => {
                let mut joined = vec![Term::default()];
                for more in parts.iter().map(|part| self.terms(part)) {
                    if joined.len() * more.len() <= MOST_TERMS.max(joined.len()).max(more.len()) {
                        joined =
                            joined.iter().flat_map(|term| more.iter().filter_map(|other| term.and(other))).collect();
                    }
                }
                joined
            }
            _ => match self.choice(expr) {
                Some((_, choice)) if choice.is_empty() => Vec::new(),
                Some((field, choice)) => vec![Term::of_field(&field, choice)],
                None => vec![Term { others: self.other_test(expr).into_iter().collect(), ..Term::default() }],
            },
        }
    }

    fn choice(&self, expr: &Expr) -> Option<(String, Choice)> {
        let text = |expr: &Expr| if let Value::Text(text) = expr.constant()? { Some(text.to_string()) } else { None };
        let (tested, choices) = match &expr.kind {
            ExprKind::Compare(comparison, left, right, _) => match (left.constant(), right.constant()) {
                (_, Some(constant)) => (&**left, vec![choice_of(*comparison, constant)?]),
                (Some(constant), _) => (&**right, vec![choice_of(mirrored(*comparison), constant)?]),
                _ => return None,
            },
            ExprKind::InSet(tested, set) => {
                (&**tested, set.items().iter().map(|item| choice_of(Comparison::Equal, item)).collect::<Option<_>>()?)
            }
            ExprKind::Like(tested, pattern, Case::Matters) => (&**tested, vec![Choice::of_pattern(&text(pattern)?)]),
            ExprKind::LikeAny(tested, patterns) => {
                (&**tested, patterns.exact_wildcards()?.iter().map(|pattern| Choice::of_pattern(pattern)).collect())
            }
            _ => return None,
        };
        let field = self.field(tested.unnamed())?;
        let mut all = Choice::default();
        choices.into_iter().for_each(|choice| all.add(choice));
        all.tidy();
        Some((field, all))
    }

    /// As a condition spells it, if `expr` reads a field of the event under test.
    fn field(&self, expr: &Expr) -> Option<String> {
        let ExprKind::Read(subject, Attribute::Field(field)) = expr.kind else { return None };
        let is_own = subject == Subject::This || Some(subject) == self.own.map(Subject::Label);
        spell_path(&self.paths[field.index()]).filter(|_| is_own)
    }

    /// The test as it is written, if that means the same away from the rules' constants, labels, tables and zone.
    fn other_test(&self, expr: &Expr) -> Option<OtherTest> {
        let fields = self.fields_of_plain(expr)?;
        let sources = Sources::one("test", self.sources?.snippet(expr.span));
        let mut schema = Schema::default();
        let alone = check_filter(&sources, &mut schema, &OtherTables::default(), &mut RegexMemory::default()).ok()?;
        // A label would now be a part of a field's name.
        let fields_alone = Condition { paths: schema.paths(), own: None, sources: None }.fields_of_plain(&alone)?;
        (fields_alone == fields).then(|| OtherTest { text: sources.text(0).into(), fields })
    }

    /// `None` unless its result depends on nothing but the fields of the event under test.
    fn fields_of_plain(&self, expr: &Expr) -> Option<BTreeSet<String>> {
        use ExprKind::*;
        let mut fields = BTreeSet::new();
        for part in expr.descendants() {
            let is_plain = match &part.kind {
                Read(..) => {
                    fields.insert(self.field(part)?);
                    true
                }
                Constant(constant) => !may_be_time(constant),
                InSet(_, set) => !set.items().iter().any(may_be_time),
                Compare(_, left, right, _) => left.constant().is_some() || right.constant().is_some(),
                Call(function, _) => PLAIN_FUNCTIONS.contains(&function.name()),
                Not(_) | And(_) | Or(_) | NegatedTest(_) | AnyValue(_) | Each(..) | Default(_) => true,
                Matches(..) | Like(..) | LikeAny(..) | InNetworks(..) => true,
                _ => false,
            };
            if !is_plain {
                return None;
            }
        }
        Some(fields)
    }
}

fn choice_of(comparison: Comparison, constant: &Value<'_>) -> Option<Choice> {
    let number = match constant {
        Value::Text(text) if comparison == Comparison::Equal && !may_be_time(constant) => {
            return Some(Choice::of_text(text));
        }
        Value::Int(integer) => *integer as f64,
        Value::Float(float) | Value::Spelled(float, _) => *float,
        _ => return None,
    };
    Choice::of_comparison(comparison, number).filter(|_| number.abs() < LARGEST_NUMBER)
}

/// `None` for the whole event, and for the `sys.` fields, such as its input's name, which it gains on its way here.
fn spell_path(path: &Path) -> Option<String> {
    let mut spelt = String::new();
    for step in &path.0 {
        match step {
            PathStep::Name(name) if spelt.is_empty() => spelt += &spell_name(name)?,
            PathStep::Name(name) => spelt += &format!(".{}", spell_name(name)?),
            PathStep::Index(index) => spelt += &format!("[{index}]"),
        }
    }
    let is_added = path.first_name().is_some_and(|name| name == "sys" || name.starts_with("sys."));
    Some(spelt).filter(|spelt| !spelt.is_empty() && !is_added)
}
