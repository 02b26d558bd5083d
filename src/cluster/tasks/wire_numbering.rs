//! Types and fields travel as their ranks in the order of their names, which no change to the compiler can disturb.

use crate::event::{FieldId, Schema, TypeId};

pub struct WireNumbering {
    /// In the order of their names.
    pub fields: Vec<FieldId>,
    pub types: Vec<TypeId>,
    /// By type, its index in `types`.
    pub type_numbers: Vec<u32>,
}

impl WireNumbering {
    pub fn new(schema: &Schema) -> WireNumbering {
        let mut fields: Vec<_> = (0..schema.paths().len() as u32).map(FieldId).collect();
        fields.sort_by_key(|field| &schema.paths()[field.index()]);
        let mut types: Vec<_> = (0..schema.type_count() as u32).map(TypeId).collect();
        types.sort_by_key(|kind| schema.type_name(*kind));
        let mut type_numbers = vec![0; types.len()];
        for (number, kind) in (0..).zip(&types) {
            type_numbers[kind.index()] = number;
        }
        WireNumbering { fields, types, type_numbers }
    }
}
