//! Paths in expressions: which event each reads, and what of it.

use super::checker::Checker;
use super::expression::{Context, Place};
use crate::compile::expr::{Attribute, EachSteps, Expr, ExprKind, Subject};
use crate::event::{Path, PathStep};
use crate::syntax::tree;
use crate::syntax::{Diagnostic, Span, quote};

/// As deep as a JSON record may be.
const MAX_STEPS: usize = 128;

impl<'s> Checker<'s> {
    pub(super) fn read(&mut self, path: &tree::Path<'s>, place: Place<'_, 's>) -> Option<ExprKind> {
        let subject = match named_subject(path, place) {
            Ok(subject) => subject,
            Err(error) => {
                self.diagnostics.push(*error);
                return None;
            }
        };
        if let (Some(heads), None, true) = (&mut self.constants.path_heads, subject, path.is_dotted()) {
            heads.push(path.head);
        }
        let (field, each) = self.split_at_stars(path.steps().skip(usize::from(subject.is_some())), path.span)?;
        let attribute = match &field.0[..] {
            [PathStep::Name(name)] if name == "time" => Attribute::Time,
            [PathStep::Name(name)] if name == "began" => Attribute::Began,
            _ => Attribute::Field(self.schema.add_field(&field)),
        };
        let read = ExprKind::Read(subject.unwrap_or(Subject::This), attribute);
        Some(if each.is_empty() { read } else { ExprKind::Each(Box::new(Expr { kind: read, span: path.span }), each) })
    }

    /// `split(path, "/")[0]`
    pub(super) fn indexed(
        &mut self,
        call: &tree::Expr<'s>,
        index: tree::PathStep<'s>,
        span: Span,
        context: Context<'_, 's>,
    ) -> Option<ExprKind> {
        let list = Box::new(self.operand(call, context)?);
        let (Path(mut item), each) = self.split_at_stars([index].into_iter(), span)?;
        Some(match item.pop() {
            Some(index) => ExprKind::Item(list, index),
            None => ExprKind::Each(list, each),
        })
    }

    /// A path that has to name one field.
    pub(super) fn field_path(&mut self, path: &tree::Path<'s>) -> Option<Path> {
        let (field, each) = self.split_at_stars(path.steps(), path.span)?;
        if !each.is_empty() {
            self.error(path.span, "`[*]` gives many values, and one is needed here", "name one item, as in `[0]`");
            return None;
        }
        Some(field)
    }

    /// The steps before the first `[*]`, and those after each.
    pub(super) fn split_at_stars(
        &mut self,
        steps: impl Iterator<Item = tree::PathStep<'s>>,
        span: Span,
    ) -> Option<(Path, EachSteps)> {
        let mut field = Vec::new();
        let mut each = EachSteps::new();
        for (count, step) in steps.enumerate() {
            match (step, step.of_field()) {
                _ if count == MAX_STEPS => {
                    self.error(
                        span,
                        "this path is longer than the limit of 128 steps",
                        "no record is nested that deep",
                    );
                    return None;
                }
                (tree::PathStep::Each, _) => each.push(Vec::new()),
                (_, Some(step)) => each.last_mut().unwrap_or(&mut field).push(step),
                (tree::PathStep::Key, _) => {
                    let name = self.sources.snippet(span).split('[').next().unwrap_or_default();
                    let error = Diagnostic::error("only a table takes a key in square brackets", span)
                        .help("an item of a list is `[0]`, and all of them are `[*]`");
                    self.diagnostics.push(error.or_respell(name, self.tables.keys().map(String::as_str)));
                    return None;
                }
                (_, None) => {
                    self.error(span, "an index is a whole number", "the first item is `[0]`");
                    return None;
                }
            }
        }
        Some((Path(field), each))
    }
}

/// The event that the path starts by naming, as `a.`, `prev.` and `this.` do. Fails if it cannot be read there.
fn named_subject(path: &tree::Path<'_>, place: Place<'_, '_>) -> Result<Option<Subject>, Box<Diagnostic>> {
    const FIELD_HELP: &str = "for a field of that name, start with `this.`";
    let head = if path.is_dotted() { path.head } else { "" };
    let (subject, error) = match place {
        Place::Event if head == "prev" => {
            return Err(Diagnostic::error("`prev` means nothing outside a rule", path.span).help(FIELD_HELP).into());
        }
        Place::Apart(labels, part) if head == "prev" || labels.id(head).is_some() => {
            let error =
                Diagnostic::error(format!("{part} reads only the event itself, not {}", quote(head)), path.span);
            return Err(error.help(format!("leave out {}; {FIELD_HELP}", quote(&format!("{head}.")))).into());
        }
        Place::Rule(labels) if let Some(label) = labels.id(head) => {
            (Subject::Label(label), labels.error_in_reading(label, path.span))
        }
        Place::Rule(labels) if head == "prev" => (Subject::Prev, labels.error_in_reading_prev(path.span)),
        _ if head == "this" => (Subject::This, None),
        _ => return Ok(None),
    };
    match error {
        Some(error) => Err(error.into()),
        None => Ok(Some(subject)),
    }
}
