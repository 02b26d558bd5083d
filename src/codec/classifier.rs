//! Gives a record the type of the first `event` declaration that it fits, and that declaration's groups as fields.

use super::batch::{Batch, Role};
use super::capturer::Capturer;
use super::declarations::SearchSpace;
use super::plan::DecodePlan;
use super::raw_field::RawField;
use crate::compile::expr::Expr;
use crate::event::{Cell, FieldId, Path, Value};

/// A `matches` with groups that something reads.
struct Groups {
    /// Its position among its declaration's searches.
    search: usize,
    capturer: Capturer,
    named: Vec<NamedGroup>,
}

struct NamedGroup {
    number: usize,
    name: String,
    /// Present if a rule reads it.
    cell: Option<usize>,
}

/// A field that a declaration gives to a record.
pub struct AddedField {
    /// Empty unless whole events are wanted.
    pub name: String,
    cell: Option<usize>,
    pub value: Cell,
}

impl AddedField {
    /// One that is only for the whole event.
    pub fn new(name: &str, value: Cell) -> AddedField {
        AddedField { name: name.into(), cell: None, value }
    }
}

/// One thread's working space.
pub struct Classifier {
    search_space: SearchSpace,
    /// By declaration, made when it first fits.
    groups: Vec<Option<Vec<Groups>>>,
    tested: String,
    /// What the last record gained.
    pub added: Vec<AddedField>,
}

impl Classifier {
    pub fn new(plan: &DecodePlan) -> Classifier {
        let search_space = plan.declarations.search_space();
        let groups = plan.program.declarations.iter().map(|_| None).collect();
        Classifier { search_space, groups, tested: String::new(), added: Vec::new() }
    }

    pub fn classify(&mut self, batch: &mut Batch, row: usize, plan: &DecodePlan) {
        self.added.clear();
        let event = batch.event(row, plan.cell_slots.len());
        let Some(number) = plan.declarations.first_fit(&event, &plan.program, &mut self.search_space) else { return };
        let declaration = &plan.program.declarations[number];
        let shadowed = plan.declarations.newly_shadowed(number, &event, &plan.program, &mut self.search_space);
        batch.shadowed.extend(shadowed.into_iter().map(|later| (later, declaration.kind)));
        let keeps_names = plan.whole_cell.is_some();
        let name_of = |name: &str| if keeps_names { name.to_owned() } else { String::new() };
        for groups in self.groups[number].get_or_insert_with(|| groups_of(&declaration.condition, plan)) {
            let event = batch.event(row, plan.cell_slots.len());
            let Some((operand, regex)) = declaration.condition.searches().nth(groups.search) else { continue };
            let tested = match operand.value(&event) {
                Value::List(values) if operand.is_many() => {
                    let fits = |value: &Value<'_>| value.text().is_some_and(|text| regex.compiled.is_match(&*text));
                    values.into_iter().find(fits).unwrap_or_default()
                }
                one => one,
            };
            let Some(tested) = tested.text() else { continue };
            self.tested.clear();
            self.tested.push_str(&tested);
            if groups.capturer.search(&self.tested) {
                for NamedGroup { number, name, cell } in &groups.named {
                    let mut group = groups.capturer.group(*number, &self.tested);
                    if cell.is_some_and(|cell| plan.uses[plan.cell_slots[cell]].as_identifier) {
                        group = group.keeping_digits();
                    }
                    let value = group.store(&mut batch.text);
                    self.added.push(AddedField { name: name_of(name), cell: *cell, value });
                }
            }
        }
        if plan.type_cell.is_some() || keeps_names {
            let value = RawField::Text(&declaration.name).store(&mut batch.text);
            self.added.push(AddedField { name: name_of("type"), cell: plan.type_cell, value });
        }
        // Where two searches have a group of one name, the one with a value is written last, and so wins.
        self.added.sort_by_key(|field| field.value != Cell::Missing);
        for AddedField { cell, value, .. } in &self.added {
            if let Some(cell) = cell {
                batch.cells[row * batch.width + cell] = *value;
            }
        }
        batch.rows[row].kind = declaration.kind;
        batch.rows[row].role = Role::Typed;
    }
}

fn groups_of(condition: &Expr, plan: &DecodePlan) -> Vec<Groups> {
    let cell_of = |name: &str| {
        let dotted = || Path(name.split('.').flat_map(|step| Path::name(step).0).collect());
        let schema = &plan.program.schema;
        schema.field_id(&Path::name(name)).or_else(|| schema.field_id(&dotted())).map(FieldId::index)
    };
    let mut all = Vec::new();
    for (search, (_, regex)) in condition.searches().enumerate() {
        let named = regex.groups().map(|(number, name)| NamedGroup { number, name: name.into(), cell: cell_of(name) });
        let named: Vec<_> = named.filter(|group| group.cell.is_some() || plan.whole_cell.is_some()).collect();
        if !named.is_empty() {
            all.push(Groups { search, capturer: Capturer::new(regex), named });
        }
    }
    all
}
