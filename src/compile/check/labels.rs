//! A rule's labels, and which of them can be read from where.

use foldhash::HashMap;

use crate::compile::rule::LabelId;
use crate::syntax::tree::{Pattern, StepKind, Word};
use crate::syntax::{Diagnostic, Span, quote};

const LOOK_BEHIND_HELP: &str = "a look-behind sees its event before any is taken; relate the two with `by`";

#[derive(Default)]
pub struct Labels<'s> {
    pub names: Vec<&'s str>,
    ids: HashMap<&'s str, LabelId>,
    /// Where each is bound, in the order of the text.
    bindings: Vec<Vec<Span>>,
    /// One for each `&` that encloses what is being checked.
    pub sides: Vec<Side>,
    /// The look-behinds are the steps that end by this offset.
    pub look_behinds_end: u32,
}

pub struct Side {
    pub all_sides: Span,
    pub this_side: Span,
}

impl<'s> Labels<'s> {
    pub fn of(pattern: &Pattern<'s>) -> Labels<'s> {
        let mut labels = Labels::default();
        labels.collect(pattern);
        labels
    }

    pub fn of_table(label: Option<Word<'s>>) -> Labels<'s> {
        let mut labels = Labels::default();
        label.inspect(|label| labels.bind(label));
        labels
    }

    fn bind(&mut self, label: &Word<'s>) {
        let id = *self.ids.entry(label.name()).or_insert_with(|| {
            self.names.push(label.name());
            self.bindings.push(Vec::new());
            LabelId::from_index(self.names.len() - 1)
        });
        self.bindings[id].push(label.span);
    }

    fn collect(&mut self, pattern: &Pattern<'s>) {
        for step in pattern.steps() {
            match &step.kind {
                StepKind::Group(inner) => self.collect(inner),
                StepKind::Atom(Some(label), _) => self.bind(label),
                StepKind::Atom(None, _) | StepKind::Not(_) | StepKind::Wait(_) | StepKind::WaitUntil(_) => {}
            }
        }
    }

    pub fn id(&self, name: &str) -> Option<LabelId> {
        self.ids.get(name).copied()
    }

    pub fn first_binding(&self, label: LabelId) -> Span {
        self.bindings[label][0]
    }

    fn bound_between(&self, label: LabelId, start: u32, end: u32) -> Option<Span> {
        let bindings = &self.bindings[label];
        let first = bindings.partition_point(|binding| binding.start < start);
        bindings.get(first).copied().filter(|binding| binding.start < end)
    }

    fn bound_on_earlier_side(&self, label: LabelId) -> Option<Span> {
        self.sides.iter().find_map(|side| self.bound_between(label, side.all_sides.start, side.this_side.start))
    }

    fn bound_on_later_side(&self, label: LabelId) -> Option<Span> {
        self.sides.iter().find_map(|side| self.bound_between(label, side.this_side.end, side.all_sides.end))
    }

    pub fn error_in_binding(&self, label: LabelId, at: Span) -> Option<Diagnostic> {
        let other = self.bound_on_earlier_side(label)?;
        let message = format!("the label {} is on both sides of `&`", quote(self.names[label]));
        Some(Diagnostic::error(message, at).also(other, "also here").help("give each side a label of its own"))
    }

    pub fn error_in_reading(&self, label: LabelId, at: Span) -> Option<Diagnostic> {
        let error = |how: &str, bound: Span, help: &str| {
            let message = format!("the label {} is read {how}", quote(self.names[label]));
            Diagnostic::error(message, at).also(bound, "bound here").help(help)
        };
        let first = self.first_binding(label);
        if at.start < self.look_behinds_end {
            Some(error("in a look-behind", first, LOOK_BEHIND_HELP))
        } else if let Some(other) = self.bound_on_earlier_side(label).or_else(|| self.bound_on_later_side(label)) {
            let help = "the sides come in any order; relate them with `by`, or in a `where` after the `&`";
            Some(error("from the other side of `&`", other, help))
        } else if at.start < first.start {
            let help = "move the test to the later event; for a field of that name, start with `this.`";
            Some(error("before it is bound", first, help))
        } else {
            None
        }
    }

    pub fn error_in_reading_prev(&self, at: Span) -> Option<Diagnostic> {
        if at.start < self.look_behinds_end {
            Some(Diagnostic::error("`prev` is read in a look-behind", at).help(LOOK_BEHIND_HELP))
        } else if !self.sides.is_empty() {
            let help = "the sides come in any order, so it could mean either; label the event and read the label";
            Some(Diagnostic::error("`prev` is read inside `&`", at).help(help))
        } else {
            None
        }
    }
}
